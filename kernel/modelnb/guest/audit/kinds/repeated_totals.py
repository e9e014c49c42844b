"""A sum that counts a row's total once for each row that it was joined to, as an order's for each of its items."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Iterator
from typing import Any, Callable

from .. import frames, wording
from ..queries import Column, Query, Scope, joined_columns
from ..sql_tree import Node, arguments_of, joins_in, own_nodes
from ..subjects import Call, Found
from ..watcher import Watcher

# A product's price is rightly summed once for each sale, and only its name tells it from an order's total.
_TOTALS = re.compile(r"total|revenue|sales|budget|population|target|quota|balance|freight|shipping")
_AMOUNTS = re.compile(r"amount|amt|value|paid|payment")
_RATES = re.compile(r"unit|(?<![a-z])per(?![a-z])|rate|(?<![a-z])id$")
# An order has a few items, while an entry of a price list is looked up many times.
_MOST_ITEMS = 5
# With fewer repeats than this for each row, the join itself is the finding.
_FEWEST_ITEMS = 4 / 3
_MOST_REMEMBERED, _MOST_ROWS = 8, 2_000_000


def install(watcher: Watcher) -> None:
    totals = _Totals()
    for path in ("merge", "DataFrame.merge"):
        watcher.on_call(f"pandas:{path}", totals.note_merge)
    watcher.on_call("pandas:Series.sum", totals.check_sum, indirect=True)
    watcher.on_call("pandas.core.groupby.groupby:GroupBy.sum", totals.check_groups, indirect=True)
    watcher.on_query(_check_query)


class _Totals:
    """Remembers by name the totals that a join has repeated, with a number for the row that each came from."""

    def __init__(self) -> None:
        self._joined: dict[str, tuple[Any, Any]] = {}

    def note_merge(self, call: Call) -> Iterator[Found]:
        given, joined = call.given, call.result
        left, right = given["self" if "self" in given else "left"], given["right"]
        if not frames.is_frame(left) or not frames.is_frame(right) or len(joined) > _MOST_ROWS:
            return
        shared = [name for name in left.columns if name in right.columns]
        for side, table in (("left", left), ("right", right)):
            names = frames.listed(given.get(f"{side}_on", given.get("on"))) or shared
            if not names or not all(isinstance(name, str) and name in joined for name in names):
                continue
            totals = [name for name in table.columns if name not in shared and _is_total(name, items=1)]
            keys = [frames.key_values(each, name) for each in (table, joined) for name in names]
            if not totals or any(key is None for key in keys) or table.duplicated(names).any():
                continue
            sources = joined.groupby(names, sort=False, observed=True, dropna=False).ngroup().to_numpy()
            items = len(joined) / (sources.max(initial=0) + 1)
            for name in totals if items > _FEWEST_ITEMS and joined.index.is_unique else ():
                values = frames.key_values(joined, name)
                if values is not None and frames.is_number(values) and _is_total(name, items):
                    self._joined[name] = values.copy(), sources
        self._joined = dict(list(self._joined.items())[-_MOST_REMEMBERED:])
        yield from ()

    def check_sum(self, call: Call) -> Iterator[Found]:
        values = call.given["self"]
        if (sources := self._sources_of(values)) is not None:
            is_extra = sys.modules["pandas"].Index(sources).duplicated()
            yield from _found(values, is_extra, lambda: call.again(self=values.mask(is_extra, 0)))

    def check_groups(self, call: Call) -> Iterator[Found]:
        groups, sums = call.given["self"], call.result
        if not self._joined:
            return
        for values in frames.summed_columns(groups, sums):
            if (sources := self._sources_of(values)) is not None:
                numbers = groups.ngroup().to_numpy()
                is_extra = sys.modules["pandas"].MultiIndex.from_arrays([numbers, sources]).duplicated()
                is_extra &= numbers >= 0
                yield from _found(values, is_extra, functools.partial(_once_each, sums, values, numbers, is_extra))

    def _sources_of(self, values: Any) -> Any:
        """Return the row that each value came from, if they are some of a joined column's, or else None."""
        if not isinstance(values.name, str) or values.name not in self._joined or values.index.nlevels > 1:
            return None
        joined, sources = self._joined[values.name]
        places = joined.index.get_indexer(values.index)
        return sources[places] if places.min(initial=0) >= 0 and joined.array[places].equals(values.array) else None


def _once_each(sums: Any, values: Any, numbers: Any, is_extra: Any) -> Any:
    fair = values.mask(is_extra, 0)[numbers >= 0].groupby(numbers[numbers >= 0]).sum().to_numpy()
    if sums.ndim == 1:
        return type(sums)(fair, index=sums.index, name=sums.name)
    return frames.with_column(sums, values.name, fair)


def _check_query(query: Query) -> Iterator[Found]:
    for select in query.selects():
        scope = Scope.of(select)
        summed = [
            arguments_of(each)[0] for each in own_nodes(select["select_list"]) if each.get("function_name") == "sum"
        ]
        for join in joins_in(select):
            pairs = joined_columns(query, join, select)
            for key, other in (pairs[0], pairs[0][::-1]) if len(pairs) == 1 else ():
                # An inner SELECT may have left one item for each key, as may a condition or a grouping.
                named = {
                    each.table for each in query.columns([select["where_clause"], select["group_expressions"]], scope)
                }
                for node in summed if not other.through and other.table not in named else ():
                    if (column := query.column(node, scope)) and column.node is key.node:
                        yield from _check_joined(query, node, column, key, other)


def _check_joined(query: Query, node: Node, column: Column, key: Column, other: Column) -> Iterator[Found]:
    """`node` names the `column` in a sum."""
    keys, items = (frames.key_values(each.frame, each.name) for each in (key, other))
    if not _is_total(column.name, items=1) or keys is None or items is None or not keys.is_unique:
        return
    counts = items.value_counts().reindex(keys).fillna(1).clip(lower=1).to_numpy(dtype=float)
    if counts.sum() > _FEWEST_ITEMS * len(counts) and _is_total(column.name, counts.mean()):
        places = sys.modules["numpy"].arange(len(counts)).repeat(counts.astype(int) * query.kept(column))
        is_extra = sys.modules["pandas"].Index(places).duplicated()
        yield from _found(
            column.values.take(places), is_extra, lambda: query.with_values(node, column, column.values / counts)
        )


def _is_total(name: Any, items: float) -> bool:
    """Return whether a column's name says that it is a total, where each row has been joined to so many `items`."""
    name = str(name).lower()
    return not _RATES.search(name) and bool(_TOTALS.search(name) or (items <= _MOST_ITEMS and _AMOUNTS.search(name)))


def _found(values: Any, is_extra: Any, other_result: Callable[[], Any]) -> Iterator[Found]:
    if is_extra.any():
        name = wording.column(values.name)
        yield Found(
            "join-repeats",
            f"the sum of {name}",
            [values.name],
            f"In the sum of {name}, {is_extra.sum():,} of {len(values):,} values are copies that a join has made.",
            {"rows": len(values), "repeated": int(is_extra.sum())},
            wording.value(values.iloc[is_extra.argmax()]),
            "With each value counted once",
            other_result,
        )
