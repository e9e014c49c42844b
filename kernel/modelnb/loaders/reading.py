"""What examining a file gives: for each table, the code that loads it and what must be said about it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from modelnb.errors import InputError
from modelnb.notebook.parameters import literal

# Places in code for names that are chosen later. No name from a file can forge one: `literal` escapes them.
FRAME, PATH, DATABASE = "\x01", "\x02", "\x03"
MOST_TABLES = 40
_NAMED = 8


@dataclass
class Table:
    """`name` is that of its sheet, key or table. `memory` estimates its bytes in pandas.

    A table that doesn't fit uses `view`, an expression for a DuckDB relation, or else `sample`, which takes
    a number of rows and a seed and gives the code for those rows.
    """

    code: list[str]
    notes: list[str] = field(default_factory=list)
    name: str = ""
    origin: str = ""
    width: int = 20
    memory: int = 0
    view: str = ""
    sample: Callable[[int, int], list[str]] | None = None
    imports: tuple[str, ...] = ()


@dataclass(frozen=True)
class Probe:
    """For a format that takes a native engine: `code` leaves JSON in `found`, in the sandbox, and `tables` reads it."""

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
    parts: list[Part]
    notes: list[str] = field(default_factory=list)

    @property
    def packages(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(["pandas", *(name for part in self.parts for name in part.packages)]))

    @property
    def members(self) -> list[str]:
        return [part.member for part in self.parts if part.member]


def call(function: str, *positional: str, **arguments: object) -> str:
    parts = [*positional, *(f"{name}={spelled(value)}" for name, value in arguments.items())]
    line = ", ".join(parts)
    return f"{function}({line})" if len(line) < 90 else f"{function}(\n    " + ",\n    ".join(parts) + ",\n)"


def spelled(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(spelled, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{spelled(key)}: {spelled(each)}" for key, each in value.items()) + "}"
    return literal(value)


def pattern(regex: str) -> str:
    return f'r"{regex}"' if "\\" in regex and regex.isprintable() and '"' not in regex else literal(regex)


def named(names: Iterable[str]) -> str:
    """Names from a file, fit for a note: quoted, escaped and few."""
    names = list(names)
    more = f" and {len(names) - _NAMED} more" * (len(names) > _NAMED)
    return ", ".join(repr(name[:60]) for name in names[:_NAMED]) + more


def sql_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def sql_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def first_tables(names: Sequence[str], notes: list[str]) -> Sequence[str]:
    if left := names[MOST_TABLES:]:
        notes.append(f"Only the first {MOST_TABLES} tables are loaded. Left out: {named(left)}.")
    return names[:MOST_TABLES]


def invalid(message: str) -> InputError:
    return InputError("data-invalid", message)


def empty(label: object, why: str = "is empty") -> InputError:
    return InputError("data-empty", f"{label} {why}. Name a file that holds a table.")
