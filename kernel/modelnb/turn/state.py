"""All that a turn remembers between actions. It is plain data, so `dataclasses.asdict` gives JSON."""

from dataclasses import dataclass, field
from typing import Literal

from modelnb.proof.result import Cause, Verdict

Status = Literal["answered", "needs-input", "unanswerable", "limit", "interrupted"]


@dataclass
class TurnResult:
    """How a turn has gone. It is `interrupted` until it ends in another way."""

    status: Status = "interrupted"
    answer: str | None = None
    # Why there is no answer.
    reason: str = ""
    # Code that succeeded, and everything else that was submitted.
    steps: int = 0
    attempts: int = 0
    unsupported_numbers: list[str] = field(default_factory=list)
    false_claims: list[str] = field(default_factory=list)
    usage: dict[str, int] = field(default_factory=dict)
    verdict: Verdict = "unverified"
    causes: list[Cause] = field(default_factory=list)
    verdict_reason: str = ""

    @property
    def is_good(self) -> bool:
        """Whether there is an answer, with no unsupported number or false claim, that no clean run has contradicted."""
        proved_wrong = self.verdict in ("differs", "failed")
        return self.status == "answered" and not (self.unsupported_numbers or self.false_claims or proved_wrong)


@dataclass
class SentFinding:
    """A finding of the audit that the author has had, and its `reason` why that is intended."""

    id: str
    cell: str
    # Its kind and its columns.
    subject: list[str]
    reason: str = ""


@dataclass
class TurnState:
    number: int
    result: TurnResult = field(default_factory=TurnResult)
    ended: bool = False
    # The names of the parameters that this turn has added, and of those that no cell has run with yet.
    parameters: list[str] = field(default_factory=list)
    unused_parameters: list[str] = field(default_factory=list)
    # Normalised code that has succeeded, and how often each text was tried since the last new step.
    succeeded: list[str] = field(default_factory=list)
    tried: dict[str, int] = field(default_factory=dict)
    plans: int = 0
    has_plan: bool = False
    # An answer goes back at most once for each kind of objection.
    objections: list[str] = field(default_factory=list)
    # The numbers in the description of the tables that the author was shown.
    described_numbers: list[float] = field(default_factory=list)
    # The kind, text and replaced cell of the last answer that went back. It stands if the author gives no better one.
    sent_back: list[str] = field(default_factory=list)
    # By the id of each step, how many writes the tools had made before it.
    writes_before: dict[str, int] = field(default_factory=dict)
    # A failed step has left something in the kernel, so only the proof can tell whether the results are right.
    undo_is_incomplete: bool = False
    # An earlier cell fails now, so the notebook keeps the outputs and the record of its last good run.
    keeps_record: bool = False
    repair_offered: bool = False
    # The author knows them by their numbers here, from 1, since an id is a digest of values.
    sent_findings: list[SentFinding] = field(default_factory=list)
    audit_rounds: int = 0
    # The ids of the cells that revisions have run, and the variables that they have removed.
    revised: list[str] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    # The ids of this turn's cells that the user has edited while it was open.
    edited_by_user: list[str] = field(default_factory=list)
    # The earlier turn whose reworded answer is this turn's too.
    answered_in: int | None = None
