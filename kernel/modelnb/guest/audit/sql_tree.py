"""A query's tree, as DuckDB's own parser gives it."""

from __future__ import annotations

import copy
import functools
import json
import sys
from collections.abc import Iterator
from typing import Any

Node = dict[str, Any]


def parse(text: str) -> Any:
    """Return the tree of a single query, or None for any other text."""
    tree = json.loads(_ask("json_serialize_sql", text))
    return tree if len(tree.get("statements", ())) == 1 else None


def unparse(tree: Any) -> str:
    return _ask("json_deserialize_sql", json.dumps(tree))


def first_node(text: str, kind: str) -> Node:
    """Return the first node of a type in a query's text."""
    return next(node for node in walk(parse(text)) if node.get("type") == kind)


def expression(text: str, **parts: Node) -> Node:
    """Return the node of an expression, with a copy of each of the `parts` where the text names it."""
    (node,) = first_node(f"SELECT {text}", "SELECT_NODE")["select_list"]
    for name in [each for each in walk(node) if each.get("type") == "COLUMN_REF"]:
        part = copy.deepcopy(parts[name["column_names"][0]])
        name.clear()
        name.update(part, alias="")
    return dict(node)


def select_text(**parts: Any) -> str:
    """Return the text of `SELECT * FROM given`, with some parts of its node replaced."""
    tree = parse("SELECT * FROM given")
    next(node for node in walk(tree) if node.get("type") == "SELECT_NODE").update(parts)
    return unparse(tree)


def is_repeatable(tree: Any) -> bool:
    """Return whether a part of a query gives the same each time, and has no effect such as a random draw."""
    if any(node.get("sample") for node in walk(tree)):
        return False
    names = {node["function_name"].lower() for node in walk(tree) if "function_name" in node}
    return not names or names <= _repeatable_functions()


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
    return {"class": "COLUMN_REF", "type": "COLUMN_REF", "alias": "", "column_names": [name]}


def parameters_in(tree: Any) -> set[str]:
    return {node["identifier"].lower() for node in walk(tree) if node.get("class") == "PARAMETER"}


def is_grouped(select: Node) -> bool:
    return bool(select["group_expressions"]) or select["aggregate_handling"] == "FORCE_AGGREGATES"


def joins_in(select: Node) -> list[Node]:
    return [node for node in own_nodes(select["from_table"]) if node.get("type") == "JOIN"]


def tables_in(table: Node) -> list[Node]:
    return [*tables_in(table["left"]), *tables_in(table["right"])] if table.get("type") == "JOIN" else [table]


def terms_of(condition: Node | None) -> list[Node]:
    """Return the conditions that AND joins."""
    if condition and condition["type"] == "CONJUNCTION_AND":
        return [term for child in condition["children"] for term in terms_of(child)]
    return [condition] if condition else []


def arguments_of(function: Node) -> list[Node]:
    """Return a function's arguments, which DuckDB's versions keep under different keys."""
    return [each.get("expression", each) for each in function.get("children") or function.get("arguments") or ()]


def text_of(node: Node) -> str | None:
    """Return a constant as text, which DuckDB's versions keep under different keys, or None for another node."""
    if node.get("class") != "CONSTANT":
        return None
    return str(node.get("literal", {}).get("text", node.get("value", {}).get("value")))


def quoted_name(name: object) -> str:
    return '"' + str(name).replace('"', '""') + '"'


def quoted_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


@functools.lru_cache(maxsize=64)
def _ask(function: str, text: str) -> str:
    # A cursor of its own leaves the notebook's pending result alone. A parameter would make DuckDB import libraries.
    with sys.modules["duckdb"].cursor() as cursor:
        return str(cursor.execute(f"SELECT {function}({quoted_text(text)})").fetchall()[0][0])


@functools.cache
def _repeatable_functions() -> frozenset[str]:
    # A new database has none of the notebook's own functions.
    query = "SELECT function_name FROM duckdb_functions() GROUP BY ALL HAVING count_if(has_side_effects IS TRUE) = 0"
    with sys.modules["duckdb"].connect(config={"threads": 1}) as connection:
        return frozenset(name for (name,) in connection.execute(query).fetchall())
