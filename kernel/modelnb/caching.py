"""The caches that may be dropped at no loss, and their shared limit of size."""

import contextlib
import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from modelnb.config import cache_folder

DISPOSABLE = ("runs", "received", "replies", "documents")


class Entry(NamedTuple):
    used: float
    size: int
    path: Path


def entries(kinds: Iterable[str]) -> list[Entry]:
    """Least recently used first. An entry is a file or a folder, and its time is that of its last use."""
    found = []
    for path in (path for kind in kinds for path in (cache_folder() / kind).glob("*")):
        with contextlib.suppress(OSError):
            inner = (os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
            status = path.lstat()
            found.append(Entry(status.st_mtime, sum(map(os.path.getsize, inner)) or status.st_size, path))
    return sorted(found)


def prune(limit: int, kinds: Iterable[str] = DISPOSABLE) -> list[Entry]:
    """Returns what was removed."""
    found, removed = entries(kinds), []
    size = sum(each.size for each in found)
    for entry in found:
        if size <= limit:
            break
        shutil.rmtree(entry.path, ignore_errors=True) if entry.path.is_dir() else entry.path.unlink(missing_ok=True)
        size -= entry.size
        removed.append(entry)
    return removed
