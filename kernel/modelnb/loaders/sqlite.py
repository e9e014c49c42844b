"""Reading SQLite databases, which are opened read-only."""

import contextlib
import itertools
import sqlite3
import time
from pathlib import Path

from .columns import Column, tagged
from .inference import convert_typed
from .reading import FRAME, PATH, Part, Table, empty, first_tables, invalid, python, quote_names, sql_name

MAX_CELLS = 5_000_000
_SECONDS = 60
_CELL_BYTES = 100


def part(path: Path, head: bytes) -> Part:
    log = Path(f"{path}-wal")
    if log.exists() and log.stat().st_size:
        raise invalid(f"{path} has changes that are only in {log.name}. Close the program that uses it, and try again.")
    # In write-ahead mode even a reader creates files beside the database, unless it is told that nothing changes.
    options = "?mode=ro&immutable=1" if head[18:19] == b"\2" else "?mode=ro"
    try:
        with contextlib.closing(sqlite3.connect(path.resolve().as_uri() + options, uri=True)) as database:
            _limit(database)
            return _part(path, database, options)
    except sqlite3.Error as error:
        why = getattr(error, "sqlite_errorname", "its text is not UTF-8")
        raise invalid(f"{path} is damaged, locked or too slow to read ({why}). Export its tables again.") from None


def _limit(database: sqlite3.Connection) -> None:
    """Bound the time and memory that an untrusted database can take."""
    deadline = time.monotonic() + _SECONDS
    database.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
    database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 50_000_000)
    database.execute("PRAGMA trusted_schema = OFF")
    database.execute("PRAGMA cell_size_check = ON")


def _part(path: Path, database: sqlite3.Connection, options: str) -> Part:
    entries = database.execute(
        "SELECT name, rootpage > 0 FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
    ).fetchall()
    found = Part()
    # A view is a program, which the host doesn't run.
    if views := [name for name, stored in entries if not stored]:
        found.notes.append(f"Views and virtual tables are not loaded; query them with sqlite3: {quote_names(*views)}.")
    counts = {
        name: database.execute(f"SELECT count(*) FROM {sql_name(name)}").fetchone()[0]
        for name, stored in entries
        if stored
    }
    if not any(counts.values()):
        raise empty(path, "has no table with rows")
    names = first_tables(sorted(counts, key=lambda name: not counts[name]), found.notes)
    found.tables = [_table(database, name, counts[name], options) for name in names]
    return found


def _table(database: sqlite3.Connection, name: str, rows: int, options: str) -> Table:
    query = f"SELECT * FROM {sql_name(name)}"
    cursor = database.execute(query)
    columns = [Column(each[0]) for each in cursor.description]
    statements: list[str] = []
    notes = ["The table is too large to examine: dates may be left as text."]
    if rows * len(columns) <= MAX_CELLS:
        while batch := [[tagged(value)[:200] for value in row] for row in itertools.islice(cursor, 1000)]:
            for column, values in zip(columns, zip(*batch, strict=True), strict=True):
                column.add(values)
        statements, notes = convert_typed(columns)

    def code(query: str) -> list[str]:
        connect = f'sqlite3.connect(Path({PATH}).resolve().as_uri() + "{options}", uri=True)'
        read = f"    {FRAME} = pd.read_sql_query({python(query)}, _database)"
        return [f"with closing({connect}) as _database:", read, *statements]

    def sample(size: int, seed: int) -> list[str]:
        return code(f"{query} ORDER BY (row_number() OVER () + {seed}) * 2654435761 % 4294967296 LIMIT {size}")

    imports = ("import sqlite3", "from contextlib import closing", "from pathlib import Path")
    memory = rows * len(columns) * _CELL_BYTES
    return Table(code(query), notes, name, f"table {quote_names(name)}", len(columns), memory, "", sample, imports)
