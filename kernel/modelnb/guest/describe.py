"""What the model is told about the variables: a profile of each table, a line for anything else."""

from __future__ import annotations

import itertools
import re
import sys
import types
from typing import Any

from . import random_state

MAX_VARIABLES = 60
MAX_COLUMNS = 60
MAX_NAMES = 300
MAX_ROWS = 200_000
FEW_VALUES = 12
# A column with at most so many values is a small category, and all of them are listed.
MAX_CATEGORY_VALUES = 100


def variables(namespace: dict[str, Any], question: str = "") -> list[dict[str, Any]]:
    """Describe the last variables. In a wide table, the columns that `question` names are profiled first."""
    shown = [
        (name, value)
        for name, value in namespace.items()
        if not name.startswith("_") and not isinstance(value, types.ModuleType) and not _is_helper(value)
    ]
    with random_state.untouched():
        return [_variable(name, value, _words(question)) for name, value in shown[-MAX_VARIABLES:]]


def _is_helper(value: Any) -> bool:
    """Return whether the header has defined this for our own cells."""
    definition = value if isinstance(value, types.FunctionType) else type(value)
    return definition.__qualname__.startswith("_define_")


def results(namespace: dict[str, Any], names: list[str]) -> dict[str, dict[str, Any]]:
    """Describe what each name holds, so that the host can compare it or put it in an answer."""
    with random_state.untouched():
        return {name: _result(namespace[name]) for name in names if name in namespace}


def _result(value: Any) -> dict[str, Any]:
    shape = getattr(value, "shape", None)
    if isinstance(shape, tuple) and shape == () and hasattr(value, "item"):
        value = value.item()
    found = {"type": type(value).__name__, "shape": list(shape) if isinstance(shape, tuple) else None}
    if isinstance(value, (bool, str, int, float)):
        kind = next(each.__name__ for each in (bool, str, int, float) if isinstance(value, each))
        return {**found, "kind": kind, "text": str(value)[:300]}
    if isinstance(value, (list, tuple, set, dict)) or (isinstance(shape, tuple) and len(shape) == 1):
        kind = "dict" if isinstance(value, dict) else "list"
        labelled = hasattr(value, "items")
        items = itertools.islice(value.items() if labelled else value, FEW_VALUES)
        texts = [": ".join(map(_short, each)) if labelled else _short(each) for each in items]
        text = ", ".join([*texts, "…"] if len(value) > FEW_VALUES else texts)
        return {**found, "kind": kind, "shape": [len(value)], "text": f"[{text}]"}
    return {**found, "kind": "other" if shape or callable(value) else "thing", "text": "" if shape else _short(value)}


def _words(text: object) -> str:
    return " " + " ".join(re.findall(r"[^\W_]+", str(text)[:50_000].lower())) + " "


def _variable(name: str, value: Any, question: str) -> dict[str, Any]:
    found: dict[str, Any] = {"name": name, "type": type(value).__name__}
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(value, pandas.DataFrame):
        found["table"] = _table(value, question)
    elif type(value) in (str, bool, float, type(None)) or (type(value) is int and abs(value) < 10**30):
        found["value"] = _short(value)
    return found


def _table(frame: Any, question: str) -> dict[str, Any]:
    rows, width = frame.shape
    # Evenly spaced rows, so that sorted data shows its whole range.
    sample = frame.iloc[:: rows // MAX_ROWS + 1]
    asked = _asked(list(map(_words, frame.columns)), question)
    order = list(dict.fromkeys([*asked, *range(min(width, MAX_NAMES))]))
    return {
        "rows": rows,
        "width": width,
        "sampled": len(sample) < rows,
        "index": _index(sample.index),
        "columns": [{**_column(sample.iloc[:, index]), "asked": index in asked} for index in order[:MAX_COLUMNS]],
        "more": [_short(frame.columns[index]) for index in order[MAX_COLUMNS:MAX_NAMES]],
    }


def _index(index: Any) -> list[dict[str, Any]]:
    """Profile each level of an index that is more than the rows' numbers."""
    if index.nlevels == 1 and index.name is None and getattr(index.dtype, "kind", "O") == "i":
        return []
    levels = (index.get_level_values(level) for level in range(min(index.nlevels, FEW_VALUES)))
    return [_column(level.to_series(index=range(len(level)))) for level in levels]


def _asked(names: list[str], question: str) -> list[int]:
    """Return the columns that the question names, in its order. One that is only part of a longer name is last."""
    named = [index for index, name in enumerate(names) if name.strip() and name in question][:MAX_NAMES]

    def place(index: int) -> tuple[bool, int]:
        inner = any(names[index] in names[other] and names[index] != names[other] for other in named)
        return inner or len(names[index]) < 5, question.index(names[index])

    return sorted(named, key=place)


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
    shown = distinct if len(distinct) <= MAX_CATEGORY_VALUES else distinct.iloc[:3]
    return {**found, "distinct": len(distinct), "values": [_short(value) for value in shown]}


def _short(value: Any, limit: int = 40) -> str:
    if isinstance(value, str):
        return repr(str(value)) if len(value) <= limit else repr(str(value[:limit])) + "…"
    return f"{value:.6g}" if isinstance(value, float) else str(value)[:limit]
