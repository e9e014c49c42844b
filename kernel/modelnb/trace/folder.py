"""Finds, reads and prunes traces. Each turn has one file, named by its id."""

import re
from pathlib import Path

from modelnb import caching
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
    """Return a trace's events, or none if there is no such trace. The id may come from a stranger's notebook."""
    if not (isinstance(id, str) and _ID.fullmatch(id)):
        return []
    try:
        with path_of(id).open("rb") as lines:
            return list(unpack(lines))
    except OSError:
        return []


def latest() -> str | None:
    traces = caching.measure(_folder().glob("*.jsonl"))
    return traces[-1].path.stem if traces else None


def make_room(size: int) -> None:
    """Create the folder, and remove the oldest traces until `size` more bytes fit."""
    state_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    _folder().mkdir(mode=0o700, exist_ok=True)
    caching.prune(MOST_BYTES - size, _folder().glob("*.jsonl"))


def _folder() -> Path:
    return state_folder() / "traces"
