"""What the model is told about the variables: a profile of each table, a line for anything else."""

from __future__ import annotations

import sys
import types
from typing import Any

from . import chance

MAX_VARIABLES = 60
MAX_COLUMNS = 60
MAX_NAMES = 300
MAX_ROWS = 200_000
FEW_VALUES = 12


def variables(namespace: dict[str, Any]) -> list[dict[str, Any]]:
    shown = [
        (name, value)
        for name, value in namespace.items()
        if not name.startswith("_") and not isinstance(value, types.ModuleType)
    ]
    with chance.untouched():
        return [_variable(name, value) for name, value in shown[-MAX_VARIABLES:]]


def reprs(namespace: dict[str, Any], names: list[str]) -> dict[str, str]:
    return {name: repr(namespace[name])[:200] for name in names if name in namespace}


def _variable(name: str, value: Any) -> dict[str, Any]:
    found: dict[str, Any] = {"name": name, "type": type(value).__name__}
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(value, pandas.DataFrame):
        found["table"] = _table(value)
    elif type(value) in (str, bool, float, type(None)) or (type(value) is int and abs(value) < 10**30):
        found["value"] = _short(value)
    return found


def _table(frame: Any) -> dict[str, Any]:
    rows, width = frame.shape
    # Evenly spaced rows, so that sorted data shows its whole range.
    sample = frame.iloc[:: rows // MAX_ROWS + 1]
    return {
        "rows": rows,
        "width": width,
        "sampled": len(sample) < rows,
        "columns": [_column(sample.iloc[:, index]) for index in range(min(width, MAX_COLUMNS))],
        "more": [_short(name) for name in frame.columns[MAX_COLUMNS:MAX_NAMES]],
    }


def _column(column: Any) -> dict[str, Any]:
    present = column.dropna()
    found = {
        "name": _short(column.name, 120),
        "type": str(column.dtype),
        "missing": len(column) - len(present),
    }
    if present.empty:
        return found
    if getattr(column.dtype, "kind", "O") in "iufmM":
        return {**found, "lowest": _short(present.min()), "highest": _short(present.max())}
    try:
        distinct = present.drop_duplicates()
    except (TypeError, NotImplementedError):
        return {**found, "values": [_short(value) for value in present.iloc[:2]]}
    shown = distinct if len(distinct) <= FEW_VALUES else distinct.iloc[:3]
    return {**found, "distinct": len(distinct), "values": [_short(value) for value in shown]}


def _short(value: Any, limit: int = 40) -> str:
    if isinstance(value, str):
        return repr(str(value[:limit])) + "…" * (len(value) > limit)
    return f"{value:.6g}" if isinstance(value, float) else str(value)[:limit]
