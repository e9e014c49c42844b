"""Two texts: the verdict, and a short diff."""

import difflib
from collections.abc import Callable
from itertools import islice

from .numbers import close_texts
from .result import MAX_LINES, SAME, Comparison, close, differs

# difflib is quadratic, so it sees only this many lines.
_WINDOW = 100
_BEFORE, _WIDTH = 40, 160


def compare_text(old: str, new: str, explain: Callable[[str, str], list[str]] | None = None) -> Comparison:
    """`explain` may know better words for a difference than a diff of lines."""
    if old == new:
        return SAME
    if close_texts(old, new):
        return close(*line_diff(old, new))
    return differs(*((explain and explain(old, new)) or line_diff(old, new)))


def really_differ(old: str, new: str) -> bool:
    return old.split() != new.split() and not close_texts(old, new)


def line_diff(old: str, new: str) -> list[str]:
    before, after = old.split("\n") if old else [], new.split("\n") if new else []
    if len(before) == len(after):
        changed = [pair for pair in zip(before, after, strict=True) if pair[0] != pair[1]]
        # Rounding noise must not push the real change out of view.
        real = list(islice((pair for pair in changed[:10_000] if really_differ(*pair)), MAX_LINES))
        if len(changed) == 1 or len(real) < min(len(changed), MAX_LINES):
            return [line for pair in real or changed[:MAX_LINES] for line in _pair(*pair)]
    if old + "\n" == new or old == new + "\n":
        return ["The newline at the end was " + ("added." if len(new) > len(old) else "removed.")]
    start = next((place for place, pair in enumerate(zip(before, after, strict=False)) if pair[0] != pair[1]), None)
    start = min(len(before), len(after)) if start is None else start
    before, after = _window(before, start), _window(after, start)
    lines: list[str] = []
    for kind, first, last, new_first, new_last in difflib.SequenceMatcher(None, before, after).get_opcodes():
        removed, added = before[first:last], after[new_first:new_last]
        if kind == "equal" or (lines and _WINDOW in (last, new_last) and kind != "replace"):
            continue
        if len(removed) == len(added):
            lines += [line for pair in zip(removed, added, strict=True) for line in _pair(*pair)]
        else:
            lines += _some("-", removed, bool(added)) + _some("+", added, bool(removed))
    return lines or ["Empty lines were added or removed."]


def excerpts(old: str, new: str) -> tuple[str, str]:
    """The parts of two long lines around their first difference."""
    place = next((place for place, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]), None)
    place = min(len(old), len(new)) if place is None else place
    start = place - _BEFORE if place > _WIDTH - _BEFORE else 0

    def cut(line: str) -> str:
        return "…" * (start > 0) + line[start : start + _WIDTH] + "…" * (len(line) > start + _WIDTH)

    return cut(old), cut(new)


def _window(lines: list[str], start: int) -> list[str]:
    end = len(lines) - 1 if lines and not lines[-1] else len(lines)
    return lines[start : min(end, start + _WINDOW)]


def _pair(old: str, new: str) -> list[str]:
    old, new = excerpts(old, new)
    return [f"-{old}", f"+{new}"]


def _some(sign: str, lines: list[str], shares_room: bool) -> list[str]:
    room = MAX_LINES // 2 - 2 if shares_room else MAX_LINES
    return [sign + line for line in lines[:room]] + [f"{sign}…"] * (len(lines) > room)
