"""Prepares the notebook that a sweep runs, and its copy for each run."""

import re
from collections.abc import Collection, Mapping

from modelnb.errors import InputError
from modelnb.notebook import analysis, answer, edits, header, parameters, questions
from modelnb.notebook.cells import Cell, Notebook, code_cells, copy_of, name_of, ours, role_of, tags_of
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
    if header.own_cell(notebook) is None:
        edits.apply(notebook, [header.edit_for(notebook, seed)])
    for _, cell in code_cells(notebook):
        cell.update(outputs=[], execution_count=None)
    origin.unmark(notebook)


def has_pins(notebook: Notebook) -> bool:
    return "packages" in ours(notebook)


def check_effect(notebook: Notebook, varied: Collection[str]) -> list[str]:
    """Refuse a parameter that the code overwrites before reading it. Return notes on those that it never reads."""
    unread = set(varied)
    below = notebook["cells"][notebook["cells"].index(parameters.cell_of(notebook)) + 1 :]
    for cell in (each for each in below if each["cell_type"] == "code" and runs(each)):
        if parameters.is_parameters(cell):
            continue
        source = answer.without_written_for(cell["source"]) if role_of(cell) == "answer" else cell["source"]
        for name, statement in parameters.rebound(source, unread).items():
            if not _mentions("\n".join(source.split("\n")[: statement.lineno - 1]), name):
                raise InputError(
                    "parameter-overwritten",
                    f"{name_of(notebook['cells'].index(cell), cell)} sets `{name}` again, so the grid's values "
                    "would have no effect. Remove that line.",
                )
        unread = {name for name in unread if not _mentions(source, name)}
    return [f"No cell uses the parameter `{name}`, so its values change nothing." for name in sorted(unread)]


def for_run(notebook: Notebook, values: Mapping[str, object]) -> Notebook:
    """Return a copy with `values` in a cell of their own, as papermill does, in place of an earlier such cell."""
    copy = copy_of(notebook)
    old = [cell for cell in copy["cells"] if INJECTED in tags_of(cell)]
    values = {**parameters.values_of({"cells": old}), **values}
    anchor = parameters.cell_of(copy)
    assert anchor is not None
    source = f"# Parameters of this run\n{parameters.lines(values)}"
    cell: Cell = {"id": INJECTED, "cell_type": "code", "metadata": {"tags": [INJECTED]}, "source": source}
    cell |= {"outputs": [], "execution_count": None}
    edits.apply(copy, [*(Remove(each["id"], each["source"]) for each in old), Insert(cell, anchor["id"])])
    copy["metadata"]["papermill"] = {"parameters": {name: _as_json(value) for name, value in values.items()}}
    return copy


def _as_json(value: object) -> object:
    if isinstance(value, list | tuple):
        return list(map(_as_json, value))
    if isinstance(value, dict):
        return {str(key): _as_json(each) for key, each in value.items()}
    return value if isinstance(value, str | int | float | None) else repr(value)


def _mentions(source: str, name: str) -> bool:
    code = analysis.normalised(source) if analysis.analyse(source).is_plain_python else source
    return re.search(rf"\b{re.escape(name)}\b", code) is not None
