import signal
import subprocess
from pathlib import Path

import pytest

from shortcuts import command_here
from support import BIN, wait_until
from sweeps import parameterised, printed, sweep

GRID = {"to": list("abc")}
SEND = "from modelnb_tools import send\n"
GATE = "assert to != 'c' or open('gate').read()"


@pytest.fixture
def sent(project, tools):
    Path("gate").touch()
    tools.configure('allow_writes = ["send", "post"]')
    return lambda: "".join(words[0] for words in tools.log("send"))


def states(result):
    return ["kept" if run.cached else run.status for run in result.runs]


def test_the_same_command_runs_only_what_failed_and_repeats_no_write(sent):
    parameterised("to = ''", f"{SEND}send('-'); result = send(to)", GATE, "print(result)")
    assert states(sweep(GRID)) == ["ok", "ok", "failed"]
    assert states(sweep(GRID)) == ["kept", "kept", "failed"]
    Path("gate").write_text("open")
    result = sweep(GRID)
    assert states(result) == ["kept", "kept", "ok"] and "keeps 2 of 3" in result.notes[0]
    assert printed(result) == ["message 2", "message 3", "message 4"] and sent() == "-abc"
    assert states(sweep(GRID)) == ["ok"] * 3 and sent() == "-abc-abc"


def test_changed_code_and_inputs_run_again_and_make_only_new_writes(sent):
    for name in "abc":
        Path(name).write_text("old")
    parameterised("to = ''", f"{SEND}send(to, open(to).read())", GATE)
    sweep(GRID)
    Path("a").write_text("new")
    result = sweep(GRID)
    assert states(result) == ["ok", "kept", "failed"] and "of 1 has changed" in result.notes[0] and sent() == "abca"
    parameterised("to = ''", f"{SEND}send(to, open(to).read())")
    result = sweep(GRID)
    assert states(result) == ["ok"] * 3 and "of 3 has changed" in result.notes[0] and sent() == "abca"


def test_a_write_whose_arguments_vary_is_not_sent_a_second_time(sent):
    parameterised("to = ''", f"{SEND}import time\nsend(to, str(time.time()))", GATE)
    sweep({"to": ["c"]})
    (run,) = sweep({"to": ["c"]}).runs
    assert "with other arguments" in run.error and sent() == "c"


def test_a_write_that_the_tool_refused_is_tried_again_with_its_key(sent, tools):
    parameterised("to = ''", f"{SEND}send(to)")
    for _ in range(2):
        sweep({"to": ["a", "nobody"]})
    _, first, second = tools.log("send")
    assert first == second and first[0] == "nobody"


def test_a_write_that_was_on_its_way_at_a_kill_is_not_sent_again(sent, tools):
    tools.define("@modelnb.tool\ndef post(to: str) -> None:\n    note('send', to)\n    time.sleep(600 * (sent() == 2))")
    parameterised("to = ''", "from modelnb_tools import post\npost(to)")
    words = ["batch", "report.ipynb", "-p", "to", *"abc", "-o", "out", "-j", "1"]
    with subprocess.Popen([BIN / "modelnb", *words]) as process:
        wait_until(lambda: sent() == "ab")
        process.send_signal(signal.SIGKILL)
    result = sweep(GRID)
    assert states(result) == ["kept", "failed", "ok"] and "may have been made" in result.runs[1].error
    Path(result.runs[1].error.partition("delete ")[2].partition(".\n")[0]).unlink()
    assert sent() == "abc" and states(sweep(GRID)) == ["kept", "ok", "kept"] and sent() == "abcb"


def test_rows_in_a_granted_folder_are_not_written_twice(project, tmp_path):
    (granted := tmp_path / "granted").mkdir()
    command_here("allow", "--write", granted)
    Path("gate").touch()
    append = f"with open('{granted}/log', 'a+') as log: log.seek(0); log.read(); log.write(to)"
    parameterised("to = ''", GATE, append)
    sweep(GRID)
    Path("gate").write_text("open")
    assert states(sweep(GRID)) == ["kept", "kept", "ok"] and (granted / "log").read_text() == "abc"


def test_a_failed_run_does_not_keep_others_that_have_no_effect(sent):
    parameterised("to = ''", "import time\ntime.time()", GATE)
    assert [states(sweep(GRID)) for _ in range(2)] == [["ok", "ok", "failed"]] * 2


def test_a_run_that_was_not_watched_is_kept_only_while_the_project_is_untouched(sent, monkeypatch):
    monkeypatch.setattr("modelnb.sweep.dependencies.of_run", lambda *arguments: None)
    parameterised("to = ''", f"{SEND}send(to)", GATE, "import os\nprint(os.path.exists('flag'))")
    sweep({"to": ["a", "c"]})
    assert states(sweep({"to": ["a", "c"]})) == ["kept", "failed"]
    Path("flag").touch()
    result = sweep({"to": ["a", "c"]})
    assert printed(result)[0] == "True" and sent() == "ac"
