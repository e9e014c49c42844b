"""How a revision stands in a notebook: the new cell, the old code folded above it, and a note below the question."""

from . import answer
from .cells import Cell, fenced, new_cell, ours, role_of, tags_of

# The status of the remark that says an answer was revised.
REVISED = "revised"
# What belongs to a run of the old cell, or to us.
_NOT_INHERITED = ("modelnb", "trusted", "execution", "papermill", "ExecuteTime")


def wording_of(cell: Cell) -> str:
    """Return a cell's source, or for an answer its markdown."""
    template = answer.template_in(cell["source"]) if role_of(cell) == "answer" else None
    return str(cell["source"]) if template is None else template


def successor(old: Cell, id: str, source: str, turn: int) -> Cell:
    """Return the cell that takes another's place. It has the same role and tags, and belongs to the same turn."""
    metadata = {key: value for key, value in old["metadata"].items() if key not in _NOT_INHERITED}
    metadata["modelnb"] = ours(old) | {"revised_in": turn}
    cell = {"id": id, "cell_type": "code", "metadata": metadata, "source": source}
    return cell | {"execution_count": None, "outputs": []}


def folded(old: Cell, new: Cell | None, turn: int, remarks: list[str]) -> Cell:
    """Return the attempt that keeps the code of a cell that is replaced by `new`, or else retracted."""
    details: dict[str, object] = {"replaced_by": new["id"]} if new else {"retracted": True}
    code = fenced(wording_of(old), "markdown" if role_of(old) == "answer" else "python")
    text = "\n\n".join([f"{'Replaced' if new else 'Retracted'}, not part of the run:", code, *remarks])
    cell = new_cell("attempt", ours(old).get("turn", 0), text, was=old["id"], revised_in=turn, **details)
    if not new and tags_of(old):
        cell["metadata"]["tags"] = tags_of(old)
    return cell


def is_remark(cell: Cell) -> bool:
    """Return whether a cell says that an answer was revised, below its own question or below the one that did it."""
    return role_of(cell) == "plan" and ours(cell).get("status") == REVISED


def is_note(cell: Cell) -> bool:
    """Return whether a cell is the remark below the question whose answer was revised."""
    return is_remark(cell) and "revised_in" in ours(cell)
