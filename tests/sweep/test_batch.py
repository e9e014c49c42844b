import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

import modelnb
from displaced import kept_in
from modelnb.proof import saved_run
from modelnb.subkernel.kernel import Subkernel
from modelnb.sweep import dependencies, destination
from shortcuts import command_here
from support import BIN, all_ended, answer, ask, command, descendants, fence, python, read, wait_until, write_notebook
from sweeps import parameterised, printed, sales_report, summary, sweep

# What a script's `&` does to SIGINT.
IN_THE_BACKGROUND = ["sh", "-c", 'trap "" INT; exec "$0" "$@"']


@pytest.mark.xdist_group("sales report")
def test_each_run_has_its_answer_its_files_and_a_notebook_that_replays_anywhere(sales, project, tmp_path):
    sales_report(tmp_path)
    (tmp_path / "grid.csv").write_text("\ufeffregion\r\nEMEA\r\n\r\nAPAC\r\nMars\r\n")
    done = command("batch", project / "report.ipynb", "--grid", "grid.csv", "-o", "out", "--json", cwd=tmp_path)
    runs = json.loads(done.stdout)["runs"]
    assert done.returncode == 1 and [run["status"] for run in runs] == ["ok", "ok", "failed"]
    assert runs[0]["answer"] == "Books: 30"
    assert runs[1]["answer"] == "Toys: 99"
    assert runs[2]["answer"] is None and "ValueError" in runs[2]["error"] and "Mars" in done.stderr
    rows = summary(tmp_path / "out")
    assert [(row["region"], row["best"], row["totals.max()"]) for row in rows[:2]] == [
        ("EMEA", "Books", "30.0"),
        ("APAC", "Toys", "99.0"),
    ]
    moved = Path(shutil.copytree((tmp_path / runs[1]["notebook"]).parent, tmp_path / "elsewhere"))
    assert (moved / "outputs/totals.csv").read_text() == "category,amount\nToys,99.0\n"
    assert read(moved / "report.ipynb").metadata.modelnb.turns[0].answer == runs[1]["answer"]
    assert modelnb.replay(moved / "report.ipynb").verdict == "reproduced"
    assert "Books" in Path("outputs/totals.csv").read_text()


def test_a_run_whose_input_lies_above_the_notebook_replays_in_the_notebooks_folder(project, tmp_path):
    for name in ("pyproject.toml", "up.txt"):
        (project / name).write_text("# up")
    (project / "notebooks").mkdir()
    path = parameterised("n = 1", "print(open('../up.txt').read() * n)", path="notebooks/report.ipynb")
    result = sweep({"n": [2]}, path, tmp_path / "out")
    assert printed(result) == ["# up# up"]
    assert "ipykernel==" in read(result.runs[0].notebook).cells[0].source
    assert modelnb.replay(result.runs[0].notebook).verdict == "reproduced"


@pytest.mark.parametrize(
    "code",
    [
        "open('results/n.txt', 'w').write('n' * n)",
        "import os\nos.path.isdir('results')",
        "open('PROJECT/in.txt').read()",
    ],
)
def test_a_run_that_needs_a_folder_or_an_absolute_path_replays(project, tmp_path, code):
    Path("results").mkdir()
    Path("in.txt").write_text("in")
    parameterised("n = 1", code.replace("PROJECT", str(project)))
    (run,) = sweep({"n": [2]}, output=tmp_path / "out").runs
    assert run.status == "ok" and modelnb.replay(run.notebook).verdict == "reproduced"


def test_a_replay_does_not_find_an_input_that_an_earlier_sweep_left(project):
    Path("extra.txt").write_text("extra")
    parameterised("n = 1", "import os\nos.path.exists('extra.txt') and open('extra.txt').read()")
    sweep({"n": [2]})
    Path("extra.txt").unlink()
    time.sleep(0.05)
    assert modelnb.replay(sweep({"n": [2]}).runs[0].notebook).verdict == "reproduced"


@pytest.fixture
def cut_short(monkeypatch):
    """Sweeps leave their journal, as after a kill."""
    monkeypatch.setattr(destination.Destination, "write_summary", lambda self, runs: self.folder / "summary.csv")


def test_a_run_that_other_code_has_replaced_is_not_taken_as_finished(project, cut_short):
    for word in ("one", "two", "one"):
        parameterised("n = 1", f"print('{word}', n)")
        assert printed(sweep({"n": [2]}, cache=False)) == [f"{word} 2"]


def test_a_run_whose_input_changed_under_it_is_not_taken_as_finished(project, cut_short, monkeypatch):
    Path("in.txt").write_text("in")
    parameterised("n = 1", "open('in.txt').read() * n")
    with monkeypatch.context() as changing:
        changing.setattr(dependencies, "of_run", lambda *arguments: Path("in.txt").touch())
        sweep({"n": [2]}, cache=False)
    assert not sweep({"n": [2]}, cache=False).runs[0].cached


def test_values_stay_data_in_the_notebook_the_folder_and_the_summary(project):
    texts = ["=1+1", "../../x", "a'\"\n!touch outputs/x\n", "%%ask", "@SUM(1)", "-2", "\\N{x} {y} ü"]
    parameterised('status = ""\nn = 0', "import scrapbook\nscrapbook.glue('n', [n])", "print(repr(status))")
    result = sweep({"status": texts, "n": [-1]})
    assert printed(result) == list(map(repr, texts))
    assert {run.notebook.parent.parent for run in result.runs} == {Path("out")}
    assert [row["parameter.status"] for row in summary()] == ["'" * (text[0] in "=@-") + text for text in texts]
    assert {(row["n"], row["scrap.n"]) for row in summary()} == {("-1", "[-1]")}
    assert result.table["parameter.status"].tolist() == texts and result.table["status"].eq("ok").all()


def test_a_run_that_hangs_or_dies_does_not_stop_the_others(project):
    parameterised('how = ""', "import os\nif how == 'die': os._exit(9)\nif how == 'hang': sum(range(10**12))")
    runs = sweep({"how": ["die", "fine", "hang", "well"]}, cell_timeout=2).runs
    assert [run.status for run in runs] == ["failed", "ok", "failed", "ok"]
    assert "exited with code 9" in runs[0].error and "time limit of 2 s" in runs[2].error


def test_a_kernel_that_is_killed_as_it_starts_does_not_end_the_sweep(project, monkeypatch):
    ready, victims = Subkernel.ready, [True]

    async def killed_once(kernel):
        if victims and victims.pop():
            kernel._process.stop()
        await ready(kernel)

    monkeypatch.setattr(Subkernel, "ready", killed_once)
    parameterised("n = 1", "print(n)")
    assert printed(sweep({"n": [2]}, cache=False)) == ["2"] and not victims


@pytest.mark.parametrize(
    ("ending", "start"),
    [(signal.SIGINT, []), (signal.SIGTERM, []), (signal.SIGTERM, IN_THE_BACKGROUND), (signal.SIGKILL, [])],
)
def test_after_an_interrupt_or_a_kill_the_same_command_does_what_is_left(project, ending, start):
    parameterised("n = 0", "import os, time\nwhile n == 3 and not os.path.getsize('gate'): time.sleep(0.05)")
    Path("gate").touch()
    words = ["batch", "report.ipynb", "-p", "n", "1", "2", "3", "4", "-o", "out", "-j", "1", "--no-cache", "--json"]
    with subprocess.Popen([*start, BIN / "modelnb", *words], stdout=subprocess.PIPE, text=True) as process:
        wait_until(lambda: len(list(Path("out").glob(".modelnb/unfinished/[!.]*"))) == 2)
        children = descendants(process.pid)
        process.send_signal(ending)
        said = process.communicate()[0]
    wait_until(lambda: all_ended(children))
    if ending != signal.SIGKILL:
        assert process.returncode == 130
        assert [run["status"] for run in json.loads(said)["runs"]] == ["ok", "ok", "not-run", "not-run"]
    Path("gate").write_text("open")
    assert [run["cached"] for run in json.loads(command_here(*words).stdout)["runs"]] == [True, True, False, False]
    assert not any(run["cached"] for run in json.loads(command_here(*words).stdout)["runs"])


@pytest.mark.parametrize(
    ("cells", "grid", "output", "message"),
    [
        (["region"], {"regoin": ["x"]}, "out", "region"),
        (["region = 'EMEA'\nprint(region)"], {"region": ["x"]}, "out", "sets `region` again"),
        (["%%ask\nWhy?"], {"region": ["x"]}, "out", "open question"),
        (["region"], {"region": ["x"]}, ".", "holds the notebook"),
        (["region"], {"region": ["x"]}, "mine", "not written by a sweep"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(project, cells, grid, output, message):
    parameterised("region = 'EMEA'", *cells)
    os.mkdir("mine")
    Path("mine/summary.csv").write_text("mine")
    with pytest.raises(modelnb.InputError, match=message):
        sweep(grid, output=output)
    assert sorted(map(str, Path().rglob("*"))) == ["mine", "mine/summary.csv", "report.ipynb"]


def test_a_notebook_without_parameters_is_refused_and_an_unused_one_is_named(project):
    write_notebook("plain.ipynb", "1")
    done = command_here("batch", "plain.ipynb", "-p", "n", "1", "-o", "out")
    assert done.returncode == 2 and "parameters" in done.stderr
    parameterised("n = 1", "print(2)  # n")
    assert "No cell uses the parameter `n`" in sweep({"n": [1]}).notes[0]


def test_a_link_planted_in_outputs_is_not_followed(project, tmp_path):
    parameterised("n = 1", "n")
    (project / "outputs").mkdir()
    (canary := tmp_path / "canary").mkdir()
    (project / "outputs/sweep").symlink_to(canary)
    with pytest.raises(modelnb.InputError, match="Can't use the folder"):
        sweep({"n": [1]}, output="outputs/sweep")
    assert not list(canary.iterdir())
    assert sweep({"n": [1]}, output="outputs/real").runs[0].status == "ok"


def test_a_run_that_fails_before_its_files_are_listed_does_not_end_the_sweep(project, monkeypatch):
    def denied(*arguments):
        raise PermissionError(13, "Permission denied", "outputs/locked")

    monkeypatch.setattr(saved_run, "copy_written", denied)
    parameterised("n = 1", "'locked', n")
    assert [run.error for run in sweep({"n": [1, 2]}).runs] == ["The run left outputs/locked unreadable."] * 2


def test_a_second_sweep_keeps_what_the_user_has_edited(project):
    parameterised("n = 1", "open('outputs/n.txt', 'w').write('n' * n)")
    (run,) = sweep({"n": [2]}).runs
    assert not sweep({"n": [2]}).notes
    (run.notebook.parent / "outputs/n.txt").write_text("mine")
    assert kept_in(sweep({"n": [2]}).notes).read_text() == "mine"


def test_a_sweep_uses_the_source_of_a_data_file_from_outside(project, tmp_path):
    (source := tmp_path / "current.csv").write_text("n\n1\n")
    ask([fence("parameters", "k = 1") + "\n" + python("total = df.n.sum() * k"), answer("{{ total }}")], data=source)
    for number in "12":
        source.write_text(f"n\n{number}\n")
        (run,) = sweep({"k": [1]}).runs
        assert (run.answer, run.cached) == (number, False)


def test_a_second_sweep_keeps_an_input_that_the_user_has_replaced_beside_a_run(project):
    parameterised("n = 1", "print(n, open('in.txt').read())")
    for text in ("first", "second"):
        Path("in.txt").write_text(text)
        result = sweep({"n": [2]})
        assert not result.notes
    (beside := result.runs[0].notebook.with_name("in.txt")).unlink()
    beside.write_text("mine")
    assert kept_in(sweep({"n": [2]}).notes).read_text() == "mine"


def test_a_sweep_keeps_what_it_displaces_in_a_granted_folder(project, tmp_path):
    (granted := tmp_path / "granted").mkdir()
    (granted / "1.txt").write_text("mine")
    command_here("allow", "--write", granted)
    parameterised("n = 0\ntext = ''", f"open(f'{granted}/{{n}}.txt', 'w').write(text)")
    assert kept_in(sweep({"n": [1, 2], "text": ["a"]}, jobs=1).notes).read_text() == "mine"
    assert "kept" not in " ".join(sweep({"n": [1, 2], "text": ["b"]}, jobs=1).notes)
