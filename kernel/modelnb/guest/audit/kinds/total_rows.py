"""A row that is the total of the others."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator

from .. import wording
from ..watcher import Found, Table, Watcher

_LABEL = re.compile(r"(?i)\b(total|totals|sum|all|overall|summe|gesamt|totaal|totale|suma)\b")
# The rows may have been rounded after they were added up.
_TOLERANCE = 1e-4
_FEWEST_ROWS = 4


def install(watcher: Watcher) -> None:
    watcher.on_table(_check)


def _check(table: Table) -> Iterator[Found]:
    frame, numpy = table.result, sys.modules["numpy"]
    numbers = frame.select_dtypes("number", exclude="timedelta").to_numpy(dtype=float, na_value=numpy.nan)
    others = numpy.nansum(numbers, axis=0) - numbers
    has_terms = numpy.count_nonzero(numpy.nan_to_num(numbers), axis=0) >= _FEWEST_ROWS
    agreeing = ((abs(numbers - others) <= _TOLERANCE * abs(numbers)) & (numbers != 0) & has_terms).sum(axis=1)
    for place in numpy.flatnonzero(agreeing):
        cells = [frame.index[place], *frame.iloc[place]]
        is_labelled = any(isinstance(cell, str) and _LABEL.search(cell) for cell in cells)
        # In a short table, one number can be the sum of the others by chance.
        if is_labelled or agreeing[place] > 1 or (len(frame) > 20 and place in (0, len(frame) - 1)):
            staying = numpy.arange(len(frame)) != place
            yield Found(
                "total-row",
                table.name,
                f"In {table.name}, row {place + 1:,} of {len(frame):,} is the total of the others.",
                {"rows": len(frame), "row": int(place) + 1},
                wording.row(frame, place),
                "Without that row",
                lambda staying=staying: frame[staying],  # type: ignore[misc]
            )
            return
