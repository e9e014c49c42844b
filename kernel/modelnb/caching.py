"""What the cache folder holds, and removing what was used least recently."""

import contextlib
import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from modelnb.config import cache_folder

# These folders share the limit `cache_size`.
LIMITED = ("runs", "received", "replies", "documents", "snapshots", "turns")
# What we have found out about this machine, its files and the package index. All of it can be found out again.
LOOKUPS = ("fingerprints", "hashes", "homes", "interpreters", "sandbox")


class Entry(NamedTuple):
    """A file or folder in a cache. `used` is the time of its last use."""

    used: float
    size: int
    path: Path


def paths_in(*folders: str) -> list[Path]:
    """Return the entries of these folders of the cache."""
    return [path for folder in folders for path in (cache_folder() / folder).glob("*")]


def measure(paths: Iterable[Path]) -> list[Entry]:
    """Return an entry for each path that still exists, least recently used first."""
    found = []
    for path in paths:
        with contextlib.suppress(OSError):
            inner = (os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
            status = path.lstat()
            found.append(Entry(status.st_mtime, sum(os.lstat(file).st_size for file in inner) or status.st_size, path))
    return sorted(found)


def prune(limit: int, paths: Iterable[Path] | None = None) -> list[Entry]:
    """Remove the least recently used of `paths`, by default the limited folders' entries, until `limit` bytes remain.

    Return what was removed. With a limit of 0, that is all.
    """
    found, removed = measure(paths_in(*LIMITED) if paths is None else paths), []
    size = sum(each.size for each in found)
    for entry in found:
        if limit > 0 and size <= limit:
            break
        if entry.path.is_dir():
            shutil.rmtree(entry.path, ignore_errors=True)
        else:
            entry.path.unlink(missing_ok=True)
        size -= entry.size
        removed.append(entry)
    return removed
