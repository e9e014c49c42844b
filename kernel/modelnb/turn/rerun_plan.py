"""Which cells a revision must run, so that the kernel ends up as after a clean run of the revised notebook.

They are the cells that depend on the change, and those that make a value which one of them needs as it was at its
place, if a later cell has changed it since.
"""

import ast
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from modelnb.notebook import analysis, answer
from modelnb.notebook.cells import Cell, role_of
from modelnb.notebook.effects import ANY_FILE, ANY_RANDOM, FIGURE, SETTINGS, TOOLS, shared
from modelnb.notebook.graph import Effects, Graph


@dataclass(frozen=True)
class Plan:
    """`ids` are the cells to run. A plan that `is_whole` has all, since some state can't be traced to its cells."""

    ids: Collection[str]
    is_whole: bool = False
    # The variables that are removed first.
    dropped: Collection[str] = ()
    # By the id of a cell that doesn't run, the variables that get their present values back at its place.
    kept: Mapping[str, Sequence[str]] = field(default_factory=dict)
    reseeds: bool = False
    # The keys of the files that are written anew.
    files: frozenset[str] = frozenset()


def whole_plan(before: Sequence[Cell], after: Sequence[Cell], observed: Mapping[str, Effects]) -> Plan:
    """Return the plan that runs all the cells `after` in a kernel that has run those `before`."""
    graph = Graph({"cells": list(before)}, observed)
    changed = frozenset(key for cell in before for key in graph.effects(cell["id"]).changes)
    dropped = sorted(filter(_is_variable, changed))
    return Plan([cell["id"] for cell in after], True, dropped, reseeds=True, files=_files(changed) | {ANY_FILE})


class Planner:
    """`before` and `after` are code cells without the header. `successors` maps an id that goes to the new one or None.

    Without `has_files`, no cell has written a file so far.
    """

    def __init__(
        self,
        before: Sequence[Cell],
        after: Sequence[Cell],
        successors: Mapping[str, str | None],
        observed: Mapping[str, Effects],
        *,
        has_files: bool,
    ) -> None:
        self._whole = whole_plan(before, after, observed)
        self._gone = list(successors)
        self._cells = {cell["id"]: cell for cell in after}
        self._places = {cell["id"]: place for place, cell in enumerate(before)}
        self._places |= {new: self._places[old] for old, new in successors.items() if new}
        self._has_files = has_files
        imports = self._lasting_imports(before, after)
        self._old_graph, self._new_graph = (_graph(cells, imports, observed) for cells in (before, after))
        self._by_source = [_graph(cells, imports, {}) for cells in (before, after)]
        self._old = {cell["id"]: _one_random_state(self._old_graph.effects(cell["id"])) for cell in before}
        self._new = {cell["id"]: _one_random_state(self._new_graph.effects(cell["id"])) for cell in after}
        # What each cell that goes is known to have changed. Its source alone may suggest more.
        self._certain = {
            cell["id"]: self._old[cell["id"]].changes
            if cell["id"] in observed
            else {*analysis.analyse(cell["source"]).defined, *_files(self._old[cell["id"]].changes)}
            for cell in before
            if cell["id"] in successors
        }

    def reader_of_gone(self) -> tuple[str, str] | None:
        """Return the id of a cell that needs one of those that go, and the key of what it reads."""
        for id in self._new:
            for key in sorted(self._old[id].reads):
                is_value = _is_variable(key) or (key.startswith("file:") and key != ANY_FILE)
                writer = self._last_writer(self._old, key, id)
                if is_value and key in self._certain.get(writer or "", ()) and not self._only_notes(id, key):
                    return id, key
        return None

    def plan(self, changed: Collection[str], parameters: Collection[str]) -> Plan:
        """Return the plan for new code in the cells `changed`, and for other values of `parameters`."""
        ids = {id for id in changed if id not in self._old}
        ids.update(self._old_graph.dependents_of(self._gone), self._new_graph.reached_by(parameters))
        if any(role_of(self._cells[id]) in ("loader", "expectations") for id in ids):
            # Each answer repeats what the loaders have noted.
            first = min(self._places[id] for id in ids)
            ids.update(id for id, cell in self._cells.items() if role_of(cell) == "answer" and self._places[id] > first)
        ids.update(filter(self._has_other_aliases, self._new))
        ids.update(self._new_graph.dependents_of(ids), changed)
        # With other values these may set a variable that they left alone, or leave alone one that they set.
        self._new |= {id: _one_random_state(self._new_graph.possible_effects(id)) for id in ids}
        while more := set(self._needed_for_state(ids)) - ids:
            ids |= more
        if self._is_untraceable(ids):
            return self._whole
        keys = self._touched(ids)
        kept: dict[str, list[str]] = {}
        for name in sorted(filter(_is_variable, keys)):
            if (writer := self._last_writer(self._old, name)) in self._new and writer not in ids:
                kept.setdefault(str(writer), []).append(name)
        unset = {key for key, place in self._wanted(ids) if self._last_writer(self._new, key, place) is None}
        unset = {key for key in unset if self._last_writer(self._old, key) is not None}
        dropped = sorted(filter(_is_variable, unset))
        for name in dropped:
            if (writer := self._last_writer(self._old, name)) in self._new and writer not in ids and name not in keys:
                kept.setdefault(str(writer), []).append(name)
        return Plan(ids, False, dropped, kept, ANY_RANDOM in unset, self._files_of(ids))

    def _has_other_aliases(self, id: str) -> bool:
        """Return whether a cell that stays changes an object to which the revision gives other names."""
        if id not in self._old:
            return False
        old, new = (graph.effects(id).changes for graph in self._by_source)
        return any(map(_is_variable, old ^ new))

    def _needed_for_state(self, ids: set[str]) -> Iterator[str]:
        wanted = list(self._wanted(ids))
        for key, place in wanted:
            writer = self._last_writer(self._new, key, place)
            if writer is not None and writer != self._last_writer(self._old, key):
                yield writer
        if any(key == ANY_RANDOM and self._last_writer(self._new, key, place) is None for key, place in wanted):
            # The generators are seeded again, and their present state can't be set aside as a variable's can.
            yield from (id for id, effects in self._new.items() if ANY_RANDOM in effects.changes)
        written = self._files_of(ids)
        for id, effects in self._new.items() if self._has_files else ():
            earlier = [each for each in ids if self._places[each] < self._places[id]]
            used = {key for each in earlier for key in self._new[each].changes | self._read_files(each)}
            if shared(_files(effects.changes), written | _files(used)):
                yield id

    def _wanted(self, ids: set[str]) -> Iterator[tuple[str, str | None]]:
        """Yield each key whose value must be right, with the cell that needs it, or with None for the end."""
        for id in ids:
            effects = self._new[id]
            keys = effects.reads | (effects.changes - effects.replaces)
            keys -= analysis.analyse(self._cells[id]["source"]).replaced
            yield from ((key, id) for key in keys if _is_variable(key) or key == ANY_RANDOM)
        yield from ((key, None) for key in self._touched(ids) if _is_variable(key) or key == ANY_RANDOM)

    def _touched(self, ids: set[str]) -> set[str]:
        return {*self._changed_before(ids), *(key for id in ids for key in self._new[id].changes)}

    def _changed_before(self, ids: set[str]) -> set[str]:
        return {key for id in (*ids, *self._gone) if id in self._old for key in self._old[id].changes}

    def _files_of(self, ids: set[str]) -> frozenset[str]:
        return _files(self._changed_before(ids) if self._has_files else ())

    def _read_files(self, id: str) -> frozenset[str]:
        """A cell of ours that may read any file reads only data, which no step writes."""
        reads = _files(self._new[id].reads)
        return reads if role_of(self._cells[id]) in ("step", None) else reads - {ANY_FILE}

    def _last_writer(self, effects: Mapping[str, Effects], key: str, above: str | None = None) -> str | None:
        writers = (id for id in reversed(list(effects)) if key in effects[id].changes)
        return next((id for id in writers if above is None or self._places[id] < self._places[above]), None)

    def _only_notes(self, id: str, name: str) -> bool:
        """Return whether a cell is an answer that only compares the variable with what it was written for."""
        cell = self._cells[id]
        return role_of(cell) == "answer" and name not in analysis.analyse(cell["source"]).read

    def _is_untraceable(self, ids: set[str]) -> bool:
        """Return whether state outside the variables would be wrong for these cells, or would outlast their code."""
        first = min(self._places[id] for id in (*ids, *self._gone))
        later = [effects for id, effects in self._old.items() if self._places[id] >= first]
        if any(each.doubt or SETTINGS in each.changes for each in later):
            return True
        if any(self._new[id].doubt for id in ids):
            # It could see the variables of the cells below it.
            return True
        read = {key for id in ids if role_of(self._cells[id]) != "answer" for key in self._new[id].reads}
        overwritten = {key for each in later for key in each.changes} & read
        # A figure ends with its cell, and the calls to tools have their recorded results.
        return any(key.startswith("state:") for key in (self._changed_before(ids) | overwritten) - {FIGURE, TOOLS})

    def _lasting_imports(self, before: Sequence[Cell], after: Sequence[Cell]) -> set[str]:
        """Return the import statements whose names mean the same to each cell, before and after the revision."""
        first: list[dict[str, int]] = [{}, {}]
        binders: dict[str, set[str]] = {}
        for places, cells in zip(first, (before, after), strict=True):
            for cell in cells:
                imports = _imports(cell["source"])
                for text in imports.values():
                    places.setdefault(text, self._places[cell["id"]])
                for text in (*imports.values(), _without(cell["source"], imports.values())):
                    for name in analysis.analyse(text).defined:
                        binders.setdefault(name, set()).add(text)
        old, new = first
        lasting = set()
        for text in [each for each in old if each in new and new[each] <= old[each]]:
            names = analysis.analyse(text).defined
            above = (cell for cell in after if self._places[cell["id"]] < new[text])
            is_used_early = any(not analysis.analyse(cell["source"]).read.isdisjoint(names) for cell in above)
            if not is_used_early and all(binders[name] == {text} for name in names):
                lasting.add(text)
        return lasting


def _graph(cells: Sequence[Cell], imports: set[str], observed: Mapping[str, Effects]) -> Graph:
    """Return the graph with these imports in a cell above all others, so that no cell depends on another for them."""
    top = {"id": "", "cell_type": "code", "metadata": {}, "source": "\n".join(sorted(imports))}
    names = frozenset(analysis.analyse(str(top["source"])).defined)
    seen = {}
    for cell in [each for each in cells if each["id"] in observed]:
        effects, options = observed[cell["id"]], answer.options_in(cell["source"]) or {}
        compared = frozenset(re.findall(r"\w+", " ".join(map(str, options.get("written_for") or ()))))
        seen[cell["id"]] = replace(
            effects, reads=effects.reads | compared, changes=effects.changes - names, replaces=effects.replaces - names
        )
    return Graph({"cells": [top, *(cell | {"source": _without(cell["source"], imports)} for cell in cells)]}, seen)


def _imports(source: str) -> dict[ast.stmt, str]:
    code = analysis.analyse(source)
    statements = code.statements if code.is_plain_python else ()
    lines = [each.lineno for each in statements]
    found = (each for each in statements if isinstance(each, ast.Import | ast.ImportFrom))
    return {each: ast.unparse(each) for each in found if lines.count(each.lineno) == 1 and each.names[0].name != "*"}


def _without(source: str, imports: Collection[str]) -> str:
    nodes = [(node, "") for node, text in _imports(source).items() if text in imports]
    return analysis.replace_nodes(source, nodes) if nodes else source


def _one_random_state(effects: Effects) -> Effects:
    """The header seeds all generators at once, so they count as one."""

    def merged(keys: frozenset[str]) -> frozenset[str]:
        return frozenset(ANY_RANDOM if key.startswith("random:") else key for key in keys)

    return replace(effects, reads=merged(effects.reads), changes=merged(effects.changes))


def _files(keys: Collection[str]) -> frozenset[str]:
    return frozenset(key for key in keys if key.startswith("file:"))


def _is_variable(key: str) -> bool:
    return ":" not in key
