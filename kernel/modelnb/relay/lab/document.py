"""Reading a page's snapshot of the document, and finding a turn's cells in it."""

from collections import Counter
from dataclasses import dataclass

from modelnb.errors import InputError
from modelnb.notebook import expectation_cells, expectations, file, parameters, questions
from modelnb.notebook.cells import Cell, Notebook, errors_in, fenced, new_cell, new_notebook, ours, role_of, tags_of
from modelnb.notebook.edits import Remove, SetMetadata
from modelnb.notebook.turn_entries import short_digest
from modelnb.sanitize import clean_markdown
from modelnb.subkernel.wire import Json
from modelnb.turn.rendering import outputs_text
from modelnb.turn.steps import attempt_text

from .journal import as_json

FIX_QUESTION = "This cell failed. Write one step that does what it was meant to do."


def read(message: Json) -> Notebook:
    return file.parse(message.get("notebook"), "The notebook")


def find(document: Notebook, cell_id: object) -> Cell | None:
    return next((cell for cell in document["cells"] if cell["id"] == cell_id), None)


def above(document: Notebook, cell: Cell) -> Notebook:
    """Return the cells that a question builds on. The header and the parameters count wherever they stand."""
    cells = document["cells"][: document["cells"].index(cell)]
    top = parameters.top_cells(document)
    return {**document, "cells": [*(each for each in top if each not in cells and each is not cell), *cells]}


def convert(old: Cell, new: Cell, spare_id: str | None = None) -> Json:
    """Return the edit that puts `new` in the place of `old`, unless the user has edited that."""
    return {"op": "convert", "cell": {**new, "id": old["id"]}, "expected": old["source"], "spare_id": spare_id}


def failed_cell(notebook: Notebook) -> Cell:
    """Return the last code cell, with only its errors for outputs. Raise InputError if it has none."""
    cells: list[Cell] = [cell for cell in notebook["cells"] if cell["cell_type"] == "code" and cell["source"].strip()]
    if not cells or not errors_in(cells[-1]["outputs"]):
        raise InputError("usage", "The code cell above shows no error, so there is nothing to fix. Run it first.")
    if role_of(cells[-1]) == "expectations":
        # A model's step would take the place of the check, and its question would quote the data.
        raise InputError(
            "usage",
            "The table is not as this cell expects, which no model can fix. Correct the file, edit the line that the "
            "error names, or click Accept the Present Inputs below the error.",
        )
    # The page trusts a cell that we insert, and other outputs may be unfiltered.
    return cells[-1] | {"outputs": errors_in(cells[-1]["outputs"])}


def error_text(failed: Cell) -> str:
    return outputs_text(failed["outputs"], 4000)


def folded(failed: Cell) -> Cell:
    """Return the attempt that stands for a cell once Fix This has replaced it."""
    cell = new_cell("attempt", 0, clean_markdown(attempt_text(fenced(failed["source"], "python"), error_text(failed))))
    # Papermill would take a markdown cell with this tag for the parameters cell.
    if tags := [tag for tag in tags_of(failed) if tag != "parameters"]:
        cell["metadata"]["tags"] = tags
    return cell


@dataclass(frozen=True)
class EarlierTurn:
    """A turn as it stands in the document now.

    `own` are its cells that are still as it wrote them, and `users` those that the user has edited or pasted.
    A turn that left no digests of its cells `is_in_doubt`: all its cells then count as `own`.
    """

    document: Notebook
    question: Cell
    number: int
    own: list[Cell]
    users: list[Cell]
    digests: list[str] | None

    @property
    def is_in_doubt(self) -> bool:
        return self.digests is None and bool(self.own)

    @property
    def text(self) -> str:
        return questions.unescaped(self.question["source"])

    @property
    def fixed_cell(self) -> Cell | None:
        """The cell that Fix This was asked about. It comes from the file, so it is checked as any cell is."""
        if (stored := ours(self.question).get("fixes")) is None:
            return None
        return failed_cell(file.parse(new_notebook() | {"cells": [stored]}, "The cell that this turn has fixed"))

    def cell_removals(self) -> list[Json]:
        """Return the edits that remove the turn's own cells, and take our marks off the user's."""
        removals = [as_json(Remove(cell["id"], cell["source"])) for cell in self.own]
        return removals + [
            {"op": "cell_metadata", "id": cell["id"], "values": {"modelnb": None}} for cell in self.users
        ]

    def entry_removal(self, notebook: Notebook) -> SetMetadata:
        turns = [entry for entry in ours(notebook).get("turns", []) if entry["turn"] != self.number]
        return SetMetadata({"turns": turns, "verdict": None})

    def undoing(self) -> list[Json]:
        """Return the edits for Undo. The question stays as text, which no run asks, and a fixed cell comes back."""
        edits, question = [*self.cell_removals(), as_json(self.entry_removal(self.document))], self.question
        # The expectations of a removed loader go together with their record.
        left = [cell for cell in self.document["cells"] if cell not in self.own or role_of(cell) == "expectations"]
        edits += map(as_json, expectations.without_unused(self.document | {"cells": left}))
        if fixed := self.fixed_cell:
            source = folded(fixed)["source"]
            earlier = reversed(above(self.document, question)["cells"])
            if attempt := next((cell for cell in earlier if cell["source"] == source), None):
                edits.append(convert(attempt, fixed))
            if question["source"].startswith(FIX_QUESTION) and short_digest(question) in (self.digests or ()):
                return [*edits, as_json(Remove(question["id"], question["source"]))]
        undone = {**ours(question), "role": "attempt", "undone": True}
        return [*edits, {"op": "cell_metadata", "id": question["id"], "values": {"modelnb": undone}}]


def turn_of(document: Notebook, question: Cell, *, with_loaders: bool) -> EarlierTurn:
    """Find the cells of a question's turn. A pasted copy has the turn's marks too, so each digest counts only once."""
    number, place = ours(question).get("turn", 0), document["cells"].index(question)
    entries = [entry for entry in ours(document).get("turns", []) if entry["turn"] == number]
    digests = entries[-1].get("sources") if entries else None
    cells = [cell for cell in document["cells"][:place] if with_loaders and role_of(cell) == "loader"]
    roles = ("plan", "step", "attempt", "findings", "answer")
    cells += [cell for cell in document["cells"][place:] if role_of(cell) in roles]
    own, users, unmatched = [], [], Counter[str](digests)
    for cell in [each for each in cells if ours(each).get("turn") == number and not ours(each).get("undone")]:
        # These remarks of ours are added after the digests were taken.
        is_remark = ours(cell).get("notice") or role_of(cell) == "findings" or ours(cell).get("status") == "interrupted"
        if digests is None or is_remark or unmatched[short_digest(cell)] > 0:
            unmatched[short_digest(cell)] -= 1
            own.append(cell)
        else:
            users.append(cell)
    own += _expectations_of(document, [cell for cell in own if role_of(cell) == "loader"])
    return EarlierTurn(document, question, number, own, users, digests)


def _expectations_of(document: Notebook, loaders: list[Cell]) -> list[Cell]:
    """Return the expectations cells of these loaders, but for those that the user has edited."""
    record = expectation_cells.record_of(document)
    frames = [table.frame for loader in loaders for table in expectation_cells.tables_of(document, loader)]
    blocks = [block for frame in frames if frame in record for block in expectation_cells.blocks_of(document, frame)]
    return [block.cell for block in blocks if record[block.frame].has_cell(block.cell)]
