"""Notes whether the SQL that SQLite, DuckDB and polars run reads the clock or entropy."""

from __future__ import annotations

import functools
import re
import sys
from types import FrameType, FunctionType
from typing import Any

from . import after_import, clocks, hooks

# DuckDB and polars read the clock for each query, so only a statement's words tell whether it uses the time.
UNSTABLE = re.compile(
    r"""(?ix) \b(current_(date|time|timestamp)|localtime|localtimestamp|tablesample|using\s+sample)\b
    | \b(now|today|ago|age|(get_current_|current_local|transaction_|statement_|clock_)time(stamp)?|pg_\w+_time
        |random|(gen_random_)?uuid(v\d)?|read_text|read_blob)"?\s*\("""
)
_OPENS_DATABASE = re.compile(r"(?i)\b(attach|import\s+database)\b")
_STORED_SQL = (
    "SELECT sql FROM duckdb_views() WHERE NOT internal UNION ALL SELECT column_default FROM duckdb_columns() "
    "UNION ALL SELECT macro_definition FROM duckdb_functions() WHERE NOT internal"
)
_SQLITE_FUNCTION = 31


def install() -> None:
    after_import.register("sqlite3", _watch_sqlite)
    after_import.register("duckdb", _watch_duckdb)
    after_import.register("polars", _watch_polars)


def _note(how: str) -> None:
    clocks.seen.reason = clocks.seen.reason or f"a query reads the clock or fresh entropy ({how})"


def _scan(*values: object) -> None:
    for found in filter(None, (UNSTABLE.search(value) for value in values if isinstance(value, str))):
        _note(found[0].strip('"( \n'))


def _watch_sqlite(sqlite3: Any) -> None:
    libraries = [getattr(sys.modules["_sqlite3"], "__file__", None), "libsqlite3.so.0", "libsqlite3.so"]
    sees_clock = clocks.listen_natively(libraries, "gettimeofday", lambda frame: _note("SQLite's 'now'"))
    connect, set_authorizer = sqlite3.connect, sqlite3.Connection.set_authorizer

    def authorize(action: int, table: str | None, function: str | None, *rest: object) -> int:
        if action == _SQLITE_FUNCTION and function in ("random", "randomblob"):
            _note(f"SQLite's {function}")
        return 0

    @functools.wraps(connect)
    def watched_connect(*arguments: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        connection = connect(*arguments, **keywords)
        set_authorizer(connection, authorize)
        return connection

    def note_unwatched(frame: FrameType | None, *_: object) -> None:
        if not sees_clock or not frame or frame.f_code is not watched_connect.__code__:  # type: ignore[attr-defined]
            clocks.note("uses SQLite in a way that can't be watched", "its clock and random()", frame)

    sqlite3.connect = sqlite3.dbapi2.connect = watched_connect
    hooks.listen(sqlite3.Connection, "set_authorizer", note_unwatched)
    hooks.on_audit(["sqlite3.connect"], lambda event, arguments, frame: note_unwatched(frame))


def _watch_polars(polars: Any) -> None:
    def scan(frame: FrameType, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        for value in (*arguments, *keywords.values()):
            _scan(*(value if isinstance(value, (list, tuple)) else [value]))

    clocks.require_seed(polars, "set_random_seed")
    hooks.listen(polars.SQLContext, "execute", scan)
    hooks.listen(polars, "sql_expr", scan)


def _watch_duckdb(duckdb: Any) -> None:
    for owner in (duckdb, duckdb.DuckDBPyConnection, duckdb.DuckDBPyRelation):
        for name, value in list(vars(owner).items()):
            is_native = callable(value) and not isinstance(value, (type, FunctionType))
            if is_native and hasattr(value, "__name__") and not name.startswith(("__", "fetch")):
                setattr(owner, name, _scanning(duckdb, name, value))


def _scanning(duckdb: Any, name: str, function: Any) -> Any:
    @functools.wraps(function)
    def scanned(*arguments: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        texts = [value for value in (*arguments, *keywords.values()) if isinstance(value, str)]
        _scan(*(f"{text}(" if name == "FunctionExpression" else text for text in texts))
        result = _call_as_caller(functools.partial(function, *arguments, **keywords))
        if name == "connect" and (arguments or keywords.get("database")) and texts[:1] != [":memory:"]:
            _scan_stored(result)
        elif any(map(_OPENS_DATABASE.search, texts)):
            given = (each for each in (*arguments, *keywords.values()) if isinstance(each, duckdb.DuckDBPyConnection))
            _scan_stored(next(given, None) or duckdb.default_connection())
        return result

    return scanned


def _call_as_caller(call: Any) -> Any:
    """Make a call from a frame with the variables of DuckDB's caller, since a query finds DataFrames there by name."""
    __tracebackhide__ = True
    frame = sys._getframe()
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith((__name__, "duckdb.")):
        frame = frame.f_back
    return hooks.call_as(frame, call)


def _scan_stored(connection: Any) -> None:
    """Scan the views, macros and defaults of a database file, which run without standing in any statement."""
    try:
        with connection.cursor() as cursor:
            _scan(*(row[0] for row in cursor.execute(_STORED_SQL).fetchall()))
    except Exception:
        _note("perhaps in a view, which can't be read")
