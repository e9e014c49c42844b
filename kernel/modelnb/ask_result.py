"""What `ask` returns, and what a coding agent's answer has in common with it."""

from dataclasses import dataclass, field
from pathlib import Path

from modelnb.model import Usage
from modelnb.notebook.findings import Finding
from modelnb.proof.result import Cause, Verdict
from modelnb.turn.state import Status


@dataclass(frozen=True, kw_only=True)
class QuestionResult:
    """`steps` counts code that succeeded, and `attempts` the rest. `reason` explains the status and the verdict."""

    status: str
    answer: str | None = None
    notebook: Path
    steps: int = 0
    attempts: int = 0
    verdict: Verdict = "unverified"
    causes: list[Cause] = field(default_factory=list)
    unsupported_numbers: list[str] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    reason: str = ""
    # All that the command line says on the way, such as where a displaced file is kept.
    notes: list[str] = field(default_factory=list)
    input_changes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    false_claims: list[str] = field(default_factory=list)
    unchecked_claims: list[str] = field(default_factory=list)
    computed: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class AskResult(QuestionResult):
    """How `ask` went."""

    status: Status
