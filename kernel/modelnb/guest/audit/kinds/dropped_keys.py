"""Rows that a grouping leaves out, since their key is missing. DuckDB keeps those as a group."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Callable

from .. import wording
from ..watcher import Call, Found, Watcher

_READING = "With those rows as a group of their own"


def install(watcher: Watcher) -> None:
    for owner in ("DataFrame", "Series"):
        watcher.on_call(f"pandas:{owner}.groupby", _check_groups)
    watcher.on_call("pandas:Series.value_counts", _check_counts)
    for path in ("pivot_table", "DataFrame.pivot_table"):
        watcher.on_call(f"pandas:{path}", _check_pivot)
    watcher.on_call("pandas:crosstab", _check_crosstab)


def _check_groups(call: Call) -> Iterator[Found]:
    if "dropna" not in call.given:
        numbers = call.result.ngroup()
        dropped = (numbers.isna() | (numbers < 0)).to_numpy()
        yield from _found(call.given["self"], dropped, call.given.get("by"), lambda: call.again(dropna=False))


def _check_counts(call: Call) -> Iterator[Found]:
    values = call.given["self"]
    # Plain counts are each right, with or without the gaps. Shares are not.
    if "dropna" not in call.given and call.given.get("normalize") and call.given.get("bins") is None:
        yield from _found(values, values.isna().to_numpy(), values, lambda: call.again(dropna=False))


def _check_pivot(call: Call) -> Iterator[Found]:
    given, first = call.given, "self" if "self" in call.given else "data"
    frame = given[first]
    keys = [key for name in ("index", "columns") for key in _listed(given.get(name))]
    keys = [key for key in keys if isinstance(key, str) and key in frame.columns]
    if keys and "dropna" not in given:

        def with_gaps() -> Any:
            return call.again(**{first: frame.assign(**{key: _named_gaps(frame[key]) for key in keys})})

        yield from _found(frame, frame[keys].isna().any(axis=1).to_numpy(), keys, with_gaps)


def _check_crosstab(call: Call) -> Iterator[Found]:
    keys = {name: call.given[name] for name in ("index", "columns")}
    if "dropna" in call.given or not all(hasattr(each, "isna") and each.ndim == 1 for each in keys.values()):
        return
    rows, columns = keys.values()
    if rows.index.equals(columns.index):
        dropped = (rows.isna() | columns.isna()).to_numpy()
        yield from _found(
            rows, dropped, [rows, columns], lambda: call.again(**{name: _named_gaps(key) for name, key in keys.items()})
        )


def _found(table: Any, dropped: Any, keys: Any, with_gaps: Callable[[], Any]) -> Iterator[Found]:
    if not dropped.any():
        return
    names = [key if isinstance(key, str) else getattr(key, "name", None) for key in _listed(keys)]
    named = ", ".join(wording.column(name) for name in names) or "the index"
    place = int(dropped.argmax())
    yield Found(
        "dropped-keys",
        named,
        f"The grouping by {named} leaves out {dropped.sum():,} of {len(dropped):,} rows, whose key is missing.",
        {"rows": len(dropped), "dropped": int(dropped.sum())},
        wording.row(table, place) if table.ndim == 2 else f"the row {wording.value(table.index[place])}",
        _READING,
        with_gaps,
    )


def _listed(keys: Any) -> list[Any]:
    if keys is None:
        return []
    return keys if isinstance(keys, list) else [keys]


def _named_gaps(values: Any) -> Any:
    return values.astype(object).where(values.notna(), "(missing)") if values.hasnans else values
