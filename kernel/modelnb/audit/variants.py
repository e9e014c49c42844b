"""The copies of a notebook that an audit runs. Each has the notebook's cells, and skips those that are not to run."""

import ast
from collections.abc import Collection, Iterable

from modelnb.notebook import analysis
from modelnb.notebook.cells import Cell, Notebook, code_cells, copy_of, role_of, tags_of
from modelnb.notebook.findings import Finding
from modelnb.proof.baseline import last_error

from . import loader_doubts
from .watched_run import WatchedRun


def without_expectations(notebook: Notebook) -> Notebook:
    """They would refuse a table that another reading has changed."""
    cells = [_skipped(cell) if role_of(cell) == "expectations" else cell for cell in notebook["cells"]]
    return notebook | {"cells": cells}


def without_checks(notebook: Notebook, first: WatchedRun) -> Notebook:
    """Return a copy without its expectations, and in which no `assert` at a cell's top level can fail.

    Such a line often holds a count that the fault has made, and would hide what the fault moves.
    """
    copy = without_expectations(copy_of(notebook))
    for _, cell in code_cells(copy):
        code = analysis.analyse(cell["source"])
        asserts = [each for each in code.statements if isinstance(each, ast.Assert)]
        if asserts and code.is_plain_python and last_error(first.outputs.get(cell["id"], ())) is None:
            changes = [(each, f"assert ({ast.unparse(each.test)}) or True") for each in asserts]
            cell["source"] = analysis.replace_nodes(cell["source"], changes)
    return copy


def for_trial(notebook: Notebook, ids: Collection[str], findings: Iterable[Finding]) -> Notebook:
    """Return a copy that runs only these cells, with the other readings that are edits of a loader."""
    cells = {cell["id"]: cell if cell["id"] in ids else _skipped(cell) for cell in notebook["cells"]}
    for each in findings:
        if each.kind == loader_doubts.KIND:
            cells[each.cell] = cells[each.cell] | {
                "source": loader_doubts.other_source(cells[each.cell]["source"], each)
            }
    return notebook | {"cells": list(cells.values())}


def _skipped(cell: Cell) -> Cell:
    return cell | {"metadata": cell["metadata"] | {"tags": [*tags_of(cell), "skip-execution"]}}
