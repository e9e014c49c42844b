"""Rows that a grouping leaves out, since their key is missing. DuckDB keeps those as a group."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any, Callable

from .. import frames, wording
from ..subjects import Call, Found
from ..watcher import Watcher

_READING = "With those rows as a group of their own"
# A key that is mostly missing marks the few rows that are meant.
_MOST_DROPPED = 0.5
_PICKING = frozenset({"idxmax", "idxmin", "max", "min", "index", "head", "nlargest", "iloc"})


def install(watcher: Watcher) -> None:
    for owner in ("DataFrame", "Series"):
        watcher.on_call(f"pandas:{owner}.groupby", _check_groups)
        watcher.on_call(f"pandas:{owner}.value_counts", _check_counts)
    watcher.on_call("pandas.core.groupby.generic:SeriesGroupBy.value_counts", _check_counts)
    for path in ("pivot_table", "DataFrame.pivot_table"):
        watcher.on_call(f"pandas:{path}", _check_pivot)
    watcher.on_call("pandas:crosstab", _check_crosstab)


def _check_groups(call: Call) -> Iterator[Found]:
    table = call.given["self"]
    if "dropna" not in call.given:
        keys = [frames.key_values(table, key) for key in frames.listed(call.given.get("by", call.given.get("level")))]
        yield from _found(table, keys, lambda: call.again(dropna=False))


def _check_counts(call: Call) -> Iterator[Found]:
    given, table = call.given, call.given["self"]
    if "dropna" in given or given.get("bins") is not None:
        return
    if frames.is_frame(table):
        keys = [frames.key_values(table, key) for key in frames.listed(given.get("subset")) or table.columns]
    else:
        table = table if frames.is_series(table) else table.obj
        keys = [table]
    for found in _found(table, keys, lambda: call.again(dropna=False)):
        # The most frequent value is the same whatever is missing. Its share is not.
        if given.get("normalize") or _PICKING.isdisjoint(call.following):
            yield found


def _check_pivot(call: Call) -> Iterator[Found]:
    given, first = call.given, "self" if "self" in call.given else "data"
    frame = given[first]
    keys = [key for name in ("index", "columns") for key in frames.listed(given.get(name))]
    keys = [key for key in keys if isinstance(key, str) and key in frame.columns]

    def with_gaps() -> Any:
        return call.again(**{first: frame.assign(**{key: _named_gaps(frame[key]) for key in keys})})

    if "dropna" not in given:
        yield from _found(frame, [frames.key_values(frame, key) for key in keys], with_gaps)


def _check_crosstab(call: Call) -> Iterator[Found]:
    sides = {name: frames.listed(call.given[name]) for name in ("index", "columns")}
    keys = [key for side in sides.values() for key in side]

    def with_gaps() -> Any:
        return call.again(**{name: list(map(_named_gaps, side)) for name, side in sides.items()})

    if "dropna" not in call.given and all(frames.is_series(key) and key.index.equals(keys[0].index) for key in keys):
        yield from _found(keys[0], keys, with_gaps)


def _found(table: Any, keys: list[Any], with_gaps: Callable[[], Any]) -> Iterator[Found]:
    keys = [key for key in keys if key is not None and key.hasnans]
    if not keys:
        return
    dropped = sys.modules["numpy"].any([key.isna().to_numpy() for key in keys], axis=0)
    if dropped.mean() >= _MOST_DROPPED:
        return
    named, place = ", ".join(wording.column(key.name) for key in keys), int(dropped.argmax())
    yield Found(
        "dropped-keys",
        named,
        [key.name for key in keys],
        f"The grouping by {named} leaves out {dropped.sum():,} of {len(dropped):,} rows, whose key is missing.",
        {"rows": len(dropped), "dropped": int(dropped.sum())},
        wording.row(table, place) if table.ndim == 2 else f"the row {wording.value(table.index[place])}",
        _READING,
        with_gaps,
    )


def _named_gaps(values: Any) -> Any:
    return values.astype(object).where(values.notna(), "(missing)") if values.hasnans else values
