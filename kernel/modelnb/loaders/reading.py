"""The result of examining data files: for each table, the code that loads it and the notes about it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from modelnb.errors import InputError

# Placeholders in code for names that are chosen later. No name from a file can forge one: `literal` escapes them.
FRAME, PATH, DATABASE = "\x01", "\x02", "\x03"
MAX_TABLES = 40
_MAX_NAMES = 8
Item = TypeVar("Item")


@dataclass
class Table:
    code: list[str]
    notes: list[str] = field(default_factory=list)
    # The name of its sheet, key or database table, and the words for that in a note.
    name: str = ""
    origin: str = ""
    width: int = 20
    # An estimate of its bytes in pandas.
    memory: int = 0
    # For a table that doesn't fit in memory: an expression for a DuckDB relation,
    # or else a function from a number of rows and a seed to the code for a sample.
    view: str = ""
    sample: Callable[[int, int], list[str]] | None = None
    imports: tuple[str, ...] = ()


@dataclass(frozen=True)
class Probe:
    """Examines a file in the sandbox: `code` leaves JSON in the variable `found`, and `tables` reads that."""

    code: str
    tables: Callable[[Any], list[Table]]


@dataclass
class Part:
    """One file. `member` is its name in the folder that was given, if any."""

    tables: list[Table] = field(default_factory=list)
    packages: tuple[str, ...] = ()
    notes: list[str] = field(default_factory=list)
    probe: Probe | None = None
    member: str = ""


@dataclass
class Reading:
    """All that one `--data` path holds."""

    parts: list[Part]
    notes: list[str] = field(default_factory=list)

    @property
    def packages(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(["pandas", *(name for part in self.parts for name in part.packages)]))

    @property
    def members(self) -> list[str]:
        return [part.member for part in self.parts if part.member]


def quote_names(*names: str) -> str:
    """Return the first few names from a file, quoted and escaped for a note."""
    shown = ", ".join(repr(name[:60]) for name in names[:_MAX_NAMES])
    return shown if len(names) <= _MAX_NAMES else f"{shown} and {len(names) - _MAX_NAMES} more"


def first_tables(tables: Sequence[Item], notes: list[str], name: Callable[[Item], str] = str) -> Sequence[Item]:
    """Return the tables within the limit, and add a note that names the others."""
    if left := tables[MAX_TABLES:]:
        notes.append(f"Only the first {MAX_TABLES} tables are loaded. Left out: {quote_names(*map(name, left))}.")
    return tables[:MAX_TABLES]


def invalid(message: str) -> InputError:
    return InputError("data-invalid", message)


def empty(label: object, why: str = "is empty") -> InputError:
    return InputError("data-empty", f"{label} {why}. Name a file that holds a table.")
