"""Notes which times of files a run reads, and whether it learns where its project is."""

from __future__ import annotations

import os
import stat
import sys
from types import FrameType
from typing import Any

from . import after_import, clocks, hooks

MAX_TIMES = 10_000
_IMPORTING = ("importlib", "_frozen_importlib", "zipimport.", "linecache.", "tokenize.")
# These read times to check their own caches, or to copy them.
_EXCUSED_TIMES = (*_IMPORTING, "shutil.copy", "IPython.", "matplotlib.", "openpyxl.")
# Each in nanoseconds, as `st_mtime_ns` or `st_ctime_ns` gave it.
times: set[int] = set()
# How the run has learnt the project's place: a line that asked for it, as its code and number, or another way.
asked_place: set[object] = set()
_roots: list[str] = []


def install() -> None:
    members = dict(vars(os.stat_result))

    def note_time(result: os.stat_result, field: str, frame: FrameType) -> None:
        # The loader of a SQLite file, and the audit, compare times only to notice a writer.
        if frame.f_code.co_name in ("_sqlite_state", "_file_state") or hooks.caller(frame, _EXCUSED_TIMES) is None:
            return
        if field == "st_atime" or len(times) >= MAX_TIMES:
            clocks.note("reads times of files that can't be checked", field, frame, excused=())
        else:
            times.add(members[f"{field}_ns"].__get__(result) or 0)

    def watched(name: str) -> property:
        def read(result: os.stat_result) -> object:
            note_time(result, name.removesuffix("_ns"), sys._getframe(1))
            return members[name].__get__(result)

        return property(read)

    fields = {stat.ST_ATIME: "st_atime", stat.ST_MTIME: "st_mtime", stat.ST_CTIME: "st_ctime"}

    def item(result: os.stat_result, index: Any) -> object:
        chosen = range(10)[index]
        for place in fields.keys() & (chosen if isinstance(chosen, range) else [chosen]):
            note_time(result, fields[place], sys._getframe(1))
        return tuple.__getitem__(result, index)

    for name in (field + unit for field in fields.values() for unit in ("", "_ns")):
        hooks.put(os.stat_result, name, watched(name))
    hooks.put(os.stat_result, "__getitem__", item)
    hooks.put(os.stat_result, "__iter__", tuple.__iter__)
    for name in ("__iter__", "__repr__"):
        hooks.listen(os.stat_result, name, lambda frame, given, _: note_time(given[0], "st_atime", frame))
    hooks.listen_to_builtins([(each, lambda frame, *_: _note_place(frame)) for each in (os.getcwd, os.getcwdb)])
    after_import.register("pyarrow.fs", _watch_arrow)
    hooks.on_audit(["open", "os.listdir", "os.scandir", "exec", "sqlite3.connect"], _audit)


def begin(roots: list[str]) -> None:
    times.clear()
    asked_place.clear()
    _roots[:] = (os.path.join(root, "") for root in roots)


def _watch_arrow(module: Any) -> None:
    members = dict(vars(module.FileInfo))

    def watched(name: str) -> property:
        def read(info: object) -> object:
            times.add(members["mtime_ns"].__get__(info) or 0)
            return members[name].__get__(info)

        return property(read)

    for name in ("mtime", "mtime_ns"):
        hooks.put(module.FileInfo, name, watched(name))


def _note_place(frame: FrameType | None) -> None:
    """Note the line that asks for the working folder. Libraries do so all the time, only to open a file."""
    frame = hooks.past_helpers(frame)
    if frame and (not hooks.is_known(frame) or frame.f_globals["__name__"] == "IPython.core.magics.osm"):
        asked_place.add((frame.f_code, frame.f_lineno))


def _audit(event: str, arguments: tuple[Any, ...], frame: FrameType | None) -> None:
    if event in ("open", "os.listdir", "os.scandir"):
        path = os.fsdecode(arguments[0]) if isinstance(arguments[0], (str, os.PathLike)) else ""
        if path.startswith(tuple(_roots)) and "-packages/" not in path and hooks.caller(frame, _IMPORTING):
            asked_place.add("an absolute path")
    elif event == "exec":
        file = getattr(arguments[0], "co_filename", "")
        if file.startswith(tuple(_roots)) and "-packages/" not in file and _names_its_file(arguments[0]):
            asked_place.add("__file__")
    elif event == "sqlite3.connect" and str(arguments[0]).startswith("file:"):
        # The loader of a SQLite file makes its path absolute only for the URI that opens it.
        frame = hooks.past_helpers(frame)
        asked_place.discard(frame and (frame.f_code, frame.f_lineno))


def _names_its_file(code: Any) -> bool:
    return "__file__" in code.co_names or any(
        map(_names_its_file, (c for c in code.co_consts if type(c) is type(code)))
    )
