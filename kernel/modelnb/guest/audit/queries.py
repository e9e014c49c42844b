"""A DuckDB query, as DuckDB's own parser gives it, with the DataFrames that it reads."""

from __future__ import annotations

import functools
import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any, Callable

from ..hooks import call_as

Node = dict[str, Any]


@dataclass(frozen=True)
class Column:
    """A column of the DataFrame in the variable `table`."""

    table: str
    frame: Any
    name: Any

    @property
    def values(self) -> Any:
        return self.frame[self.name]

    def with_values(self, values: Any) -> Any:
        return with_column(self.frame, self.name, values)


class Query:
    """A query that has been given to DuckDB. `result` is its relation."""

    def __init__(self, text: str, run: Callable[[str], Any], frame: FrameType, result: Any) -> None:
        self.result = result
        self._text, self._run, self._frame = text, run, frame
        self._replaced: dict[str, Any] = {}

    def nodes(self, **wanted: object) -> list[Node]:
        """Return the nodes of the syntax tree that have these values."""
        return [node for node in walk(self._tree) if all(node.get(key) == value for key, value in wanted.items())]

    def frame_of(self, table: Node) -> tuple[str, Any] | None:
        """Return the variable and the DataFrame that a node names, if it names one."""
        if table.get("type") != "BASE_TABLE":
            return None
        name = table["table_name"]
        value = {**self._frame.f_globals, **self._frame.f_locals, **self._replaced}.get(name)
        is_frame = "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame)
        return (name, value) if is_frame and name not in self._common_tables else None

    def column(self, reference: Node, within: Any = None) -> Column | None:
        """Return the DataFrame's column that a node names, among the tables `within` a part of the tree."""
        if reference.get("type") != "COLUMN_REF":
            return None
        *qualifiers, name = (each.lower() for each in reference["column_names"])
        for table in walk(self._tree if within is None else within):
            found = self.frame_of(table)
            if found and qualifiers[-1:] in ([], [(table["alias"] or table["table_name"]).lower()]):
                for column in [each for each in found[1].columns if str(each).lower() == name]:
                    return Column(*found, column)
        return None

    def with_table(self, name: str, frame: Any) -> Any:
        """Return the relation of the query with another DataFrame in a variable's place."""
        self._replaced[name] = frame
        return call_as(self._frame, functools.partial(self._run, self._text), self._replaced)

    def with_node(self, node: Node, **changes: object) -> Any:
        """Return the relation of the query with a node changed."""
        node.update(changes)
        self._text = _ask("SELECT json_deserialize_sql(?::JSON)", json.dumps(self._tree))
        return call_as(self._frame, functools.partial(self._run, self._text), self._replaced)

    @functools.cached_property
    def _tree(self) -> Any:
        return json.loads(_ask("SELECT json_serialize_sql(?::VARCHAR)", self._text))

    @functools.cached_property
    def _common_tables(self) -> set[str]:
        return {each["key"] for node in walk(self._tree) for each in node.get("cte_map", {}).get("map", ())}


def with_column(frame: Any, name: Any, values: Any) -> Any:
    """Return a copy of a DataFrame with other values in one column. Unlike `assign`, it takes any name."""
    frame = frame.copy()
    frame[name] = values
    return frame


def walk(tree: Any) -> Iterator[Node]:
    if isinstance(tree, dict):
        yield tree
        tree = list(tree.values())
    for each in tree if isinstance(tree, list) else ():
        yield from walk(each)


def arguments_of(function: Node) -> list[Node]:
    """Return a function's arguments, which DuckDB's versions keep under different keys."""
    return [each.get("expression", each) for each in function.get("children") or function.get("arguments") or ()]


def text_of(node: Node) -> object:
    """Return a constant's value, which DuckDB's versions keep under different keys, or None for another node."""
    return node.get("literal", {}).get("text", node.get("value", {}).get("value"))


def _ask(query: str, text: str) -> str:
    # A cursor of its own leaves the notebook's pending result alone.
    with sys.modules["duckdb"].cursor() as cursor:
        return str(cursor.execute(query, [text]).fetchall()[0][0])
