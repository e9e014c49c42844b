"""`undo` takes back a step, a revision or a whole turn, and loses nothing for good."""

from pathlib import Path

import modelnb
from agent_turns import NOTEBOOK, TOTAL, error_of, kill_process, ok, proved, steps, value
from support import editing


def kept_copy(result):
    return Path(result.output.partition("is kept as ")[2].split("\n")[0])


def test_steps_replacements_and_parameters_are_undone_in_order_also_after_a_kill(turn):
    ok(turn.step(TOTAL))
    first = ok(turn.step("scaled = total * rate", parameters={"rate": 2})).cell
    ok(turn.step("scaled = total * rate + 1", replace=first))
    ok(turn.step("rate = 10", replace="parameters"))
    last = ok(turn.step("open('outputs/last.txt', 'w').write(str(scaled))\nscaled = 0")).cell
    assert Path("outputs/last.txt").read_text() == "31"
    kill_process()
    assert ok(turn.undo()).cell == last
    assert not Path("outputs/last.txt").exists()
    for expected in ("31", "7"):
        assert value(turn, "scaled") == expected
        ok(turn.undo())
    assert value(turn, "scaled") == "6"
    ok(turn.undo())
    assert steps() == [TOTAL]
    assert value(turn, "'scaled' in globals()") == "False"
    ok(turn.step("scaled = total * rate", parameters={"rate": 3}))
    assert proved(turn.answer("It is {{ scaled }}.")) == "It is 9."


def test_a_finished_turn_is_undone_with_its_files(turn):
    ok(turn.step(f"{TOTAL}\nopen('outputs/a.txt', 'w').write('first')"))
    assert turn.answer("It is {{ total }}.").verdict == "reproduced"
    before = NOTEBOOK.read_bytes()
    turn.open("Write more.")
    ok(turn.step("for name in 'abc':\n    open(f'outputs/{name}.txt', 'w').write('second')"))
    assert turn.answer("Done.").verdict == "reproduced"
    after = NOTEBOOK.read_bytes()
    Path("outputs/c.txt").write_text("the user's")

    with editing(NOTEBOOK) as notebook:
        notebook.cells[-1].metadata.tags = ["mine"]
    assert error_of(turn.undo).code == "cannot-undo"
    NOTEBOOK.write_bytes(after)
    undone = ok(turn.undo())
    assert (NOTEBOOK.read_bytes(), kept_copy(undone).read_bytes()) == (before, after)
    assert {path.name: path.read_text() for path in Path("outputs").glob("*.txt")} == {
        "a.txt": "first",
        "c.txt": "the user's",
    }
    assert "outputs/c.txt" in undone.output
    assert error_of(turn.undo).code == "no-turn"
    assert modelnb.replay(NOTEBOOK).verdict == "reproduced"


def test_one_undo_too_many_keeps_a_copy_of_a_new_notebook(turn):
    ok(turn.step(TOTAL))
    ok(turn.undo())
    undone = ok(turn.undo())
    assert not NOTEBOOK.exists()
    assert "n.txt" in kept_copy(undone).read_text()
