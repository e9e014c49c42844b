"""Watches a run for analyses that raise no error and may still be wrong.

Each module of `kinds/` finds one kind, through the `Watcher` that its `install` gets.
"""

from __future__ import annotations

import importlib
import pkgutil
import zlib
from collections.abc import Collection
from typing import Any

from . import kinds
from .watcher import Watcher


def install(namespace: dict[str, Any], readings: Collection[str] = ()) -> Watcher:
    """Start watching. The findings whose keys are in `readings` get their other reading."""
    watcher = Watcher(namespace, readings)
    for module in pkgutil.iter_modules(kinds.__path__):
        importlib.import_module(f"{kinds.__name__}.{module.name}").install(watcher)
    return watcher


def watch_cells(shell: Any, cells: list[dict[str, Any]], readings: Collection[str]) -> Watcher:
    """Watch these cells as they run. Each has its `id`, its source's `checksum`, and a loader its `tables`."""
    watcher, waiting = install(shell.user_ns, readings), list(cells)
    running: list[dict[str, Any]] = []

    def begin(info: Any) -> None:
        if waiting and waiting[0]["checksum"] == zlib.crc32(info.raw_cell.encode(errors="replace")):
            running.append(cell := waiting.pop(0))
            # A loader reads its file in several ways, and only the table that it ends with counts.
            watcher.cell = cell["id"] if cell["tables"] is None else None

    def end(result: Any) -> None:
        if running:
            cell = running.pop()
            watcher.cell = cell["id"]
            for name in cell["tables"] or ():
                watcher.check_variable(name)
        watcher.cell = None

    shell.events.register("pre_run_cell", begin)
    shell.events.register("post_run_cell", end)
    return watcher
