"""Downloading and converting weights once, however many processes want them and wherever one is killed."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from modelnb.files import format_size

from .report import Report
from .weights import Weights, require_space


def provide(weights: Weights, report: Report) -> None:
    """Make `weights.file` if it is missing. It appears by a rename; until then downloads stay in a work folder."""
    work = weights.file.with_suffix(".work")
    ours = weights.folder or weights.repository
    if not ours or (weights.file.exists() and not work.exists()):
        return
    with _lock(weights.file, report):
        if not weights.file.exists():
            _make(weights, work, report)
        shutil.rmtree(work, ignore_errors=True)


@contextlib.contextmanager
def _lock(file: Path, report: Report) -> Iterator[None]:
    file.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(file.with_suffix(".lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        report.notice("Waiting for another process that is preparing the same model.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _make(weights: Weights, work: Path, report: Report) -> None:
    from . import convert, hub

    work.mkdir(exist_ok=True)
    draft = work / "draft.incomplete"
    _remove_incomplete(work)
    try:
        source = weights.folder or hub.download(str(weights.repository), work, report)
        if source.is_dir():
            conversion = convert.Conversion(source)
            require_space(work, conversion.size)
            report.notice(f"Converting the weights to {conversion.format} ({format_size(conversion.size)}), once.")
            conversion.write(draft, report.progress)
            source = draft
        with source.open("rb") as file:
            os.fsync(file.fileno())
        source.replace(weights.file)
    finally:
        _remove_incomplete(work)
        with contextlib.suppress(OSError):
            work.rmdir()


def _remove_incomplete(work: Path) -> None:
    """Remove unfinished files, also those of the hub's client, which doesn't resume another process's download."""
    for path in work.rglob("*.incomplete"):
        path.unlink()
