"""Gaps that a sum takes for zero."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Callable

from .. import wording
from ..queries import Query, arguments_of, with_column
from ..watcher import Call, Found, Watcher

# In a column that is mostly empty, a gap says that there was nothing to count.
_MOST_GAPS = 0.5


def install(watcher: Watcher) -> None:
    for owner in ("Series", "DataFrame"):
        watcher.on_call(f"pandas:{owner}.sum", _check_sum)
    watcher.on_call("pandas.core.groupby.groupby:GroupBy.sum", _check_groups, indirect=True)
    watcher.on_query(_check_query)


def _check_sum(call: Call) -> Iterator[Found]:
    table = call.given["self"]
    if _names_gaps(call):
        return
    if table.ndim == 1:
        if _has_gaps(table):
            yield _found(table, lambda: call.again(self=_filled(table)))
        return
    for name, values in table.items() if table.columns.is_unique else ():
        if _has_gaps(values):
            yield _found(values, lambda name=name: call.again(self=_with_filled(table, name)))  # type: ignore[misc]


def _check_groups(call: Call) -> Iterator[Found]:
    groups, result = call.given["self"], call.result
    if _names_gaps(call):
        return
    summed = [groups.obj] if groups.obj.ndim == 1 else [groups.obj[each] for each in result if each in groups.obj]
    keys = groups.keys if isinstance(groups.keys, list) else [groups.keys]
    for values in summed:
        if _has_gaps(values) and not any(isinstance(key, str) and key == values.name for key in keys):
            yield _found(values, lambda values=values: _with_means(groups, call.result, values))  # type: ignore[misc]


def _with_means(groups: Any, sums: Any, values: Any) -> Any:
    """Return the groups' sums with each gap counted as the mean of its group, or else of all."""
    column = groups if groups.obj.ndim == 1 else groups[values.name]
    means, sizes = (each if each.ndim == 1 else each.iloc[:, -1] for each in (column.mean(), column.size()))
    estimates = means.fillna(values.mean()).to_numpy(dtype=float) * sizes.to_numpy()
    if sums.ndim == 1:
        return type(sums)(estimates, index=sums.index, name=sums.name)
    return with_column(sums, values.name, estimates)


def _check_query(query: Query) -> Iterator[Found]:
    for function in query.nodes(function_name="sum"):
        for column in filter(None, map(query.column, arguments_of(function))):
            if _has_gaps(column.values):
                filled = column.with_values(_filled(column.values))
                yield _found(column.values, lambda table=column.table, frame=filled: query.with_table(table, frame))  # type: ignore[misc]


def _names_gaps(call: Call) -> bool:
    """Return whether the caller has said how gaps are to count."""
    return "skipna" in call.given or bool(call.given.get("min_count"))


def _has_gaps(values: Any) -> bool:
    return values.ndim == 1 and values.dtype.kind in "iuf" and 0 < values.isna().mean() < _MOST_GAPS


def _filled(values: Any) -> Any:
    return values.astype(float).fillna(values.mean())


def _with_filled(frame: Any, name: Any) -> Any:
    return with_column(frame, name, _filled(frame[name]))


def _found(values: Any, other_result: Callable[[], Any]) -> Found:
    gaps, name = values.isna().to_numpy(), wording.column(values.name)
    return Found(
        "summed-gaps",
        name,
        f"The sum of {name} takes {wording.count(gaps.sum(), 'gap')} among {len(gaps):,} values for zero.",
        {"rows": len(gaps), "gaps": int(gaps.sum())},
        f"the row {wording.value(values.index[gaps.argmax()])}",
        "With each gap counted as the mean of the others",
        other_result,
    )
