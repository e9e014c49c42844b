"""An audit's result in words."""

import difflib
import textwrap
from collections.abc import Mapping

from modelnb.notebook.findings import Finding, Move

from .findings import AuditResult

_MOST_MOVES, _MOST_LINES, _SHORT_VALUE = 5, 12, 60


def describe(result: AuditResult, *, with_quiet: bool = False) -> str:
    """Return a paragraph for each finding. Those that move nothing are only counted, unless `with_quiet`."""
    quiet = [each for each in result.findings if each.checked and not each.moves]
    shown = [each for each in result.findings if with_quiet or each not in quiet]
    moving = sum(bool(each.moves) for each in result.findings)
    unknown = len(result.findings) - moving - len(quiet)
    counts = {"that move an answer": moving, "that could not be checked": unknown, "that move nothing": len(quiet)}
    summary = ", ".join(f"{count} {words}" for words, count in counts.items() if count)
    last = f"Findings: {summary}." if summary else "Nothing was found. That does not show that the analysis is right."
    if quiet and not with_quiet:
        last += " `--all` shows them all."
    return "\n\n".join([*(paragraph(each, result._names) for each in shown), last])


def paragraph(finding: Finding, names: Mapping[str, str]) -> str:
    """Return a finding for the user. `names` has the name of each cell by its id."""
    name = names[finding.cell]
    return f"{name[0].upper()}{name[1:]}:\n" + textwrap.indent(facts(finding, names), "  ")


def facts(finding: Finding, names: Mapping[str, str]) -> str:
    """Say what was seen, and what the other reading moves."""
    lines = [finding.message + (f" For example: {finding.example}." if finding.example else "")]
    if finding.moves:
        lines.append(f"{finding.reading}:")
        lines += [textwrap.indent(_move(each, names), "  ") for each in finding.moves[:_MOST_MOVES]]
        if len(finding.moves) > _MOST_MOVES:
            lines.append(f"  and {len(finding.moves) - _MOST_MOVES} more")
    elif finding.checked:
        lines.append(f"{finding.reading}, no answer moves.")
    else:
        lines.append("Whether that moves an answer is not known.")
    return "\n".join(lines)


def _move(move: Move, names: Mapping[str, str]) -> str:
    old, new = move._shown
    what = (
        f"`{move.expression}`"
        if not move.expression.startswith("(the ")
        else f"{move.expression[1:-1]} of {names[move.cell]}"
    )
    if old == new:
        return f"{what} is drawn otherwise"
    if "\n" not in old + new and max(len(old), len(new)) <= _SHORT_VALUE:
        return f"{what} is {new}, not {old}"
    changed = list(difflib.unified_diff(old.split("\n"), new.split("\n"), n=0, lineterm=""))[2:]
    lines = [line for line in changed if not line.startswith("@@")]
    return "\n".join([f"{what} changes:", *lines[:_MOST_LINES], *(["…"] if len(lines) > _MOST_LINES else [])])
