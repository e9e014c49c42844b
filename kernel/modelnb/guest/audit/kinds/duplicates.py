"""Rows that stand twice in a table."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from .. import wording
from ..watcher import Found, Table, Watcher

# Columns are seldom independent, so only the most varied count towards the chance that two rows agree.
_MOST_VARIED = 4
_TIMES_CHANCE = 20


def install(watcher: Watcher) -> None:
    watcher.on_table(_check)


def _check(table: Table) -> Iterator[Found]:
    frame = table.result
    try:
        extra = frame.duplicated() & frame.notna().any(axis=1)
    except TypeError:
        # Its cells hold lists.
        return
    if frame.index.names != [None] and extra.any():
        extra &= frame.index.duplicated()
    if extra.any() and extra.sum() > _TIMES_CHANCE * _expected_by_chance(frame):
        yield Found(
            "duplicate-rows",
            table.name,
            f"In {table.name}, {extra.sum():,} of {len(frame):,} rows repeat an earlier one in every column.",
            {"rows": len(frame), "repeated": int(extra.sum())},
            wording.row(frame[extra], 0),
            "With each row once",
            lambda: frame[~extra],
        )


def _expected_by_chance(frame: Any) -> float:
    """Return how many pairs of rows would be equal if they were all records of their own."""
    pairs, chances = len(frame) * (len(frame) - 1), []
    for _, column in frame.items():
        counts = column.value_counts(dropna=False).astype(float)
        chances.append(float((counts * (counts - 1)).sum()) / max(pairs, 1))
    return pairs / 2 * math.prod(sorted(chances)[:_MOST_VARIED])
