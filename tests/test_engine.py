"""`papermill --engine modelnb`."""

import io
import json
import logging
import pickle
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import nbformat
import papermill
import pytest
from nbformat.v4 import new_code_cell, new_output

import modelnb
from displaced import kept_in
from modelnb.notebook import file, questions
from modelnb.notebook.cells import new_cell
from modelnb.proof import origin, provenance
from modelnb.report import bundle
from scripted import ScriptedModel
from support import BIN, answer, cells, command, editing, fence, python, read, roles, shown, wait_until, write_notebook

TOTAL = """\
import csv
total = scale * sum(float(row["amount"]) for row in csv.DictReader(open("sales.csv")) if row["region"] == region)
print(region, total)"""


def defaults():
    return new_code_cell('region = "EMEA"\nscale = 1.0', metadata={"tags": ["parameters"]})


def run(source="in.ipynb", target="out.ipynb", **options):
    return papermill.execute_notebook(source, target, engine_name="modelnb", **{"progress_bar": False} | options)


def write(*sources):
    return write_notebook("in.ipynb", *sources, kernelspec=file.KERNELSPEC).resolve()


@pytest.fixture
def report(sales):
    return write(defaults(), TOTAL)


@pytest.fixture
def model(monkeypatch):
    with ScriptedModel() as model:
        monkeypatch.setenv("MODELNB_MODEL", "scripted")
        monkeypatch.setenv("MODELNB_BASE_URL", model.url)
        yield model


def test_loading_the_engine_imports_little():
    code = "import modelnb.engine, sys; print(sorted(name for name in sys.modules if name.startswith('modelnb.')))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "['modelnb.engine', 'modelnb.errors']\n"


def test_a_run_from_another_folder_is_recorded_and_replays(report, tmp_path, monkeypatch, caplog):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(elsewhere)
    caplog.set_level(logging.INFO, "papermill")
    stdout = io.StringIO()
    run(report, parameters={"region": "APAC", "scale": 2}, stdout_file=stdout, log_output=True)
    notebook = read("out.ipynb")
    assert notebook.cells[2].source == '# Parameters\nregion = "APAC"\nscale = 2.0\n'
    assert stdout.getvalue() == "APAC 198.0\n" and "APAC 198.0" in caplog.text
    assert [each.path for each in provenance.recorded(notebook)] == ["sales.csv"]
    assert all(cell.metadata.papermill.duration is not None for cell in notebook.cells)
    assert modelnb.replay("out.ipynb").verdict == "reproduced"

    bundle.pack(Path("out.ipynb"), tmp_path / "out.zip")
    shutil.rmtree(report.parent)
    assert modelnb.replay(tmp_path / "out.zip").verdict == "reproduced"


def test_a_notebook_cannot_open_a_folder_by_naming_it(report, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    modelnb.record(report, output=elsewhere / "own.ipynb")
    stranger = Path(shutil.copy(elsewhere / "own.ipynb", elsewhere / "stranger.ipynb"))
    assert origin.folder_of(elsewhere / "own.ipynb", file.read(stranger)) == report.parent
    result = modelnb.replay(stranger)
    assert result.verdict == "failed" and f"--data {report.parent}" in result.notes[-1]
    assert modelnb.replay(stranger, data=report.parent).verdict == "reproduced"


@pytest.mark.parametrize(("name", "followed"), [("../data", True), ("../.hidden", False), ("../trusted", False)])
def test_a_folder_of_the_own_project_counts_if_it_adds_nothing(project, name, followed):
    for folder in (".git", "runs", "data", ".hidden", "trusted"):
        (project / folder).mkdir()
    if name == "../trusted":
        assert command("allow", "--network", cwd=project / "trusted").returncode == 0
    notebook = {"metadata": {"modelnb": {"folder": name}}}
    assert origin.folder_of(project / "runs/a.ipynb", notebook).name == (name[3:] if followed else "runs")


def test_an_explicit_cwd_wins_even_where_it_changes_nothing(report, tmp_path, monkeypatch):
    (other := tmp_path / "other").mkdir()
    (other / "sales.csv").write_text("region,amount\nEMEA,7\n")
    monkeypatch.chdir(other)
    assert "EMEA 7.0" in shown(run(report, cwd=".").cells[-1].outputs)


@pytest.mark.parametrize(
    ("first", "given", "message"),
    [
        (defaults(), {"regoin": "APAC"}, "Did you mean 'region'"),
        (defaults(), {"scale": "big"}, "'scale'"),
        ("region = 'EMEA'", {"region": "APAC"}, "has no parameters"),
    ],
)
def test_bad_parameters_are_refused_before_anything_is_written(project, first, given, message):
    write(first, "print(region)")
    with pytest.raises(modelnb.InputError, match=message) as caught:
        run(parameters=given)
    assert pickle.loads(pickle.dumps(caught.value)).code == caught.value.code
    assert not Path("out.ipynb").exists()


def test_the_command_refuses_without_a_traceback(report):
    done = command(report, "out.ipynb", "--engine", "modelnb", "-p", "regoin", "APAC", program="papermill")
    assert done.returncode == 2 and "Did you mean" in done.stderr and "Traceback" not in done.stderr


def test_stdout_holds_only_the_notebook(report):
    done = command(report, "-", "--engine", "modelnb", "--log-output", "--inject-paths", program="papermill")
    assert "EMEA 44.5" in shown(nbformat.reads(done.stdout, 4).cells[-1].outputs)


@pytest.mark.parametrize(("code", "error"), [("1 / 0", "division"), ("import time; time.sleep(60)", "time limit")])
def test_a_failing_cell_gives_papermills_error(project, model, code, error):
    stale = new_code_cell("print(1)", outputs=[new_output("stream", text="1\n")], execution_count=9)
    write("print('before')", code, stale, *["%%ask\nWhy?"] * (code == "1 / 0"))
    with pytest.raises(papermill.PapermillExecutionError, match=error):
        run(execution_timeout=2)
    before, failed, after = [cell for cell in read("out.ipynb").cells if cell.cell_type == "code"][1:4]
    assert "before" in shown(before.outputs) and not after.outputs and not model.requests
    assert [cell.metadata.papermill.status for cell in (before, failed, after)] == ["completed", "failed", "pending"]


@pytest.mark.parametrize("timeout", [0, -1])
def test_an_execution_timeout_that_is_not_positive_lifts_the_limit(project, monkeypatch, timeout):
    monkeypatch.setenv("MODELNB_CELL_TIMEOUT", "0.05")
    write("import time; time.sleep(0.3); print('ended')")
    assert "ended" in shown(run(execution_timeout=timeout).cells[-1].outputs)


def test_open_questions_become_cells_in_their_place(sales, model):
    write(defaults(), TOTAL, "%%ask --model dear\nDoubled?", "print(double + 1)", "%%ask\nAnd now?", "print('end')")
    model.replies += [
        f"{fence('parameters', 'factor = 2')}\n{python('double = total * factor')}",
        answer("It is {{ double }}."),
        answer("Still {{ double }}."),
    ]
    notebook = run(parameters={"region": "APAC"})
    turns = ["question", "step", "answer", None, "question", "answer"]
    assert roles(notebook) == ["header", None, None, None, *turns, None]
    assert {request["model"] for request in model.requests} == {"scripted"}
    assert [turn.answer for turn in notebook.metadata.modelnb.turns] == ["It is 198.0.", "Still 198.0."]
    assert modelnb.replay("out.ipynb").verdict == "reproduced"

    again = run("out.ipynb", "again.ipynb", parameters={"factor": 4})
    assert again.metadata.modelnb.turns[0].answer == "It is 178.0."
    assert len(model.requests) == 3


def test_a_stored_turn_is_expanded_with_its_parameters(project, model):
    source = "%%ask\nWhich?"
    stored = {"metadata": {}, "cells": [new_cell("parameters", 1, "n = 1")]}
    turn = questions.as_data(source, stored, [new_cell("question", 1, "Which?"), new_cell("step", 1, "print(n)")])
    write(new_code_cell(source, outputs=[new_output("display_data", {questions.TURN_TYPE: turn})]))
    assert shown(cells(run(parameters={"n": 5}), "step")[0].outputs).strip() == "5"
    assert not model.requests


def test_a_questions_data_grants_nothing(project, model, tmp_path):
    (tmp_path / "canary.csv").write_text("a\n1\n")
    write(f"%%ask --data {tmp_path / 'canary.csv'}\nWhat is in it?")
    with pytest.raises(modelnb.InputError, match="The sandbox hides"):
        run()
    assert not model.requests


def test_no_answer_is_an_error_and_the_work_is_saved(project, model, monkeypatch):
    monkeypatch.setenv("MODELNB_MAX_STEPS", "1")
    write("%%ask\nWhy?")
    model.replies += [python("x = 1"), python("x = 2")]
    with pytest.raises(modelnb.Error, match="no answer"):
        run()
    assert json.loads(Path("out.ipynb").read_text())["metadata"]["modelnb"]["turns"][0]["status"] == "limit"


def test_an_edit_to_the_injected_cell_is_named_as_the_cause(report):
    run(parameters={"region": "APAC"})
    with editing("out.ipynb") as notebook:
        notebook.cells[2].source = 'region = "EMEA"'
    assert modelnb.replay("out.ipynb").causes == ["parameters"]


def test_fresh_reaches_the_model_and_cells_below_a_question_are_not_called_reproduced(project, model, monkeypatch):
    monkeypatch.setenv("MODELNB_REPLY_CACHE", "true")
    monkeypatch.setenv("MODELNB_PROOF", "never")
    model.replies += ["First.", "Second."]
    write("%%ask --fresh\nA word?", "print('below')")
    assert run().metadata.modelnb.verdict.verdict == "unverified"
    monkeypatch.delenv("MODELNB_PROOF")
    stored = run().metadata.modelnb
    assert (stored.turns[0].answer, stored.verdict.verdict) == ("Second.", "reproduced")
    assert "3 of 4 code cells" in stored.verdict.reason


TRAIN = "open('outputs/model.txt', 'w').write(f'{n_trees} trees')"


def test_a_run_with_other_parameters_keeps_the_first_model_and_replay_says_so(project, caplog):
    write(new_code_cell("n_trees = 200", metadata={"tags": ["parameters"]}), TRAIN)
    modelnb.record("in.ipynb", in_place=True)
    run(parameters={"n_trees": 20})
    assert kept_in([caplog.text]).read_text() == "200 trees" and Path("outputs/model.txt").read_text() == "20 trees"
    result = modelnb.replay("in.ipynb")
    assert "outputs/model.txt on disk is not the file that was recorded" in result.notes[-1]
    assert kept_in(result.notes).read_text() == "200 trees"
    caplog.clear()
    run(parameters={"n_trees": 30})
    assert "kept" not in caplog.text


def test_a_file_beside_the_notebook_and_another_output_are_kept_and_the_user_is_told_where(project, caplog):
    write("open('report.csv', 'w').write('new')\nopen('conftest.py', 'w').write('planted')")
    Path("report.csv").write_text("mine")
    other = write_notebook("out.ipynb", "'another notebook'").read_bytes()
    run()
    assert (Path("report.csv").read_text(), Path("outputs/report.csv").read_text()) == ("mine", "new")
    assert f"conftest.py, report.csv, which is kept under {project / 'outputs'}" in caplog.text
    assert not Path("conftest.py").exists() and kept_in([caplog.text]).read_bytes() == other


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_run_that_is_stopped_leaves_its_notebook_its_log_and_its_files(project, number):
    endless = "import time\nprint('waiting', flush=True)\ntime.sleep(600)"
    stale = new_code_cell("print(1)", outputs=[new_output("stream", text="stale\n")], execution_count=9)
    write("print('first')\nopen('outputs/a.txt', 'w').write('a')", endless, stale)
    words = [BIN / "papermill", "in.ipynb", "out.ipynb", "--engine", "modelnb", "--stdout-file", "log"]
    with subprocess.Popen(words, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: Path("log").exists() and Path("log").read_text() == "first\nwaiting\n")
            process.send_signal(number)
            assert process.wait(60) == (1 if number == signal.SIGINT else -number)
        finally:
            process.kill()
    notebook = read("out.ipynb")
    first, stopped, last = notebook.cells[1:]
    assert "first" in shown(first.outputs) and not last.outputs and last.metadata.papermill.status == "pending"
    assert notebook.metadata.modelnb.verdict.verdict == ("unverified" if number == signal.SIGKILL else "failed")
    if number != signal.SIGKILL:
        assert "waiting" in shown(stopped.outputs) and Path("outputs/a.txt").read_text() == "a"


def test_a_value_takes_effect_or_is_refused(project):
    def tagged(source):
        return new_code_cell(source, metadata={"tags": ["parameters"]})

    write(tagged("year = 2023\npath = f's{year}.csv'"), tagged("n = 1"), "print(n)")
    assert shown(run(parameters={"n": 2}).cells[-1].outputs).strip() == "2"
    with pytest.raises(modelnb.InputError, match="path"):
        run(parameters={"year": 2024})


def test_the_rows_that_an_earlier_run_appended_are_kept(project, caplog):
    write(new_code_cell("day = 1", metadata={"tags": ["parameters"]}), "print(day, file=open('outputs/log.txt', 'a'))")
    run()
    run(parameters={"day": 2})
    assert kept_in([caplog.text]).read_text() == "1\n"


@pytest.mark.parametrize("target", [None, "/dev/null"])
def test_runs_whose_notebook_is_not_saved_own_their_files(project, caplog, target):
    write(new_code_cell("n_trees = 200", metadata={"tags": ["parameters"]}), TRAIN)
    for number in (1, 2):
        run(target=target, parameters={"n_trees": number})
    assert "kept" not in caplog.text and Path("outputs/model.txt").read_text() == "2 trees"
