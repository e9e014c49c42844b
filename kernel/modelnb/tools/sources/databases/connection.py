"""Runs a query on a new connection each time, so nothing that one query leaves behind can reach the next."""

import contextlib
import functools
import importlib
import sqlite3
from collections.abc import Iterator, Mapping
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine
from sqlalchemy.exc import NoSuchModuleError

from modelnb.tools.tool import ToolError

from .result import Result, timed_out
from .settings import GUARDED, Database
from .statement import prepare

_CONNECT_SECONDS = 5


def run(database: Database, query: str, parameters: Mapping[str, object]) -> object:
    try:
        return _table(database, query, parameters)
    except ToolError as error:
        problem = database.mask(str(error))
    except Exception as error:
        problem = f"The query failed on {database.name} ({database.dialect}): {reason(error, database)}"
    # Raised out here, it has no link to the driver's exception, which may hold the password.
    raise ToolError(problem)


def _table(database: Database, query: str, parameters: Mapping[str, object]) -> object:
    statement = prepare(query, parameters, database.dialect)
    reader = importlib.import_module(f".{database.dialect if database.dialect in GUARDED else 'other'}", __package__)
    with connected(database) as connection:
        result = Result(database)
        try:
            reader.read(connection, statement, result)
        except Exception:
            if not result.overdue():
                raise
        # MySQL ends some queries that run out of time with a result, not an error.
        if result.overdue():
            raise timed_out(database)
    return result.table()


@contextlib.contextmanager
def connected(database: Database) -> Iterator[Connection]:
    connection = _connect(database)
    try:
        yield connection
    except BaseException:
        # Hanging up rolls back too, and doesn't wait for the rest of a result.
        connection.invalidate()
        raise
    else:
        connection.connection.rollback()
    finally:
        connection.close()


def reason(error: BaseException, database: Database) -> str:
    """Return the driver's message. It is masked before it is cut, or half a password could remain."""
    error = getattr(error, "orig", None) or error
    return database.mask(str(error).strip() or type(error).__name__)[:1500]


def _connect(database: Database) -> Connection:
    address = database.address()
    try:
        return _engine(address, database.dialect, database.timeout).connect()
    except (ImportError, NoSuchModuleError) as error:
        problem = f"{reason(error, database)}. The user must install its SQLAlchemy driver beside modelnb."
    except Exception as error:
        cause = " ".join(reason(error, database).split()).rstrip(".")
        problem = f"{cause}. The user must check that it is up, and [databases.{database.name}] in config.toml."
    raise ToolError(f"The database {database.name} can't be reached: {problem}")


@functools.cache
def _engine(url: URL, dialect: str, timeout: float) -> Engine:
    if dialect == "sqlite":
        file = Path(url.database or "").as_uri() + "?mode=ro"
        return create_engine(url, poolclass=NullPool, creator=lambda: sqlite3.connect(file, timeout=timeout, uri=True))
    options: dict[str, object] = {}
    if dialect == "postgresql":
        options = {"client_encoding": "utf8", "fallback_application_name": "modelnb", "prepare_threshold": None}
    if url.get_driver_name() in ("psycopg", "pymysql", "mysqldb") and "connect_timeout" not in url.query:
        options["connect_timeout"] = _CONNECT_SECONDS
    return create_engine(url, poolclass=NullPool, connect_args=options)
