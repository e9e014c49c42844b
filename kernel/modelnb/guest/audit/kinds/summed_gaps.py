"""Gaps that a sum takes for zero."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, Callable

from .. import frames, wording
from ..made_gaps import MadeGaps
from ..queries import Column, Query, Scope, joined_columns
from ..sql_tree import Node, arguments_of, is_grouped, joins_in
from ..subjects import Call, Found
from ..watcher import Watcher

# In a column that is mostly empty, a gap says that there was nothing to count.
_MOST_GAPS = 0.5
_KEEPING_GAPS = ("+", "-", "*", "/", "abs", "round")


def install(watcher: Watcher) -> None:
    made = MadeGaps(watcher)

    def check_sum(call: Call) -> Iterator[Found]:
        return _check_sum(call, made)

    def check_groups(call: Call) -> Iterator[Found]:
        return _check_groups(call, made)

    for owner in ("Series", "DataFrame"):
        watcher.on_call(f"pandas:{owner}.sum", check_sum, indirect=True)
        watcher.on_call(f"pandas:{owner}.cumsum", check_sum)
    watcher.on_call("pandas.core.groupby.groupby:GroupBy.sum", check_groups, indirect=True)
    watcher.on_query(_check_query)


def _check_sum(call: Call, made: MadeGaps) -> Iterator[Found]:
    table = call.given["self"]
    if _names_gaps(call):
        return
    if table.ndim == 1:
        if _has_gaps(table) and table not in made:
            yield _found(table, lambda: call.again(self=_filled(table)))
        return
    # In a pivoted table, whose columns have a name, a gap says that there were no such rows.
    if any(table.columns.names) or not any(kind.kind in "iuf" for kind in table.dtypes):
        return

    def with_filled(name: Any) -> Any:
        nonlocal table
        table = frames.with_column(table, name, _filled(table[name]))
        return call.again(self=table)

    for name, values in frames.columns_of(table):
        if _has_gaps(values) and values not in made:
            yield _found(values, functools.partial(with_filled, name))


def _check_groups(call: Call, made: MadeGaps) -> Iterator[Found]:
    groups = call.given["self"]
    if _names_gaps(call):
        return
    for values in frames.summed_columns(groups, call.result):
        if _has_gaps(values) and values not in made:
            yield _found(values, lambda values=values: _with_means(groups, call.result, values))  # type: ignore[misc]


def _with_means(groups: Any, sums: Any, values: Any) -> Any:
    """Return the groups' sums with each gap counted as the mean of its group, or else of all."""
    means, sizes = groups.mean(numeric_only=True), groups.size()
    means, sizes = (means if means.ndim == 1 else means[values.name]), (sizes if sizes.ndim == 1 else sizes["size"])
    estimates = means.fillna(values.mean()).to_numpy(dtype=float) * sizes.to_numpy(dtype=float)
    if sums.ndim == 1:
        return type(sums)(estimates, index=sums.index, name=sums.name)
    return frames.with_column(sums, values.name, estimates)


def _check_query(query: Query) -> Iterator[Found]:
    for function, scope in query.expressions():
        if function.get("function_name") == "sum":
            for node, column in list(_terms(query, arguments_of(function)[0], scope)):
                if (values := _summed_values(query, column)) is not None and _has_gaps(values):
                    yield _found(values, functools.partial(_query_with_means, query, function, node, values))


def _query_with_means(query: Query, total: Node, node: Node, values: Any) -> Any:
    """Return the result with each gap at `node` as the mean of its group, or else of all."""
    mean = f"{float(values.mean())!r}::DOUBLE"
    is_plain = total["class"] == "FUNCTION" and not total["filter"] and not total["distinct"]
    if is_plain and arguments_of(total)[0] is node:
        return query.with_expression(
            total, f"coalesce(sum(x), 0) + (count(*) - count(x)) * coalesce(avg(x), {mean})", node
        )
    return query.with_expression(node, f"coalesce(x, {mean})", node)


def _summed_values(query: Query, column: Column) -> Any:
    """Return a column's values in the rows that reach the sum, or None if they have no gap."""
    select = column.selects[0]
    for join in joins_in(select):
        pairs = joined_columns(query, join, select) if join["join_type"] == "LEFT" else []
        if len(pairs) == 1 and pairs[0][1].node is column.node and not column.through:
            key, other = pairs[0]
            # Where rows look a value up, one that finds none has a gap. A customer without orders has none to count.
            if other.values.is_unique and not key.values.is_unique and not any(map(is_grouped, key.through)):
                values = column.values.set_axis(other.values).reindex(key.values).set_axis(key.frame.index)
                return values[query.kept(key)] if values.hasnans and query.kept(column).all() else None
    return column.values[query.kept(column)] if column.values.hasnans else None


def _terms(query: Query, node: Node, scope: Scope) -> Iterator[tuple[Node, Column]]:
    """Yield the columns whose gaps make gaps of an expression, each after the node that names it."""
    if column := query.column(node, scope):
        yield node, column
    elif inner := query.definition(node, scope):
        yield from _terms(query, *inner)
    elif node.get("function_name") in _KEEPING_GAPS:
        for argument in arguments_of(node):
            yield from _terms(query, argument, scope)
    elif node.get("class") == "CAST":
        yield from _terms(query, node["child"], scope)
    elif node.get("class") == "CASE":
        for branch in node["case_checks"]:
            if not any(each.get("type") == "OPERATOR_IS_NULL" for each, _ in query.parts(branch, scope)):
                yield from _terms(query, branch["then_expr"], scope)


def _names_gaps(call: Call) -> bool:
    """Return whether the caller has said how gaps are to count."""
    return "skipna" in call.given or bool(call.given.get("min_count"))


def _has_gaps(values: Any) -> bool:
    if values.ndim != 1 or not frames.is_number(values):
        return False
    gaps = values.array.isna()
    count = int(gaps.sum())
    # Gaps that all come first are those of a difference, a lag or a moving window.
    return 0 < count < _MOST_GAPS * len(gaps) and not gaps[:count].all()


def _filled(values: Any) -> Any:
    return values.astype(float).fillna(values.mean())


def _found(values: Any, other_result: Callable[[], Any]) -> Found:
    gaps, name = values.isna().to_numpy(), wording.column(values.name)
    return Found(
        "summed-gaps",
        name,
        [values.name],
        f"The sum of {name} takes {wording.count(gaps.sum(), 'gap')} among {len(gaps):,} values for zero.",
        {"rows": len(gaps), "gaps": int(gaps.sum())},
        f"the row {wording.value(values.index[gaps.argmax()])}",
        "With each gap counted as the mean of the others",
        other_result,
    )
