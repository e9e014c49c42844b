"""What a turn gives its author: the opening, and an observation for each action."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from modelnb.notebook.cells import Cell
from modelnb.subkernel.kernel import CellRun
from modelnb.tools.toolbox import Listing

Kind = Literal[
    "ran",
    "refused",
    "repeated",
    "no-action",
    "plan-approved",
    "plan-rejected",
    "unsupported",
    "unguarded",
    "false",
    "typed-parameter",
    "uncited",
    "review",
    "unproved",
    "audited",
    "intended",
    "revised",
    "revision-failed",
    "false-earlier",
    "ended",
]


@dataclass(frozen=True)
class Variable:
    """A variable that a step has set, as the guest describes it.

    `kind` is bool, str, int, float, list, dict, thing (such as a date) or other (such as a table).
    """

    kind: str
    type: str
    text: str
    shape: tuple[int, ...] = ()

    @property
    def is_scalar(self) -> bool:
        return self.kind in ("bool", "str", "int", "float", "thing")

    @property
    def is_empty(self) -> bool:
        """Whether it is NaN, None or without rows, which is usually the sign of a wrong filter or type."""
        is_missing = self.kind in ("float", "thing") and self.text in ("nan", "None", "NaT", "<NA>")
        return is_missing or self.shape[:1] == (0,)


@dataclass(frozen=True)
class Outcome:
    """What came of running a new cell. It holds values, so a prompt takes it only through `ModelView`."""

    cell: Cell
    run: CellRun
    succeeded: bool
    variables: Mapping[str, Variable] = field(default_factory=dict)
    # For each table that pandas abbreviated in the outputs, its text there and a fuller one.
    tables: Sequence[tuple[str, str]] = ()
    # What a failed cell has left behind, and whether the earlier cells were run again to undo it.
    not_undone: Sequence[str] = ()
    cells_rerun: bool = False
    # The tools whose writes stay although the cell is undone, and those whose writes the user refused.
    writes: Sequence[str] = ()
    unapproved: Sequence[str] = ()
    # The functions and classes of cells that a pickle which the cell saved refers to.
    pickled: Sequence[str] = ()
    # The paths that it has written or removed.
    files: Sequence[str] = ()


@dataclass(frozen=True)
class Observation:
    """The turn's reply to an action. `text` is fit for the author's eyes under the privacy setting.

    `outcome` is set if a cell ran. `edited` is the user's version of the action, if they changed it. `revision` says
    what a revision has changed.
    """

    kind: Kind
    text: str = ""
    outcome: Outcome | None = None
    edited: str = ""
    revision: str = ""


@dataclass(frozen=True)
class Opening:
    """What there is before the first action. It holds values, so a prompt takes it only through `ModelView`."""

    # With the outputs that they gave in this kernel.
    earlier_cells: Sequence[Cell]
    # The guest's description, which is untrusted JSON.
    variables: Any
    data_notes: Sequence[str]
    tools: Listing


def read_variables(described: Any, names: Sequence[str]) -> dict[str, Variable]:
    """Return those of `names` that the guest's untrusted reply describes properly."""
    found = {}
    for name in names:
        match described.get(name) if isinstance(described, dict) else None:
            case {"kind": str(kind), "type": str(type_name), "text": str(text), "shape": None | [*_] as shape}:
                sizes = tuple(size for size in (shape or ())[:8] if isinstance(size, int))
                found[name] = Variable(kind[:10], type_name[:40], text[:600], sizes)
    return found
