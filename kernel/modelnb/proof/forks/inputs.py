"""The inputs that a run's log of files lacks, and whether an input has changed since a run began."""

import contextlib
import os
import re
from pathlib import Path

from modelnb.files import open_regular
from modelnb.proof.runner import CleanRun
from modelnb.sandbox.paths import real

# File times are coarse.
_TICK_NS = 20_000_000
# A database keeps its latest rows in a log beside it. By the bytes that such a file has near its start.
_LOGS = {b"SQLite format 3": "-wal", b"DUCK": ".wal"}
_INSTALLED = re.compile(r"/(site-packages|lib(64)?/python[\d.]+t?)/")


def log_of(name: str, folder: Path) -> str | None:
    with contextlib.suppress(OSError), open_regular(real(folder / name)) as file:
        start = file.read(16)
        return next((name + suffix for mark, suffix in _LOGS.items() if mark in start), None)
    return None


def own_modules(run: CleanRun) -> list[str]:
    """Return the user's modules outside the project. An import may read only their bytecode, and so go unseen."""
    editable = tuple(f"{folder}/" for folder in run.setup.environment.sources)
    granted = tuple(f"{folder}/" for folder in run.workspace.reads)
    files = run.modules.values()
    return [
        file
        for file in files
        if file.startswith(editable) or (file.startswith(granted) and not _INSTALLED.search(file))
    ]


def is_older(path: Path, than_ns: int) -> bool:
    """Return whether a path has surely not changed since that time."""
    return changed_at(path) < than_ns - _TICK_NS


def changed_at(path: Path) -> int:
    """Return when a path last changed. For a missing file, that is when its folder did."""
    for place in (path, *path.parents):
        with contextlib.suppress(OSError):
            return max(os.stat(place).st_ctime_ns, os.lstat(place).st_ctime_ns)
    return 0
