"""Which cells show another result than a run from the top would, and which must run to mend that.

The log of runs tells which run made each value that a cell read. A cell is stale if that is not the latest run of the
cell which the document puts last before it. Files and other state outside the variables have no single maker, so
there a cell follows all cells above it that change them.
"""

import ast
import functools
import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from modelnb.notebook import analysis
from modelnb.notebook.cells import Cell, Notebook, code_cells, name_of, role_of
from modelnb.notebook.effects import ANY_RANDOM, FIGURE, Effects, describe, shared
from modelnb.notebook.graph import Graph
from modelnb.notebook.questions import is_question
from modelnb.notebook.static_effects import statements_of
from modelnb.proof.baseline import raises, runs
from modelnb.relay.run_log import Entry, Rewind, Run

# What a value came from: a run, or the text of a statement that always gives the same.
_Maker = Run | str
EVERYTHING = Rewind("drop", ())
# Each pause in typing asks about all cells again.
_analyse = functools.lru_cache(maxsize=1024)(analysis.analyse)


@dataclass(frozen=True)
class Plan:
    """`stale` has each stale cell's reason. Remove `drop`, run `run`, and then give `keep` their present values."""

    stale: dict[str, str] = field(default_factory=dict)
    run: list[str] = field(default_factory=list)
    drop: list[str] = field(default_factory=list)
    keep: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Seen:
    """A cell's latest run. `outside` is what any of its runs did beyond the variables."""

    run: Run
    time: int
    effects: Effects
    outside: Effects
    read: dict[str, _Maker | None]
    made: dict[str, _Maker]


def plan_for(notebook: Notebook, log: Sequence[Entry]) -> Plan:
    """Return the stale cells and the way to mend them. In `log`, `EVERYTHING` stands for the start of this kernel."""
    return _Planner(notebook, log).plan()


class _Planner:
    def __init__(self, notebook: Notebook, log: Sequence[Entry]) -> None:
        headers = {cell["id"] for cell in notebook["cells"] if role_of(cell) == "header"}
        cells = [(index, cell) for index, cell in code_cells(notebook) if cell["id"] not in headers]
        cells = [(index, cell) for index, cell in cells if runs(cell) and not is_question(cell["source"])]
        self._cells = {cell["id"]: cell for _, cell in cells}
        self._names = {cell["id"]: name_of(index, cell).partition(" (")[0] for index, cell in cells}
        self._is_seeded = bool(headers)
        self._seen: dict[str, _Seen] = {}
        self._present: dict[str, _Maker] = {}
        # The header seeds the generators, and makes nothing else that a cell could miss.
        log = [Rewind("drop", [ANY_RANDOM]) if isinstance(each, Run) and each.id in headers else each for each in log]
        effects = _effects_of(tuple((each.source, each.observed) for each in log if isinstance(each, Run)))
        static = _effects_of(tuple((cell["source"], None) for cell in self._cells.values()))
        self._mutated = {key for each in (*effects, *static) for key in each.changes - each.replaces}
        self._replay(log, iter(effects))
        # What each cell may do when it runs next.
        self._expected = {id: self._widened(id, each) for id, each in zip(self._cells, static, strict=True)}

    def plan(self) -> Plan:
        stale = self._stale(())
        ids = set(stale)
        while ids:
            drop = self._unmade(ids)
            needed, keep = self._rehearse(ids, drop)
            if needed <= ids:
                return Plan(stale, [id for id in self._cells if id in ids], sorted(drop), sorted(keep))
            # Their results may be other ones this time, so what depends on them runs too.
            ids |= needed | self._stale(ids | needed).keys()
        return Plan()

    def _widened(self, id: str, static: Effects) -> Effects:
        run = self._seen[id].run if id in self._seen else None
        if run is None or run.observed is None or run.source != self._cells[id]["source"]:
            return static
        return replace(static, reads=static.reads | run.observed.reads, changes=static.changes | run.observed.changes)

    def _replay(self, log: Sequence[Entry], all_effects: Iterator[Effects]) -> None:
        present, kept = self._present, dict[str, _Maker]()
        for time, entry in enumerate(log):
            if isinstance(entry, Run):
                effects, earlier = next(all_effects), self._seen.get(entry.id)
                read = {key: present.get(key) for key in _values(effects.reads - _analyse(entry.source).replaced)}
                constants = {} if entry.failed else self._constants(entry.source)
                made: dict[str, _Maker] = {key: constants.get(key, entry) for key in _values(effects.changes)}
                outside = _outside(effects, earlier.outside if earlier else Effects())
                self._seen[entry.id] = _Seen(entry, time, effects, outside, read, made)
                present |= made
            elif entry.action == "keep":
                kept = {key: present[key] for key in entry.keys if key in present}
            elif entry.action == "put_back":
                present |= kept
            else:
                for key in list(present) if entry is EVERYTHING else entry.keys:
                    present.pop(key, None)

    def _constants(self, source: str) -> dict[str, str]:
        return {name: text for name, text in _constants_in(source).items() if name not in self._mutated}

    def _stale(self, running: Collection[str]) -> dict[str, str]:
        """Return the reason for each cell that is stale, or will be once the cells `running` have run again."""
        stale: dict[str, str] = {}
        # For each key, the last cell so far that changes it, and its maker. That is None if it has yet to be made.
        makers: dict[str, tuple[str, _Maker | None]] = {}
        # The cells so far, each with what it changes outside the variables, and the time of its run.
        outside: list[tuple[str, Effects, float]] = []
        above: set[str] = set()
        for id, cell in self._cells.items():
            seen = self._seen.get(id)
            if seen and (why := self._why_stale(cell, seen, makers) or self._why_outside(seen, outside, above)):
                stale[id] = why
            above.add(id)
            is_due = id in stale or id in running
            if seen and not is_due and not self._has_failed(id):
                makers |= {key: (id, maker) for key, maker in seen.made.items()}
                changed = seen.outside
            else:
                expected, constants = self._expected[id], self._constants(cell["source"])
                if _analyse(cell["source"]).tree is None:
                    # It is being typed, and what it did before is all that is known.
                    expected = Effects(changes=frozenset(seen.made if seen else ()))
                keys = _values(expected.changes) if is_due else _values(expected.changes) - {ANY_RANDOM}
                makers |= {key: (id, constants.get(key)) for key in keys}
                changed = _outside(expected, seen.outside if seen else Effects()) if is_due else Effects()
            if is_due:
                outside.append((id, changed, math.inf))
            elif seen:
                outside.append((id, changed, seen.time))
        return stale

    def _has_failed(self, id: str) -> bool:
        return self._seen[id].run.failed and not raises(self._cells[id])

    def _why_stale(self, cell: Cell, seen: _Seen, makers: dict[str, tuple[str, _Maker | None]]) -> str:
        if cell["source"].strip() != seen.run.source.strip():
            return "It was edited after it ran."
        if seen.run.why_stale:
            return seen.run.why_stale
        for key, found in sorted(seen.read.items(), key=lambda pair: (":" in pair[0], pair[0])):
            id, maker = makers.get(key, (None, None))
            if found == maker and (maker is not None or id is None):
                continue
            if id is None and not self._is_left_over(cell, key, found):
                continue
            what = describe(key)
            if isinstance(found, Run) and found.id == cell["id"]:
                return f"It ran on {what} as its own earlier run had left it."
            if id is not None:
                return f"It reads {what}, which {self._names[id]} changes."
            return f"It read {what} from code that is no longer above it."
        return ""

    def _is_left_over(self, cell: Cell, key: str, maker: _Maker | None) -> bool:
        """Return whether a cell has used a value that no cell above it makes, and that a clean run would lack."""
        if key == ANY_RANDOM:
            # Without a seed, one state is as good as another.
            return self._is_seeded
        if isinstance(maker, Run) and self._cells.get(maker.id, {}).get("source") != maker.source:
            return maker.id != cell["id"] or key not in _set_in_blocks(cell["source"])
        return key in self._expected[cell["id"]].reads and key not in _set_in_blocks(cell["source"])

    def _why_outside(self, seen: _Seen, changers: Sequence[tuple[str, Effects, float]], above: set[str]) -> str:
        """Return why a cell is stale for the sake of files, tools, settings, or code that can't be followed."""
        for id, changed, time in changers:
            if time > seen.time and (why := _dependence(seen.effects, changed)):
                return f"It {why}, and {self._names[id]} has changed."
        order = seen.run.order or ()
        for id in order[: order.index(seen.run.id)] if seen.run.id in order else ():
            if id not in above and id in self._seen and (why := _dependence(seen.effects, self._seen[id].outside)):
                return f"It {why}, and a cell that was above it is gone."
        return ""

    def _wanted(self, id: str) -> set[str]:
        """Return the values that must be right before a cell runs: those that it reads, or may leave as they are."""
        expected = self._expected[id]
        keys = expected.reads | (expected.changes - expected.replaces)
        return _values(keys - _analyse(self._cells[id]["source"]).replaced)

    def _unmade(self, ids: set[str]) -> set[str]:
        """Return the kernel's values that these cells would use, although no cell above them makes those."""
        unmade, made = set[str](), set[str]()
        for id in self._cells:
            if id in ids:
                unmade |= self._wanted(id) - made
            made |= self._made_by(id, ids).keys()
        return unmade & (self._present.keys() | ({ANY_RANDOM} if self._is_seeded else set()))

    def _made_by(self, id: str, ids: set[str]) -> Mapping[str, _Maker | None]:
        """Return a cell's values once `ids` have run. None stands for one that no run has made."""
        keys = _values(self._expected[id].changes)
        if id in ids:
            return dict.fromkeys(keys, Run(id, self._cells[id]["source"]))
        if id in self._seen and not self._has_failed(id):
            return self._seen[id].made
        return dict.fromkeys(keys - {ANY_RANDOM})

    def _rehearse(self, ids: set[str], drop: set[str]) -> tuple[set[str], set[str]]:
        """Return the cells that make what `ids` need, and the later cells' variables that `ids` would overwrite."""
        needed = set[str]()
        present: dict[str, _Maker | None] = {key: maker for key, maker in self._present.items() if key not in drop}
        makers: dict[str, tuple[str, _Maker | None]] = {}
        # For each cell, those that would have to run before it.
        waiting: dict[str, set[str]] = {}
        for id in self._cells:
            wanted = makers.keys() if self._expected[id].doubt else self._wanted(id) & makers.keys()
            lacking = (key for key in wanted if makers[key][1] is None or present.get(key) != makers[key][1])
            waiting[id] = {makers[key][0] for key in lacking}
            made = self._made_by(id, ids)
            makers |= {key: (id, maker) for key, maker in made.items()}
            if id in ids:
                present |= made
        for id in reversed(self._cells):
            if id in ids or id in needed:
                needed |= waiting[id]
        last = {key for key, (id, maker) in makers.items() if id not in ids and maker == self._present.get(key, "")}
        return needed, {key for key in last - {ANY_RANDOM} if present.get(key) != self._present[key]}


@functools.lru_cache(maxsize=3)
def _effects_of(cells: tuple[tuple[str, Effects | None], ...]) -> list[Effects]:
    """Return the graph's effects for these sources in this order, each with what was observed of it."""
    code = [{"id": str(n), "cell_type": "code", "metadata": {}, "source": each[0]} for n, each in enumerate(cells)]
    graph = Graph({"cells": code}, {str(n): each[1] for n, each in enumerate(cells) if each[1] is not None})
    found = [graph.effects(str(n)) for n in range(len(cells))]
    # Code with a syntax error does nothing.
    return [Effects() if _analyse(cell[0]).tree is None else each for cell, each in zip(cells, found, strict=True)]


@functools.lru_cache(maxsize=1024)
def _constants_in(source: str) -> dict[str, str]:
    """Return the names that a cell only imports or sets to a literal, each with the text of its value."""
    statements = statements_of(source) if _analyse(source).is_plain_python else ()
    counts = Counter(name for each in statements for name in each.code.defined)
    found = {}
    for each in statements:
        match each.node:
            case ast.Import(aliases) | ast.ImportFrom(_, aliases):
                module = getattr(each.node, "module", "")
                for alias in aliases:
                    name = alias.asname or alias.name.partition(".")[0]
                    found[name] = f"import {module} {alias.name if alias.asname else name}"
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                if not any(isinstance(node, ast.Name | ast.Call | ast.Lambda) for node in ast.walk(value)):
                    found[name] = ast.unparse(value)
    return {name: text for name, text in found.items() if counts[name] == 1}


def _set_in_blocks(source: str) -> set[str]:
    """Return the names that a cell sets in a loop, a branch or a `with`. Its later lines may read only that value."""
    return {name for each in statements_of(source) if hasattr(each.node, "body") for name in each.code.defined}


def _values(keys: Collection[str]) -> set[str]:
    """Return the variables among these keys. The header seeds all generators at once, so they count as one more."""
    found = {key for key in keys if ":" not in key}
    return found | {ANY_RANDOM} if any(key.startswith("random:") for key in keys) else found


def _outside(effects: Effects, earlier: Effects) -> Effects:
    """Add to `earlier` what is changed beyond the variables. The current figure is closed after each cell."""
    keys = {key for key in effects.changes if ":" in key and not key.startswith("random:") and key != FIGURE}
    return replace(earlier, changes=earlier.changes | keys, doubt=effects.doubt or earlier.doubt)


def _dependence(effects: Effects, changed: Effects) -> str:
    if effects.doubt:
        return effects.doubt
    if changed.doubt:
        return f"follows a cell that {changed.doubt}"
    keys = shared(effects.reads, changed.changes)
    return f"may read {describe(min(keys))}" if keys else ""
