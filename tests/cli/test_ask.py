import json
import os
import pty
import shutil
import signal
import socket
import subprocess

import pytest

from scripted import Cut, Hang, ScriptedModel, Status
from support import (
    BIN,
    all_ended,
    answer,
    ask,
    cells,
    command,
    descendants,
    fence,
    flags,
    python,
    read,
    roles,
    wait_until,
    write_notebook,
)


def test_the_main_job_from_another_folder(sales, project, tmp_path, monkeypatch):
    monkeypatch.setenv("MODELNB_API_KEY", "canary-key")
    replies = ["My plan\x1b]0;title\x07\n" + python("print('rows', len(df))"), answer("{{ len(df) }} rows.")]
    with ScriptedModel(replies) as model:
        done = command(
            "ask", "How many?", "--data", "project/sales.csv", "-o", "project/r.ipynb", *flags(model), cwd=tmp_path
        )
    assert (done.returncode, done.stdout) == (0, "4 rows.\n")
    assert (
        all(part in done.stderr for part in ("My plan", "print('rows'", "rows 4", "reproduced"))
        and "\x1b" not in done.stderr
    )
    saved = (project / "r.ipynb").read_text()
    assert not any(private in saved for private in ("canary-key", model.url, str(tmp_path)))

    write_notebook(project / "new.ipynb", "1")
    done = command("replay", "project/r.ipynb", "project/new.ipynb", "missing.ipynb", "--json", cwd=tmp_path)
    first, second, third = map(json.loads, done.stdout.splitlines())
    assert (first["verdict"], first["causes"], second["verdict"]) == ("reproduced", [], "unverified")
    assert first["cells"][0].keys() >= {"index", "id", "status"}
    assert (third["error"]["code"], done.returncode) == ("notebook-missing", 2)


def test_json_keys_a_default_name_and_the_exit_code_for_no_answer(project):
    with ScriptedModel([python("1"), python("2")]) as model:
        done = command("ask", "What is ../it?", "--max-steps", 1, "--proof", "never", "--json", *flags(model))
    result = json.loads(done.stdout)
    assert result.keys() >= {"status", "answer", "notebook", "steps", "verdict", "unsupported_numbers", "usage"}
    assert (done.returncode, result["status"], result["notebook"]) == (1, "limit", "what-is-it.ipynb")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["--data", "missing.csv"], 2, "no data file missing.csv"),
        (["--data", "empty.csv"], 2, "empty.csv is empty"),
        (["--data", "broken.parquet"], 2, "Can't load broken.parquet"),
        (["-o", "broken.ipynb"], 2, "not a valid notebook"),
        (["-o", "sales.csv"], 2, "ends in .ipynb"),
        (["-o", "nowhere/a.ipynb"], 2, "does not exist"),
        (["--seed", "-1"], 2, "seed (from --seed) must be"),
        (["--wrong"], 2, "Unrecognized arguments"),
    ],
)
def test_bad_input_gets_one_message_and_costs_nothing(project, sales, arguments, code, words):
    for name, text in {"empty.csv": "", "broken.ipynb": "{", "broken.parquet": "PAR1 no"}.items():
        (project / name).write_text(text)
    before = contents(project)
    with ScriptedModel() as model:
        done = command("ask", "?", *flags(model), *arguments, "--json")
    assert done.returncode == code and words in json.loads(done.stdout)["error"]["message"] and words in done.stderr
    assert contents(project) == before and not model.requests


@pytest.mark.parametrize(
    ("replies", "code"), [([Status(401)], "model-auth"), ([Cut("Pla")] * 4, None), (None, "model-unreachable")]
)
def test_a_failing_endpoint_exits_3_and_leaves_the_notebook_as_it_was(project, replies, code):
    before = write_notebook("a.ipynb", "1").read_bytes()
    with ScriptedModel(replies or []) as model, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = model.url if replies else f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        done = command("ask", "?", "-o", "a.ipynb", "--model", "m", "--base-url", url, "--json")
    assert done.returncode == 3 and code in (None, json.loads(done.stdout)["error"]["code"])
    assert (project / "a.ipynb").read_bytes() == before


def test_without_a_model_or_a_sandbox_it_says_what_to_do(project, monkeypatch):
    done = command("ask", "?")
    assert done.returncode == 3 and "--model local" in done.stderr
    bwrap = shutil.which("bwrap")
    without_bwrap = [bwrap, "--dev-bind", "/", "/", "--ro-bind", "/dev/null", bwrap] if bwrap else []
    replay = [BIN / "modelnb", "replay", write_notebook("a.ipynb", "open('ran', 'w')")]
    monkeypatch.setenv("MODELNB_SANDBOX_TIER", "bubblewrap")
    done = subprocess.run([*without_bwrap, *replay], capture_output=True, text=True)
    assert done.returncode == 3 and "modelnb config sandbox.tier" in done.stderr and not (project / "ran").exists()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("during", ["reply", "step"])
def test_a_stop_leaves_a_valid_notebook_and_no_process(project, stop, during):
    endless = python("open('outputs/started', 'w').close()\nwhile True: pass")
    hang = Hang(endless)
    with ScriptedModel([python("print('kept')"), hang if during == "reply" else endless]) as model:
        arguments = [BIN / "modelnb", "ask", "?", "-o", "a.ipynb", "--json", *flags(model)]
        with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            wait_until(hang.started.is_set if during == "reply" else (project / "outputs/started").exists)
            children = descendants(process.pid)
            process.send_signal(stop)
            stdout, stderr = process.communicate(timeout=60)
    notebook = read("a.ipynb")
    assert [cell.outputs[0].text for cell in cells(notebook, "step")] == ["kept\n"]
    assert notebook.metadata.modelnb.verdict.verdict == "unverified"
    # An interrupted step is undone, with its files.
    assert (project / "outputs/started").exists() == (during == "step" and stop == signal.SIGKILL)
    wait_until(lambda: all_ended(children))
    if stop == signal.SIGINT:
        assert (process.returncode, json.loads(stdout)["status"]) == (130, "interrupted") and "Traceback" not in stderr


def test_approval_is_asked_in_a_terminal(project, monkeypatch):
    monkeypatch.setenv("MODELNB_SANDBOX_NETWORK", "true")
    master, slave = pty.openpty()
    with ScriptedModel([python("print(1)  # \u202e"), python("print(2)"), "Done."]) as model:
        arguments = [BIN / "modelnb", "ask", "?", "-o", "a.ipynb", *flags(model)]
        with subprocess.Popen(arguments, stdin=slave, stderr=slave, stdout=subprocess.DEVNULL) as process:
            os.close(slave)
            screen = b""
            for count, reply in enumerate([b"n\n", b"y\n"], 1):
                while screen.count(b"Run it?") < count:
                    screen += os.read(master, 4096)
                os.write(master, reply)
            while b"Saved" not in screen:
                screen += os.read(master, 4096)
    os.close(master)
    assert process.returncode == 0 and rb"\u202e" in screen
    assert roles(read("a.ipynb"))[3:] == ["attempt", "step", "answer"]


def test_the_model_may_ask_back_or_say_that_the_data_cannot_answer(sales):
    with ScriptedModel([fence("ask", "By units or by revenue?")]) as model:
        done = command(
            "ask", "Best?", "--data", sales, "-o", "report.ipynb", "--json", "--proof", "never", *flags(model)
        )
    said = json.loads(done.stdout)
    assert (done.returncode, said["status"], said["answer"]) == (1, "needs-input", None) and "units" in said["reason"]
    result, notebook, told = ask([fence("unanswerable", "There are no units; perhaps 77.")], "By units.", proof="never")
    assert "By units or by revenue?" in told[1]
    assert (result.status, result.unsupported_numbers) == ("unanswerable", ["77"])
    assert "no units" in cells(notebook, "plan")[-1].source


def test_an_unsupported_number_is_marked_on_stdout_and_exits_1(project):
    with ScriptedModel(["Total is 98765"] * 2) as model:
        done = command("ask", "Total?", "--proof", "never", *flags(model))
    assert (done.returncode, done.stdout) == (1, "Total is 98765\n\nNot computed by this notebook: 98765\n")
