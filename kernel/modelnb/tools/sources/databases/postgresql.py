"""Reads from PostgreSQL, through libpq's own calls: psycopg's stream() is slow, and gives no types without rows."""

import contextlib
import math
from typing import Any

import psycopg
from psycopg.adapt import Transformer
from psycopg.pq import DiagnosticField, ExecStatus
from sqlalchemy import Connection

from modelnb.tools.tool import ToolError

from .checks import ONLY_READS
from .postgresql_functions import refuse_side_effects
from .postgresql_types import column, dump, load_as_text
from .result import FETCH_ROWS, Result
from .statement import Statement

# All are local to the transaction, so that a pooler's next client meets none of them.
_SETTINGS = """
SET LOCAL statement_timeout = {milliseconds};
SET LOCAL standard_conforming_strings = on;
SET LOCAL DateStyle = ISO;
SET LOCAL IntervalStyle = postgres;
SET LOCAL extra_float_digits = 3;
SET LOCAL synchronize_seqscans = off;
"""
# The server then notices within a second that its client was killed. On Windows it can't.
_WATCH_CLIENT = """
SELECT set_config('client_connection_check_interval', '1000', true) WHERE version() !~* 'visual c|mingw|windows';
"""
# Read-only doesn't keep a superuser from the server's files. Row security must then be an error, not a silent cut.
_STEP_DOWN = """
SELECT set_config('search_path', (SELECT string_agg(quote_ident(s), ',') FROM unnest(current_schemas(false)) s), true);
SET LOCAL row_security = off;
SET LOCAL ROLE pg_read_all_data;
"""
_ADVICE = {
    "25006": ONLY_READS,
    "42P18": "Give the placeholder a type, as in $name::text.",
    "42P01": "List the tables with: select table_schema, table_name from information_schema.tables",
    "42501": "Use other tables, or have the user connect as a role that may read this one.",
}


def read(connection: Connection, statement: Statement, result: Result) -> None:
    raw: Any = connection.connection.driver_connection
    _begin(raw, result.database.timeout)
    refuse_side_effects(raw, statement.tokens)
    try:
        _send(raw, statement)
        _receive(raw, result)
    except BaseException:
        with contextlib.suppress(psycopg.Error):
            raw.cancel_safe(timeout=2)
        raise


def _begin(raw: Any, seconds: float) -> None:
    raw.rollback()
    raw.autocommit, raw.read_only = False, True
    settings = _SETTINGS.format(milliseconds=math.ceil(seconds * 1000))
    if raw.info.server_version >= 140000:
        settings += _WATCH_CLIENT + (_STEP_DOWN if raw.info.parameter_status("is_superuser") == "on" else "")
    raw.execute(settings)


def _send(raw: Any, statement: Statement) -> None:
    """This protocol takes one statement, and only a query can stand in brackets: so the server refuses COPY or SET."""
    text, values = statement.bound("numeric_dollar")
    dumped = [dump(value) for value in values]
    raw.pgconn.nonblocking = 0
    raw.pgconn.send_query_params(f"({text}\n)".encode(), [data for data, _ in dumped], [oid for _, oid in dumped])
    if psycopg.capabilities.has_stream_chunked():
        raw.pgconn.set_chunked_rows_mode(FETCH_ROWS)
    else:
        raw.pgconn.set_single_row_mode()


def _receive(raw: Any, result: Result) -> None:
    context = raw.cursor()
    loader, nested = None, False
    while (part := raw.pgconn.get_result()) is not None:
        if part.status not in (ExecStatus.TUPLES_CHUNK, ExecStatus.SINGLE_TUPLE, ExecStatus.TUPLES_OK):
            raise _failure(part)
        if loader is None:
            fields = range(part.nfields)
            result.columns = [column(part.fname(at).decode(), part.ftype(at), part.fmod(at)) for at in fields]
            nested = any(each.type.num_fields for each in result.columns)
            load_as_text(context.adapters, [part.ftype(at) for at in fields])
            loader = Transformer(context)
            loader.set_pgresult(part)
        loader.set_pgresult(part, set_loaders=False)
        try:
            result.add(loader.load_rows(0, part.ntuples, tuple), nested)
        except psycopg.DataError as error:
            raise ToolError(f"A value has no Python form: {error}. Cast its column to text, or filter it.") from None


def _failure(part: Any) -> Exception:
    def field(code: DiagnosticField) -> str:
        return bytes(part.error_field(code) or b"").decode(errors="replace")

    message = field(DiagnosticField.MESSAGE_PRIMARY) or part.error_message.decode(errors="replace").strip()
    message = message.replace('at or near ")"', 'at or near ")", or at its end')
    advice = field(DiagnosticField.MESSAGE_HINT) or _ADVICE.get(field(DiagnosticField.SQLSTATE), "Correct the query.")
    return psycopg.DatabaseError(f"{message}. {advice}")
