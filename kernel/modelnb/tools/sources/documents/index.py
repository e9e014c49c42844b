"""A folder's SQLite index: where it is kept, and how it follows the folder. Each page is committed by itself."""

import contextlib
import os
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path, PurePath
from typing import TypeVar

import filelock

from modelnb.config import cache_folder
from modelnb.files import digest

from .folder import listing_of
from .passages import Passage
from .reading import read
from .text import Unreadable, reader_version
from .words import indexed

Result = TypeVar("Result")
# Raise this when the tables, the passages or their words change.
_FORMAT = 2
# The first death at a page may have been the user's interrupt.
_MOST_TRIES = 2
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
    """Time ran out, and what was done is kept. The message says how far the work is."""


class Storage:
    """Keeps an index in the cache, for one process at a time, or else in memory."""

    def __init__(self, documents: Path) -> None:
        self._folder = cache_folder() / "documents" / digest([str(documents), _FORMAT, reader_version()])[:32]
        self._memory: sqlite3.Connection | None = None

    def use(self, work: Callable[[sqlite3.Connection], Result], deadline: float) -> Result:
        """Run `work` on the index. It starts again on an empty one if this one is damaged or can't be written."""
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


def refresh(database: sqlite3.Connection, root: Path, deadline: float) -> dict[str, str]:
    """Update the index, and return why files are not searched in full. Raises Unfinished after some progress."""
    listing = listing_of(root)
    _sync_files(database, listing.stamps)
    waiting = [file for (file,) in database.execute("SELECT file FROM files WHERE NOT finished ORDER BY file")]
    for done, file in enumerate(waiting):
        try:
            if (done and time.monotonic() > deadline) or not _index_file(database, root, file, deadline):
                raise Unfinished(f"{len(listing.stamps) - len(waiting) + done:,} of {len(listing.stamps):,} files done")
        except Unreadable as problem:
            _commit(database, file, finished=True, problem=str(problem))
        except OSError as error:
            # It may pass, so the next call tries again.
            _commit(database, file, tries=0)
            listing.problems[file] = f"can't be read ({error.strerror})"
    return listing.problems | dict(database.execute("SELECT file, problem FROM files WHERE problem IS NOT NULL"))


def _sync_files(database: sqlite3.Connection, stamps: dict[str, str]) -> None:
    """Forget the files that changed or are gone, and list the new ones for indexing."""
    known = dict(database.execute("SELECT file, stamp FROM files"))
    for file in (file for file, stamp in known.items() if stamps.get(file) != stamp):
        with database:
            database.execute("DELETE FROM words WHERE rowid IN (SELECT id FROM passages WHERE file = ?)", [file])
            database.execute("DELETE FROM vectors WHERE id IN (SELECT id FROM passages WHERE file = ?)", [file])
            database.execute("DELETE FROM passages WHERE file = ?", [file])
            database.execute("DELETE FROM files WHERE file = ?", [file])
    with database:
        new = [(file, stamp) for file, stamp in stamps.items() if known.get(file) != stamp]
        database.executemany("INSERT INTO files (file, stamp) VALUES (?, ?)", new)


def _index_file(database: sqlite3.Connection, root: Path, file: str, deadline: float) -> bool:
    """Index a file's remaining pages, and return whether that was finished in time."""
    # `tries` counts the processes that died at the next page.
    state = database.execute("SELECT next_page, tries, lost_pages FROM files WHERE file = ?", [file])
    start, tries, lost = state.fetchone()
    if tries >= _MOST_TRIES:
        raise Unreadable("takes too long to read" + (f" from page {start + 1} on" if start else ""))
    _commit(database, file, tries=tries + 1)
    document = read(root, PurePath(file))
    for page in range(start, document.pages):
        if page > start and time.monotonic() > deadline:
            _commit(database, file, tries=0)
            return False
        passages = document.page(page)
        lost += f" {page + 1}" if passages is None else ""
        _add(database, file, passages or [])
        _commit(database, file, next_page=page + 1, tries=1, lost_pages=lost)
    _commit(database, file, finished=True, problem=_lost_pages_problem(lost.split(), document.pages))
    return True


def _add(database: sqlite3.Connection, file: str, passages: list[Passage]) -> None:
    name = indexed(str(PurePath(file).with_suffix("")))
    for passage in passages:
        row = database.execute("INSERT INTO passages VALUES (NULL, ?, ?, ?, ?)", [file, *passage]).lastrowid
        words = [row, f"{name} {indexed(passage.heading)}", indexed(passage.text)]
        database.execute("INSERT INTO words (rowid, title, body) VALUES (?, ?, ?)", words)


def _commit(database: sqlite3.Connection, file: str, **columns: object) -> None:
    """Update a file's state, and commit it together with the passages that were added before."""
    with database:
        assignments = ", ".join(f"{column} = ?" for column in columns)
        database.execute(f"UPDATE files SET {assignments} WHERE file = ?", [*columns.values(), file])


def _lost_pages_problem(lost: list[str], pages: int) -> str | None:
    if not lost:
        return None
    which = ", ".join(lost[:5]) + (f" and {len(lost) - 5} more" if lost[5:] else "")
    where = "" if len(lost) == pages else f" on {'pages' if len(lost) > 1 else 'page'} {which}"
    return f"has no readable text{where} (scanned or damaged)"
