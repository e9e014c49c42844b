"""Which cells depend on which. It is derived, so only a clean run can confirm what is concluded from it."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from types import MappingProxyType

from modelnb.files import digest

from . import analysis, helper_source, parameters, record
from .cells import Cell, Notebook, code_cells, errors_in, role_of
from .effects import FIGURE, TOOLS, Effects, describe, needed, shared
from .static_effects import Namespace

__all__ = ["Effects", "Graph"]

_HEADER = Effects(doubt="is the header")


class Graph:
    """The code cells of a notebook, by id. `observed` has what a run of the present sources showed of some cells.

    The other cells are judged from their sources. A cell in doubt depends on all above it, and all below depend on it.
    Each list of ids is in the notebook's order, and ids of other cells are passed over.
    """

    def __init__(self, notebook: Notebook, observed: Mapping[str, Effects] = MappingProxyType({})) -> None:
        self._cells = {cell["id"]: cell for _, cell in code_cells(notebook)}
        self._ids = list(self._cells)
        namespace = Namespace(helper_source.names())
        calls: dict[str, set[str]] = {}
        for call in record.calls(notebook) if "metadata" in notebook else ():
            calls.setdefault(call["source"], set()).add(call["effect"])
        # What each cell did, and what it may do when it runs again with other values.
        self._actual: dict[str, Effects] = {}
        self._possible: dict[str, Effects] = {}
        for id, cell in self._cells.items():
            if role_of(cell) == "header":
                self._actual[id] = self._possible[id] = _HEADER
                continue
            static = namespace.run_cell(cell["source"])
            if _may_stop_short(cell):
                static = replace(static, replaces=frozenset())
            seen = observed.get(id)
            self._actual[id] = static if seen is None else _refined(static, seen)
            if calls and calls.get(digest(cell["source"]), {""}) <= {"pure", "read"}:
                self._actual[id] = replace(self._actual[id], changes=self._actual[id].changes - {TOOLS})
            self._possible[id] = static if seen is None else _widened(static, seen)

    def effects(self, id: str) -> Effects:
        """Return what a cell read and changed."""
        return self._actual[id]

    def possible_effects(self, id: str) -> Effects:
        """Return what a cell may read and change when it runs with other values, and so takes other branches."""
        return self._possible[id]

    def needed_by(self, ids: Iterable[str]) -> list[str]:
        """Return the cells that these need, directly or not. One of `ids` is listed only if another needs it."""
        chosen = set(ids)
        places = [place for place, id in enumerate(self._ids) if id in chosen]
        return [self._ids[place] for place in needed(list(self._actual.values()), places)]

    def dependents_of(self, ids: Iterable[str]) -> list[str]:
        """Return the other cells that must run again if these change.

        This judges the sources in the notebook. For an edit, ask both the graph before it and the one after it.
        """
        changed = set(ids)
        return [id for id in self._affected(changed, set()) if id not in changed]

    def reached_by(self, parameter_names: Iterable[str]) -> list[str]:
        """Return the cells that other values of these parameters affect, without those that only set them."""
        return self._affected((), set(parameter_names))

    def commute(self, id: str, other_id: str) -> bool:
        """Return whether two cells may run in either order, whatever the values of the parameters."""
        first, second = self._possible[id], self._possible[other_id]
        if first.doubt or second.doubt:
            return False
        return not shared(first.changes, second.reads | second.changes) and not shared(second.changes, first.reads)

    def reason(self, id: str, earlier_id: str) -> str:
        """Return why a cell depends on an earlier one, as in "reads `sales`". Empty if it doesn't."""
        if id not in self._cells or earlier_id not in self._cells:
            return ""
        start, end = self._ids.index(earlier_id), self._ids.index(id)
        if start >= end:
            return ""
        own, earlier = self._actual[id], self._possible[earlier_id]
        wanted = own.reads.difference(*(self._actual[each].replaces for each in self._ids[start + 1 : end]))
        if keys := shared(wanted, self._actual[earlier_id].changes) or shared(wanted, earlier.changes):
            return f"reads {describe(min(keys, key=lambda key: (':' in key, key)))}"
        if own.doubt or earlier.doubt:
            return own.doubt or f"follows a cell that {earlier.doubt}"
        if earlier_id in self.needed_by([id]) or id in self.dependents_of([earlier_id]):
            return "needs a cell that depends on it"
        return ""

    def _affected(self, changed: Collection[str], names: set[str]) -> list[str]:
        """Go down the notebook with the keys whose values may differ, and return the cells that read one."""
        affected, differing, all_differ = [], frozenset[str](), False
        for id, cell in self._cells.items():
            actual, possible = self._actual[id], self._possible[id]
            is_setting = bool(names) and parameters.is_parameters(cell)
            is_affected = id in changed or all_differ or bool(shared(actual.reads, differing))
            is_affected |= bool(actual.doubt and differing)
            # One parameter may be computed from another.
            is_affected |= is_setting and not names.isdisjoint(analysis.analyse(cell["source"]).read)
            if is_affected:
                affected.append(id)
                differing |= possible.changes
                all_differ |= bool(possible.doubt)
            else:
                differing -= actual.replaces
            if is_setting:
                differing |= names
        return affected


def _may_stop_short(cell: Cell) -> bool:
    """Return whether a run may skip the cell, or go on after its error, so that earlier values outlive it."""
    marks = " ".join([*cell["metadata"].get("tags", ()), *re.findall(r"NBVAL_\w+", cell["source"])]).lower()
    return "skip" in marks or "raises" in marks or bool(errors_in(cell.get("outputs", ())))


def _refined(static: Effects, seen: Effects) -> Effects:
    """Return what a run showed, with what only the source shows."""
    # A variable may be set to the value that it had.
    changes = seen.changes | static.replaces | _unwatched(static.changes)
    reads = (seen.reads - (static.replaces - static.reads)) | _unwatched(static.reads)
    if seen.unsure:
        reads |= {key for key in static.reads if ":" not in key}
    if seen.unsure & static.changes:
        changes |= {key for key in static.changes if ":" not in key}
    return Effects(reads, changes, seen.replaces | static.replaces, seen.doubt or static.doubt)


def _unwatched(keys: frozenset[str]) -> set[str]:
    """Return the keys of the state that a run can't show in full, since native code has it."""
    return {key for key in keys if key.startswith(("file:", "state:")) and key != TOOLS and not key.startswith(FIGURE)}


def _widened(static: Effects, seen: Effects) -> Effects:
    return Effects(
        static.reads | seen.reads, static.changes | seen.changes, static.replaces, seen.doubt or static.doubt
    )
