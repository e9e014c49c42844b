"""A turn outlives its callers, its kernel and its background process, and runs no step twice."""

import json
import signal
import tempfile
from pathlib import Path

import pytest
from nbformat.v4 import new_code_cell

import modelnb
from agent_turns import (
    AT_GATE,
    HELD,
    NOTEBOOK,
    TOTAL,
    all_processes,
    error_of,
    kill_kernel,
    kill_process,
    ok,
    open_gate,
    own_holders,
    proved,
    result_of,
    send,
    sending,
    shut_gate,
    start,
    start_held,
    steps,
    value,
)
from modelnb.agent_door import places
from support import all_ended, cells, command, editing, read, wait_until


def test_a_step_goes_on_without_its_caller(turn):
    for number, get_result in ((signal.SIGTERM, lambda: turn.step(HELD)), (signal.SIGKILL, turn.wait)):
        caller = start_held()
        caller.send_signal(number)
        caller.communicate()
        assert error_of(turn.step, "other = 1").code == "turn-busy"
        code, running = send("wait", "--wait", "0.05")
        assert (code, running["status"]) == (3, "running")
        open_gate()
        if number == signal.SIGKILL:
            wait_until((places.folder_of(NOTEBOOK) / "unread.json").exists)
        assert "<output>\n1\n" in ok(get_result()).output
        assert steps() == [HELD]
        ok(turn.undo())


def test_ctrl_c_and_undo_stop_a_running_step(turn):
    ok(turn.step(TOTAL))
    caller = start_held()
    caller.send_signal(signal.SIGINT)
    caller.communicate()
    assert caller.returncode == 130
    assert not Path("outputs/runs.txt").exists()

    caller = start_held()
    assert error_of(turn.step, "other = 1", wait=0.05).code == "turn-busy"
    assert "is stopped" in ok(turn.undo()).output
    assert result_of(caller)["status"] == "interrupted"

    assert turn.step(HELD, wait=0.05).status == "running"
    assert "is stopped" in ok(turn.undo()).output
    assert (steps(), value(turn, "total")) == ([TOTAL], "3")


def test_commands_at_once_take_turns(project):
    first = [start("open", "What is it?") for _ in range(2)]
    assert [result_of(each)["status"] for each in first] == ["open", "open"]
    assert (len(own_holders()), len(cells(read(NOTEBOOK), "question"))) == (1, 1)
    callers = [start_held(), start("step", "after = held + 1")]
    open_gate()
    assert [result_of(each)["status"] for each in callers] == ["ok", "ok"]
    assert steps() == [HELD, "after = held + 1"]


def test_a_killed_kernel_or_process_is_replaced_and_no_write_is_repeated(project, tools):
    tools.configure('allow_writes = ["send"]')
    turn = modelnb.turn(NOTEBOOK)
    turn.open("Send it.")
    ok(turn.step(sending("ann")))
    assert turn.step(f"{sending('bob')}\n1 / 0").status == "failed"
    kill_kernel()
    step = ok(turn.step(sending("bob")))
    assert step.steps_left == 17
    assert "ran again" in step.notes[0]
    ok(turn.undo())
    ok(turn.step(sending("bob")))

    caller = start_held()
    kill_kernel()
    assert result_of(caller)["status"] == "failed"
    caller = start_held(code := f"{sending('cy')}\n{HELD}")
    kill_process()
    assert result_of(caller)["error"]["code"] == "turn-process-ended"
    open_gate()
    assert any("cut short" in note for note in ok(turn.step(code)).notes)
    ok(turn.undo())
    ok(turn.step(f"{sending('ann')} * 1"))
    assert turn.answer("It is sent.").verdict == "reproduced"
    assert "stay made" in ok(turn.undo()).output
    assert [each[0] for each in tools.log("send")] == ["ann", "bob", "cy", "ann"]


def test_a_repair_repeats_no_write(project, tools):
    tools.configure('allow_writes = ["send"]')
    turn = modelnb.turn(NOTEBOOK)
    turn.open("Send it.")
    ok(turn.step(f"{sending('ann')}\nimport os\nos.urandom(8).hex()"))
    assert turn.answer("It is sent.").status == "sent-back"
    with editing(NOTEBOOK) as notebook:
        notebook.cells.append(new_code_cell("mine = 1"))
    ok(turn.step(sending("ann")))
    assert proved(turn.answer("It is sent.")) == "It is sent."
    assert len(tools.log("send")) == 1


def test_a_step_that_was_saved_just_before_a_kill_is_not_run_again(turn):
    folder = places.folder_of(NOTEBOOK)
    ok(turn.step("rows = []"))
    earlier = (folder / "turn.json").read_bytes()
    cell = ok(turn.step("rows.append(1)")).cell
    kill_process()
    (folder / "turn.json").write_bytes(earlier)
    (folder / "busy").touch()
    again = turn.step("rows.append(1)")
    assert again.status == "refused"
    assert cell in again.output
    assert ok(turn.undo()).cell == cell
    assert value(turn, "rows") == "[]"


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_proof_that_is_killed_leaves_no_verdict(turn, is_edited):
    open_gate()
    ok(turn.step(f"{TOTAL}\n{AT_GATE}"))
    shut_gate()
    caller = start("answer", "It is {{ total }}.")
    saved = places.folder_of(NOTEBOOK) / "turn.json"
    wait_until(lambda: json.loads(saved.read_bytes())[1]["state"]["result"]["status"] == "answered")
    kill_process()
    assert result_of(caller)["error"]["code"] == "turn-process-ended"
    assert read(NOTEBOOK).metadata.modelnb.verdict.verdict == "unverified"
    if is_edited:
        with editing(NOTEBOOK) as notebook:
            notebook.cells[-1].source = notebook.cells[-1].source.replace("It is", "I say")
    open_gate()
    assert proved(turn.answer("It is {{ total }}.")) == "It is 3."
    assert ["I say" in cell.source for cell in cells(read(NOTEBOOK), "answer")] == [*[True] * is_edited, False]


def test_the_process_ends_when_idle_closed_or_pruned_and_leaves_nothing(project, monkeypatch):
    with tempfile.TemporaryDirectory() as temporary:
        monkeypatch.setenv("TMPDIR", temporary)
        turn = modelnb.turn(NOTEBOOK)
        turn.open("What is it?")
        ok(turn.step("a = 1"))
        assert NOTEBOOK.name in command("cache").stdout
        for end in (turn.close, lambda: command("cache", "prune", "--kernels")):
            processes = all_processes()
            end()
            wait_until(lambda: all_ended(processes))  # noqa: B023
            assert "open_turn" not in read(NOTEBOOK).metadata.modelnb
            assert value(turn, "a") == "1"
        monkeypatch.setenv("MODELNB_KEEP_TIME", "1")
        ok(turn.step("b = 2"))
        processes = all_processes()
        wait_until(lambda: all_ended(processes))
        assert not [path for path in Path(temporary).rglob("*") if not path.is_dir()]
    assert modelnb.replay(NOTEBOOK).verdict == "reproduced"
