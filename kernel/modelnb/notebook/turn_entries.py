"""Keeping each turn's entry in the notebook's metadata in step with its cells."""

from collections.abc import Sequence
from typing import Any

from modelnb.files import digest

from . import answer
from .cells import Cell, Notebook, code_cells, ours, role_of
from .edits import Edit, SetMetadata


def short_digest(cell: Cell) -> str:
    """Return what a turn's entry stores of each cell that it wrote. It later tells whether the user has edited one."""
    # We change an answer's options ourselves.
    template = answer.template_in(cell["source"]) if role_of(cell) == "answer" else None
    return digest(cell["source"] if template is None else template)[:12]


def answers_edit(notebook: Notebook) -> Edit:
    """Copy each answer cell's text into its turn's metadata."""
    answers = (cell for _, cell in code_cells(notebook) if role_of(cell) == "answer")
    texts = {ours(cell).get("turn"): answer.text_in(cell["outputs"]) for cell in answers}
    turns = ours(notebook).get("turns", [])
    updated = [
        turn | {"answer": texts.get(turn.get("answered_in", turn["turn"]), turn.get("answer"))} for turn in turns
    ]
    return SetMetadata({"turns": updated or None})


def with_cells(notebook: Notebook, added: Sequence[Cell]) -> list[dict[str, Any]]:
    """Return the entries, each with the digests of those cells that a revision has added to its turn."""
    entries = []
    for entry in ours(notebook).get("turns", []):
        digests = [short_digest(cell) for cell in added if ours(cell).get("turn") == entry["turn"]]
        entries.append(entry | {"sources": [*entry["sources"], *digests]} if "sources" in entry else entry)
    return entries
