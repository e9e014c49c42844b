"""Converts PostgreSQL's types to Arrow's, and parameters from JSON to PostgreSQL's."""

import json
from typing import Any

import pyarrow as pa
from psycopg.postgres import types
from psycopg.types.string import TextLoader

from modelnb.tools.tool import ToolError

from .columns import Column

# Narrow integers are widened, so that sums and products in pandas don't overflow. All other types come as text.
_ARROW = dict.fromkeys(("int2", "int4", "int8", "oid"), pa.int64()) | {
    "float4": pa.float64(),
    "float8": pa.float64(),
    "bool": pa.bool_(),
    "bytea": pa.binary(),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
    "interval": pa.duration("us"),
}


def column(name: str, oid: int, modifier: int) -> Column:
    if (info := types.get(oid)) is None:
        return Column(name, pa.string())
    arrow = _ARROW.get(info.name, pa.string())
    return Column(
        name, pa.list_(arrow) if oid == info.array_oid else arrow, numeric=info.name == "numeric", scaled=modifier >= 0
    )


def load_as_text(adapters: Any, oids: list[int]) -> None:
    for oid in oids:
        info = types.get(oid)
        if info is None or info.name not in _ARROW:
            adapters.register_loader(info.oid if info else oid, TextLoader)


def dump(value: object) -> tuple[bytes | None, int]:
    """Return a value's text and its type as a literal. Text has no type, so it can be a date or a uuid."""
    text = None if value is None else _text(value)
    if text and "\0" in text:
        raise ToolError("PostgreSQL takes no text with a NUL character. Remove it from the parameter.")
    items = [item for item in value if item is not None] if isinstance(value, list) else [value]
    names = {_type_name(item) for item in items}
    oid = 0
    if name := next((each for each in ("", "numeric", "int8", "int4", "bool") if each in names), ""):
        oid = types[name].array_oid if isinstance(value, list) else types[name].oid
    return (None if text is None else text.encode()), oid


def _type_name(value: object) -> str:
    if isinstance(value, bool):
        return "bool"
    if isinstance(value, int) and abs(value) < 2**63:
        return "int4" if abs(value) < 2**31 else "int8"
    return "numeric" if isinstance(value, int | float) else ""


def _text(value: object) -> str:
    if isinstance(value, list):
        return "{" + ",".join(map(_element, value)) + "}"
    return value if isinstance(value, str) else json.dumps(value)


def _element(value: object) -> str:
    if value is None or isinstance(value, list):
        return "NULL" if value is None else _text(value)
    return '"' + _text(value).replace("\\", "\\\\").replace('"', '\\"') + '"'
