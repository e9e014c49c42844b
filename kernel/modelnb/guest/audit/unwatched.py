"""Notes the cells that work on data where no check can follow, so that silence is not taken for an all-clear."""

from __future__ import annotations

from collections.abc import Iterator
from types import FrameType
from typing import Any

from .. import hooks, tools
from .subjects import Call, Found
from .watcher import Watcher

_POLARS = (
    *(f"{verb}_{kind}" for verb in ("read", "scan") for kind in ("csv", "parquet", "ndjson", "ipc")),
    *("read_json", "read_excel", "read_database", "from_pandas", "from_arrow", "LazyFrame.collect"),
    *(f"DataFrame.{name}" for name in ("__getitem__", "select", "filter", "with_columns", "group_by", "join")),
)


def install(watcher: Watcher) -> None:
    def note_polars(call: Call) -> Iterator[Found]:
        watcher.note_unwatched("polars")
        yield from ()

    def note_query(call: Call) -> Iterator[Found]:
        watcher.note_unwatched("database")
        yield from ()

    def note_tool(call: Call) -> Iterator[Found]:
        yield from note_query(call) if call.given["name"] == "sql" else ()

    def note_connection(event: str, arguments: tuple[Any, ...], frame: FrameType | None) -> None:
        # `read_sqlite` connects for the notebook.
        while (frame := hooks.past_helpers(frame)) and frame.f_code.co_filename.startswith("<header:"):
            frame = frame.f_back
        if watcher.notebooks_frame(frame):
            watcher.note_unwatched("database")

    for path in _POLARS:
        watcher.on_call(f"polars:{path}", note_polars)
    for name in ("read_sql", "read_sql_query"):
        watcher.on_call(f"pandas:{name}", note_query)
    watcher.watch(tools.Client._message, note_tool, indirect=True)
    hooks.on_audit(["sqlite3.connect"], note_connection)
