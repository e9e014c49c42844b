"""Where an index is kept: in the cache, for one process at a time, or else in memory."""

import contextlib
import os
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import filelock

from modelnb.config import cache_folder
from modelnb.files import digest

from .pdf import reader_version

Result = TypeVar("Result")
# Raise this when the tables, the passages or their words change.
_FORMAT = 1
_TABLES = """
CREATE TABLE IF NOT EXISTS files (
    file TEXT PRIMARY KEY, stamp TEXT, finished INT DEFAULT 0, next_page INT DEFAULT 0, tries INT DEFAULT 0,
    lost_pages TEXT DEFAULT '', problem TEXT);
CREATE TABLE IF NOT EXISTS passages (id INTEGER PRIMARY KEY, file TEXT, place TEXT, heading TEXT, text TEXT);
CREATE INDEX IF NOT EXISTS by_file ON passages (file);
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(title, body, tokenize = 'porter ascii');
CREATE TABLE IF NOT EXISTS vectors (id INT, model TEXT, vector BLOB, UNIQUE (id, model));
"""


class Unfinished(Exception):
    """Time ran out, and what was done is kept. Its text says how far the work is."""


class Storage:
    def __init__(self, documents: Path) -> None:
        self._folder = cache_folder() / "documents" / digest([str(documents), _FORMAT, reader_version()])[:32]
        self._memory: sqlite3.Connection | None = None

    def use(self, work: Callable[[sqlite3.Connection], Result], deadline: float) -> Result:
        """`work` starts again on an empty index if this one turns out to be damaged or can't be written."""
        if self._memory is None:
            try:
                return self._in_cache(work, deadline)
            except filelock.Timeout:
                raise Unfinished("another process is indexing it") from None
            except (OSError, sqlite3.DatabaseError):
                self._memory = sqlite3.connect(":memory:", check_same_thread=False)
        self._memory.executescript(_TABLES)
        return work(self._memory)

    def _in_cache(self, work: Callable[[sqlite3.Connection], Result], deadline: float) -> Result:
        self._folder.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._folder.mkdir(exist_ok=True, mode=0o700)
        # The cache drops what was used least recently.
        os.utime(self._folder)
        with filelock.FileLock(self._folder / "lock", timeout=max(0, deadline - time.monotonic())):
            try:
                return self._on_file(work)
            except sqlite3.DatabaseError:
                for file in self._folder.glob("index.sqlite*"):
                    file.unlink()
                return self._on_file(work)

    def _on_file(self, work: Callable[[sqlite3.Connection], Result]) -> Result:
        with contextlib.closing(sqlite3.connect(self._folder / "index.sqlite")) as database:
            # A commit then waits for no disk, and the log needs no shared memory, which network folders lack.
            database.executescript("PRAGMA locking_mode=EXCLUSIVE; PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL")
            database.executescript(_TABLES)
            return work(database)
