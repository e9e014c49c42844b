"""Runs one call of the tool, from the query's text to its table."""

import importlib
from collections.abc import Mapping

from modelnb.tools.tool import ToolError

from .connection import connected, reason
from .result import Result, timed_out
from .settings import GUARDED, Database
from .statement import prepare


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
