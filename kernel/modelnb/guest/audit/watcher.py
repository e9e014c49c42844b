"""Runs the kinds' checks on a notebook's calls, loaded tables and queries, and keeps what they find."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import re
import sys
import threading
from collections.abc import Collection, Iterable
from dataclasses import replace
from types import FrameType, FunctionType
from typing import Any, Callable

from .. import after_import, hooks, random_state
from . import duckdb_calls
from .frames import is_frame
from .interception import Interception
from .queries import Query
from .silence import silenced
from .sql_sources import Catalog
from .sql_statements import READS_DATA, Script
from .sql_tree import Node
from .subjects import Call, Found, Table

MAX_FINDINGS = 200
# A line's calls are all checked until they reach one of these limits, and then only its 128th, 256th and so on.
_MOST_CALLS, _MOST_ROWS = 64, 500_000
_READERS = "csv table fwf excel parquet feather json sql sql_query stata sas spss orc pickle xml".split()  # noqa: SIM905
_FILE_NAME = re.compile(r"(?:^|/)([^/\n]{1,80}\.\w{1,8})$")
_WRAPS_TRANSFORMERS = "sklearn.utils._set_output"
_GUEST = str(__package__).rpartition(".")[0]

CallCheck = Callable[[Call], Iterable[Found]]


class Watcher:
    """Nothing is checked while `cell` is None, nor in other threads, whose order differs from run to run."""

    def __init__(self, namespace: dict[str, Any], readings: Collection[str]) -> None:
        self.cell: str | None = None
        self.findings: dict[str, dict[str, Any]] = {}
        # By cell, the checks that raised, so that what they would have found is unknown.
        self.failures: dict[str, str] = {}
        # By cell, why some of its work on data could not be looked into.
        self.unwatched: dict[str, str] = {}
        self.readings = set(readings)
        self._catalog = Catalog()
        self._namespace = namespace
        self._thread = threading.get_ident()
        self._is_checking = False
        # By cell, function and line, the calls so far and the rows that were checked.
        self._spent: dict[tuple[object, ...], tuple[int, int]] = {}
        self._call_checks: dict[Any, list[CallCheck]] = {}
        self._table_checks: list[Callable[[Table], Iterable[Found]]] = []
        self._query_checks: list[Callable[[Query], Iterable[Found]]] = [self._check_sources]
        for name in _READERS:
            self.on_call(f"pandas:read_{name}", self._check_reader, every_call=True)
        after_import.register("duckdb", lambda duckdb: duckdb_calls.watch(duckdb, self._after_script))

    def on_table(self, check: Callable[[Table], Iterable[Found]]) -> None:
        """Check each table that is loaded."""
        self._table_checks.append(check)

    def on_query(self, check: Callable[[Query], Iterable[Found]]) -> None:
        """Check each DuckDB query."""
        self._query_checks.append(check)

    def on_call(self, path: str, check: CallCheck, *, indirect: bool = False, every_call: bool = False) -> None:
        """Check the notebook's calls to such as `pandas:DataFrame.merge`, once that module is imported."""
        module, _, dotted = path.partition(":")

        def watch(loaded: Any) -> None:
            # Another version of the library may lack it.
            with contextlib.suppress(AttributeError):
                function = functools.reduce(getattr, dotted.split("."), loaded)
                self.watch(function, check, indirect=indirect, every_call=every_call)

        after_import.register(module, watch)

    def watch(self, function: Any, check: CallCheck, *, indirect: bool = False, every_call: bool = False) -> None:
        """Check the notebook's calls to a function. The options of its first check hold for all.

        With `indirect`, also check those that pandas makes for the notebook, as in `agg("sum")`. With `every_call`,
        skip none in a long loop.
        """
        if not isinstance(function, FunctionType):
            return
        if function in self._call_checks:
            if check not in self._call_checks[function]:
                self._call_checks[function].append(check)
            return

        def after_call(frame: FrameType, arguments: tuple[Any, ...], keywords: dict[str, Any], result: Any) -> Any:
            caller = self.notebooks_frame(frame, indirect=indirect)
            if caller is None or not (every_call or self._is_due(function, caller, arguments[:2])):
                return result
            return self._check(Call(interception, arguments, keywords, caller, result), checks)

        checks = self._call_checks[function] = [check]
        interception = Interception(function, after_call)

    def check_variable(self, name: str) -> None:
        """Check the table that a loader has just put in a variable."""
        if is_frame(self._namespace.get(name)):
            self._namespace[name] = self._check_table(f"`{name}`", self._namespace[name])

    def withdraw(self, cell: str, kind: str, subject: str) -> None:
        """Take back a finding that later code has shown to be intended."""
        self.findings.pop(f"{cell}:{kind}:{subject}", None)

    def note_unwatched(self, reason: str) -> None:
        """Note that the cell works on data where no check can follow. The host has the words for each `reason`."""
        self.unwatched.setdefault(str(self.cell), reason)

    def report(self) -> dict[str, object]:
        return {"findings": list(self.findings.values()), "failures": self.failures, "unwatched": self.unwatched}

    def notebooks_frame(self, frame: FrameType | None, *, indirect: bool = False) -> FrameType | None:
        """Return the frame of the notebook's code that makes a call, or None if the call is not to be checked."""
        if self.cell is None or self._is_checking or threading.get_ident() != self._thread:
            return None
        passing_on = ("pandas.", "numpy.", f"{_GUEST}.tools") if indirect else _WRAPS_TRANSFORMERS
        while frame and str(frame.f_globals.get("__name__")).startswith(passing_on):
            frame = frame.f_back
        if frame is None or str(frame.f_globals.get("__name__")).startswith(_GUEST):
            return None
        file = frame.f_code.co_filename
        return None if file.startswith("<header:") or "-packages/" in file or hooks.is_standard(file) else frame

    def _is_due(self, function: object, caller: FrameType, tables: Iterable[Any]) -> bool:
        """Count a call, and return whether to check it. No clock has a part in that, so every run finds the same."""
        if any(key.startswith(f"{self.cell}:") for key in self.readings):
            # A reading holds for every pass of a loop.
            return True
        place = (self.cell, function, caller.f_code.co_filename, caller.f_lineno)
        calls, rows = self._spent.get(place, (0, 0))
        calls += 1
        is_due = (calls <= _MOST_CALLS and rows < _MOST_ROWS) or calls < 4 or calls & (calls - 1) == 0
        self._spent[place] = calls, rows + (sum(map(_rows_in, tables)) if is_due else 0)
        return is_due

    def _check(self, subject: Any, checks: Iterable[Callable[[Any], Iterable[Found]]]) -> Any:
        """Note what the checks find. Return the subject's result, or that of another reading that was asked for."""
        was_checking, self._is_checking = self._is_checking, True
        try:
            with silenced():
                for check in checks:
                    for found in self._found_by(check, subject):
                        self._note(found, subject)
        finally:
            self._is_checking = was_checking
        return subject.result

    def _found_by(self, check: Callable[[Any], Iterable[Found]], subject: Any) -> Iterable[Found]:
        # A check that fails is only noted. A reading that fails is the consumer's error, and fails the cell.
        try:
            yield from check(subject)
        except Exception as error:
            if self.readings and check == self._check_reader:
                raise
            self.failures[str(self.cell)] = f"{check.__module__.rpartition('.')[2]}, {type(error).__name__}"

    def _note(self, found: Found, subject: Any) -> None:
        key = f"{self.cell}:{found.kind}:{found.subject}"
        if key not in self.findings and len(self.findings) < MAX_FINDINGS:
            facts = {name: value for name, value in vars(found).items() if name != "other_result"}
            self.findings[key] = {
                **facts,
                "key": key,
                "cell": self.cell,
                "columns": list(dict.fromkeys(str(name) for name in found.columns if name is not None)),
                "reading": found.other_result and found.reading,
            }
        if key in self.readings and found.other_result is not None:
            try:
                with random_state.untouched():
                    subject.result = found.other_result()
            except Exception:
                # The host then knows that it was not applied. An error might be caught by the notebook's code.
                self.findings.get(key, {})["reading"] = None

    def _check_table(self, name: str, frame: Any) -> Any:
        # Reading a table fills its caches and may regroup its blocks, so the checks get one of their own.
        view = frame.copy(deep=False)
        result = self._check(Table(name, view), self._table_checks)
        return frame if result is view else result

    def _check_reader(self, call: Call) -> Iterable[Found]:
        if is_frame(call.result) and self._is_due(call.function, call.caller, [call.result]):
            source = next(iter(call.given.values()), None)
            is_path = isinstance(source, (str, os.PathLike)) and "sql" not in call.given
            # Its folder may be another in each run.
            name = _FILE_NAME.search(str(source)) if is_path else None
            call.result = self._check_table(name[1] if name else "the table that is read", call.result)
        return ()

    def _after_script(self, function: str, script: Script) -> Any:
        if not self.notebooks_frame(script.frame):
            return script.result
        if function == "execute":
            # Its result waits on the connection, where a check's own query would replace it.
            self._catalog.forget_views_in(script.text)
            if READS_DATA.search(script.text):
                self.note_unwatched("execute")
            return script.result
        if not self._is_due(function, script.frame, ()):
            return script.result
        if "pandas" not in sys.modules and script.is_fetched_by_pandas():
            # The caller is about to import it.
            with contextlib.suppress(ImportError):
                importlib.import_module("pandas")
        return self._check(script, [self._check_script])

    def _check_script(self, script: Script) -> Iterable[Found]:
        for place, statement in enumerate(script.statements):
            if "pandas" in sys.modules and script.can_run_again(place):
                query = Query(script, place, self._catalog)
                script.result, obstacle = self._check(query, self._query_checks), query.obstacle
            else:
                reason = "statement" if "pandas" in sys.modules else "pandas"
                obstacle = reason if READS_DATA.search(statement.text) else ""
            self._catalog.note_made(statement, obstacle)
            if obstacle:
                self.note_unwatched(obstacle)
        return ()

    def _check_sources(self, query: Query) -> Iterable[Found]:
        """Check the files and the databases' tables that a query reads, as tables that it has loaded."""

        def read_otherwise(table: Table, nodes: list[Node], other_table: Callable[[], Any]) -> Any:
            table.result = other_table()
            return query.with_tables(nodes, table.result)

        for source, nodes in query.sources().items():
            table, checks = Table(source.name, source.frame), self._table_checks if source.needs_check else []
            # Later queries of the same rows skip this, unless it finds something.
            source.needs_check = False
            for found in (each for check in checks for each in self._found_by(check, table)):
                source.needs_check = True
                if not found.columns or any(map(query.may_use, found.columns)):
                    other = found.other_result and functools.partial(read_otherwise, table, nodes, found.other_result)
                    yield replace(found, subject=f"{found.subject}:queried", other_result=other)


def _rows_in(value: Any) -> int:
    """Return the length of a table, a column or a grouping of one, and 0 for anything else."""
    if not type(value).__module__.startswith(("pandas", "numpy")):
        return 0
    table = vars(value).get("obj") if type(value).__name__.endswith("GroupBy") else value
    return int((*getattr(table, "shape", ()), 0)[0])
