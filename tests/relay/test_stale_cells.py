import random

import pytest

from modelnb.notebook.effects import Effects
from modelnb.relay.lab.diffs import diff_lines
from modelnb.relay.lab.stale_cells import EVERYTHING, plan_for
from modelnb.relay.run_log import Rewind, Run, RunLog


class Session:
    """Cells that run for real, in one namespace. Their ids are a, b, c and so on."""

    def __init__(self, *sources):
        self.sources = dict(zip("abcdefghijkl", sources, strict=False))
        self.log, self.variables = RunLog(), {}
        self.log.note_order(list(self.sources))
        self.run(*self.sources)

    def run(self, *ids):
        for id in ids:
            try:
                exec(self.sources[id], self.variables)
            except Exception:
                self.log.add(Run(id, self.sources[id], failed=True))
                return
            self.log.add(Run(id, self.sources[id]))

    def plan(self):
        self.log.note_order(list(self.sources))
        cells = [{"id": id, "cell_type": "code", "metadata": {}, "source": text} for id, text in self.sources.items()]
        return plan_for({"cells": cells}, self.log.entries)

    def stale(self):
        return "".join(self.plan().stale)

    def mend(self):
        plan = self.plan()
        kept = {name: self.variables[name] for name in plan.keep if name in self.variables}
        for name in plan.drop:
            self.variables.pop(name, None)
        self.log.entries += [Rewind("keep", plan.keep), Rewind("drop", plan.drop)]
        self.run(*plan.run)
        self.variables |= kept
        self.log.add(Rewind("put_back", ()))
        return "".join(plan.run)


def test_an_edit_marks_what_depends_on_it_and_nothing_else():
    session = Session("import math\nx = math.pi", "y = x * 2", "z = math.e", "w = y + 1")
    assert session.stale() == ""
    session.sources["a"] = "import math\nx = math.tau"
    assert session.stale() == "abd"
    session.run("a")
    assert session.plan().stale == {
        "b": "It reads `x`, which cell 1 changes.",
        "d": "It reads `y`, which cell 2 changes.",
    }
    assert (session.mend(), session.stale()) == ("bd", "")


def test_one_parameter_marks_only_its_own_readers():
    session = Session("n = 1\nm = 2", "x = n + 1", "y = m + 1")
    session.sources["a"] = "n = 5\nm = 2"
    assert session.stale() == "ab"
    session.sources["a"] = "n = (\nm = 2"
    assert session.stale() == "abc"
    session.sources["a"] = "n = 1\nm = 2"
    assert session.stale() == ""


@pytest.mark.parametrize("change", ["rows = [n for n in rows if n > {}]", "del rows[:{} + 1]"])
def test_a_cell_that_changes_what_it_reads_gets_that_anew(change):
    session = Session("rows = list(range(6))", "other = 1 + 1", change.format(3), "total = sum(rows)")
    session.sources["c"] = change.format(1)
    assert session.stale() == "cd"
    session.run("c")
    assert session.stale() == "cd"
    assert (session.mend(), session.stale(), session.variables["total"]) == ("acd", "", 14)


def test_a_later_cells_variable_is_kept_without_running_that_cell():
    session = Session("t = len('a')", "t = len('abc')", "u = t + 1")
    session.sources["a"] = "t = len('ab')"
    assert (session.mend(), session.stale(), session.variables["t"]) == ("a", "", 3)


def test_a_deleted_cells_variable_is_removed():
    session = Session("k = 2", "x = k * 2", "y = 3")
    del session.sources["a"]
    assert (session.stale(), session.mend()) == ("b", "b")
    assert session.log.latest("b").failed and "k" not in session.variables


def test_running_all_twice_marks_nothing():
    session = Session(
        "import random\nrandom.seed(1)", "for i in range(2):\n    y = random.random()\nz = y", "y = 0", "z += 1"
    )
    session.run(*session.sources)
    assert session.stale() == ""


def test_files_and_code_that_cannot_be_followed_count(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    session = Session(
        "with open('a.txt', 'w') as out:\n    out.write('1')",
        "with open('a.txt') as file:\n    text = file.read()",
        "n = 1",
        "m = eval('n')",
    )
    del session.sources["a"]
    assert (session.stale(), session.mend(), session.stale()) == ("bd", "bd", "")


def test_what_was_observed_narrows_the_marks():
    sources = {"a": "rows = list('ab')", "b": "n = count(rows)", "c": "first = rows[0]"}
    cells = [{"id": id, "cell_type": "code", "metadata": {}, "source": text} for id, text in sources.items()]
    seen = Effects(frozenset({"rows", "count"}), frozenset({"n"}), frozenset({"n"}))
    log = [Run(id, text) for id, text in sources.items()]
    assert "c" in plan_for({"cells": cells}, [*log, Run("b", sources["b"])]).stale
    log[1] = Run("b", sources["b"], observed=seen)
    assert not plan_for({"cells": cells}, [*log, Run("b", sources["b"], observed=seen)]).stale


def test_a_new_kernel_first_runs_what_a_stale_cell_needs():
    session = Session("x = len('ab')", "y = 5", "z = x + 1")
    session.log.add(EVERYTHING)
    session.variables.clear()
    session.sources["c"] = "z = x + 2"
    assert (session.stale(), session.mend(), session.variables["z"]) == ("c", "ac", 4)


def statement(draw):
    first, second, number = draw.choice("pqr"), draw.choice("pqr"), draw.randrange(9)
    forms = ["{0} = [{2}]", "{0} = {1}", "{0} = {1} + [{2}]", "{0}.append({2})", "{0} += [len({1})]", "{0} = list({1})"]
    return draw.choice(forms).format(first, second, number)


def test_mending_gives_what_a_run_from_the_top_gives():
    for seed in range(150):
        draw = random.Random(seed)
        steps = (f"{statement(draw)}\nshown_{n} = repr({draw.choice('pqr')})" for n in range(5))
        session = Session("p = [1]", "q = [2]", "r = [3]", *steps)
        for _ in range(3):
            id, action = draw.choice(list(session.sources)[3:]), draw.choice(["edit", "run", "move", "delete"])
            if action == "edit":
                session.sources[id] = statement(draw) + "\n" + session.sources[id].splitlines()[1]
            elif action == "run":
                session.run(id)
            elif action == "move":
                session.sources[id] = session.sources.pop(id)
            else:
                del session.sources[id]
        session.mend()
        clean = Session(*session.sources.values()).variables
        shown = [name for name in clean if name.startswith("shown")]
        assert [session.variables[name] for name in shown] == [clean[name] for name in shown], seed
        assert session.stale() == "", seed


def test_a_diff_has_all_lines_and_hides_nothing():
    assert diff_lines("a\n-- b", "a\nc\u202e") == [" a", "--- b", "+c\\u202e"]
    assert diff_lines("a", "") == ["-a"]
    assert diff_lines("a", "a") == [" a"]
