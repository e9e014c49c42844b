"""What a way into the product supplies for a turn: a request, and a door to the document, the kernel and the user."""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from modelnb.config import Settings
from modelnb.errors import InputError
from modelnb.events import Notice
from modelnb.files import digest
from modelnb.notebook import edits, record
from modelnb.notebook.cells import Cell, Notebook, Role, last_turn, ours, role_of
from modelnb.notebook.edits import Edit
from modelnb.notebook.findings import Finding
from modelnb.proof.kept_run import KeptRun
from modelnb.proof.prove import Proof
from modelnb.subkernel.kernel import CellRun
from modelnb.subkernel.live import LiveKernel

from .datafiles import DataFile
from .events import Approval, CellOutput, Decision, Event, Proved
from .state import TurnState
from .turn_files import TurnFiles

MAX_QUESTION_CHARACTERS = 50_000


@dataclass(frozen=True)
class Request:
    """A question, with the settings and options that hold for its turn alone."""

    question: str
    settings: Settings
    # A path is one that a notebook names. It is examined once the cells above have run.
    data: Sequence[DataFile | Path] = ()
    # Packages that the user has approved in advance.
    install: Sequence[str] = ()
    approve_each_step: bool = False
    # Use no cached reply.
    fresh: bool = False
    # The notebook has this turn's question and first steps already, and the door has its state.
    goes_on: bool = False


@dataclass(frozen=True)
class Revision:
    """The edits that a revision or the audit has made to the cells of earlier turns, and those that take them back."""

    made: Sequence[Edit]
    undoing: Sequence[Edit]


def check_question(question: str) -> None:
    """Raise InputError for a question that is empty or too long."""
    if not question.strip():
        raise InputError("usage", "The question is empty. Say what you want to know.")
    if len(question) > MAX_QUESTION_CHARACTERS:
        raise InputError(
            "too-large",
            f"The question has {len(question):,} characters; the limit is {MAX_QUESTION_CHARACTERS:,}. "
            "Put data in a file, and name it with --data.",
        )


class Door:
    """One turn's document, kernel and user. This base has a notebook in memory, and nobody attending.

    `notebook` holds the cells that the turn builds on. `ran` has the seconds of each that has run in this kernel.
    """

    # The user runs cells of their own in the kernel, so the turn never restarts it, and can be undone in it.
    kernel_is_users = False
    # The cells that have not run in this kernel have run in an earlier one, and must not repeat their writes.
    repeats_cells = False

    def __init__(self, live: LiveKernel, notebook: Notebook, ran: dict[str, float], number: int | None = None) -> None:
        self.live = live
        self.notebook = notebook
        self.ran = ran
        # A cycle would keep the door, with its notebook and its copies of files, until the next collection.
        door = weakref.proxy(self)
        self.files = TurnFiles(live, lambda text: door.show(Notice(text)))
        self.state = TurnState(number or last_turn(notebook) + 1)
        # The id of the cell after which the next new cell goes, and the id that the question's cell is to have.
        self.position: str | None = notebook["cells"][-1]["id"] if notebook["cells"] else None
        self.question_id: str | None = None
        # False if cells have run that `notebook` lacks, so that no proof is possible.
        self.knows_all_cells = True
        self.revisions: list[Revision] = []
        # By cell id, the source and the unfiltered result of each cell that turns have run in this kernel.
        self.runs: dict[str, tuple[str, CellRun]] = {}
        # The last clean run, where it can outlast a turn.
        self.kept: KeptRun | None = None
        # The ids of the earlier answers that no clean run has confirmed, and that no audit has seen therefore.
        self.unproved_answers = _unproved_answers(notebook)
        # The audit's findings that stay with the answer, once the turn has ended.
        self.findings: list[Finding] = []

    def own_cells(self, *roles: Role) -> list[Cell]:
        """Return this turn's cells of these roles."""
        cells = self.notebook["cells"]
        return [cell for cell in cells if role_of(cell) in roles and ours(cell).get("turn") == self.state.number]

    def earlier_cells(self, notebook: Notebook) -> list[Cell]:
        """Return the cells of a state of the document that are not this turn's, without the header."""
        cells = (cell for cell in notebook["cells"] if role_of(cell) != "header")
        return [cell for cell in cells if ours(cell).get("turn") != self.state.number]

    def revisions_undone(self) -> list[Edit]:
        """Return the edits that give earlier cells their code and outputs from before this turn."""
        return [edit for revision in reversed(self.revisions) for edit in revision.undoing]

    def can_change(self, cell: Cell) -> bool:
        """Return whether an edit of this cell reaches the user's document."""
        return True

    def edit(self, *changes: Edit) -> None:
        """Change the document."""
        edits.apply(self.notebook, changes)

    def note_run(self, cell: Cell, run: CellRun) -> None:
        """Remember that the turn has run a cell, which stays in the notebook."""
        self.ran[cell["id"]] = run.seconds

    def show(self, event: Event) -> None:
        """Tell the user how the turn goes."""

    async def approve(self, approval: Approval) -> Decision | None:
        """Wait for the user's decision. Return None if there is nobody to ask."""
        return None

    async def confirm_catch_up(self, cells: Sequence[Cell]) -> bool:
        """Return whether to run these earlier cells, which have not run in this kernel, before the question."""
        return True

    async def run_cell(self, cell: Cell) -> CellRun:
        """Run a cell for the first time, in sight of the user."""
        return await self.live.kernel.run(
            cell["source"], lambda _, message: self.show(CellOutput(cell, message)), track=True
        )

    async def start_proof(self) -> Notebook:
        """Return the whole document as it is now. The turn leaves the kernel alone until `resume`."""
        return self.notebook

    def changed_since(self, document: Notebook) -> bool:
        """Return whether someone has changed the code or the outputs since `start_proof` gave `document`."""
        return False

    def resume(self) -> bool:
        """Take the kernel back for a repair. Return False if the user has gone on working in it."""
        return True

    def finish_proof(self, proof: Proof, findings: Sequence[str]) -> None:
        """Store the proof's pins, record and verdict in the document. Show the verdict, and the findings' words."""
        self.edit(*proof.edits)
        self.show(Proved(proof.result, findings))


def _unproved_answers(notebook: Notebook) -> set[str]:
    is_proved = ours(notebook).get("verdict", {}).get("verdict") == "reproduced"
    proved = {entry["source"] for entry in record.entries(notebook) if is_proved}
    answers = (cell for cell in notebook["cells"] if role_of(cell) == "answer")
    return {cell["id"] for cell in answers if digest(cell["source"]) not in proved}
