"""Keeps what code had displaced when modelnb was killed, from the copies that the snapshot left behind."""

import contextlib
import fcntl
import json
import os
from collections.abc import Iterable
from pathlib import Path

from modelnb import kept
from modelnb.files import Stamp, stamp

_INDEX, _RUNNING = "index.jsonl", "running"


def note_copies(folder: Path, copies: Iterable[tuple[str, Path, Stamp, bool]]) -> None:
    """Note for each copy in `folder` its file's path, the copy, the file's stamp, and whether it is the notebook's."""
    with (folder / _INDEX).open("a") as index:
        index.writelines(f"{json.dumps([path, copy.name, *rest])}\n" for path, copy, *rest in copies)


def mark(folder: Path, *, running: bool) -> None:
    """Note whether code may have made changes that are not yet accepted or undone."""
    with contextlib.suppress(OSError):
        if running:
            (folder / _RUNNING).touch()
        else:
            (folder / _RUNNING).unlink()


def rescue(parent: Path, start: Path) -> list[str]:
    """Keep the displaced files of each abandoned folder of copies in `parent`. Return the note for the user."""
    copies: dict[Path, Path] = {}
    for running in parent.glob(f"*/{_RUNNING}"):
        with contextlib.suppress(OSError, ValueError), contextlib.ExitStack() as stack:
            lock = os.open(running.parent, os.O_RDONLY)
            stack.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            latest = {path: rest for path, *rest in map(json.loads, running.with_name(_INDEX).read_text().splitlines())}
            for path, (name, then, is_own) in latest.items():
                if not os.path.lexists(path) or not (is_own or list(stamp(os.lstat(path))) == then):
                    with contextlib.suppress(FileNotFoundError), running.with_name(name).open("rb") as content:
                        copies[Path(path)] = kept.keep(content, Path(path), then[2])
            running.unlink()
    if not copies:
        return []
    return [
        f"An earlier run was killed, and {kept.names(copies, start)} had changed since its start. What was there "
        f"before is kept {kept.where(copies.values())}"
    ]
