"""Prepares the notebook that a sweep runs, and its copy for each run."""

from collections.abc import Mapping

from modelnb.errors import InputError
from modelnb.notebook import answer_basis, edits, findings, format1_answers, header, parameters, questions
from modelnb.notebook.cells import Cell, Notebook, code_cells, copy_of, name_of, ours, tags_of
from modelnb.notebook.edits import Insert, Remove
from modelnb.notebook.parameters import INJECTED
from modelnb.proof import origin
from modelnb.proof.baseline import runs
from modelnb.proof.run_edits import notice_removals


def prepare(notebook: Notebook, seed: int) -> None:
    """Give the notebook a header, and remove all outputs and notices of an earlier run."""
    for index, cell in code_cells(notebook):
        if runs(cell) and questions.is_question(cell["source"]):
            raise InputError(
                "open-question",
                f"{name_of(index, cell)} is an open question, and a sweep makes no model call. Make real cells of "
                "it first, with `modelnb expand` or `papermill --engine modelnb`.",
            )
    errors = [cell for cell in notebook["cells"] if "papermill-error-cell-tag" in tags_of(cell)]
    edits.apply(notebook, [*notice_removals(notebook), *(Remove(cell["id"], cell["source"]) for cell in errors)])
    upgrades = format1_answers.upgrade_edits(notebook)
    edits.apply(notebook, upgrades)
    edits.apply(notebook, answer_basis.parameter_edits(notebook))
    if upgrades or header.own_cell(notebook) is None:
        edits.apply(notebook, [header.edit_for(notebook, seed)])
    for _, cell in code_cells(notebook):
        cell.update(outputs=[], execution_count=None)
    origin.unmark(notebook)


def has_pins(notebook: Notebook) -> bool:
    return "packages" in ours(notebook)


def for_run(notebook: Notebook, values: Mapping[str, object]) -> Notebook:
    """Return a copy with `values` in a cell of their own, as papermill does, in place of an earlier such cell."""
    copy = copy_of(notebook)
    old = [cell for cell in copy["cells"] if INJECTED in tags_of(cell)]
    values = {**parameters.values_of({"cells": old}), **values}
    anchor = parameters.last_setting(copy, values)
    assert anchor is not None
    source = f"# Parameters of this run\n{parameters.lines(values)}"
    cell: Cell = {"id": INJECTED, "cell_type": "code", "metadata": {"tags": [INJECTED]}, "source": source}
    cell |= {"outputs": [], "execution_count": None}
    edits.apply(copy, [*(Remove(each["id"], each["source"]) for each in old), Insert(cell, anchor["id"])])
    edits.apply(copy, findings.update_edits(copy))
    copy["metadata"]["papermill"] = {"parameters": {name: parameters.as_json(value) for name, value in values.items()}}
    return copy
