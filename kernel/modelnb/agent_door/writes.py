"""The writes that a turn's tools have made. They outlast its kernel, so that a step sent anew repeats none."""

import contextlib
from dataclasses import asdict
from pathlib import Path

from modelnb.files import read_cached, write_cached
from modelnb.proof import toolcalls
from modelnb.tools.calls import CallRecord
from modelnb.tools.dispatcher import Write
from modelnb.turn.door import Door

from . import places


def add(notebook: Path, write: Write) -> None:
    write_cached(_file_of(notebook), [asdict(each) for each in (*_made(notebook), write)])


def without_cell(notebook: Path, door: Door) -> list[Write]:
    """Return the writes that none of the turn's cells makes: their step has failed, or was undone or cut short."""
    own = door.notebook | {"cells": door.own_cells("step", "answer")}
    calls = [each for each in toolcalls.current(own, door.live.dispatcher.entries) if each.is_write]
    left = _made(notebook)
    # A call with its arguments spelt in another way may have been given a write's result.
    for field in ("like", "sha256"):
        for call in list(calls):
            with contextlib.suppress(ValueError):
                del left[[getattr(each.entry, field) for each in left].index(getattr(call, field))]
                calls.remove(call)
    return left


def _made(notebook: Path) -> list[Write]:
    return [Write(**each | {"entry": CallRecord(**each["entry"])}) for each in read_cached(_file_of(notebook)) or ()]


def _file_of(notebook: Path) -> Path:
    return places.folder_of(notebook) / "writes.json"
