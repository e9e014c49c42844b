import json
from dataclasses import asdict

import pytest

from modelnb.events import Notice
from modelnb.turn.state import TurnResult, TurnState
from support import roles


def notices(shared):
    return " ".join(event.text for event in shared.door.events if isinstance(event, Notice))


@pytest.mark.parametrize("users_kernel", [False, True])
def test_an_incomplete_undo_is_repaired_by_running_the_cells_again(shared, users_kernel):
    with shared.turn(users_kernel=users_kernel) as submit:
        kernel = shared.live.kernel
        submit("python", "it = iter([start, 20])", parameters="start = 10")
        assert submit("python", "next(it); 1 / 0").outcome.cells_rerun
        assert submit("python", "next(it)").text == "10"
    assert (shared.live.kernel is kernel) == users_kernel
    assert roles(shared.notebook)[3:] == ["step", "attempt", "step"]


def test_nothing_runs_again_for_an_object_that_the_failed_step_left_as_it_was(shared):
    with shared.turn() as submit:
        submit("python", "import fractions\nhalf = fractions.Fraction(1, 2)\nlines = (n for n in 'ab')")
        assert not submit("python", "half * 2 + nope").outcome.cells_rerun
        assert not submit("python", "lines = (n for n in 'cd')\nnext(lines); 1 / 0").outcome.cells_rerun
        assert submit("python", "next(lines)").text == "'a'"


@pytest.mark.parametrize(("agrees", "first"), [(True, "10"), (False, "20")])
def test_a_users_own_cells_run_again_only_if_they_agree(shared, agrees, first):
    asked = []
    with shared.turn(
        users_kernel=True, cells=["it = iter([10, 20])"], approve=lambda code: asked.append(code) or agrees
    ) as submit:
        submit("python", "next(it); 1 / 0")
        assert submit("python", "next(it)").text == first
    assert len(asked) == 1 and "it = iter([10, 20])" in asked[0]
    assert shared.door.state.undo_is_incomplete == (not agrees) == ("except for `it`" in notices(shared))


def test_a_turns_state_can_be_saved(shared):
    with shared.turn() as submit:
        submit("python", "x = n + 1", parameters="n = 1")
        submit("answer", "It is 77.")
    saved = json.loads(json.dumps(asdict(shared.door.state)))
    assert TurnState(**saved | {"result": TurnResult(**saved["result"])}) == shared.door.state
