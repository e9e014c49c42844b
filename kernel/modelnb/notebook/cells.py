"""Cells and their roles. Notebooks are plain JSON values, with sources and texts as single strings."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import Any, Literal

Notebook = dict[str, Any]
Cell = dict[str, Any]
Output = dict[str, Any]
Role = Literal[
    "header", "parameters", "loader", "expectations", "question", "plan", "step", "attempt", "findings", "answer"
]

FORMAT = 2
KERNELSPEC = {"name": "modelnb", "display_name": "Python (Model Notebook)", "language": "python"}
_MARKDOWN_ROLES = ("question", "plan", "attempt", "findings")
_FOLDED_ROLES = ("header", "attempt", "answer")


def new_notebook() -> Notebook:
    metadata = {"kernelspec": dict(KERNELSPEC), "language_info": {"name": "python"}}
    return {"nbformat": 4, "nbformat_minor": 5, "metadata": metadata, "cells": []}


def new_id() -> str:
    return os.urandom(4).hex()


def new_cell(role: Role, turn: int, source: str, **details: object) -> Cell:
    metadata: dict[str, object] = {"modelnb": {"role": role, "turn": turn, **details}}
    if role in _FOLDED_ROLES:
        metadata["jupyter"] = {"source_hidden": True}
    if role == "parameters":
        metadata["tags"] = ["parameters"]
    cell: Cell = {"id": new_id(), "cell_type": "markdown", "metadata": metadata, "source": source}
    if role not in _MARKDOWN_ROLES:
        cell |= {"cell_type": "code", "execution_count": None, "outputs": []}
    return cell


def ours(holder: Notebook | Cell) -> dict[str, Any]:
    """Return our metadata of a notebook or a cell. Its shape is checked when the file is read."""
    return holder["metadata"].get("modelnb") or {}


def role_of(cell: Cell) -> str | None:
    return ours(cell).get("role")


def tags_of(cell: Cell) -> list[str]:
    return cell["metadata"].get("tags") or []


def code_cells(notebook: Notebook) -> Iterator[tuple[int, Cell]]:
    return ((index, cell) for index, cell in enumerate(notebook["cells"]) if cell["cell_type"] == "code")


def errors_in(outputs: Iterable[Output]) -> list[Output]:
    return [output for output in outputs if output["output_type"] == "error"]


def all_code(notebook: Notebook) -> str:
    """Return the sources of all code cells but the header."""
    return "\n".join(cell["source"] for _, cell in code_cells(notebook) if role_of(cell) != "header")


def last_turn(notebook: Notebook) -> int:
    return max((ours(cell).get("turn", 0) for cell in notebook["cells"]), default=0)


def copy_of(notebook: Notebook) -> Notebook:
    """Return a copy that is deep enough for edits, which replace a cell's values and never change them in place."""
    return {**notebook, "metadata": dict(notebook["metadata"]), "cells": [dict(cell) for cell in notebook["cells"]]}


def name_of(index: int, cell: Cell) -> str:
    """Return how messages refer to a cell: by its number in JupyterLab, which counts from 1, its id and its start."""
    start = next((line.strip() for line in cell["source"].splitlines() if line.strip()), "")
    role = role_of(cell)
    what = f"the {role}" if role in ("header", "parameters", "expectations", "answer") else f"`{start[:40]}`"
    return f"cell {index + 1} ({cell['id']}, {what})"


def names_in(notebook: Notebook) -> dict[str, str]:
    """Return the name of each code cell by its id."""
    return {cell["id"]: name_of(index, cell) for index, cell in code_cells(notebook)}


def renumbered(text: str, notebook: Notebook) -> str:
    """Give the cells that a text names their present numbers."""
    numbers = {cell["id"]: f"cell {index + 1}" for index, cell in code_cells(notebook)}
    return re.sub(r"cell \d+(?= \(([\w-]+), )", lambda name: numbers.get(name[1], name[0]), text)


def fenced(text: str, kind: str = "") -> str:
    """Return `text` in a markdown fence that nothing in it can close."""
    marks = "```"
    while marks in text:
        marks += "`"
    return f"{marks}{kind}\n{text.rstrip()}\n{marks}"
