"""What a turn shows through its door, and what it asks the user to approve."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from modelnb.events import Notice, Progress
from modelnb.notebook.cells import Cell
from modelnb.proof.result import ReplayResult
from modelnb.subkernel.kernel import CellRun
from modelnb.subkernel.wire import Message
from modelnb.tools.tool import ToolError

MAX_REMARK_CHARACTERS = 2000


@dataclass(frozen=True)
class Drafted:
    """The author's reply so far, unfiltered. Each replaces the one before; an empty one starts a reply."""

    text: str


@dataclass(frozen=True)
class Replied:
    """The author's reply is complete. `plan` is its prose, filtered, and may be empty."""

    plan: str


@dataclass(frozen=True)
class CellStarted:
    """A new loader, step or answer starts to run. It joins the notebook only if it succeeds."""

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
class Revised:
    """A revision has succeeded, and its edits are made.

    `changes` pairs each cell as it was with the one in its place, or with None if it was retracted. `ran` has the
    cells that ran for it, the new one too, with their outputs. `moved` has the answers among them that now differ.
    """

    changes: Sequence[tuple[Cell, Cell | None]]
    ran: Sequence[Cell]
    moved: Sequence[Cell]


@dataclass(frozen=True)
class Proving:
    """The clean run has finished `done` of `total` cells."""

    done: int
    total: int


@dataclass(frozen=True)
class Auditing:
    """The audit tries another reading, which `text` names."""

    text: str


@dataclass(frozen=True)
class Proved:
    """`findings` has a paragraph for each finding of the audit that stays with the answer."""

    result: ReplayResult
    findings: Sequence[str] = ()


Event = (
    Drafted | Replied | CellStarted | CellOutput | CellEnded | Revised | Proving | Auditing | Proved | Notice | Progress
)


@dataclass(frozen=True)
class Approval:
    """Code, a plan or a tool's call that waits for the user. A tool's write is asked for `mid_step`."""

    code: str
    reason: str
    mid_step: bool = False
    # False where the user's own version could not run in its place.
    editable: bool = True
    # The source of the user's cell that `code` is to replace. For a retraction `code` is empty.
    replaces: str | None = None


@dataclass(frozen=True)
class Decision:
    """The user's reply to an approval. `code` is their own version of what was to run."""

    run: bool
    code: str | None = None
    remark: str = ""


def not_approved(remark: str) -> str:
    """Return the sentence that tells the author of a refusal."""
    if remark:
        return f"The user did not approve it. They say: {remark}"
    return "The user did not approve it."


def allows_write(decision: Decision | None, call: str) -> bool:
    """Return True if exactly this call is approved, and False if there was nobody to ask. A refusal is a ToolError."""
    if decision is None:
        return False
    edited = decision.code not in (None, call)
    if decision.run and not edited:
        return True
    if edited and not decision.remark:
        raise ToolError(not_approved(f"Call it like this: {decision.code}"))
    raise ToolError(not_approved(decision.remark))


async def confirm_repeat(approve: Callable[[Approval], Awaitable[Decision | None]], effect: str) -> bool:
    """Ask whether cells that run again may have this effect."""
    decision = await approve(Approval(effect, "Repeating it needs your approval.", mid_step=True, editable=False))
    return decision is not None and decision.run


def typed_decision(reply: str) -> Decision:
    """Read a reply to a prompt. Anything but yes or no is a remark, and refuses."""
    word = reply.strip().lower()
    if word in ("y", "yes", "n", "no"):
        return Decision(word in ("y", "yes"))
    return Decision(False, remark=reply.strip()[:MAX_REMARK_CHARACTERS])


def visible(code: str) -> str:
    """Return code as it is shown for approval: a character that could hide or reorder text is spelt out."""
    return "".join(char if char.isprintable() or char in "\n\t" else ascii(char)[1:-1] for char in code)
