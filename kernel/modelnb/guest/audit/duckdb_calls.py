"""Sees the notebook's calls that give SQL to DuckDB."""

from __future__ import annotations

import functools
import sys
from types import FrameType
from typing import Any, Callable

from .. import hooks
from .interception import Interception
from .sql_statements import Script

# Gets the name of the function and its call, and returns what the caller gets.
AfterScript = Callable[[str, Script], Any]
_GUEST = str(__package__).rpartition(".")[0]


def watch(duckdb: Any, after_script: AfterScript) -> None:
    for owner in (duckdb, duckdb.DuckDBPyConnection):
        for name in ("sql", "query", "execute"):
            setattr(owner, name, _stand_in(name, vars(owner)[name], duckdb if owner is duckdb else None, after_script))


def _stand_in(name: str, function: Any, module: Any, after_script: AfterScript) -> Any:
    """`module` is None for a method."""

    @functools.wraps(function)
    def stand_in(*arguments: Any, **keywords: Any) -> Any:
        frame = sys._getframe(1)
        try:
            result = hooks.call_as(_outside_duckdb(frame), functools.partial(function, *arguments, **keywords))
        except BaseException as error:
            Interception.drop_frames(error, 3)
            raise
        connection, *rest = (keywords.get("connection") or module, *arguments) if module else arguments
        text = rest[0] if rest else keywords.get("query")
        if not isinstance(text, str):
            return result
        return after_script(name, Script(text, connection, keywords.get("params"), frame, result))

    return stand_in


def _outside_duckdb(frame: FrameType) -> FrameType:
    """Return the frame in whose variables DuckDB would have looked for DataFrames."""
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith(("duckdb.", f"{_GUEST}.")):
        frame = frame.f_back
    return frame
