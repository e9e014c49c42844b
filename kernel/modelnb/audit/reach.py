"""Which results a finding can reach, and which cells must run to give them."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import PurePath

from modelnb.notebook import analysis, expectation_cells
from modelnb.notebook.cells import Cell, Notebook, code_cells, role_of
from modelnb.notebook.effects import ANY_FILE, ANY_RANDOM, TABLE_NOTES, Effects, needed
from modelnb.notebook.findings import Finding
from modelnb.notebook.graph import Graph
from modelnb.proof.baseline import runs

from .watched_run import WatchedRun

# The other reading of these changes only the values in the finding's columns.
_OF_COLUMNS = ("placeholder", "spellings", "loader-doubt")
_EXITS = ("exit", "quit", "SystemExit")


class Reach:
    """`results` are the ids of the cells whose outputs count. Each list of ids is in the notebook's order."""

    def __init__(self, notebook: Notebook, first: WatchedRun, results: Collection[str]) -> None:
        graph = Graph(notebook)
        self._notebook = notebook
        self._unwatched = first.unwatched
        self._cells = {cell["id"]: cell for _, cell in code_cells(notebook) if runs(cell)}
        self._ids = list(self._cells)
        self._effects = [_widened(graph.possible_effects(id), cell, first) for id, cell in self._cells.items()]
        # Other random numbers are no other reading: they are as good as those that another seed gives.
        self._without_random = [replace(each, changes=each.changes - {ANY_RANDOM}) for each in self._effects]
        self._needs = {id: self._needed(self._without_random, [id]) for id in self._ids if id in results}

    def results_of(self, findings: Iterable[Finding]) -> list[str]:
        """Return the results that the other readings of these findings may move."""
        listed = list(findings)
        return [id for id, cells in self._needs.items() if any(self._matters(each, cells) for each in listed)]

    def needed_for(self, results: list[str]) -> list[str]:
        """Return these results and the cells that they need, also for the state of the random numbers."""
        return self._needed(self._effects, results)

    def needed_by_any(self) -> set[str]:
        """Return the results, and the cells that one of them needs."""
        return {id for cells in self._needs.values() for id in cells}

    def is_only_in_sample(self, finding: Finding, results: list[str]) -> bool:
        """Return whether a finding is in a large table's sample, and these results need a cell that was not watched."""
        loader = self._cells[finding.cell]
        tables = expectation_cells.tables_of(self._notebook, loader) if role_of(loader) == "loader" else []
        in_sample = any(each.frame.endswith("_sample") and f"`{each.frame}`" in finding.message for each in tables)
        return in_sample and any(id in self._unwatched for result in results for id in self._needs[result])

    def choices(self, results: list[str]) -> list[list[str]]:
        """Return the cells that should suffice for these results, then more, and at last all down to them."""
        fewest, more = self._needed(self._without_random, results), self.needed_for(results)
        every = self._ids[: self._ids.index(results[-1]) + 1]
        return [list(each) for each in dict.fromkeys(map(tuple, (fewest, more, every)))]

    def _needed(self, effects: list[Effects], ids: list[str]) -> list[str]:
        places = [self._ids.index(id) for id in ids]
        return [self._ids[place] for place in sorted({*places, *needed(effects, places)})]

    def _matters(self, finding: Finding, cells: list[str]) -> bool:
        return finding.cell in cells and not self._has_unused_columns(finding, cells)

    def _has_unused_columns(self, finding: Finding, cells: list[str]) -> bool:
        """Return whether a finding is about columns of a loader's table that an answer's cells never use."""
        loader = self._cells[finding.cell]
        if role_of(loader) != "loader" or role_of(self._cells[cells[-1]]) != "answer":
            return False
        if finding.kind not in _OF_COLUMNS or not finding.columns:
            return False
        # A name that the loader doesn't spell so may have been shortened or cleaned on its way here.
        if not all(name in loader["source"] for name in finding.columns):
            return False
        below = cells[cells.index(finding.cell) + 1 :]
        effects = [self._effects[self._ids.index(id)] for id in below]
        if any(each.doubt or ANY_FILE in each.changes for each in effects):
            return False
        part = self._notebook | {"cells": [self._cells[id] for id in cells]}
        usages = [table.usage(part) for table in expectation_cells.tables_of(self._notebook, loader)]
        return bool(usages) and not any(
            each.is_whole or each.is_named(name) for each in usages for name in finding.columns
        )


def names_file(cell: Cell, path: str) -> bool:
    return PurePath(path).name in cell["source"]


def _widened(effects: Effects, cell: Cell, first: WatchedRun) -> Effects:
    """Add what the graph can't be sure of. One file can have several names, so all files count as one."""
    reads, changes = (
        {ANY_FILE if key.startswith("file:") else key for key in keys} for keys in (effects.reads, effects.changes)
    )
    if any(each.cell == cell["id"] or names_file(cell, path) for path, each in first.files.items()):
        reads.add(ANY_FILE)
        changes.add(ANY_FILE)
    if role_of(cell) == "answer":
        # The lines on the tables below an answer are no result.
        reads.discard(TABLE_NOTES)
        if "![" in cell["source"]:
            reads.add(ANY_FILE)
    may_exit = not analysis.analyse(cell["source"]).read.isdisjoint(_EXITS) or "exit(" in cell["source"]
    doubt = effects.doubt or ("may end the run" if may_exit else "")
    return replace(effects, reads=frozenset(reads), changes=frozenset(changes), doubt=doubt)
