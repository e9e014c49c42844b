"""Watches a run for what it depends on besides its files, which the sandbox watches."""

from __future__ import annotations

import asyncio
import functools
import importlib.util
import os
import signal
import sys
import threading
from typing import Any, Callable

from . import after_import

# The packages whose threads and tasks compute nothing for the cells.
_IDLE_THREADS = ("ipykernel", "IPython", "zmq", "tqdm", __package__)


@functools.cache
def install() -> None:
    """Put the hooks in place. A fork server does so before its imports, which keep references to what is hooked."""
    # The live kernel imports this module too, and needs none of these.
    from . import clocks, file_facts, sql_clocks

    for each in (clocks, sql_clocks, file_facts):
        each.install()


def watch(roots: list[str]) -> None:
    """Start watching a run. `roots` are the project and the granted paths."""
    from . import clocks, file_facts, preloads

    install()
    _list_for_imports()
    clocks.begin()
    file_facts.begin(roots)
    preloads.begin()


def found() -> dict[str, object]:
    """Return what the run has done so far."""
    from . import clocks, file_facts

    return {
        "unrepeatable": clocks.reason(),
        "excused_program": clocks.seen.excused_program,
        "file_times": sorted(file_facts.times),
        "knows_place": bool(file_facts.asked_place),
        "missing_modules": sorted(after_import.wanted - sys.modules.keys()),
        "left_running": _left_running(),
    }


def _left_running() -> str | None:
    """Name something of the cells' that goes on between cells."""
    for thread in filter(_is_of_a_cell, threading.enumerate()):
        return f"a thread running ({thread.name}, a {type(thread).__name__})"
    if any(map(_is_task_of_a_cell, asyncio.all_tasks())):
        return "an asyncio task running"
    return "a timer running" if signal.getitimer(signal.ITIMER_REAL)[0] else None


def _is_task_of_a_cell(task: asyncio.Task[Any]) -> bool:
    frame = getattr(task.get_coro(), "cr_frame", None)
    return frame is None or str(frame.f_globals.get("__name__")).partition(".")[0] not in _IDLE_THREADS


def _is_of_a_cell(thread: threading.Thread) -> bool:
    owner = getattr(thread, "_target", None) or type(thread)
    package = str(getattr(owner, "__module__", "")).partition(".")[0]
    return package not in _IDLE_THREADS and not isinstance(thread, (threading._MainThread, threading._DummyThread))  # type: ignore[attr-defined]


def save() -> Callable[[], None]:
    """Return a function that forgets all that is seen from now on, such as a fork and the start of its kernel."""
    from . import clocks, file_facts

    seen = clocks.seen.reason, clocks.seen.excused_program
    times, asked_place = set(file_facts.times), set(file_facts.asked_place)

    def put_back() -> None:
        importlib.util.find_spec("_modelnb_nothing")
        clocks.seen.reason, clocks.seen.excused_program = seen
        file_facts.times.intersection_update(times)
        file_facts.asked_place.intersection_update(asked_place)

    return put_back


def _list_for_imports() -> None:
    """List the working folder ahead for those that look for modules there, so the run doesn't depend on its names."""
    importlib.util.find_spec("_modelnb_nothing")
    # Libraries look up versions as they load, and each look-up would list the folder again.
    search: Any = getattr(importlib.import_module("importlib.metadata"), "FastPath", None)
    if search and not any(name.endswith("-info") for name in os.listdir()):
        children = search.children
        search.children = lambda path: children(path) if path.root else []
