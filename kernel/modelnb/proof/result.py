"""The result of a replay or a proof."""

import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

Verdict = Literal["reproduced", "differs", "failed", "unverified"]
CellStatus = Literal["same", "close", "differs", "error", "not-run", "unchecked"]
Cause = Literal["data", "environment", "platform", "parameters", "code", "nondeterminism", "hidden-state", "unknown"]
MAX_SHOWN_CELLS = 3


@dataclass(frozen=True)
class CellResult:
    """How one cell compares. `index` counts all cells from 0. `detail` is a diff, the error, or what is unchecked."""

    index: int
    id: str
    status: CellStatus
    detail: str = ""
    # In an unchecked cell: whether all that it shows was compared, and only something behind that was not.
    _partly: bool = field(default=False, repr=False, compare=False)


@dataclass(frozen=True)
class ReplayResult:
    """The `verdict` and `causes` for programs, the `reason` for people, and the `evidence` for both."""

    notebook: Path | None
    verdict: Verdict
    causes: list[Cause] = field(default_factory=list)
    cells: list[CellResult] = field(default_factory=list)
    reason: str = ""
    evidence: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    input_changes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    # For a replay's page: the saved run and the new one, as `RunView`s.
    _runs: tuple[Any, Any] | None = field(default=None, repr=False, compare=False)
    false_claims: list[str] = field(default_factory=list)
    unchecked_claims: list[str] = field(default_factory=list)

    def describe(self) -> str:
        """Return the verdict, its reasons and the first differences as text for a person."""
        causes = f" ({', '.join(self.causes)})" if self.causes else ""
        wrong = [cell for cell in self.cells if cell.status in ("differs", "error")]
        lines = [self.reason, *self.evidence]
        # The error that ends a run comes last, and matters most.
        shown = wrong[:MAX_SHOWN_CELLS] + [cell for cell in wrong[MAX_SHOWN_CELLS:][-1:] if cell.status == "error"]
        for cell in shown:
            lines += [f"cell {cell.index + 1} ({cell.id}):", textwrap.indent(cell.detail, "  ")]
        if len(wrong) > len(shown):
            lines.append(f"{len(wrong) - len(shown)} more cells differ.")
        return f"{self.verdict}{causes}\n" + textwrap.indent("\n".join([*lines, *self.notes]), "  ")
