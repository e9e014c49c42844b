"""Bringing an index in line with its folder. Each page is committed alone, so that no work is lost."""

import sqlite3
import time
from pathlib import Path, PurePath

from .decoding import Unreadable
from .folder import listing_of
from .passages import Passage
from .reading import read
from .storage import Unfinished
from .words import indexed

# Once may have been the user's interrupt.
_MOST_TRIES = 2


def refresh(database: sqlite3.Connection, root: Path, deadline: float) -> dict[str, str]:
    """Returns why files are not searched, or not in full. Raises Unfinished, after at least one step forward."""
    listing = listing_of(root)
    _follow(database, listing.stamps)
    waiting = [file for (file,) in database.execute("SELECT file FROM files WHERE NOT finished ORDER BY file")]
    for done, file in enumerate(waiting):
        try:
            if (done and time.monotonic() > deadline) or not _index(database, root, file, deadline):
                raise Unfinished(f"{len(listing.stamps) - len(waiting) + done:,} of {len(listing.stamps):,} files done")
        except Unreadable as problem:
            _set(database, file, finished=True, problem=str(problem))
        except OSError as error:
            # It may pass, so the next call tries again.
            _set(database, file, tries=0)
            listing.problems[file] = f"can't be read ({error.strerror})"
    return listing.problems | dict(database.execute("SELECT file, problem FROM files WHERE problem IS NOT NULL"))


def _follow(database: sqlite3.Connection, stamps: dict[str, str]) -> None:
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


def _index(database: sqlite3.Connection, root: Path, file: str, deadline: float) -> bool:
    """Whether the file was finished. `tries` counts the processes that died at its next page."""
    state = database.execute("SELECT next_page, tries, lost_pages FROM files WHERE file = ?", [file])
    start, tries, lost = state.fetchone()
    if tries >= _MOST_TRIES:
        raise Unreadable("takes too long to read" + (f" from page {start + 1} on" if start else ""))
    _set(database, file, tries=tries + 1)
    document = read(root, PurePath(file))
    for page in range(start, document.pages):
        if page > start and time.monotonic() > deadline:
            _set(database, file, tries=0)
            return False
        passages = document.page(page)
        lost += f" {page + 1}" if passages is None else ""
        _add(database, file, passages or [])
        _set(database, file, next_page=page + 1, tries=1, lost_pages=lost)
    _set(database, file, finished=True, problem=_loss(lost.split(), document.pages))
    return True


def _add(database: sqlite3.Connection, file: str, passages: list[Passage]) -> None:
    name = indexed(str(PurePath(file).with_suffix("")))
    for passage in passages:
        row = database.execute("INSERT INTO passages VALUES (NULL, ?, ?, ?, ?)", [file, *passage]).lastrowid
        words = [row, f"{name} {indexed(passage.heading)}", indexed(passage.text)]
        database.execute("INSERT INTO words (rowid, title, body) VALUES (?, ?, ?)", words)


def _set(database: sqlite3.Connection, file: str, **columns: object) -> None:
    """Commits, together with the passages that were added before."""
    with database:
        assignments = ", ".join(f"{column} = ?" for column in columns)
        database.execute(f"UPDATE files SET {assignments} WHERE file = ?", [*columns.values(), file])


def _loss(lost: list[str], pages: int) -> str | None:
    if not lost:
        return None
    which = ", ".join(lost[:5]) + (f" and {len(lost) - 5} more" if lost[5:] else "")
    where = "" if len(lost) == pages else f" on page{'s' * (len(lost) > 1)} {which}"
    return f"has no readable text{where} (scanned or damaged)"
