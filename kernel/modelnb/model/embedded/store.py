"""Making a GGUF file once, however many processes want it and wherever one is killed."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from modelnb.files import format_size

from .report import Report
from .space import require_space
from .weights import Weights


def provide(weights: Weights, report: Report) -> None:
    """`weights.file` appears by a rename. Whole downloads wait in the work folder until it has."""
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
    """The hub's client uses this suffix too, and does not resume another process's download."""
    for path in work.rglob("*.incomplete"):
        path.unlink()
