"""Deciding whether two floats, or two texts with floats in them, differ only by rounding."""

import math
import re

# Not a part of a word, a version or a time of day. Of the integers only 0, which a residue may stand for.
_NUMBER = re.compile(
    r"([-+]?(?<![\w.])(?<!\d:)"
    r"(?:(?:\d++\.\d*+|\.\d++)(?>(?:[eE][-+]?\d{1,3})?)|\d[eE][-+]\d{1,3}+|0)"
    r"(?=j?(?!\w|\.\d)))"
)
_RULE = re.compile(r"([-=─━═])\1++")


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
        # 3.1 and 3.10 may be versions.
        return first == 0 and one.lstrip("+-") == other.lstrip("+-")
    if len(plain) == 1 and len(plain[0].replace(".", "").lstrip("+-0")) >= 6:
        # One residue turns a whole column to scientific notation, which shows more digits.
        decimals = len(plain[0].partition(".")[2])
        if decimals >= 6 and abs(first - second) <= 0.55 * 10.0**-decimals:
            return True
    return close_floats(first, second)


def _unpadded(text: str) -> str:
    return " ".join(_RULE.sub(r"\1", text).split())
