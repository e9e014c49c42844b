"""What an audit returns, and reading it from what the guest reports."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from modelnb.text import clip, printable_line

MAX_FINDINGS = 200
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
    """`reading` is the other reading that was tried. Unless it was `checked`, nothing is known of what it moves."""

    kind: str
    cell: str
    message: str
    counts: dict[str, int] = field(default_factory=dict)
    example: str = ""
    reading: str = ""
    moves: list[Move] = field(default_factory=list)
    checked: bool = False
    _key: str = field(default="", repr=False, compare=False)


@dataclass(frozen=True)
class AuditResult:
    """The findings, first those that move an answer."""

    notebook: Path
    findings: list[Finding]
    notes: list[str] = field(default_factory=list)
    # By the id of each cell, how a message names it.
    _names: dict[str, str] = field(default_factory=dict, repr=False, compare=False)


def read(report: Any, cells: set[str]) -> list[Finding]:
    """Return the findings in the guest's untrusted report that are well formed, and belong to one of these cells."""
    listed = report.get("findings") if isinstance(report, dict) else None
    found = []
    for each in listed[:MAX_FINDINGS] if isinstance(listed, list) else ():
        match each:
            case {"kind": str(kind), "cell": str(cell), "key": str(key), "counts": dict(counts)} if cell in cells:
                numbers = {_line(name, 40): count for name, count in list(counts.items())[:8] if isinstance(count, int)}
                message, example, reading = (_line(each.get(name) or "") for name in ("message", "example", "reading"))
                found.append(Finding(_line(kind, 40), cell, message, numbers, example, reading, _key=key))
    return found


def _line(text: object, limit: int = 500) -> str:
    return clip(printable_line(str(text)), limit)
