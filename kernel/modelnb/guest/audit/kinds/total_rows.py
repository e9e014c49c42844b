"""A row that is the total of the others, or rows that are their subtotals."""

from __future__ import annotations

import re
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

from .. import frames, wording
from ..subjects import Found, Table
from ..watcher import Watcher

_LABEL = re.compile(
    r"(?i)\b((sub)?total[es]?|sum|all|overall|world|both|combined|(zwischen)?summe|(ins)?gesamt|totaal|suma)\b"
)
_PLAIN_LABEL = re.compile(r"(?i)\W*(grand )?totals?\W*")
_LONGEST_LABEL = 40
# The rows may have been rounded after they were added up.
_TOLERANCE, _LABELLED_TOLERANCE, _NAMED_TOLERANCE = 1e-4, 1e-3, 1e-5
# Totals that no word marks are looked for within these limits.
_MOST_ROWS, _MOST_COLUMNS = 50_000, 10
_FEWEST_ROWS = 4


def install(watcher: Watcher) -> None:
    watcher.on_table(_check)


def _check(table: Table) -> Iterator[Found]:
    frame, numpy = table.result, sys.modules["numpy"]
    if len(frame) < _FEWEST_ROWS:
        return
    numbers = [each.to_numpy(dtype=float, na_value=0.0) for _, each in frame.items() if frames.is_number(each)]
    places = _labelled_totals(table, numbers) or _single_total(frame, numbers) or _named_totals(table, numbers)
    if not places:
        return
    if len(places) == 1:
        what, counts = f"row {places[0] + 1:,} of {len(frame):,} is the total", {"row": places[0] + 1}
    else:
        what, counts = f"{len(places):,} of {len(frame):,} rows are totals", {"totals": len(places)}
    yield Found(
        "total-row",
        table.name,
        [],
        f"In {table.name}, {what} of the others.",
        {"rows": len(frame), **counts},
        wording.row(frame, places[0]),
        "Without that row" if len(places) == 1 else "Without those rows",
        lambda: frames.without_rows(frame, numpy.array(places)),
    )


def _labelled_totals(table: Table, numbers: list[Any]) -> list[int]:
    """Return the rows that one column calls totals, if they add up to the others once for each level of totals."""
    for name, counts in table.texts.items():
        labels = [text for text in counts if len(text) <= _LONGEST_LABEL and _LABEL.search(text)]
        # A name such as "All Saints" may stand beside the label.
        for chosen in (labels, *([each] for each in labels[:5] if len(labels) > 1)) if labels else ():
            is_total = table.result[name].isin(chosen).to_numpy(dtype=bool)
            if is_total.mean() < 0.5 and any(_add_up(each[is_total].sum(), each[~is_total].sum()) for each in numbers):
                return list(map(int, is_total.nonzero()[0]))
    return []


def _named_totals(table: Table, numbers: list[Any]) -> list[int]:
    """Return the rows of a category that adds up to all the others, as a continent does among its countries."""
    for name, counts in table.texts.items():
        labels = table.result[name]
        for values in numbers[:_MOST_COLUMNS] if len(labels) <= _MOST_ROWS else ():
            # The largest number is then one of the totals.
            label, total = labels.iloc[values.argmax()], values.sum()
            if isinstance(label, str) and 1 < counts[label] <= len(values) / _FEWEST_ROWS:
                is_total = labels.isin([label]).to_numpy(dtype=bool)
                # Small whole numbers agree by chance.
                is_varied = total > 1 / _TOLERANCE or (values % 1).any()
                if is_varied and abs(2 * values[is_total].sum() - total) < _NAMED_TOLERANCE * total:
                    return list(map(int, is_total.nonzero()[0]))
    return []


def _add_up(totals: float, others: float) -> bool:
    return others != 0 and any(
        abs(totals - levels * others) <= _LABELLED_TOLERANCE * abs(totals) for levels in (1, 2, 3)
    )


def _single_total(frame: Any, numbers: list[Any]) -> list[int]:
    agreeing: Counter[int] = Counter()
    for values in numbers:
        half = values.sum() / 2
        margin = abs(half) * _TOLERANCE / 2
        if half and values.min() - margin <= half <= values.max() + margin and (values != 0).sum() >= _FEWEST_ROWS:
            agreeing.update(map(int, (abs(values - half) <= margin).nonzero()[0][:10]))
    for place, columns in agreeing.items():
        # In a short table, one number can be the sum of the others by chance.
        if columns > 1 or _has_label(frame, place, _LABEL.search) or (len(frame) > 20 and place in (0, len(frame) - 1)):
            return [place]
    # Its numbers may still be text, or be of more rows than the table has.
    ends = [each for each in (len(frame) - 1, 0) if _has_label(frame, each, _PLAIN_LABEL.fullmatch)][:1]
    near = [each for end in ends for each in range(max(end - 30, 0), min(end + 31, len(frame))) if each != end]
    return [] if any(_has_label(frame, each, _PLAIN_LABEL.fullmatch) for each in near) else ends


def _has_label(frame: Any, place: int, matches: Any) -> bool:
    return any(isinstance(cell, str) and matches(cell) for cell in (frame.index[place], *frame.iloc[place]))
