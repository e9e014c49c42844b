"""The only ways in which a notebook changes. Applying an edit twice is the same as applying it once."""

from collections.abc import Iterable
from dataclasses import dataclass

from .cells import FORMAT, Cell, Notebook, Output, copy_of


@dataclass(frozen=True)
class Insert:
    """Add a cell below the one with the id `after`, or at the top for None. If that cell is gone, it goes last."""

    cell: Cell
    after: str | None


@dataclass(frozen=True)
class Replace:
    """Give a cell a new source, unless someone has edited it since it read `expected`."""

    id: str
    expected: str
    source: str


@dataclass(frozen=True)
class SetOutputs:
    """Give a cell new outputs, unless someone has edited it since it read `expected`."""

    id: str
    expected: str
    outputs: list[Output]
    count: int | None


@dataclass(frozen=True)
class Remove:
    """Remove a cell, unless someone has edited it since it read `expected`."""

    id: str
    expected: str


@dataclass(frozen=True)
class SetMetadata:
    """Set keys of the notebook's `metadata.modelnb`. None removes a key; other keys stay."""

    values: dict[str, object]


Edit = Insert | Replace | SetOutputs | Remove | SetMetadata


def applied(notebook: Notebook, edits: Iterable[Edit]) -> Notebook:
    """Return a copy of the notebook that has these edits."""
    copy = copy_of(notebook)
    apply(copy, edits)
    return copy


def apply(notebook: Notebook, edits: Iterable[Edit]) -> None:
    cells: list[Cell] = notebook["cells"]
    by_id = {cell["id"]: cell for cell in cells}
    for edit in edits:
        if isinstance(edit, SetMetadata):
            merged = {**(notebook["metadata"].get("modelnb") or {}), "format": FORMAT, **edit.values}
            notebook["metadata"]["modelnb"] = {key: value for key, value in merged.items() if value is not None}
        elif isinstance(edit, Insert):
            if edit.cell["id"] not in by_id:
                by_id[edit.cell["id"]] = cell = dict(edit.cell)
                cells.insert(_place_after(cells, edit.after), cell)
        elif edit.id in by_id and by_id[edit.id]["source"] == edit.expected:
            if isinstance(edit, Remove):
                cells.remove(by_id.pop(edit.id))
            elif isinstance(edit, Replace):
                by_id[edit.id]["source"] = edit.source
            elif by_id[edit.id]["cell_type"] == "code":
                by_id[edit.id].update(outputs=edit.outputs, execution_count=edit.count)


def _place_after(cells: list[Cell], after: str | None) -> int:
    if after is None:
        return 0
    return next((index + 1 for index, cell in enumerate(cells) if cell["id"] == after), len(cells))
