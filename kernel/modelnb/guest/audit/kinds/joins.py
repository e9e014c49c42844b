"""A join that repeats or loses rows."""

from __future__ import annotations

import functools
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Callable

from .. import frames, wording
from ..queries import Column, Query, joined_columns
from ..sql_tree import Node, is_grouped, joins_in, own_nodes
from ..subjects import Call, Found, Table
from ..watcher import Watcher

# A table in which at least this share of the keys differ is taken to have meant one row for each.
_NEARLY_UNIQUE = 0.75
# The left table is usually the one that looks the other up, so its keys may repeat more.
_NEARLY_UNIQUE_ON_THE_LEFT = 0.9
# A join that leaves out most rows is a filter, and a table that is looked up in may have many rows to spare.
_MOST_LOST, _MOST_SPARE = 0.5, 0.2
# The latest small tables are remembered as they were loaded.
_MOST_TABLES, _MOST_CELLS = 10, 1_000_000
# Fewer numbers than this are often in order by chance.
_FEWEST_RANKS = 5
_MOST_COLUMNS = 20
Loaded = Iterable[Any]


@dataclass
class _Side:
    name: str
    frame: Any
    # What it is joined on: names, or None for its index.
    on: Any
    # Returns the join's result with another table on this side.
    with_frame: Callable[[Any], Any]
    # In a query, other clauses may have left one row for each key, or have left out keys on purpose.
    is_reduced: bool = False
    is_filtered: bool = False
    # Returns which rows the query's conditions keep.
    find_kept: Callable[[], Any] | None = None

    @functools.cached_property
    def keys(self) -> Any:
        """The keys as an index, or None if they can't be told."""
        if self.on is None:
            return self.frame.index
        keys = [frames.key_values(self.frame, key) for key in self.on]
        if not keys or any(key is None for key in keys):
            return None
        pandas = sys.modules["pandas"]
        return pandas.Index(keys[0]) if len(keys) == 1 else pandas.MultiIndex.from_arrays(keys)

    @functools.cached_property
    def distinct(self) -> Any:
        return self.keys.unique()

    @functools.cached_property
    def kept(self) -> Any:
        return self.find_kept() if self.find_kept else sys.modules["numpy"].ones(len(self.keys), bool)

    @property
    def share_of_keys(self) -> float:
        return 1.0 if self.is_reduced else len(self.distinct) / len(self.keys)

    def repeats_a_key_of(self, other: _Side) -> bool:
        return self.share_of_keys < 1 and bool(self.keys[self.keys.duplicated()].isin(other.distinct).any())

    def lost_to(self, other: _Side) -> Any:
        absent = self.distinct[~self.distinct.isin(other.distinct)]
        return self.keys.isin(absent) if len(absent) else sys.modules["numpy"].zeros(len(self.keys), bool)


def install(watcher: Watcher) -> None:
    loaded: deque[Any] = deque(maxlen=_MOST_TABLES)

    def note_table(table: Table) -> Iterator[Found]:
        if table.result.size <= _MOST_CELLS and table.result.columns.is_unique:
            loaded.append(table.result.copy())
        yield from ()

    watcher.on_table(note_table)
    for path in ("merge", "DataFrame.merge"):
        watcher.on_call(f"pandas:{path}", lambda call: _check_merge(call, loaded))
    watcher.on_call("pandas:DataFrame.join", lambda call: _check_join(call, loaded))
    watcher.on_query(lambda query: _check_query(query, loaded))


def _check_merge(call: Call, loaded: Loaded) -> Iterator[Found]:
    given, first = call.given, "self" if "self" in call.given else "left"
    on = given.get("on")
    if on is None and given.get("left_on") is None and given.get("right_on") is None:
        on = [name for name in _as_frame(given[first]).columns if name in _as_frame(given["right"]).columns]
    left_on, right_on = (
        None if given.get(f"{side}_index") else given.get(f"{side}_on") if on is None else on
        for side in ("left", "right")
    )
    yield from _check_call(call, loaded, {first: left_on, "right": right_on}, given.get("how", "inner"))


def _check_join(call: Call, loaded: Loaded) -> Iterator[Found]:
    if frames.is_frame(call.given["other"]) or frames.is_series(call.given["other"]):
        yield from _check_call(
            call, loaded, {"self": call.given.get("on"), "other": None}, call.given.get("how", "left")
        )


def _check_call(call: Call, loaded: Loaded, keys: dict[str, Any], how: str) -> Iterator[Found]:
    """`keys` has, for the parameter of each table, what it is joined on."""
    first, second = (call.given[name] for name in keys)
    if how not in ("inner", "left", "right", "outer") or first is second:
        return

    def side(name: str, parameter: str) -> _Side:
        on = keys[parameter]
        on = on if on is None or isinstance(on, (list, tuple)) else [on]
        return _Side(name, _as_frame(call.given[parameter]), on, lambda frame: call.again(**{parameter: frame}))

    left, right = map(side, ("left", "right"), keys)
    if (
        left.keys is None
        or right.keys is None
        or left.keys.nlevels != right.keys.nlevels
        or not len(first) * len(second)
    ):
        return
    # The usual join finds one row for each of its left ones, which takes no look at those to tell.
    if len(call.result) == len(first) > len(second) / _NEARLY_UNIQUE and right.share_of_keys == 1:
        return
    if call.given.get("validate") is None:
        yield from _repeats(left, right)
    if how == "inner":
        yield from _losses(left, right, loaded)


def _check_query(query: Query, loaded: Loaded) -> Iterator[Found]:
    for select in query.selects():
        for join in joins_in(select):
            pairs = joined_columns(query, join, select)
            if not pairs or join["join_type"] not in ("INNER", "LEFT", "RIGHT", "FULL"):
                continue
            lefts, rights = zip(*pairs)
            tables = {each.table for each in lefts}, {each.table for each in rights}
            if len(tables[0]) == len(tables[1]) == 1 and tables[0] != tables[1]:
                left, right = _side_of(query, join, "left", lefts), _side_of(query, join, "right", rights)
                if all(side.keys is not None and len(side.keys) for side in (left, right)):
                    if left.share_of_keys < 1 and (right.share_of_keys < 1 or left.share_of_keys >= _NEARLY_UNIQUE):
                        left.is_reduced = _is_reduced(query, left, lefts)
                    if right.repeats_a_key_of(left):
                        right.is_reduced = _is_reduced(query, right, rights)
                    yield from _repeats(left, right)
                    yield from _losses(left, right, loaded) if join["join_type"] == "INNER" else ()


def _side_of(query: Query, join: Node, name: str, columns: Sequence[Column]) -> _Side:
    through = columns[0].through
    is_reduced = any(
        is_grouped(each) or each.get("qualify") or each["modifiers"] or _numbers_rows(each) for each in through
    )
    is_filtered = any(each["where_clause"] or each["having"] or each["modifiers"] for each in through)
    frame, names = columns[0].frame, [each.name for each in columns]

    def with_frame(other: Any) -> Any:
        # NULL equals no key, so only an outer join keeps its rows.
        if len(other) > len(frame) and join["ref_type"] == "REGULAR":
            join["join_type"] = "LEFT" if name == "right" else "RIGHT"
        return query.with_table(columns[0], other)

    return _Side(name, frame, names, with_frame, is_reduced, is_filtered, lambda: query.kept(columns[0]))


def _is_reduced(query: Query, side: _Side, columns: Sequence[Column]) -> bool:
    """Return whether a query's conditions leave one row for each key, as `WHERE is_current` does."""
    if side.keys[side.kept].is_unique:
        return True
    # One that looks beyond its row, such as `year = (SELECT max(year) ...)`, may if its columns tell the rows apart.
    unknown = [each for each in query.conditions(columns[0]) if query.passing(*each, columns[0]) is None]
    tested = {column.name for each in unknown for column in query.columns(*each) if column.node is columns[0].node}
    return not tested <= set(side.on) and not side.frame.duplicated(list({*side.on, *tested})).any()


def _numbers_rows(select: Node) -> bool:
    return any(node.get("class") == "WINDOW" for node in own_nodes(select["select_list"]))


def _repeats(left: _Side, right: _Side) -> Iterator[Found]:
    """Find the side whose keys look meant to be unique and are not."""
    is_many_to_many = right.repeats_a_key_of(left) and left.share_of_keys < 1
    if right.share_of_keys >= min(_NEARLY_UNIQUE, left.share_of_keys) and right.repeats_a_key_of(left):
        rows, lookup = left, right
    elif (is_many_to_many or left.share_of_keys >= _NEARLY_UNIQUE_ON_THE_LEFT) and left.repeats_a_key_of(right):
        rows, lookup = right, left
    else:
        return
    extra, names = lookup.kept.copy(), _names(left)
    extra[lookup.kept] = lookup.keys[lookup.kept].duplicated()
    repeated = rows.keys.isin(lookup.keys[extra]) & rows.kept
    if not repeated.any():
        return
    yield Found(
        "join-repeats",
        names,
        [*left.keys.names, *right.keys.names],
        f"The join on {names} repeats {wording.count(repeated.sum(), 'row')} of its {rows.name} table, since the "
        f"{lookup.name} one has their keys more than once.",
        {"rows": int(rows.kept.sum()), "repeated": int(repeated.sum())},
        wording.value(rows.keys[repeated.argmax()]),
        f"With the first row for each key of the {lookup.name} table",
        lambda: lookup.with_frame(frames.rows_of(lookup.frame, ~extra)),
    )


def _losses(left: _Side, right: _Side, loaded: Loaded) -> Iterator[Found]:
    """Find the rows that are lost from the side that looks the other one up, which is the one whose keys repeat."""
    if min(left.share_of_keys, right.share_of_keys) < _NEARLY_UNIQUE:
        main, other = sorted((left, right), key=lambda side: side.share_of_keys)
        tries = [(main, other, _MOST_LOST)]
    else:
        tries = [(left, right, _MOST_LOST), (right, left, _MOST_SPARE)]
    for main, other, most in tries:
        if not (unmatched := main.lost_to(other)).any():
            continue
        lost, rows = unmatched & main.kept, int(main.kept.sum())
        is_few = lost.any() and min(unmatched.mean(), lost.sum() / rows) < most
        if is_few and not _is_filter(other, main, main.keys[lost], loaded):
            yield Found(
                "join-loses",
                _names(left),
                [*left.keys.names, *right.keys.names],
                f"The join on {_names(left)} loses {lost.sum():,} of the {rows:,} rows of its {main.name} table.",
                {"rows": rows, "lost": int(lost.sum())},
                wording.value(main.keys[lost.argmax()]),
                f"With those rows kept and filled in from the {other.name} table's others",
                lambda other=other, keys=main.keys[lost]: other.with_frame(_with_keys(other, keys.unique())),  # type: ignore[misc]
            )
            return


def _is_filter(side: _Side, main: _Side, lacking: Any, loaded: Loaded) -> bool:
    """Return whether a side has nothing but keys, or had the `lacking` ones until the code chose among them."""
    names = {*side.frame.columns, *side.keys.names}
    if side.is_filtered or names == set(side.keys.names):
        return True
    # Two parts of one table are joined to compare them.
    sources = [
        each for each in loaded if names <= set(each.columns) and not set(main.frame.columns) <= set(each.columns)
    ]
    if not sources:
        return _is_ranking(side, main) or _summarizes(side, main)
    wholes = (replace(side, frame=each, on=side.keys.names).keys for each in sources)
    return any(keys is not None and lacking.isin(keys).all() for keys in wholes)


def _numbers_of(side: _Side) -> list[Any]:
    columns = frames.columns_of(side.frame)
    return [each for name, each in columns if frames.is_number(each) and name not in side.keys.names][:_MOST_COLUMNS]


def _is_ranking(side: _Side, main: _Side) -> bool:
    """Return whether a side lists some of the other's keys by a falling number, as a top ten does."""
    is_ranked = any(each.is_monotonic_decreasing and each.nunique() >= _FEWEST_RANKS for each in _numbers_of(side))
    return is_ranked and not side.lost_to(main).any()


def _summarizes(side: _Side, main: _Side) -> bool:
    """Return whether a side has counts, sums or means of the other's own rows, and so had all keys at first."""
    numpy = sys.modules["numpy"]
    if side.share_of_keys < 1 or not side.keys.is_unique or side.lost_to(main).any():
        return False
    places = side.keys.get_indexer(main.keys)
    summaries = [numpy.bincount(places[places >= 0])]
    for values in _numbers_of(main):
        groups = values[places >= 0].groupby(places[places >= 0])
        summaries += [each.to_numpy(dtype=float, na_value=numpy.nan) for each in (groups.sum(), groups.mean())]
    numbers = [each.to_numpy(dtype=float, na_value=numpy.nan) for each in _numbers_of(side) if each.nunique() > 1]
    return any(len(one) == len(other) and numpy.allclose(one, other) for one in numbers for other in summaries)


def _names(side: _Side) -> str:
    return ", ".join("the index" if name is None else wording.column(name) for name in side.keys.names)


def _as_frame(table: Any) -> Any:
    return table.to_frame() if table.ndim == 1 else table


def _with_keys(side: _Side, keys: Any) -> Any:
    """Return a side's table with a row for each of some more keys. Those have its means, and else its rows in turn.

    With gaps in their place, a later sum or grouping would leave the rows out again, and nothing would move.
    """
    frame, pandas = side.frame, sys.modules["pandas"]
    more = frame.take(sys.modules["numpy"].arange(len(keys)) % len(frame))
    for name, values in frames.columns_of(frame):
        if values.dtype.kind == "f":
            more[name] = values.mean()
    if side.on is None or all(key not in frame.columns for key in side.on):
        more.index = keys.set_names(side.keys.names)
    else:
        for level, name in enumerate(side.on):
            more[name] = keys.get_level_values(level)
    return pandas.concat([frame, more])
