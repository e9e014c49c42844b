"""What a kind of finding is written against: calls, loaded tables and queries to check, and what a check yields."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import sys
import warnings
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any, Callable

from .. import after_import, hooks, random_state
from .queries import Query

MAX_FINDINGS = 200
_READERS = "csv table fwf excel parquet feather json sql sql_query stata sas spss orc pickle xml hdf".split()  # noqa: SIM905


@dataclass(frozen=True)
class Found:
    """`subject` tells it from others of its kind in the cell.

    `other_result` gives what the call would return under the other `reading`, whose words fit before a comma.
    """

    kind: str
    subject: str
    message: str
    counts: dict[str, int]
    example: str
    reading: str = ""
    other_result: Callable[[], Any] | None = None


class Call:
    """A call that has returned. `given` has the arguments that the caller gave, by name."""

    def __init__(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any], result: Any) -> None:
        self.result = result
        self._function, self._arguments, self._keywords = function, arguments, keywords

    @functools.cached_property
    def given(self) -> dict[str, Any]:
        return dict(self._bound().arguments)

    def again(self, /, **changes: Any) -> Any:
        """Make the call with some arguments changed."""
        bound = self._bound()
        bound.arguments.update(changes)
        return self._function(*bound.args, **bound.kwargs)

    def _bound(self) -> inspect.BoundArguments:
        return inspect.signature(self._function).bind(*self._arguments, **self._keywords)


@dataclass
class Table:
    """A DataFrame as it was loaded. `name` is its variable or its file."""

    name: str
    result: Any


class Watcher:
    """Nothing is checked while `cell` is None."""

    def __init__(self, namespace: dict[str, Any], readings: Collection[str]) -> None:
        self.cell: str | None = None
        self.findings: dict[str, dict[str, Any]] = {}
        # By cell, the checks that raised, so that what they would have found is unknown.
        self.failures: dict[str, str] = {}
        self._namespace = namespace
        self.readings = set(readings)
        self._is_checking = False
        self._call_checks: dict[Any, list[Callable[[Call], Iterable[Found]]]] = {}
        self._table_checks: list[Callable[[Table], Iterable[Found]]] = []
        self._query_checks: list[Callable[[Query], Iterable[Found]]] = []
        after_import.register("pandas", self._watch_readers)
        after_import.register("duckdb", self._watch_queries)

    def on_table(self, check: Callable[[Table], Iterable[Found]]) -> None:
        """Check each table that is loaded."""
        self._table_checks.append(check)

    def on_query(self, check: Callable[[Query], Iterable[Found]]) -> None:
        """Check each DuckDB query over DataFrames."""
        self._query_checks.append(check)

    def on_call(self, path: str, check: Callable[[Call], Iterable[Found]], *, indirect: bool = False) -> None:
        """Check the notebook's calls to such as `pandas:DataFrame.merge`, once that module is imported.

        With `indirect`, also check those that pandas makes for the notebook, as in `agg("sum")`.
        """
        module, _, dotted = path.partition(":")
        *owners, name = dotted.split(".")

        def watch(loaded: Any) -> None:
            # Another version of the library may lack it.
            with contextlib.suppress(AttributeError):
                owner = functools.reduce(getattr, owners, loaded)
                setattr(owner, name, self.watched(getattr(owner, name), check, indirect=indirect))

        after_import.register(module, watch)

    def watched(self, function: Any, check: Callable[[Call], Iterable[Found]], *, indirect: bool = False) -> Any:
        """Return a stand-in for a function, which checks the notebook's calls to it."""
        if function in self._call_checks:
            self._call_checks[function].append(check)
            return function

        @functools.wraps(function)
        def stand_in(*arguments: Any, **keywords: Any) -> Any:
            __tracebackhide__ = True
            result = function(*arguments, **keywords)
            if not self._is_watching(sys._getframe(1), indirect=indirect):
                return result
            return self._check(Call(function, arguments, keywords, result), self._call_checks[stand_in])

        self._call_checks[stand_in] = [check]
        return stand_in

    def check_variable(self, name: str) -> None:
        """Check the table that a loader has just put in a variable."""
        if _is_frame(self._namespace.get(name)):
            self._namespace[name] = self._check(Table(f"`{name}`", self._namespace[name]), self._table_checks)

    def withdraw(self, cell: str, kind: str, subject: str) -> None:
        """Take back a finding that later code has shown to be intended."""
        self.findings.pop(f"{cell}:{kind}:{subject}", None)

    def report(self) -> dict[str, object]:
        return {"findings": list(self.findings.values()), "failures": self.failures}

    def _is_watching(self, frame: FrameType | None, *, indirect: bool) -> bool:
        if self.cell is None or self._is_checking:
            return False
        while indirect and frame and str(frame.f_globals.get("__name__")).startswith("pandas."):
            frame = frame.f_back
        if frame is None or frame.f_code.co_filename.startswith("<header:"):
            return False
        return not hooks.is_known(frame) and not str(frame.f_globals.get("__name__")).startswith(str(__package__))

    def _check(self, subject: Any, checks: Iterable[Callable[[Any], Iterable[Found]]]) -> Any:
        """Note what the checks find. Return the subject's result, or that of another reading that was asked for."""
        with self._checking():
            for check in checks:
                try:
                    found = list(check(subject))
                except Exception as error:
                    found = []
                    self.failures[str(self.cell)] = f"{check.__module__.rpartition('.')[2]}, {type(error).__name__}"
                for each in found:
                    self._note(each, subject)
        return subject.result

    def _note(self, found: Found, subject: Any) -> None:
        key = f"{self.cell}:{found.kind}:{found.subject}"
        if key not in self.findings and len(self.findings) < MAX_FINDINGS:
            facts = {name: value for name, value in vars(found).items() if name != "other_result"}
            self.findings[key] = {
                **facts,
                "key": key,
                "cell": self.cell,
                "reading": found.other_result and found.reading,
            }
        if key in self.readings and found.other_result is not None:
            subject.result = found.other_result()

    @contextlib.contextmanager
    def _checking(self) -> Iterator[None]:
        was_checking, self._is_checking = self._is_checking, True
        try:
            with warnings.catch_warnings(), random_state.untouched():
                warnings.simplefilter("ignore")
                yield
        finally:
            self._is_checking = was_checking

    def _watch_readers(self, pandas: Any) -> None:
        def check(call: Call) -> Iterable[Found]:
            if _is_frame(call.result):
                source = next(iter(call.given.values()), None)
                is_file = isinstance(source, (str, os.PathLike)) and os.path.exists(source)
                table = Table(os.fspath(source) if is_file else "the table that is read", call.result)  # type: ignore[arg-type]
                call.result = self._check(table, self._table_checks)
            return ()

        for name in _READERS:
            self.on_call(f"pandas:read_{name}", check)

    def _watch_queries(self, duckdb: Any) -> None:
        for name in ("sql", "query"):
            setattr(duckdb, name, self._querying(getattr(duckdb, name)))

    def _querying(self, function: Any) -> Any:
        @functools.wraps(function)
        def stand_in(*arguments: Any, **keywords: Any) -> Any:
            __tracebackhide__ = True
            frame = sys._getframe(1)
            result = hooks.call_as(frame, functools.partial(function, *arguments, **keywords))
            if not arguments or not isinstance(arguments[0], str) or not self._is_watching(frame, indirect=False):
                return result
            query = Query(arguments[0], functools.partial(function, **keywords), frame, result)
            return self._check(query, self._query_checks)

        return stand_in


def _is_frame(value: object) -> bool:
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame)
