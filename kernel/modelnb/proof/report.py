"""What a replay or a proof found."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Verdict = Literal["reproduced", "differs", "failed", "unverified"]
CellStatus = Literal["same", "close", "differs", "error", "not-run", "unchecked"]
Cause = Literal["data", "environment", "platform", "parameters", "code", "nondeterminism", "hidden-state", "unknown"]


@dataclass(frozen=True)
class CellResult:
    """`index` counts all cells of the notebook from 0. `detail` is a short diff, or the error."""

    index: int
    id: str
    status: CellStatus
    detail: str = ""


@dataclass(frozen=True)
class ReplayResult:
    """`reason` says in words what `verdict` and `causes` say to programs; `evidence` is what it rests on."""

    notebook: Path | None
    verdict: Verdict
    causes: list[Cause] = field(default_factory=list)
    cells: list[CellResult] = field(default_factory=list)
    reason: str = ""
    evidence: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
