"""The tables that a query reads, each as a DataFrame. Those that are none are fetched, unless they are too large."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from . import sql_tree
from .frames import is_frame
from .sql_statements import Script, Statement
from .sql_tree import Node, quoted_name, quoted_text

MOST_CELLS, MOST_TEXT_BYTES = 1_000_000, 50_000_000
_MOST_REMEMBERED = 4
_FILE_READERS = re.compile(r"read_(csv|json|ndjson|parquet|xlsx)(_auto)?|(parquet|sqlite)_scan")
_WITHOUT_DATA = re.compile(r"range|generate_series|unnest|repeat|glob|(duckdb|pragma)_\w+")


class Unwatched(Exception):
    """A table can't be looked into. The message is a reason that the host has words for."""


@dataclass(eq=False)
class Source:
    """A table's rows. One that was fetched has DuckDB's `types`. One from a file `needs_check` as a whole."""

    name: str
    frame: Any
    types: dict[str, str] = field(default_factory=dict)
    needs_check: bool = False

    def typed(self, view: str, names: Collection[Any]) -> str:
        """Return a query of a view of these rows, whose columns get back the types that pandas could not keep."""
        casts = [
            f"CAST({quoted_name(name)} AS {self.types[name]}) AS {quoted_name(name)}"
            for name in names
            if name in self.types
        ]
        return f"SELECT * REPLACE ({', '.join(casts)}) FROM {view}" if casts else f"SELECT * FROM {view}"


class Catalog:
    """Knows the tables and views that a run's statements have made, and the latest files that were fetched."""

    def __init__(self) -> None:
        # By name, why it can't be fetched, or an empty text.
        self._made: dict[str, str] = {}
        # By its query and its state, a file's rows, or why they can't be fetched.
        self._files: dict[object, Source | str] = {}

    def note_made(self, statement: Statement, obstacle: str) -> None:
        """A view runs its query whenever it is read, so it inherits the `obstacle` of a table in that query."""
        if not statement.makes:
            return
        if statement.is_view and not obstacle and not sql_tree.is_repeatable(statement.tree):
            obstacle = "table"
        self._made[statement.makes] = obstacle if statement.is_view else ""

    def forget_views_in(self, text: str) -> None:
        """Forget the views that a statement may have replaced, which was not looked into."""
        if re.search(r"(?i)\bview\b", text):
            self._made = {name: why for name, why in self._made.items() if name not in text.lower()}

    def source(self, node: Node, script: Script) -> Source | None:
        """Return the rows of a table in a FROM clause, or None if it stands for no data. Raises Unwatched."""
        if node["type"] == "TABLE_FUNCTION":
            return self._of_function(node, script)
        name = node["table_name"]
        # DuckDB too looks among its own tables first.
        if name.lower() in self._made:
            if self._made[name.lower()]:
                raise Unwatched(self._made[name.lower()])
            # Only its own connection sees a temporary table.
            return _fetch(name, node, script, script.connection, is_loaded=False)
        value = None if node["schema_name"] else script.variable(name)
        if is_frame(value):
            return Source(name, value)
        if node["schema_name"].lower() == "information_schema":
            return None
        if value is not None and type(value).__module__.startswith(("polars", "pyarrow", "duckdb", "_duckdb")):
            raise Unwatched("polars" if type(value).__module__.startswith("polars") else "table")
        return self._of_file(name, node, script) if "." in name else self._of_name(name, node, script)

    def _of_function(self, node: Node, script: Script) -> Source | None:
        function = node["function"]["function_name"].lower()
        if _WITHOUT_DATA.fullmatch(function):
            return None
        if not _FILE_READERS.fullmatch(function):
            raise Unwatched("table")
        return self._of_file(sql_tree.text_of(sql_tree.arguments_of(node["function"])[0]) or "", node, script)

    def _of_name(self, name: str, node: Node, script: Script) -> Source:
        # A cursor has its own random numbers and pending result, and sees no stream that a read would use up.
        with script.connection.cursor() as cursor:
            views = f"FROM duckdb_views() WHERE lower(view_name) = {quoted_text(name.lower())}"
            if cursor.execute(f"SELECT 1 {views}").fetchall():
                raise Unwatched("view")
            return _fetch(f"`{name}`", node, script, cursor)

    def _of_file(self, path: str, node: Node, script: Script) -> Source:
        """`path` is empty unless the query has it as a constant."""
        state = None if sql_tree.parameters_in(node) else _file_state(path)
        key = _text_for(node), state
        if state is None or key not in self._files:
            self._files = dict(list(self._files.items())[1 - _MOST_REMEMBERED :])
            try:
                with script.connection.cursor() as cursor:
                    self._files[key] = _fetch(PurePath(path).name or "the table that is read", node, script, cursor)
            except Unwatched as reason:
                self._files[key] = str(reason)
        if isinstance(found := self._files[key], str):
            raise Unwatched(found)
        return found


def _fetch(name: str, node: Node, script: Script, connection: Any, *, is_loaded: bool = True) -> Source:
    text = _text_for(node)
    # To read an address again would be one more request, and a table of rejected lines would get more rows.
    if "://" in text or re.search(r"(?i)\b(store_rejects|rejects_table)\b", text):
        raise Unwatched("table")
    try:
        head = script.run(connection, f"{text} LIMIT 0", node)
        types = dict(zip(head.columns, map(str, head.types)))
        most_rows = MOST_CELLS // len(types)
        long = [each for each, kind in types.items() if re.search(r"VARCHAR|BLOB|JSON|\[|STRUCT|MAP", kind)]
        size = " + ".join(["0", *(f"coalesce(sum(strlen({quoted_name(each)}::VARCHAR)), 0)" for each in long)])
        measures = script.fetch(connection, f"SELECT count(*), {size} FROM ({text} LIMIT {most_rows + 1})", node)
        if measures.iloc[0, 0] > most_rows or measures.iloc[0, 1] > MOST_TEXT_BYTES:
            raise Unwatched("large")
        return Source(name, script.fetch(connection, text, node), types, needs_check=is_loaded)
    except sys.modules["duckdb"].Error:
        # A query may succeed although a column that it doesn't use can't be read.
        raise Unwatched("table") from None


def _text_for(node: Node) -> str:
    """Return the query of all rows of a table in a FROM clause."""
    return sql_tree.select_text(from_table={**node, "alias": "given", "sample": None})


def _file_state(path: str) -> tuple[int, ...] | None:
    try:
        found = os.stat(path)
    except OSError:
        # It may be a pattern for several files.
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns
