"""What the commands of a turn return."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from modelnb.ask_result import QuestionResult
from modelnb.turn.state import Status

# A command that is still `running` can be waited for.
Unfinished = Literal["running", "interrupted"]


@dataclass(frozen=True)
class OpenResult:
    """`output` has what a model's prompt would have. `cells` has the `id` and `role` of each that can be revised."""

    status: Literal["open"] | Unfinished
    notebook: Path
    output: str = ""
    cells: list[dict[str, str | None]] = field(default_factory=list)
    steps_left: int | None = None
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class StepResult:
    """What came of a step, or of an undo. `cell` is the id of the cell that it has added, or taken back."""

    status: Literal["ok", "failed", "refused"] | Unfinished
    notebook: Path
    cell: str | None = None
    output: str = ""
    figures: list[Path] = field(default_factory=list)
    steps_left: int | None = None
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class AnswerResult(QuestionResult):
    """What `ask` gives. After `sent-back` and `revised` the turn is still open, and `reason` says what to do."""

    status: Status | Literal["sent-back", "revised", "running"]
    figures: list[Path] = field(default_factory=list)


Result = OpenResult | StepResult | AnswerResult
