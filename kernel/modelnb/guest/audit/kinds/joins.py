"""A join that repeats or loses rows."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Callable

from .. import wording
from ..queries import Node, Query, walk
from ..watcher import Call, Found, Watcher

# A table in which at least this share of the keys differ is taken to have meant one row for each.
_NEARLY_UNIQUE = 0.75


@dataclass(frozen=True)
class _Side:
    name: str
    frame: Any
    keys: Any
    # Returns the join's result with another table on this side, and with this side's rows kept.
    with_frame: Callable[[Any], Any]
    keeping_rows: Callable[[], Any]

    @property
    def share_of_keys(self) -> float:
        return float(1 - self.keys.duplicated().mean())


def install(watcher: Watcher) -> None:
    for path in ("merge", "DataFrame.merge"):
        watcher.on_call(f"pandas:{path}", _check_merge)
    watcher.on_call("pandas:DataFrame.join", _check_join)
    watcher.on_query(_check_query)


def _check_merge(call: Call) -> Iterator[Found]:
    given, first = call.given, "self" if "self" in call.given else "left"
    left, right, how = _as_frame(given[first]), _as_frame(given["right"]), given.get("how", "inner")
    on = given.get("on")
    if on is None and not any(given.get(name) is not None for name in ("left_on", "right_on")):
        on = [name for name in left.columns if name in right.columns]
    left_keys = _keys(left, None if given.get("left_index") else given.get("left_on", on))
    right_keys = _keys(right, None if given.get("right_index") else given.get("right_on", on))
    if how in ("inner", "left", "right", "outer") and left_keys is not None and right_keys is not None:
        sides = (
            _Side("left", left, left_keys, lambda frame: call.again(**{first: frame}), lambda: call.again(how="left")),
            _Side("right", right, right_keys, lambda frame: call.again(right=frame), lambda: call.again(how="right")),
        )
        yield from _check(*sides, is_inner=how == "inner", is_validated=given.get("validate") is not None)


def _check_join(call: Call) -> Iterator[Found]:
    given = call.given
    if isinstance(given["other"], (list, tuple)) or given.get("how") == "cross":
        return
    left, right = given["self"], _as_frame(given["other"])
    if (keys := _keys(left, given.get("on"))) is not None:
        sides = (
            _Side("left", left, keys, lambda frame: call.again(self=frame), lambda: call.again(how="left")),
            _Side("right", right, right.index, lambda frame: call.again(other=frame), lambda: call.again(how="right")),
        )
        yield from _check(*sides, is_inner=given.get("how") == "inner", is_validated=given.get("validate") is not None)


def _check_query(query: Query) -> Iterator[Found]:
    for join in query.nodes(type="JOIN"):
        pairs = list(_pairs(query, join))
        if not pairs or None in (column for pair in pairs for column in pair) or join["ref_type"] != "REGULAR":
            continue
        lefts, rights = zip(*pairs)
        if len({each.table for each in lefts}) == len({each.table for each in rights}) == 1:
            sides = _side_of(query, join, "left", lefts), _side_of(query, join, "right", rights)
            if join["join_type"] in ("INNER", "LEFT", "RIGHT", "FULL"):
                yield from _check(*sides, is_inner=join["join_type"] == "INNER", is_validated=False)


def _side_of(query: Query, join: Node, name: str, columns: Any) -> _Side:
    table, frame = columns[0].table, columns[0].frame
    keys = _keys(frame, [each.name for each in columns])
    return _Side(
        name,
        frame,
        keys,
        lambda other: query.with_table(table, other),
        lambda: query.with_node(join, join_type=name.upper()),
    )


def _pairs(query: Query, join: Node) -> Iterator[Any]:
    """Yield the left and right column of each equality. One that is no DataFrame's is None."""
    for name in join["using_columns"]:
        reference = {"type": "COLUMN_REF", "column_names": [name]}
        yield query.column(reference, join["left"]), query.column(reference, join["right"])
    for node in walk(join["condition"]):
        if node.get("type") == "COMPARE_EQUAL":
            sides = [node["left"], node["right"]]
            if query.column(sides[0], join["left"]) is None or query.column(sides[1], join["right"]) is None:
                sides.reverse()
            yield query.column(sides[0], join["left"]), query.column(sides[1], join["right"])
        elif node.get("class") in ("COMPARISON", "BETWEEN") or node.get("type") == "CONJUNCTION_OR":
            # A further condition may tell the rows of one key apart.
            yield None, None


def _check(left: _Side, right: _Side, *, is_inner: bool, is_validated: bool) -> Iterator[Found]:
    if left.frame is right.frame or not len(left.keys) or not len(right.keys):
        return
    names = ", ".join(wording.column(name) if name is not None else "the index" for name in left.keys.names)
    if not is_validated and (sides := _repeating(left, right)):
        rows, lookup = sides
        extra = lookup.keys.duplicated()
        repeated = rows.keys.isin(lookup.keys[extra])
        yield Found(
            "join-repeats",
            names,
            f"The join on {names} repeats {wording.count(repeated.sum(), 'row')} of its {rows.name} table, since the "
            f"{lookup.name} one has their keys more than once.",
            {"rows": len(rows.keys), "repeated": int(repeated.sum())},
            wording.value(rows.keys[repeated][0]),
            f"With the first row for each key of the {lookup.name} table",
            lambda: lookup.with_frame(lookup.frame[~extra]),
        )
    main, other = (left, right) if len(left.keys) >= len(right.keys) else (right, left)
    lost = ~main.keys.isin(other.keys)
    # A join that leaves out most rows is a filter.
    if is_inner and 0 < lost.mean() < 0.5:
        yield Found(
            "join-loses",
            names,
            f"The join on {names} loses {lost.sum():,} of the {len(lost):,} rows of its {main.name} table.",
            {"rows": len(lost), "lost": int(lost.sum())},
            wording.value(main.keys[lost][0]),
            "With those rows kept",
            main.keeping_rows,
        )


def _repeating(left: _Side, right: _Side) -> tuple[_Side, _Side] | None:
    """Return the side whose rows are repeated, and the one whose keys look meant to be unique and are not."""
    left_repeats, right_repeats = (
        bool(one.keys[one.keys.duplicated()].isin(other.keys).any()) for one, other in ((left, right), (right, left))
    )
    if right_repeats and right.share_of_keys >= min(_NEARLY_UNIQUE, left.share_of_keys):
        return left, right
    return (right, left) if left_repeats and right_repeats else None


def _as_frame(table: Any) -> Any:
    return table.to_frame() if table.ndim == 1 else table


def _keys(frame: Any, on: Any) -> Any:
    """Return the keys as an index. Return None if they are given as arrays, or are partly in the index."""
    if on is None:
        return frame.index
    names = list(on) if isinstance(on, (list, tuple)) else [on]
    if not names or not all(isinstance(name, (str, int)) and name in frame.columns for name in names):
        return None
    pandas = sys.modules["pandas"]
    return pandas.Index(frame[names[0]]) if len(names) == 1 else pandas.MultiIndex.from_frame(frame[names])
