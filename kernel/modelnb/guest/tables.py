"""A fuller text for each table that pandas abbreviates while a step runs. The step's own outputs don't change."""

from __future__ import annotations

import functools
import itertools
import sys
from typing import Any

from . import output_notes

MAX_TABLES = 5
MAX_ROWS = 1000
MAX_COLUMNS = 60
MAX_CELL_CHARACTERS = 200
_SHORTEST_SHARED_PART = 12

_found: list[tuple[str, str]] = []


def watch(limit: int) -> None:
    """Note the tables that are shown from now on. Each fuller text has at most `limit` characters."""
    stop()
    output_notes.on_abbreviated.append(functools.partial(_note, limit))


def stop() -> list[tuple[str, str]]:
    """Stop watching. Return each abbreviated text with its fuller one."""
    output_notes.on_abbreviated.clear()
    found, _found[:] = list(_found), []
    return found


def _note(limit: int, text: str, table: Any) -> None:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(table, (pandas.DataFrame, pandas.Series)) and len(_found) < MAX_TABLES:
        _found.append((text, fuller_text(_as_frame(table), limit)))


def _as_frame(table: Any) -> Any:
    if table.ndim == 2:
        return table
    return table.to_frame("value" if table.name is None else table.name)


def fuller_text(frame: Any, limit: int) -> str:
    """Return as many whole rows as fit, with the index. What all rows share is said once."""
    count, width = frame.shape
    frame = frame.iloc[:, :MAX_COLUMNS]
    if count > MAX_ROWS:
        frame = frame.iloc[[*range(MAX_ROWS // 2), *range(-MAX_ROWS // 2, 0)]]
    index_name = ", ".join(str(name) for name in frame.index.names if name is not None)
    columns = [(index_name or "(index)", [_cell_text(each) for each in frame.index])]
    heading = [
        f"{count} rows and {width} columns" + (f", of which the first {MAX_COLUMNS}" if width > MAX_COLUMNS else "")
    ]
    for name, column in frame.items():
        texts = [_cell_text(each) for each in column]
        shared = _shared_start(texts) if 1 < count <= MAX_ROWS else ""
        if shared and len(set(texts)) == 1:
            heading.append(f"In every row, {name} is {shared[:MAX_CELL_CHARACTERS]}")
            continue
        if len(shared) >= _SHORTEST_SHARED_PART and all(isinstance(each, (str, dict, list, tuple)) for each in column):
            heading.append(f"In every row, {name} starts with {shared[:MAX_CELL_CHARACTERS]}")
            texts = ["…" + text[len(shared) :] for text in texts]
        columns.append((str(name), texts))
    heading.append(" | ".join(name for name, _ in columns))
    rows = [" | ".join(map(_clipped, cells)) for cells in zip(*(texts for _, texts in columns))]
    return "\n".join([*heading, *_first_and_last(rows, count, limit - len("\n".join(heading)))])[:limit]


def _shared_start(texts: list[str]) -> str:
    pairs = itertools.takewhile(lambda pair: pair[0] == pair[1], zip(min(texts), max(texts)))
    return "".join(char for char, _ in pairs)


def _first_and_last(rows: list[str], count: int, room: int) -> list[str]:
    if len(rows) == count and sum(len(row) + 1 for row in rows) <= room:
        return rows
    room -= len(f"\n[… {count} rows left out …]")
    kept = 0
    while kept < len(rows) // 2 and len(rows[kept]) + len(rows[-kept - 1]) + 2 <= room:
        room -= len(rows[kept]) + len(rows[-kept - 1]) + 2
        kept += 1
    return [*rows[:kept], f"[… {count - 2 * kept} rows left out …]", *rows[len(rows) - kept :]]


def _cell_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.2f}" if 1e4 <= abs(value) < 1e15 else f"{value:.6g}"
    return str(value)[:5000].replace("\n", "\\n")


def _clipped(text: str) -> str:
    return text if len(text) <= MAX_CELL_CHARACTERS else text[:MAX_CELL_CHARACTERS] + "…"
