"""Reads from PostgreSQL, through libpq's own calls: psycopg's stream() is slow, and gives no types without rows."""

import contextlib
import math
import re
from typing import Any

import psycopg
from psycopg.adapt import Transformer
from psycopg.pq import DiagnosticField, ExecStatus
from sqlalchemy import Connection

from modelnb.tools.tool import ToolError

from .postgresql_types import column, dump, load_as_text
from .result import FETCH_ROWS, Result
from .statement import ONLY_READS, Statement
from .tokens import Token, significant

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
_HARMLESS = (
    r"random(_normal)?|gen_random_uuid|uuidv[47]|uuid_generate_v\w+|clock_timestamp|timeofday|pg_sleep\w*|system"
    r"|bernoulli|array_(sample|shuffle)|pg_(\w+_)?(relation|table|indexes|database)_size|pg_is_in_recovery"
)
# These run SQL that they get as text, though they are not marked volatile.
_RUN_TEXT = r"^(crosstab\d?|connectby|xpath_table|(table|schema|database)_to_xml\w*)$"
_SUSPECTS = """
SELECT DISTINCT p.proname FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_language l ON l.oid = p.prolang
WHERE p.proname = ANY(%s::pg_catalog.name[]) AND (p.proname ~ %s OR p.provolatile = 'v'
    AND (NOT l.lanpltrusted OR p.pronamespace = 'pg_catalog'::pg_catalog.regnamespace)) ORDER BY 1
"""


def read(connection: Connection, statement: Statement, result: Result) -> None:
    raw: Any = connection.connection.driver_connection
    _begin(raw, result.database.timeout)
    _refuse_side_effects(raw, statement.tokens)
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
    """Send one statement in brackets. Only a query can stand there, so the server refuses COPY or SET."""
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


def _refuse_side_effects(raw: Any, tokens: list[Token]) -> None:
    """Refuse a function that could end a session, take a lock, or reach a file or another server.

    A read-only transaction allows those. They are marked volatile, so the server's catalog names them, those of
    extensions too. Volatile functions in a trusted language are let through: that is the default mark, and the
    transaction stops their writes.
    """
    names = [name for name in _maybe_called(significant(tokens)) if not re.fullmatch(_HARMLESS, name)]
    if names and (found := raw.execute(_SUSPECTS, [names, _RUN_TEXT]).fetchone()):
        raise ToolError(f"The function {found[0]} is refused, since it can do more than read tables. {ONLY_READS}")


def _maybe_called(words: list[Token]) -> set[str]:
    """Return the names that may be calls of functions. `value.name` calls one too."""
    names = set()
    for before, word, after in zip([words[0], *words], words, [*words[1:], words[-1]], strict=False):
        if (before.text.lower(), word.text, after.kind) == ("u", "&", "quoted"):
            raise ToolError('A name written as U&"..." is refused. Write its characters as they are.')
        if word.name and (after.text == "(" or before.text == "."):
            names.add(word.name if word.kind == "word" else word.text[1:-1].replace('""', '"'))
    return names
