"""Another program saves the notebook while a turn is open. No edit is lost, and the verdict covers the saved file."""

import copy
from pathlib import Path

from nbformat.v4 import new_code_cell, new_markdown_cell

import modelnb
from agent_turns import (
    AT_GATE,
    HELD,
    NOTEBOOK,
    TOTAL,
    cell_with,
    error_of,
    ok,
    open_gate,
    proved,
    result_of,
    shut_gate,
    start_held,
    steps,
    value,
)
from modelnb.agent_door import places
from support import answer, ask, cells, command, editing, read, wait_until


def test_cells_that_are_edited_added_moved_and_deleted(turn):
    total, twice, spare = (ok(turn.step(code)).cell for code in (TOTAL, "twice = 2 * total", "spare = 1"))
    with editing(NOTEBOOK) as notebook:
        cell_with(notebook, twice).source = "twice = 20 * total"
        notebook.cells.remove(cell_with(notebook, spare))
        notebook.cells.append(new_code_cell("total = 5", id="mine"))
        notebook.cells.append(copy.deepcopy(cell_with(notebook, total)))
        notebook.cells[-1].update(id="copied", source="copied = total")
    looked = ok(turn.step("twice, copied, 'spare' in globals()", scratch=True))
    assert "(60, 5, False)" in looked.output
    assert f"edited cell {twice}" in looked.notes[0]
    for id in (twice, "mine", "copied"):
        refused = turn.step(f"total = twice = copied = {len(id)}", replace=id)
        assert (refused.status, "approval" in refused.output) == ("refused", True)
    assert turn.undo().status == "refused"

    with editing(NOTEBOOK) as notebook:
        notebook.cells.remove(mine := cell_with(notebook, "mine"))
        notebook.cells.insert(notebook.cells.index(cell_with(notebook, twice)), mine)
    assert proved(turn.answer("It is {{ twice }}.")) == "It is 100."
    assert steps() == [TOTAL, "twice = 20 * total", "copied = total"]
    assert error_of(turn.undo).code == "cannot-undo"

    asked = []
    turn = modelnb.turn(NOTEBOOK, approve=lambda code: asked.append(code) or True)
    turn.open("Make it thirty.")
    ok(turn.step("twice = 30 * total", replace=twice))
    assert asked == ["twice = 30 * total"]


def test_text_and_older_copies_need_no_new_kernel(turn):
    ok(turn.step(TOTAL, plan="Add up."))
    kernel, older = value(turn, "id(get_ipython()), get_ipython().kernel.ident"), NOTEBOOK.read_bytes()
    ok(turn.step("twice = 2 * total"))
    NOTEBOOK.write_bytes(older)
    with editing(NOTEBOOK) as notebook:
        cells(notebook, "plan")[0].source = "My words."
        cells(notebook, "step")[0].outputs = [{"output_type": "stream", "name": "stdout", "text": "forged"}]
        notebook.cells.insert(2, new_markdown_cell("My note."))
    assert "My note." in ok(turn.step("more = twice + 1")).notes[0]
    assert value(turn, "id(get_ipython()), get_ipython().kernel.ident") == kernel
    assert proved(turn.answer("It is {{ more }}.")) == "It is 7."
    assert {"My words.", "My note."} < {cell.source for cell in read(NOTEBOOK).cells}
    assert "forged" not in NOTEBOOK.read_text()


def test_edits_during_a_step_a_replacement_and_the_proof(turn):
    total = ok(turn.step(TOTAL)).cell
    caller = start_held()
    with editing(NOTEBOOK) as notebook:
        cell_with(notebook, total).source = f"{TOTAL} * 2"
    open_gate()
    held = result_of(caller)["cell"]
    assert value(turn, "total, held") == "(6, 1)"

    shut_gate()
    waiting = f"open('outputs/began', 'w').close()\n{AT_GATE}"
    assert turn.step(waiting, replace=held, wait=0).status == "running"
    wait_until(Path("outputs/began").exists)
    with editing(NOTEBOOK) as notebook:
        cell_with(notebook, held).source = f"{HELD} + 0"
    open_gate()
    ok(turn.wait())
    assert "approval" in turn.step("held = 0", replace=held).output

    shut_gate()
    assert turn.answer("It is {{ total }}.", wait=0).status == "running"
    wait_until(lambda: '"answered"' in (places.folder_of(NOTEBOOK) / "turn.json").read_text())
    with editing(NOTEBOOK) as notebook:
        cell_with(notebook, total).source = f"{TOTAL} * 3"
    open_gate()
    result = turn.wait()
    assert {f"{TOTAL} * 3", f"{HELD} + 0"} < set(steps())
    assert result.verdict == "differs"


def test_record_and_ask_in_the_notebook(turn):
    ok(turn.step(TOTAL))
    Path("n.txt").write_text("7\n")
    assert command("record", NOTEBOOK, "--in-place").returncode == 0
    assert "14" in ok(turn.step("2 * total")).output
    assert read(NOTEBOOK).metadata.modelnb.verdict.verdict == "unverified"
    ask([answer("It is {{ total }}.")], "And mine?")
    theirs = NOTEBOOK.read_bytes()
    assert error_of(turn.step, "3 * total").code == "no-turn"
    assert error_of(turn.undo).code in ("no-turn", "cannot-undo")
    assert NOTEBOOK.read_bytes() == theirs


def test_an_unread_verdict_does_not_outlast_an_edit(turn):
    total = ok(turn.step(TOTAL)).cell
    assert turn.answer("It is {{ total }}.", wait=0).status == "running"
    wait_until((places.folder_of(NOTEBOOK) / "unread.json").exists)
    with editing(NOTEBOOK) as notebook:
        cell_with(notebook, total).source = "total = 0"
    assert turn.wait().verdict == "unverified"
