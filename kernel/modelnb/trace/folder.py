"""The folder of traces: one file for each turn, named by its id."""

import contextlib
import os
import re
from pathlib import Path

from modelnb.config import state_folder

from .events import Event, unpack

MOST_BYTES = 500 * 10**6
MISSING = (
    "has no trace here: it was asked elsewhere or with the setting `trace` off, or its trace was removed. "
    "Ask the question again to make one."
)
_ID = re.compile(r"[0-9a-f]{32}")


def path_of(id: str) -> Path:
    return _folder() / f"{id}.jsonl"


def read(id: object) -> list[Event]:
    """Empty if there is no such trace. An id may come from a stranger's notebook."""
    if not (isinstance(id, str) and _ID.fullmatch(id)):
        return []
    try:
        with path_of(id).open("rb") as lines:
            return list(unpack(lines))
    except OSError:
        return []


def latest() -> str | None:
    return next((path.stem for path, _ in _newest_first()), None)


def make_room(size: int) -> None:
    """Create the folder, and remove the oldest traces until `size` more bytes fit."""
    state_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    _folder().mkdir(mode=0o700, exist_ok=True)
    for path, status in _newest_first():
        size += status.st_size
        if size > MOST_BYTES:
            path.unlink(missing_ok=True)


def _folder() -> Path:
    return state_folder() / "traces"


def _newest_first() -> list[tuple[Path, os.stat_result]]:
    found = []
    for path in _folder().glob("*.jsonl"):
        with contextlib.suppress(OSError):
            found.append((path, path.stat()))
    return sorted(found, key=lambda each: -each[1].st_mtime_ns)
