"""What the kernel reads from a snapshot of the document, and the edits that take a turn out of it."""

from modelnb.errors import InputError
from modelnb.notebook import file, header, parameters
from modelnb.notebook.cells import Cell, Notebook, ours, role_of
from modelnb.notebook.edits import Remove, SetMetadata
from modelnb.subkernel.wire import Json

from .journal import as_json


def read(value: Json) -> Notebook:
    return file.parse(value.get("notebook"), "The notebook")


def above(document: Notebook, cell_id: str) -> Notebook:
    """What a question builds on. The header and the parameters belong to it wherever they stand."""
    ids = [cell["id"] for cell in document["cells"]]
    if cell_id not in ids:
        raise InputError("usage", "The question's cell is no longer in the notebook. Ask again.")
    cells = document["cells"][: ids.index(cell_id)]
    top = filter(None, (header.own_cell(document), parameters.cell_of(document)))
    return {**document, "cells": [*(cell for cell in top if ids.index(cell["id"]) > len(cells)), *cells]}


def failed_cell(notebook: Notebook) -> Cell:
    cells: list[Cell] = [cell for cell in notebook["cells"] if cell["cell_type"] == "code" and cell["source"].strip()]
    if not cells or not any(output["output_type"] == "error" for output in cells[-1]["outputs"]):
        raise InputError("usage", "The code cell above shows no error, so there is nothing to fix. Run it first.")
    return cells[-1]


def without_turn(document: Notebook, question: Cell, first_line: str | None) -> list[Json]:
    """The question is open again, in the user's latest words. Loaders go only if `first_line` asks for them anew."""
    turn = ours(question).get("turn")
    kept = ("header", "parameters", "question", None, *["loader"] * (first_line is None))
    cells = [cell for cell in document["cells"] if ours(cell).get("turn") == turn and role_of(cell) not in kept]
    turns = [entry for entry in ours(document).get("turns", []) if entry["turn"] != turn]
    source = f"{first_line or '%%ask'}\n{question['source']}"
    reopened = {"id": question["id"], "cell_type": "code", "metadata": {}, "source": source}
    return [
        *(as_json(Remove(cell["id"], cell["source"])) for cell in cells),
        as_json(SetMetadata({"turns": turns, "verdict": None})),
        {"op": "convert", "cell": reopened | {"outputs": [], "execution_count": None}},
    ]
