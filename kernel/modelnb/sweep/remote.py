"""The worker's side of a sweep on a Dask cluster. The worker's own settings choose its sandbox and its grants."""

import ast
import asyncio
import contextlib
import io
import os
import shutil
import threading
import time
from dataclasses import dataclass, replace
from pathlib import Path, PurePath

from modelnb import caching
from modelnb.config import cache_folder, load_settings
from modelnb.errors import UnavailableError
from modelnb.files import copy_beneath
from modelnb.notebook.cells import Notebook
from modelnb.proof import provenance, run_setup
from modelnb.sandbox.private import private_folder
from modelnb.subkernel.setup import Setup

from . import cache
from .results import Outcome
from .worker import Worker

IDLE_SECONDS = 600
_SECONDS_FOR_A_PIECE = 60
MAX_RETURNED_BYTES = 500_000_000


@dataclass(frozen=True)
class Job:
    """A sweep, as it is sent to a worker. `files` has each hash by its path, relative to one top folder."""

    id: str
    notebook: Notebook
    files: dict[str, str]
    root: str
    folder: str
    cell_timeout: float
    output_allow: tuple[str, ...]
    # Code may write in a folder that holds no file.
    folders: tuple[str, ...]


@dataclass(frozen=True)
class Reply:
    outcome: bytes
    written: dict[str, bytes]

    def unpack(self, folder: Path) -> Outcome:
        for name, content in self.written.items():
            copy_beneath(io.BytesIO(content), folder, PurePath(name))
        return Outcome.loads(self.outcome)


class _LocalCopy:
    """One sweep's copy of the project here, and its idle workers."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.cleanup = contextlib.ExitStack()
        self.top = self.cleanup.enter_context(private_folder())
        self.missing = {sha256 for sha256 in job.files.values() if not _blob(sha256).exists()}
        self.idle: list[Worker] = []
        self.busy = 0
        self._setup: Setup | None = None
        self._lock = threading.Lock()
        self._timer = threading.Timer(0, release)
        self.keep_alive()

    def keep_alive(self) -> None:
        """Restart the timer that removes this copy, which a client that was killed would never release."""
        self.last_used = time.monotonic()
        self._timer.cancel()
        self._timer = threading.Timer(IDLE_SECONDS, lambda: self.keep_alive() if self.busy else release(self.job.id))
        self._timer.daemon = True
        self._timer.start()

    def setup(self) -> Setup:
        with self._lock:
            self._setup = self._setup or self._lay_out()
            return self._setup

    def close(self) -> None:
        self._timer.cancel()
        self.cleanup.close()
        caching.prune(load_settings().cache_size)

    def _lay_out(self) -> Setup:
        job, top = self.job, self.top / "files"
        for folder in (top / job.root / ".git", top / job.folder, *(top / name for name in job.folders)):
            folder.mkdir(parents=True, exist_ok=True)
        for name, sha256 in job.files.items():
            with _blob(sha256).open("rb") as content:
                copy_beneath(content, top, PurePath(name))
            os.utime(_blob(sha256))
        outside = [top / name for name in job.files if not PurePath(name).is_relative_to(job.root)]
        settings = replace(load_settings(), cell_timeout=job.cell_timeout, output_allow=job.output_allow)
        return run_setup.as_recorded(Setup.for_folder(top / job.folder, settings, outside), job.notebook, print)


_copies: dict[str, _LocalCopy] = {}


def missing_files(job: Job) -> list[str]:
    """Accept a job, and return the hashes of the files that this worker lacks."""
    if job.id not in _copies:
        _copies[job.id] = _LocalCopy(job)
    return sorted(_copies[job.id].missing)


def receive(id: str, sha256: str, offset: int, piece: bytes, last: bool) -> None:
    copy = _copies[id]
    copy.keep_alive()
    with (draft := copy.top / "arriving").open("r+b" if offset else "w+b") as file:
        file.seek(offset)
        file.write(piece)
        file.flush()
        if last and provenance.fingerprint(file)[1] != sha256:
            raise UnavailableError("input-changed", "A file changed while it was sent to the cluster. Try again.")
    if last:
        _blob(sha256).parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        os.replace(shutil.move(draft, _blob(sha256).with_name(f".{copy.top.name}")), _blob(sha256))
        copy.missing.discard(sha256)


def wait_for_files(id: str) -> None:
    """Occupy this worker while its files arrive, since an adaptive cluster closes a worker that has no task."""
    while (copy := _copies.get(id)) and copy.missing:
        # If the sending has broken off, only a run that gets this thread will ask for the rest.
        if time.monotonic() - copy.last_used > _SECONDS_FOR_A_PIECE:
            return
        time.sleep(0.1)


def run(id: str, values: str) -> Reply | str:
    """Do one run, or return this worker's address if it lacks the job. `values` is text, which Dask leaves alone."""
    from distributed import get_worker

    copy = _copies.get(id)
    if copy is None or copy.missing:
        return str(get_worker().address)
    copy.busy += 1
    try:
        return _run(copy, ast.literal_eval(values))
    finally:
        copy.busy -= 1
        copy.keep_alive()


def release(id: str) -> None:
    if copy := _copies.pop(id, None):
        copy.close()


def _run(copy: _LocalCopy, values: dict[str, object]) -> Reply:
    setup = copy.setup()
    try:
        worker = copy.idle.pop()
    except IndexError:
        worker = copy.cleanup.enter_context(contextlib.closing(Worker(setup, copy.job.notebook, shares=True)))
    with private_folder() as folder:
        outcome = asyncio.run(worker.run(values, folder))
        copy.idle.append(worker)
        files = [path for path in folder.rglob("*") if path.is_file()]
        if sum(path.stat().st_size for path in files) > MAX_RETURNED_BYTES:
            error = f"The run wrote more than {MAX_RETURNED_BYTES // 10**6} MB, which a worker doesn't send back."
            outcome, files = replace(outcome, status="failed", error=error, dependencies=None), []
        # The client has neither this worker's grants nor its packages.
        found = outcome.dependencies and replace(outcome.dependencies, packages={}, modules={})
        outcome = replace(
            outcome, dependencies=found, unrepeatable=cache.why_uncacheable(setup) or outcome.unrepeatable
        )
        return Reply(outcome.dumps(), {str(path.relative_to(folder)): path.read_bytes() for path in files})


def _blob(sha256: str) -> Path:
    return cache_folder() / "received" / sha256
