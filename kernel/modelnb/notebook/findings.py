"""The audit's findings, and the cell that shows them beside an answer."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from .cells import Notebook, fenced, new_cell, ours
from .edits import Edit, Insert, Remove

Value = str | int | float | None


@dataclass(frozen=True)
class Move:
    """A field of an answer, or a cell's output, that the other reading changes. `cell` is the id of its cell."""

    expression: str
    old: Value
    new: Value
    cell: str
    _shown: tuple[str, str] = field(default=("", ""), repr=False, compare=False)


@dataclass(frozen=True)
class Finding:
    """`reading` is the other reading that was tried. Unless it was `checked`, nothing is known of what it moves.

    `id` is a digest of its facts, by which the user can have `accepted` it. `intended` is the author's reason for it.
    """

    id: str
    kind: str
    cell: str
    message: str
    counts: dict[str, int] = field(default_factory=dict)
    example: str = ""
    columns: list[str] = field(default_factory=list)
    reading: str = ""
    moves: list[Move] = field(default_factory=list)
    checked: bool = False
    intended: str = ""
    accepted: bool = False
    _key: str = field(default="", repr=False, compare=False)


def accepted_ids(notebook: Notebook) -> set[str]:
    return set(ours(notebook).get("accepted_findings", ()))


def edits_for(notebook: Notebook, answer_id: str, findings: Sequence[Finding]) -> list[Edit]:
    """Return the edits that show these findings beside an answer, in the place of those that it has."""
    cells = notebook["cells"]
    edits: list[Edit] = [
        Remove(cell["id"], cell["source"]) for cell in cells if ours(cell).get("findings_of") == answer_id
    ]
    if findings:
        place = next(index for index, cell in enumerate(cells) if cell["id"] == answer_id)
        text = fenced("\n".join(each.message for each in findings), "text")
        cell = new_cell("plan", ours(cells[place]).get("turn", 0), text, findings_of=answer_id)
        edits.insert(0, Insert(cell, cells[place - 1]["id"]))
    return edits
