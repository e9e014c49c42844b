import asyncio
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


LEFTOVERS = """
import duckdb, pandas as pd, polars as pl
with open("sales.csv") as f:
    df = pd.read_csv(f)
groups, con, frame = df.groupby("category"), duckdb.connect(), pl.DataFrame({"n": [1, 2]})
rows = (n for n in "ab")
window, keys = df.amount.rolling(2), {"a": 1}.keys()
def counter(n=0):
    def count():
        nonlocal n
        n += 1
        return n
    return count
count = counter()
class Ids:
    _last = 0
def load():
    con.execute("create table t as select 1")
"""


def test_cells_run_again_only_for_what_the_failed_step_can_have_changed(shared):
    harmless = [
        "print(f'{len(df)} rows')  # all rows",
        "print(f.name)",
        "groups.size(); groups.amount.sum(); window.mean(); list(keys)",
        "con.execute('select 1').df()",
        "duckdb.sql(\"select replace(category, 'a', 'b') from df\").df().drop(0)",
        "frame.extend(frame.clone())",
        "for rows in [[1]]: len(rows)",
        "count(); Ids._last += 1",
    ]
    with shared.turn(users_kernel=True) as submit:
        assert submit("python", LEFTOVERS).outcome.succeeded
        outcomes = {code: submit("python", f"{code}\n1 / 0").outcome for code in harmless}
        assert {each.run.outputs[-1]["ename"] for each in outcomes.values()} == {"ZeroDivisionError"}
        assert [code for code, each in outcomes.items() if each.cells_rerun] == []
        assert submit("python", "len(frame), count(), Ids._last").text == "(2, 1, 0)"
    with shared.turn(users_kernel=True) as submit:
        submit("python", LEFTOVERS)
        for code in (
            "con.execute('select 1; set threads = 2')",
            "load()",
            "next(eval('rows'))",
            "%timeit -n1 -r1 next(rows)",
        ):
            assert submit("python", f"{code}\n1 / 0").outcome.cells_rerun, code


def test_a_step_that_is_interrupted_just_after_its_run_is_undone_and_kept_as_an_attempt(shared, monkeypatch):
    with shared.turn(users_kernel=True) as submit:
        call = shared.live.kernel.call

        async def interrupted(function, **arguments):
            if function == "results":
                raise asyncio.CancelledError
            return await call(function, **arguments)

        monkeypatch.setattr(shared.live.kernel, "call", interrupted)
        with pytest.raises(asyncio.CancelledError):
            submit("python", "late = 1")
        assert roles(shared.notebook)[-1] == "attempt" and "late" not in shared.run(call("names"))
