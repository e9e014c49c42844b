"""What an audit returns, and reading it from what the guest reports."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from modelnb.files import digest
from modelnb.notebook.findings import Finding
from modelnb.text import clip, printable_line

MAX_FINDINGS = 200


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
                columns, values = _lines(each.get("columns")), tuple(_lines(each.get("values")))
                kind = _line(kind, 40)
                id = id_of(kind, message, numbers, example)
                found.append(
                    Finding(id, kind, cell, message, numbers, example, columns, reading, _key=key, _values=values)
                )
    return found


def id_of(*facts: object) -> str:
    return digest(facts)[:8]


def _lines(texts: object) -> list[str]:
    return [_line(each, 200) for each in texts[:20]] if isinstance(texts, list) else []


def _line(text: object, limit: int = 500) -> str:
    return clip(printable_line(str(text)), limit)
