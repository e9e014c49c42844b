"""A DuckDB query, with the columns that its names lead to and the rows that its conditions keep."""

from __future__ import annotations

import functools
import itertools
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, Callable

from . import frames, sql_tree
from .sql_sources import Catalog, Source, Unwatched
from .sql_statements import Script
from .sql_tree import Node, own_nodes, reference, walk

_numbers = itertools.count(1)


@dataclass(frozen=True)
class Scope:
    """A FROM clause, or one side of a join. `selects` has its SELECT, after those that a name was followed from."""

    tables: Node
    selects: tuple[Node, ...]

    @classmethod
    def of(cls, *selects: Node) -> Scope:
        return cls(selects[-1]["from_table"], selects)


@dataclass(frozen=True, eq=False)
class Column:
    """A column of the table that `node` names. The first of the `selects` uses it, through the others."""

    node: Node
    source: Source
    name: Any
    selects: tuple[Node, ...]

    @property
    def table(self) -> str:
        return self.source.name

    @property
    def frame(self) -> Any:
        return self.source.frame

    @property
    def values(self) -> Any:
        return self.frame[self.name]

    @property
    def through(self) -> tuple[Node, ...]:
        return self.selects[1:]


class Query:
    """The query in one statement of a script. `obstacle` says why one of its tables can't be looked into, if so."""

    def __init__(self, script: Script, place: int, catalog: Catalog) -> None:
        self.obstacle = ""
        self.result = script.result
        self._names = [] if script.result is None else script.result.columns
        self._script, self._place, self._tree = script, place, script.statements[place].tree
        # By the identity of each table's node, that node and its rows.
        self._sources: dict[int, tuple[Node, Source]] = {}
        self._kept: dict[tuple[int, int], Any] = {}
        for node in list(self._named_tables(self._tree, frozenset())):
            try:
                if source := catalog.source(node, script):
                    self._sources[id(node)] = node, source
            except Unwatched as reason:
                self.obstacle = str(reason)

    def sources(self) -> dict[Source, list[Node]]:
        """Return each table that the query reads, with the nodes that name it."""
        found: dict[Source, list[Node]] = {}
        for node, source in self._sources.values():
            found.setdefault(source, []).append(node)
        return found

    def may_use(self, column: object) -> bool:
        """Return whether the query names a column, or takes columns without naming them."""
        names = {name.lower() for node in walk(self._tree) for name in _names_in(node)}
        return "*" in names or str(column).lower() in names

    def selects(self) -> list[Node]:
        return [node for node in walk(self._tree) if node.get("type") == "SELECT_NODE"]

    def expressions(self) -> Iterator[tuple[Node, Scope]]:
        """Yield each node of each expression, with the tables that its names refer to."""
        for select in self.selects():
            for node in list(own_nodes(list(select.values()))):
                yield node, Scope.of(select)

    def column(self, node: Node, scope: Scope) -> Column | None:
        """Return the table's column that a node names, also through common tables and subqueries."""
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
        """Return the tables' columns that an expression is computed from."""
        return list(filter(None, (self.column(*part) for part in self.parts(expression, scope))))

    def conditions(self, column: Column) -> Iterator[tuple[Node, Scope]]:
        """Yield the conditions in each WHERE between a column's table and its use."""
        for depth, select in enumerate(column.selects, 1):
            for term in sql_tree.terms_of(select["where_clause"]):
                yield term, Scope.of(*column.selects[:depth])

    def kept(self, column: Column, ignoring: Callable[[Node], object] = lambda node: False) -> Any:
        """Return which rows of a column's table pass its conditions, but for those that have a node to be ignored."""
        kept = sys.modules["numpy"].ones(len(column.frame), bool)
        for term, scope in self.conditions(column):
            if not any(ignoring(node) for node, _ in self.parts(term, scope)):
                passing = self.passing(term, scope, column)
                kept &= True if passing is None else passing
        return kept

    def passing(self, condition: Node, scope: Scope, column: Column) -> Any:
        """Return which rows of a column's table pass a condition, or None if that takes more than the row."""
        key = id(condition), id(column.node)
        if key not in self._kept:
            values = self.evaluate(condition, scope, column)
            self._kept[key] = None if values is None else values.astype("boolean").to_numpy(bool, na_value=False)
        return self._kept[key]

    def evaluate(self, expression: Node, scope: Scope, column: Column, frame: Any = None) -> Any:
        """Return an expression's value for each row of a column's table, or of a `frame` in its place.

        Return None if it depends on more than that row, or if to compute it could have an effect.
        """
        frame, names = column.frame if frame is None else frame, {column.name}
        try:
            plain = self._of_one_row(expression, scope, column, names)
        except LookupError:
            return None
        if not sql_tree.is_repeatable(plain):
            return None
        rows = frame[[name for name in frame.columns if name in names]]
        text = f"WITH given AS ({column.source.typed('_modelnb_rows', rows.columns)}) "
        # It is no view, since to register one would make DuckDB bind the notebook's relations again.
        with self._script.connection.cursor() as cursor:
            try:
                values = self._script.fetch(
                    cursor, text + sql_tree.select_text(select_list=[plain]), plain, _modelnb_rows=rows
                )
            except sys.modules["duckdb"].Error:
                # It may be valid only for the rows that another condition keeps.
                return None
        return values.iloc[:, 0].set_axis(frame.index).rename(column.name) if len(values) == len(frame) else None

    def with_table(self, column: Column, frame: Any) -> Any:
        """Return the result with other rows where the query reads a column's."""
        return self.with_tables([column.node], frame)

    def with_values(self, node: Node, column: Column, values: Any) -> Any:
        """Return the result with other values where one node names a column. The conditions still see its own."""
        name = f"_modelnb_values_{next(_numbers)}"
        node["column_names"] = [name]
        for select in column.through:
            if not any(item["type"] == "STAR" for item in select["select_list"]):
                select["select_list"].append(reference(name))
        return self.with_table(column, frames.with_column(column.frame, name, values))

    def with_tables(self, nodes: list[Node], frame: Any) -> Any:
        # Some versions of DuckDB look for a variable again as they fetch, so this one is a view.
        view, old = f"_modelnb_reading_{next(_numbers)}", self._sources[id(nodes[0])][1]
        self._script.connection.register(view, frame)
        source = Source(old.name, frame, old.types)
        for node in nodes:
            new = sql_tree.first_node(f"FROM ({source.typed(view, frame.columns)})", "SUBQUERY")
            new.update(alias=_alias_of(node), sample=node["sample"], column_name_alias=node["column_name_alias"])
            node.clear()
            node.update(new)
            self._sources[id(node)] = node, source
        self._kept.clear()
        return self._script.run_again(self._place, self._names)

    def with_expression(self, node: Node, text: str, x: Node) -> Any:
        """Return the result with an expression of `x` in place of a node."""
        new = {**sql_tree.expression(text, x=x), "alias": node["alias"]}
        node.clear()
        node.update(new)
        return self._script.run_again(self._place, self._names)

    def _of_one_row(self, tree: Any, scope: Scope, column: Column, names: set[Any]) -> Any:
        """Return an expression in the `names` of a table's own columns, and add those. Raises LookupError."""
        if isinstance(tree, list):
            return [self._of_one_row(each, scope, column, names) for each in tree]
        if not isinstance(tree, dict):
            return tree
        if tree.get("class") in ("SUBQUERY", "WINDOW", "STAR"):
            raise LookupError
        if tree.get("class") != "COLUMN_REF":
            return {key: self._of_one_row(each, scope, column, names) for key, each in tree.items()}
        origin = self._origin(tree, scope)
        if isinstance(origin, tuple):
            return {**self._of_one_row(*origin, column, names), "alias": ""}
        if origin is None or origin.node is not column.node:
            raise LookupError
        names.add(origin.name)
        return reference(str(origin.name))

    def _origin(self, node: Node, scope: Scope) -> Column | tuple[Node, Scope] | None:
        """Return the column or the expression that a name stands for."""
        if node.get("type") != "COLUMN_REF":
            return None
        *qualifiers, name = (each.lower() for each in node["column_names"])
        for table in sql_tree.tables_in(scope.tables):
            if qualifiers[-1:] not in ([], [_alias_of(table).lower()]):
                continue
            if id(table) in self._sources:
                source = self._sources[id(table)][1]
                for column in (each for each in source.frame.columns if str(each).lower() == name):
                    return Column(table, source, column, scope.selects) if source.frame.columns.is_unique else None
            elif (select := self._select_of(table, scope)) and (origin := self._output(select, name, scope)):
                return origin
        return None

    def _output(self, select: Node, name: str, scope: Scope) -> Column | tuple[Node, Scope] | None:
        items, scope = select["select_list"], Scope.of(*scope.selects, select)
        for item in items:
            if (item.get("alias") or item.get("column_names", [""])[-1]).lower() == name:
                return self._origin(item, scope) if item["type"] == "COLUMN_REF" else (item, scope)
        if any(item["type"] == "STAR" and not item.get("replace_list") for item in items):
            return self._origin(reference(name), scope)
        return None

    def _select_of(self, table: Node, scope: Scope) -> Node | None:
        """Return the SELECT that a subquery or a common table stands for, or None for such as a UNION."""
        inner = table.get("subquery") or self._common_tables.get(table.get("table_name", "").lower())
        select = next((each for each in walk(inner) if str(each.get("type")).endswith("_NODE")), None)
        if select is None or any(select is each for each in scope.selects):
            return None
        return select if select["type"] == "SELECT_NODE" else None

    def _named_tables(self, tree: Any, common: frozenset[str]) -> Iterator[Node]:
        """Yield the nodes that name a table or a file, and none of the `common` tables that are defined above."""
        if isinstance(tree, dict):
            if tree.get("type") == "SHOW_REF":
                return
            if tree.get("type") == "TABLE_FUNCTION" or (
                tree.get("type") == "BASE_TABLE" and (tree["schema_name"] or tree["table_name"].lower() not in common)
            ):
                yield tree
            # Within a common table its own name means another table, unless it is recursive.
            common |= {tree["cte_name"].lower()} if tree.get("type") == "RECURSIVE_CTE_NODE" else set()
            for entry in tree.get("cte_map", {}).get("map", ()):
                yield from self._named_tables(entry["value"], common)
                common |= {entry["key"].lower()}
            tree = [each for key, each in tree.items() if key != "cte_map"]
        for each in tree if isinstance(tree, list) else ():
            yield from self._named_tables(each, common)

    @functools.cached_property
    def _common_tables(self) -> dict[str, Any]:
        entries = (each for node in walk(self._tree) for each in node.get("cte_map", {}).get("map", ()))
        return {each["key"].lower(): each["value"] for each in entries}


def joined_columns(query: Query, join: Node, select: Node) -> list[tuple[Column, Column]]:
    """Return the left and right column of each equality, or nothing if the join has other conditions too."""
    left, right, is_comma = Scope(join["left"], (select,)), Scope(join["right"], (select,)), join["ref_type"] == "CROSS"
    if not is_comma and join["ref_type"] != "REGULAR":
        return []
    terms = sql_tree.terms_of(select["where_clause"] if is_comma else join["condition"])
    equalities = [(reference(name), reference(name)) for name in join["using_columns"]]
    equalities += [(each["left"], each["right"]) for each in terms if each["type"] == "COMPARE_EQUAL"]
    pairs = []
    for one, other in equalities:
        for first, second in ((one, other), (other, one)):
            if (found := query.column(first, left)) and (partner := query.column(second, right)):
                pairs.append((found, partner))
                break
    return pairs if is_comma or len(pairs) == len(terms) + len(join["using_columns"]) else []


def _alias_of(table: Node) -> str:
    """Return the name that a query has for a table. That of a file is its stem."""
    name = table.get("table_name") or table.get("function", {}).get("function_name", "")
    return str(table.get("alias") or (PurePath(name).name.partition(".")[0] if "." in name else name))


def _names_in(node: Node) -> list[str]:
    if node.get("class") in ("STAR", "POSITIONAL_REFERENCE") or node.get("ref_type") == "NATURAL":
        return ["*"]
    return [*node.get("column_names", ()), *node.get("using_columns", ())]
