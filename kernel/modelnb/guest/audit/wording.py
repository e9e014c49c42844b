"""Counts and values in the words of a finding."""

from __future__ import annotations

from typing import Any

CONCATENATED = "the concatenated tables"
_LONGEST_VALUE = 60


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def value(given: Any) -> str:
    if isinstance(given, tuple):
        return ", ".join(map(value, given))
    text = repr(str(given)) if isinstance(given, str) else str(given).removesuffix(".0")
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"


def column(name: Any) -> str:
    return "a column" if name is None else f"`{name}`"


def row(frame: Any, place: int) -> str:
    """Return the first cells of a row."""
    return ", ".join(f"{name} = {value(cell)}" for name, cell in frame.iloc[place, :4].items())
