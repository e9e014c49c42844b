"""A DuckDB query, as DuckDB's own parser gives it, with the DataFrames that it reads."""

from __future__ import annotations

import functools
import itertools
import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any

from ..hooks import call_as
from .frames import is_frame, listed

Node = dict[str, Any]
_views = itertools.count(1)


@dataclass(frozen=True)
class Scope:
    """A FROM clause, or one side of a join. `through` has the inner SELECTs that a name was followed through."""

    tables: Node
    through: tuple[Node, ...] = ()


@dataclass(frozen=True, eq=False)
class Column:
    """A column of the DataFrame that the node `source` names, which reaches its use `through` these SELECTs."""

    source: Node
    frame: Any
    name: Any
    through: tuple[Node, ...]

    @property
    def table(self) -> str:
        return str(self.source["table_name"])

    @property
    def values(self) -> Any:
        return self.frame[self.name]


class Query:
    """A query that has been given to DuckDB. `result` is its relation. No part of it is run to check it."""

    def __init__(self, text: str, run: Any, keywords: dict[str, Any], frame: FrameType, result: Any) -> None:
        self.result = result
        self._text, self._run, self._keywords, self._frame = text, run, keywords, frame
        self._replaced: dict[str, Any] = {}

    def selects(self) -> list[Node]:
        return [node for node in walk(self._tree) if node.get("type") == "SELECT_NODE"]

    def expressions(self) -> Iterator[tuple[Node, Scope]]:
        """Yield each node of each expression, with the tables that its names refer to."""
        for select in self.selects():
            for node in list(own_nodes(list(select.values()))):
                yield node, Scope(select["from_table"])

    def column(self, node: Node, scope: Scope) -> Column | None:
        """Return the DataFrame's column that a node names, also through common tables and subqueries."""
        origin = self._origin(node, scope)
        return origin if isinstance(origin, Column) else None

    def definition(self, node: Node, scope: Scope) -> tuple[Node, Scope] | None:
        """Return the expression of an inner SELECT that a node names."""
        origin = self._origin(node, scope)
        return origin if isinstance(origin, tuple) else None

    def parts(self, expression: Any, scope: Scope) -> Iterator[tuple[Node, Scope]]:
        """Yield the nodes of an expression, and those of the expressions that its names stand for."""
        for node in own_nodes(expression):
            yield node, scope
            if inner := self.definition(node, scope):
                yield from self.parts(*inner)

    def columns(self, expression: Any, scope: Scope) -> list[Column]:
        """Return the DataFrames' columns that an expression is computed from."""
        return list(filter(None, (self.column(*part) for part in self.parts(expression, scope))))

    def with_table(self, column: Column, frame: Any) -> Any:
        """Return the relation of the query with another DataFrame where it reads a column's."""
        # Some versions of DuckDB look for a variable again as they fetch, so this one is a view.
        name, source = f"_modelnb_reading_{next(_views)}", column.source
        (self._keywords.get("connection") or sys.modules["duckdb"]).register(name, frame)
        self._replaced[name] = frame
        alias = source["alias"] or source["table_name"]
        return self.with_node(source, **{**_parsed(f"SELECT 1 FROM {name}", "BASE_TABLE"), "alias": alias})

    def with_node(self, node: Node, **changes: object) -> Any:
        """Return the relation of the query with a node changed. Its columns keep their names."""
        node.update(changes)
        self._text = _ask("json_deserialize_sql", json.dumps(self._tree))
        changed = call_as(self._frame, functools.partial(self._run, self._text, **self._keywords))
        if changed.columns == self.result.columns:
            return changed
        names = (name.replace('"', '""') for name in self.result.columns)
        return changed.project(", ".join(f'#{place} AS "{name}"' for place, name in enumerate(names, 1)))

    def with_default(self, node: Node, number: float) -> Any:
        """Return the relation of the query with a number in place of an expression's NULLs."""
        outer = _parsed(f"SELECT coalesce(x, {number!r}::DOUBLE)", "OPERATOR_COALESCE")
        outer["children"][0], outer["alias"] = {**node, "alias": ""}, node["alias"]
        node.clear()
        return self.with_node(node, **outer)

    def _origin(self, node: Node, scope: Scope) -> Column | tuple[Node, Scope] | None:
        """Return the column or the expression that a name stands for."""
        if node.get("type") != "COLUMN_REF":
            return None
        *qualifiers, name = (each.lower() for each in node["column_names"])
        for table in _tables_in(scope.tables):
            if qualifiers[-1:] not in ([], [(table.get("alias") or table.get("table_name", "")).lower()]):
                continue
            if select := self._select_of(table, scope):
                if origin := self._output(select, name, Scope(select["from_table"], (*scope.through, select))):
                    return origin
            elif is_frame(frame := self._variable(table.get("table_name", ""))) and frame.columns.is_unique:
                for column in (each for each in frame.columns if str(each).lower() == name):
                    return Column(table, frame, column, scope.through)
        return None

    def _output(self, select: Node, name: str, scope: Scope) -> Column | tuple[Node, Scope] | None:
        items = select.get("select_list", ())
        for item in items:
            if (item.get("alias") or item.get("column_names", [""])[-1]).lower() == name:
                return self._origin(item, scope) if item["type"] == "COLUMN_REF" else (item, scope)
        if any(item["type"] == "STAR" and not item.get("replace_list") for item in items):
            return self._origin(reference(name), scope)
        return None

    def _select_of(self, table: Node, scope: Scope) -> Node | None:
        """Return the SELECT that a subquery or a common table stands for. That of a UNION has no columns."""
        inner = table.get("subquery") or self._common_tables.get(table.get("table_name", "").lower())
        select = next((each for each in walk(inner) if str(each.get("type")).endswith("_NODE")), None)
        if select is None or any(select is each for each in scope.through):
            # Within a common table, its own name means the DataFrame.
            return None
        return select if select["type"] == "SELECT_NODE" else {"from_table": {}}

    def _variable(self, name: str) -> Any:
        for variables in (self._replaced, self._frame.f_locals, self._frame.f_globals):
            if name in variables:
                return variables[name]
        return None

    @functools.cached_property
    def _tree(self) -> Any:
        tree = json.loads(_ask("json_serialize_sql", self._text))
        # Several statements may do more than read, so they must not run again.
        return tree if len(tree.get("statements", ())) == 1 else {}

    @functools.cached_property
    def _common_tables(self) -> dict[str, Any]:
        entries = (each for node in walk(self._tree) for each in node.get("cte_map", {}).get("map", ()))
        return {each["key"].lower(): each["value"] for each in entries}


def joined_columns(query: Query, join: Node, select: Node) -> list[tuple[Column, Column]]:
    """Return the left and right column of each equality, or nothing if the join has other conditions too."""
    left, right, is_comma = Scope(join["left"]), Scope(join["right"]), join["ref_type"] == "CROSS"
    if not is_comma and join["ref_type"] != "REGULAR":
        return []
    condition = select["where_clause"] if is_comma else join["condition"]
    terms = condition["children"] if condition and condition["type"] == "CONJUNCTION_AND" else listed(condition)
    equalities = [(reference(name), reference(name)) for name in join["using_columns"]]
    equalities += [(each["left"], each["right"]) for each in terms if each["type"] == "COMPARE_EQUAL"]
    pairs = []
    for one, other in equalities:
        for first, second in ((one, other), (other, one)):
            if (found := query.column(first, left)) and (partner := query.column(second, right)):
                pairs.append((found, partner))
                break
    return pairs if is_comma or len(pairs) == len(terms) + len(join["using_columns"]) else []


def walk(tree: Any) -> Iterator[Node]:
    if isinstance(tree, dict):
        yield tree
        tree = list(tree.values())
    for each in tree if isinstance(tree, list) else ():
        if isinstance(each, (dict, list)):
            yield from walk(each)


def own_nodes(tree: Any) -> Iterator[Node]:
    """Yield the nodes of a part of the tree, without those of the SELECTs within it."""
    if isinstance(tree, dict):
        if tree.get("type") == "SELECT_NODE":
            return
        yield tree
        tree = list(tree.values())
    for each in tree if isinstance(tree, list) else ():
        if isinstance(each, (dict, list)):
            yield from own_nodes(each)


def reference(name: str) -> Node:
    return {"type": "COLUMN_REF", "column_names": [name]}


def is_grouped(select: Node) -> bool:
    return bool(select["group_expressions"]) or select["aggregate_handling"] == "FORCE_AGGREGATES"


def arguments_of(function: Node) -> list[Node]:
    """Return a function's arguments, which DuckDB's versions keep under different keys."""
    return [each.get("expression", each) for each in function.get("children") or function.get("arguments") or ()]


def text_of(node: Node) -> str | None:
    """Return a constant as text, which DuckDB's versions keep under different keys, or None for another node."""
    if node.get("class") != "CONSTANT":
        return None
    return str(node.get("literal", {}).get("text", node.get("value", {}).get("value")))


def _tables_in(table: Node) -> list[Node]:
    return [*_tables_in(table["left"]), *_tables_in(table["right"])] if table.get("type") == "JOIN" else [table]


def _parsed(query: str, kind: str) -> Node:
    return next(node for node in walk(json.loads(_ask("json_serialize_sql", query))) if node.get("type") == kind)


@functools.lru_cache(maxsize=64)
def _ask(function: str, text: str) -> str:
    # A cursor of its own leaves the notebook's pending result alone. A parameter would make DuckDB import libraries.
    quoted = text.replace("'", "''")
    with sys.modules["duckdb"].cursor() as cursor:
        return str(cursor.execute(f"SELECT {function}('{quoted}')").fetchall()[0][0])
