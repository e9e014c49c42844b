"""Comparing two texts, in which floats may differ by rounding, and writing a short diff of their lines."""

import difflib
import math
import re
from collections.abc import Callable, Sequence
from itertools import islice

from modelnb.text import clip

from .result import MAX_LINES, SAME, Comparison, close, differs

# difflib is quadratic, so it sees only this many lines.
_WINDOW = 100
_BEFORE, _WIDTH = 40, 160

# Not a part of a word, a version or a time of day. Of the integers only 0, which a residue may stand for.
_NUMBER = re.compile(
    r"([-+]?(?<![\w.])(?<!\d:)"
    r"(?:(?:\d++\.\d*+|\.\d++)(?>(?:[eE][-+]?\d{1,3})?)|\d[eE][-+]\d{1,3}+|0)"
    r"(?=j?(?!\w|\.\d)))"
)
_RULE = re.compile(r"([-=─━═])\1++")


def compare_text(old: str, new: str, explain: Callable[[str, str], list[str]] | None = None) -> Comparison:
    """Compare two texts. `explain` may word a difference better than a diff of lines does."""
    if old == new:
        return SAME
    if close_texts(old, new):
        return close(*line_diff(old, new))
    return differs(*((explain and explain(old, new)) or line_diff(old, new)))


def really_differ(old: str, new: str) -> bool:
    """Return whether more than padding and rounding differs."""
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
    start = _first_difference(before, after)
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
    """Return the parts of two long lines around their first difference."""
    place = _first_difference(old, new)
    start = place - _BEFORE if place > _WIDTH - _BEFORE else 0

    def cut(line: str) -> str:
        shown = clip(line[start:], _WIDTH + 1)
        return f"…{shown}" if start else shown

    return cut(old), cut(new)


def _first_difference(old: Sequence[str], new: Sequence[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((place for place, (one, other) in pairs if one != other), min(len(old), len(new)))


def _window(lines: list[str], start: int) -> list[str]:
    end = len(lines) - 1 if lines and not lines[-1] else len(lines)
    return lines[start : min(end, start + _WINDOW)]


def _pair(old: str, new: str) -> list[str]:
    old, new = excerpts(old, new)
    return [f"-{old}", f"+{new}"]


def _some(sign: str, lines: list[str], shares_room: bool) -> list[str]:
    room = MAX_LINES // 2 - 2 if shares_room else MAX_LINES
    shown = lines if len(lines) <= room else [*lines[:room], "…"]
    return [sign + line for line in shown]


def close_floats(one: float, other: float) -> bool:
    if not (math.isfinite(one) and math.isfinite(other)):
        return False
    small, large = sorted((abs(one), abs(other)))
    # What cancellation leaves of numbers near 1. Smaller pairs are p-values or physical constants.
    if (small == 0 and large <= 1e-13) or (small >= 1e-18 and large <= 1e-15):
        return True
    # The cap keeps a cent in a billion, or a second in a timestamp, a real change.
    return abs(one - other) <= min(1e-9 * large, max(1e-3, 1e-14 * large))


def close_texts(old: str, new: str) -> bool:
    """Return whether only the floats differ, and only by rounding. Padding may change too, but not alone."""
    if old.count("\n") == new.count("\n"):
        changed = [pair for pair in zip(old.split("\n"), new.split("\n"), strict=True) if pair[0] != pair[1]]
        old, new = "\n".join(pair[0] for pair in changed), "\n".join(pair[1] for pair in changed)
    before, after = _NUMBER.split(old), _NUMBER.split(new)
    if len(before) != len(after) or before[1::2] == after[1::2]:
        return False
    return all(
        one == other or (_close_numerals(one, other) if place % 2 else _unpadded(one) == _unpadded(other))
        for place, (one, other) in enumerate(zip(before, after, strict=True))
    )


def _close_numerals(one: str, other: str) -> bool:
    first, second = float(one), float(other)
    plain = [numeral for numeral in (one, other) if "e" not in numeral.lower()]
    if len(plain) == 2 and first == second:
        return _one_float(one, other)
    if len(plain) == 1 and len(plain[0].replace(".", "").lstrip("+-0")) >= 6:
        # One residue turns a whole column to scientific notation, which shows more digits.
        decimals = len(plain[0].partition(".")[2])
        if decimals >= 6 and abs(first - second) <= 0.55 * 10.0**-decimals:
            return True
    return close_floats(first, second)


def _one_float(one: str, other: str) -> bool:
    """Return whether two numerals of one value are surely floats. 3.1 and 3.10 may be versions."""
    short, long = sorted((numeral.lstrip("+-") for numeral in (one, other)), key=len)
    return short == long or long == f"{short}0" == f"{short[:-1]}.0" or len(long.replace(".", "").lstrip("0")) >= 15


def _unpadded(text: str) -> str:
    return " ".join(_RULE.sub(r"\1", text).split())
