"""Numbers with either decimal mark, and with thousands separators."""

import re
from collections.abc import Iterable
from decimal import Decimal

_SPACES = " \u00a0\u202f\u2009'’"


def _pattern(mark: str, group: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<by>[{group}{_SPACES}])\d{{3}}(?:(?P=by)\d{{3}})*"
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if group == "," else ""
    whole = rf"(?:\d+|{grouped}{lakhs})"
    return re.compile(rf"[-+]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d{{1,3}})?", re.ASCII)


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def readings(text: str) -> dict[str, Decimal]:
    """The number that `text` spells, under each decimal mark that makes it one."""
    text = text.strip().replace("−", "-")
    if text.isascii() and text.isdigit():
        return dict.fromkeys(_PATTERNS, Decimal(text))
    return {
        mark: Decimal(re.sub(rf"[^-+\deE{mark}]", "", text).replace(",", "."))
        for mark, pattern in _PATTERNS.items()
        if pattern.fullmatch(text)
    }


def marks(texts: Iterable[str]) -> frozenset[str]:
    """The decimal marks that some of `texts` can't be read without."""
    return frozenset(mark for found in map(readings, set(texts)) if len(found) == 1 for mark in found)


def read(text: str, known: frozenset[str]) -> Decimal:
    """`known` is what `marks` found around `text`. A ValueError says what is wrong and how to mend it."""
    found = readings(text)
    if not found:
        raise ValueError("is not a number. Write a plain one with no unit, such as 12 or 0.25")
    if len(set(found.values())) == 1:
        return next(iter(found.values()))
    if len(known) == 1:
        return found[min(known)]
    small, large = sorted(found.values(), key=abs)
    raise ValueError(f"could mean {small} or {large}. Write {small}0 or {large}")
