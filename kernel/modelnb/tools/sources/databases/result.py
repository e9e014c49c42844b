"""Gathers rows into a table, and gives up as soon as they pass a limit."""

import time
from collections.abc import Sequence
from itertools import chain
from operator import length_hint
from typing import Any

import pyarrow as pa

from modelnb.tools.tool import ToolError

from .columns import Column
from .settings import Database

# Rows are fetched few at a time, since any may be huge, and converted many at a time, which is faster.
FETCH_ROWS = 64
_BATCH_ROWS = 8192
_BATCH_LENGTH = 2**20


class Result:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.columns: list[Column] = []
        self._deadline = time.monotonic() + database.timeout
        self._waiting: list[Sequence[object]] = []
        self._rows = self._size = self._length = 0

    def overdue(self) -> bool:
        return time.monotonic() >= self._deadline

    def add(self, rows: Sequence[Sequence[object]], nested: bool = False) -> None:
        """Add rows. `nested` ones are converted at once, since their size shows only then."""
        self._rows += len(rows)
        if self._rows > self.database.max_rows:
            raise ToolError(
                f"The query gives more than {self.database.max_rows:,} rows. Aggregate or filter in the query. "
                f"The user can raise max_rows under [databases.{self.database.name}]."
            )
        if self.overdue():
            raise timed_out(self.database)
        self._waiting += rows
        self._length += sum(map(length_hint, chain.from_iterable(rows)))
        if nested or len(self._waiting) >= _BATCH_ROWS or self._length >= _BATCH_LENGTH:
            self._convert()

    def read(self, cursor: Any) -> None:
        """Add all the rows of a DB-API cursor."""
        self.columns = self.columns or [Column(str(each[0])) for each in cursor.description]
        while rows := cursor.fetchmany(FETCH_ROWS):
            self.add(rows)

    def table(self) -> Any:
        self._convert()
        names = _distinct([column.name for column in self.columns])
        return pa.Table.from_arrays([column.finish() for column in self.columns], names)

    def _convert(self) -> None:
        if self._waiting:
            batches = zip(*self._waiting, strict=True)
            self._size += sum(column.add(values) for column, values in zip(self.columns, batches, strict=True))
        self._waiting, self._length = [], 0
        if self._size > self.database.size:
            raise too_large(self.database)


def timed_out(database: Database) -> ToolError:
    return ToolError(
        f"The query took more than {database.timeout:g} s and was stopped. Make it do less. "
        f"The user can raise timeout under [databases.{database.name}]."
    )


def too_large(database: Database) -> ToolError:
    return ToolError(
        f"The result is larger than {database.size:,} bytes. Select fewer columns or rows, or aggregate. "
        "The user can raise the setting tools.max_size."
    )


def _distinct(names: list[str]) -> list[str]:
    """Rename a second `id` to `id_2`, since with equal names `frame["id"]` would not be a Series."""
    taken = set(names)
    found: list[str] = []
    for name in names:
        number, unique = 1, name
        while unique in found or (number > 1 and unique in taken):
            number += 1
            unique = f"{name}_{number}"
        found.append(unique)
    return found
