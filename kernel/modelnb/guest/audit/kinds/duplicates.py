"""Rows that stand twice in a table, or in two of the tables that are put together."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from typing import Any

from .. import frames, wording
from ..subjects import Call, Found, Table
from ..watcher import Watcher

# Columns are seldom independent, so only the most varied count towards the chance that two rows agree.
_MOST_VARIED = 4
_TIMES_CHANCE, _UNLIKELY = 20, 0.001
_MOST_HASHED = 8


def install(watcher: Watcher) -> None:
    watcher.on_table(_check_table)
    watcher.on_call("pandas:concat", _check_concat)


def _check_table(table: Table) -> Iterator[Found]:
    yield from _check(table.name, table.result)


def _check_concat(call: Call) -> Iterator[Found]:
    parts, frame = call.given["objs"], call.result
    if not frames.is_frame(frame) or call.given.get("axis", 0) not in (0, "index") or frame.index.nlevels > 1:
        return
    if {"drop_duplicates", "duplicated"}.isdisjoint(call.following):
        lengths = [len(each) for each in parts if each is not None] if isinstance(parts, (list, tuple)) else None
        yield from _check(wording.CONCATENATED, frame.copy(deep=False), lengths)


def _check(name: str, frame: Any, lengths: list[int] | None = None) -> Iterator[Found]:
    """With the `lengths` of the table's parts, only a row that repeats one of another part counts."""
    numpy = sys.modules["numpy"]
    places = _candidates(frame)
    try:
        if not len(places) or (by_chance := _expected_by_chance(frame)) >= len(frame):
            return
        rows = frame.take(places).set_axis(range(frame.shape[1]), axis=1)
        is_filled = rows.notna().any(axis=1).to_numpy()
        if frame.index.names != [None] or frame.index.dtype.kind not in "iu":
            rows[-1] = rows.index.to_flat_index()
        is_extra = rows.duplicated().to_numpy() & is_filled
        if lengths:
            rows[-2] = numpy.repeat(numpy.arange(len(lengths)), lengths)[places]
            is_extra &= ~rows.duplicated().to_numpy()
    except (TypeError, NotImplementedError):
        # Its cells hold lists.
        return
    extra = places[is_extra]
    if len(extra) > _TIMES_CHANCE * by_chance or _breaks_a_key(frame, extra):
        yield Found(
            "duplicate-rows",
            name,
            [],
            f"In {name}, {len(extra):,} of {len(frame):,} rows repeat an earlier one in every column.",
            {"rows": len(frame), "repeated": len(extra)},
            wording.row(frame, extra[0]),
            "With each row once",
            lambda: frames.without_rows(frame, extra),
        )


def _candidates(frame: Any) -> Any:
    """Return the places of the rows that agree with another in their numbers, which are quick to compare."""
    numpy = sys.modules["numpy"]
    numbers = [each for _, each in frame.items() if isinstance(each.dtype, numpy.dtype) and each.dtype.kind in "iufM"]
    numbers = list(map(frames.plain, numbers[:_MOST_HASHED]))
    if any(each.is_monotonic_increasing and numpy.diff(each.to_numpy()).astype(bool).all() for each in numbers[:1]):
        return numpy.arange(0)
    hashes = frames.row_hashes(numbers, len(frame))
    ordered = numpy.sort(hashes)
    shared = ordered[1:][ordered[1:] == ordered[:-1]]
    return numpy.flatnonzero(sys.modules["pandas"].Index(hashes).isin(shared)) if len(shared) else numpy.arange(0)


def _breaks_a_key(frame: Any, extra: Any) -> bool:
    """Return whether a column would tell all rows apart but for these, and chance can't make the others agree too."""
    if not 0 < len(extra) <= len(frame) / 2:
        return False
    least, *others = _chances(frames.without_rows(frame, extra))
    return least == 0 and math.prod(others) ** len(extra) < _UNLIKELY


def _chances(frame: Any) -> list[float]:
    """Return for each of the most varied columns the chance that two rows agree in it, the least first."""
    rows, chances = frames.sample(frame), []
    for _, column in rows.items():
        counts = frames.plain(column).value_counts(dropna=False, sort=False).to_numpy(dtype=float)
        chances.append(float((counts * (counts - 1)).sum()) / max(len(rows) * (len(rows) - 1), 1))
    return sorted(chances)[:_MOST_VARIED]


def _expected_by_chance(frame: Any) -> float:
    """Return how many pairs of rows would be equal if they were all records of their own."""
    return len(frame) * (len(frame) - 1) / 2 * math.prod(_chances(frame))
