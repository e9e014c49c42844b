"""The trace files: one for each turn, named by its id, with an event as JSON on each line.

A message or tool is written once, and later requests give its number.
"""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from modelnb import caching
from modelnb.config import state_folder

Event = dict[str, Any]
_SHARED = ("messages", "tools")

MOST_BYTES = 500 * 10**6
MISSING = (
    "has no trace here: it was asked elsewhere or with the setting `trace` off, or its trace was removed. "
    "Ask the question again to make one."
)
_ID = re.compile(r"[0-9a-f]{32}")


class Packer:
    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def line(self, event: Event) -> bytes:
        if event["kind"] == "call" and (request := event.get("request")):
            shared = {key: [self._once(part) for part in request[key]] for key in _SHARED if key in request}
            event = event | {"request": request | shared}
        return json.dumps(event, default=str).encode() + b"\n"

    def _once(self, part: object) -> object:
        text = json.dumps(part, default=str)
        if text in self._numbers:
            return self._numbers[text]
        self._numbers[text] = len(self._numbers)
        return part


def _unpack(lines: Iterable[bytes]) -> Iterator[Event]:
    """Yield events up to a damaged line, such as a crash leaves: later numbers could name the wrong message."""
    parts: list[object] = []
    for line in lines:
        try:
            yield _event(json.loads(line), parts)
        except (ValueError, LookupError, TypeError):
            return


def _event(event: Event, parts: list[object]) -> Event:
    if not (isinstance(event["outcome"], str) and isinstance(event["seconds"], int | float)):
        raise TypeError("not an event")
    if event["kind"] == "call" and (request := event.get("request")):
        request |= {key: [_part(each, parts) for each in request[key]] for key in _SHARED if key in request}
    return event


def _part(stored: object, parts: list[object]) -> object:
    if isinstance(stored, int):
        return parts[stored]
    parts.append(stored)
    return stored


def path_of(id: str) -> Path:
    return _folder() / f"{id}.jsonl"


def read(id: object) -> list[Event]:
    """Return a trace's events, or none if there is no such trace. The id may come from a stranger's notebook."""
    if not (isinstance(id, str) and _ID.fullmatch(id)):
        return []
    try:
        with path_of(id).open("rb") as lines:
            return list(_unpack(lines))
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
