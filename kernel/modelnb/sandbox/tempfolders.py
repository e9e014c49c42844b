"""Temporary folders that are cleaned up even after a kill.

Each is locked while it is in use, and making a new one removes those that nobody has locked.
"""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from .supervisor.remove import remove_tree

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_DRAFT = ".draft-"


@contextlib.contextmanager
def locked_folder(parent: Path, prefix: str = _DRAFT) -> Iterator[Path]:
    """Provide a new folder in `parent`. Every folder there whose name starts with `prefix` must come from here."""
    remove_abandoned(parent, prefix)
    owner, lock = os.getpid(), None
    while lock is None:
        (folder := parent / f"{prefix}{os.urandom(5).hex()}").mkdir(mode=0o700)
        lock = _lock(folder)
    try:
        yield folder
    finally:
        # A fork of the host gets here too when it exits.
        if os.getpid() == owner:
            remove_tree(str(folder))
        os.close(lock)


def remove_abandoned(parent: Path, prefix: str = _DRAFT) -> None:
    for folder in parent.glob(f"{prefix}*"):
        with contextlib.suppress(OSError):
            lock = os.open(folder, _FOLDER)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                remove_tree(str(folder))
            finally:
                os.close(lock)


def _lock(folder: Path) -> int | None:
    """Lock the folder and return the descriptor, or None if another process has removed it as abandoned first."""
    try:
        lock = os.open(folder, _FOLDER)
    except FileNotFoundError:
        return None
    # Where nothing can be locked, nothing is taken for abandoned.
    with contextlib.suppress(OSError):
        fcntl.flock(lock, fcntl.LOCK_SH)
    if folder.is_dir():
        return lock
    os.close(lock)
    return None
