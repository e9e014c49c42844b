"""A result as bytes: an Arrow stream for a table, else JSON. Only the former starts with the byte 0xFF."""

import json
import sys
from typing import Any

from modelnb.errors import missing_extra

from .tool import ToolError


def encoded(value: Any) -> bytes:
    """Equal values give equal bytes, since a changed result is told by its hash."""
    if _is(value, "pandas", "DataFrame") or _is(value, "pyarrow", "Table"):
        return _table(value)
    try:
        return json.dumps(value, default=_plain).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise ToolError(
            f"Its result can't be sent ({str(error)[:200]}). A tool returns one DataFrame, or what JSON can hold."
        ) from None


def _is(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _plain(value: Any) -> object:
    from pydantic_core import to_jsonable_python

    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    return value.tolist() if hasattr(value, "tolist") else to_jsonable_python(value)


def _table(value: Any) -> bytes:
    try:
        import pyarrow
    except ImportError as error:
        raise missing_extra("A tool that returns a table", "parquet", error) from None
    try:
        table = value if isinstance(value, pyarrow.Table) else pyarrow.Table.from_pandas(value)
    except (pyarrow.ArrowException, ValueError) as error:
        raise ToolError(f"Its table can't be sent ({str(error)[:300]}). Give each column one type.") from None
    sink = pyarrow.BufferOutputStream()
    with pyarrow.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    content: bytes = sink.getvalue().to_pybytes()
    return content
