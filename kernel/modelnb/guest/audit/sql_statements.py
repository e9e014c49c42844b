"""The statements in a call of `duckdb.sql`, and running them again with one of them changed."""

from __future__ import annotations

import dis
import functools
import re
import sys
from dataclasses import dataclass
from types import FrameType
from typing import Any

from ..hooks import call_as
from . import sql_tree

_NAME = r'(?:"[^"]+"|\w+)'
_CREATE = re.compile(
    rf"""(?isx) (?:\s|--[^\n]*\n|/\*(?:[^*]|\*(?!/))*\*/)* create \s+ (?:or\s+replace\s+)?
    (?P<what>(?:temp\s+|temporary\s+)?(?P<kind>table|view)) \s+ (?:if\s+not\s+exists\s+)?
    (?P<path>(?:{_NAME}\.)*(?P<name>{_NAME})) (?P<columns>\s*\([^()]*\))? \s+ as \b (?P<query>.*)"""
)
READS_DATA = re.compile(r"(?i)\b(from|pivot|unpivot)\b")


@dataclass(frozen=True)
class Statement:
    """`tree` is that of its query, or None. A CREATE has the name that it `makes`, and a `head` before its query."""

    text: str
    tree: Any
    head: str = ""
    makes: str = ""
    is_view: bool = False

    def reads(self, name: str) -> bool:
        return any(node.get("table_name", "").lower() == name for node in sql_tree.walk(self.tree))


@dataclass
class Script:
    """A call that has returned. `connection` may be the module, and `frame` is the caller's."""

    text: str
    connection: Any
    parameters: Any
    frame: FrameType
    result: Any

    @functools.cached_property
    def statements(self) -> list[Statement]:
        if tree := sql_tree.parse(self.text):
            return [Statement(self.text, tree)]
        with sys.modules["duckdb"].cursor() as cursor:
            return [_statement(each.query) for each in cursor.extract_statements(self.text)]

    def can_run_again(self, start: int) -> bool:
        """Return whether the statements from this one on have left the tables that they read as they were."""
        rest = self.statements[start:]
        return all(each.tree for each in rest) and not any(
            each.makes and reader.reads(each.makes) for place, each in enumerate(rest) for reader in rest[: place + 1]
        )

    def run_again(self, start: int, names: list[str]) -> Any:
        """Run the statements from this one on, as their trees now are. The result's columns get these names."""
        for each in self.statements[start:]:
            changed = self.run(self.connection, each.head + sql_tree.unparse(each.tree), each.tree)
        if changed is None or changed.columns == names:
            return changed
        renamed = (f"#{place} AS {sql_tree.quoted_name(name)}" for place, name in enumerate(names, 1))
        return call_as(self.frame, functools.partial(changed.project, ", ".join(renamed)))

    def run(self, connection: Any, text: str, tree: Any, **variables: Any) -> Any:
        """Run a text with the caller's variables and these, and with those of its parameters that `tree` has."""
        used = sql_tree.parameters_in(tree)
        given = self.parameters.items() if isinstance(self.parameters, dict) else enumerate(self.parameters or (), 1)
        values = {str(name): value for name, value in given if str(name).lower() in used}
        return call_as(self.frame, functools.partial(connection.sql, text, params=values or None), **variables)

    def fetch(self, connection: Any, text: str, tree: Any, **variables: Any) -> Any:
        """Do as `run`, and return a DataFrame. DuckDB may look for a variable again as it fetches."""
        return call_as(self.frame, self.run(connection, text, tree, **variables).df, **variables)

    def is_fetched_by_pandas(self) -> bool:
        """Return whether the caller's code makes a DataFrame of a result."""
        code = self.frame.f_code
        methods = {step.argval for step in dis.get_instructions(code) if step.opname in ("LOAD_ATTR", "LOAD_METHOD")}
        return "duckdb_frame" in code.co_names or not methods.isdisjoint(("df", "to_df", "fetchdf"))

    def variable(self, name: str) -> Any:
        return self.frame.f_locals.get(name, self.frame.f_globals.get(name))


def _statement(text: str) -> Statement:
    if not (parts := _CREATE.fullmatch(text)):
        return Statement(text, sql_tree.parse(text))
    head = f"CREATE OR REPLACE {parts['what']} {parts['path']}{parts['columns'] or ''} AS "
    name, is_view = parts["name"].strip('"').lower(), parts["kind"].lower() == "view"
    return Statement(text, sql_tree.parse(parts["query"]), head, name, is_view)
