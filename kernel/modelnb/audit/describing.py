"""An audit's result in words."""

import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence

from modelnb.notebook.finding_words import change, title_of
from modelnb.notebook.findings import MAX_MOVES, Finding, Move

from .findings import AuditResult

_MOVING, _UNKNOWN, _HARMLESS, _ACCEPTED = _GROUPS = (
    "that move an answer",
    "that could not be checked",
    "that move nothing",
    "accepted",
)


def describe(result: AuditResult, *, with_quiet: bool = False) -> str:
    """Return a paragraph for each finding. Accepted and harmless ones are only counted, unless `with_quiet`."""
    counts = Counter(map(_group, result.findings))
    shown = [each for each in result.findings if with_quiet or _group(each) in (_MOVING, _UNKNOWN)]
    summary = ", ".join(_counted(counts[group], group) for group in _GROUPS if counts[group])
    last = f"Findings: {summary}." if summary else "Nothing was found. That does not show that the analysis is right."
    if len(shown) < len(result.findings):
        last += " `--all` shows them all."
    if counts[_MOVING] or counts[_UNKNOWN]:
        last += "\nIf one is as it should be, `--accept ID` keeps it quiet until its facts change."
    return "\n\n".join([*(paragraph(each, result._names) for each in shown), last])


def describe_acceptance(result: AuditResult, accepted: Sequence[str], unaccepted: Sequence[str]) -> str:
    titles = {each.id: f": {title_of(each.kind)}" for each in result.findings}
    lines = [f"Accepted {id}{titles.get(id, '')}. `--unaccept {id}` takes that back." for id in dict.fromkeys(accepted)]
    return "\n".join([*lines, *(f"No longer accepted: {id}." for id in dict.fromkeys(unaccepted))])


def _counted(count: int, group: str) -> str:
    return f"{count} {group.replace('move', 'moves') if count == 1 else group}"


def _group(finding: Finding) -> str:
    if finding.accepted:
        return _ACCEPTED
    if finding.moves:
        return _MOVING
    return _HARMLESS if finding.checked else _UNKNOWN


def paragraph(finding: Finding, names: Mapping[str, str]) -> str:
    """Return a finding for the user. `names` has the name of each cell by its id."""
    name = names[finding.cell]
    title = f"{name[0].upper()}{name[1:]}, {'accepted ' if finding.accepted else ''}finding {finding.id}:"
    return f"{title}\n" + textwrap.indent(facts(finding, names), "  ")


def facts(finding: Finding, names: Mapping[str, str]) -> str:
    """Say what was seen, and what the other reading moves."""
    lines = [finding.message + (f" For example: {finding.example}." if finding.example else "")]
    if finding.moves:
        lines.append(f"{finding.reading}:")
        lines += [textwrap.indent(_move(each, names), "  ") for each in finding.moves[:MAX_MOVES]]
        if len(finding.moves) > MAX_MOVES:
            lines.append(f"  and {len(finding.moves) - MAX_MOVES} more")
    elif finding.checked:
        lines.append(f"{finding.reading}, no answer moves." if finding.reading else "No answer depends on that.")
    else:
        lines.append("Whether that moves an answer is not known.")
    return "\n".join(lines)


def _move(move: Move, names: Mapping[str, str]) -> str:
    if move.expression.startswith("(the "):
        return change(f"{move.expression[1:-1]} of {names[move.cell]}", *move._shown)
    return change(f"`{move.expression}`", *move._shown)
