"""The cells that have run in this kernel: all that it can know of the notebook without the document."""

from modelnb.notebook.cells import Cell, Notebook, copy_of, new_cell, new_id, new_notebook, ours
from modelnb.subkernel.kernel import error_output
from modelnb.subkernel.wire import Message

MAX_CELLS = 500
MAX_CHARACTERS = 2_000_000


class History:
    """The cells in order. One that is run again keeps its place. The oldest are forgotten, so memory stays flat."""

    def __init__(self) -> None:
        self.complete = True
        # The header and parameters as turns left them, and their metadata. One that ran as a cell keeps its place.
        self.top: Notebook = new_notebook()
        # A user's cell, or the cells of a turn, by the front end's id for the cell.
        self._entries: dict[str, list[Cell]] = {}
        self._size = 0

    def add_cell(self, request: Message, shown: str, seconds: float) -> None:
        """Add one of the user's cells. Only the end of its output is kept, so a proof only needs it to run."""
        tags = request.metadata.get("tags")
        tags = (
            ["unchecked", *(tag for tag in tags if isinstance(tag, str))] if isinstance(tags, list) else ["unchecked"]
        )
        outputs = [{"output_type": "stream", "name": "stdout", "text": shown}] if shown else []
        cell = {
            "id": new_id(),
            "cell_type": "code",
            "metadata": {"tags": tags, "seconds": seconds},
            "source": request.content["code"],
        }
        self.add(key_of(request), [cell | {"outputs": outputs, "execution_count": None}])

    def add_failure(self, request: Message, reply: Message) -> None:
        """Add a failed cell if it has refused a table. No question is then asked until the cell has run again."""
        if reply.content.get("ename") == "UnexpectedTable" and "cellId" in request.metadata:
            error = error_output("UnexpectedTable", str(reply.content.get("evalue")))
            self.add(key_of(request), [new_cell("expectations", 0, request.content["code"]) | {"outputs": [error]}])

    def update(self, cells: list[Cell]) -> None:
        """Put each of these in the place of the cell with its id."""
        by_id = {cell["id"]: cell for cell in cells}
        for key, entry in list(self._entries.items()):
            if key in self._entries and any(cell["id"] in by_id for cell in entry):
                self.add(key, [by_id.get(cell["id"], cell) for cell in entry])

    def update_turns(self, cells: list[Cell]) -> None:
        """Give each earlier turn those of these cells that belong to it, since a revision adds and removes cells."""
        for key, entry in list(self._entries.items()):
            turn = ours(entry[0]).get("turn") if entry else None
            if turn and key in self._entries and (own := [cell for cell in cells if ours(cell).get("turn") == turn]):
                self.add(key, own)

    def add(self, key: str, cells: list[Cell]) -> None:
        self._size += _size(cells) - _size(self._entries.get(key, []))
        self._entries[key] = cells
        while len(self._entries) > MAX_CELLS or self._size > MAX_CHARACTERS:
            self.complete = False
            self.remove(next(iter(self._entries)))

    def remove(self, key: str) -> None:
        self._size -= _size(self._entries.pop(key, []))

    def edits_a_cell(self, request: Message) -> bool:
        """Return whether the request runs a known cell with another source."""
        entry = self._entries.get(key_of(request))
        return entry is not None and [cell["source"] for cell in entry] != [request.content["code"]]

    def notebook(self) -> Notebook:
        top = {cell["id"]: cell for cell in self.top["cells"]}
        ran = [top.pop(cell["id"], cell) for entry in self._entries.values() for cell in entry]
        return copy_of({**self.top, "cells": [*top.values(), *ran]})


def key_of(request: Message) -> str:
    """Return the front end's id for a request's cell, or else the request's own id."""
    cell_id = request.metadata.get("cellId")
    return cell_id if isinstance(cell_id, str) else request.id


def _size(cells: list[Cell]) -> int:
    return sum(len(cell["source"]) for cell in cells)
