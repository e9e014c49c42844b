"""What a turn tells its door. A door renders these, and answers an Approval; it decides nothing else."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from modelnb.events import Notice, Progress
from modelnb.notebook.cells import Cell
from modelnb.notebook.edits import Edit
from modelnb.proof.result import ReplayResult
from modelnb.subkernel.kernel import CellRun
from modelnb.subkernel.wire import Message
from modelnb.tools.tool import ToolError

__all__ = ["Edit", "Notice", "Progress"]


@dataclass(frozen=True)
class Drafted:
    """The reply so far, unfiltered. Each replaces the one before; an empty one starts a reply."""

    text: str


@dataclass(frozen=True)
class Replied:
    """The reply is complete. `plan` is its prose, filtered, and may be empty."""

    plan: str


@dataclass(frozen=True)
class Edited:
    edits: tuple[Edit, ...]


@dataclass(frozen=True)
class Decision:
    """`code` is the user's own version of what was to run."""

    run: bool
    code: str | None = None
    remark: str = ""


@dataclass(frozen=True)
class Approval:
    """The turn waits for `decision`, which is None when there is nobody to ask. A write is asked for `mid_step`."""

    code: str
    reason: str
    decision: asyncio.Future[Decision | None]
    mid_step: bool = False


@dataclass(frozen=True)
class CellStarted:
    """A loader, a step or an answer. It joins the notebook only if it succeeds."""

    cell: Cell


@dataclass(frozen=True)
class CellOutput:
    """A message that the running cell published, unfiltered."""

    cell: Cell
    message: Message


@dataclass(frozen=True)
class CellEnded:
    cell: Cell
    run: CellRun
    succeeded: bool


@dataclass(frozen=True)
class Proving:
    done: int
    total: int


@dataclass(frozen=True)
class Proved:
    result: ReplayResult


Event = (
    Drafted | Replied | Edited | Approval | CellStarted | CellOutput | CellEnded | Proving | Proved | Notice | Progress
)
Emit = Callable[[Event], None]


def not_approved(remark: str) -> str:
    return "The user did not approve it." + f" They say: {remark}" * bool(remark)


def allows_write(decision: Decision | None, call: str) -> bool:
    """False if there was nobody to ask. Only the exact call can be approved: other words go back to the code."""
    if decision is None or (decision.run and decision.code in (None, call)):
        return decision is not None
    said = decision.remark or (decision.code not in (None, call) and f"Call it like this: {decision.code}")
    raise ToolError(not_approved(said or ""))


def typed_decision(reply: str) -> Decision:
    """Anything but yes or no is a remark, and refuses."""
    word = reply.strip().lower()
    return Decision(word in ("y", "yes"), remark="" if word in ("y", "yes", "n", "no") else reply.strip()[:2000])


def visible(code: str) -> str:
    """Code as it is shown for approval: a character that could hide or reorder text is spelt out."""
    return "".join(char if char.isprintable() or char in "\n\t" else ascii(char)[1:-1] for char in code)
