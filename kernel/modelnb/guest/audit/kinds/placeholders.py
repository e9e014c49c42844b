"""Numbers such as -9999, which stand for a missing value."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .. import wording
from ..queries import with_column
from ..watcher import Found, Table, Watcher

_NINES = [10**digits - 1 for digits in range(2, 10)]
_CODES = [*_NINES, *(-each for each in _NINES), 999.9, 9999.9, -99.9, -999.9, -999.25, -99.99, -888, -8888, -1, -9]
_SMALL_CODES = (-1, -9)
# With fewer distinct values, a column may be a scale that starts below zero.
_FEWEST_VALUES = 10


def install(watcher: Watcher) -> None:
    watcher.on_table(_check)


def _check(table: Table) -> Iterator[Found]:
    for name, values in table.result.items() if table.result.columns.is_unique else ():
        if values.dtype.kind in "iuf" and (codes := _codes_in(values)):
            count = int(values.isin(codes).sum())
            yield Found(
                "placeholder",
                f"{table.name} {name}",
                f"In {table.name}, {wording.column(name)} is {' or '.join(map(wording.value, codes))} in {count:,} of "
                f"{len(values):,} rows, far from its other values.",
                {"rows": len(values), "placeholders": count},
                f"the row {wording.value(values.index[values.isin(codes).to_numpy().argmax()])}",
                "With those as gaps",
                lambda name=name, codes=codes: _without(table.result, name, codes),  # type: ignore[misc]
            )


def _codes_in(values: Any) -> list[float]:
    is_code = values.isin(_CODES)
    if not is_code.any() or (others := values[~is_code].dropna()).empty:
        return []
    low, high = float(others.min()), float(others.max())
    # The spread of the middle, since one outlier would hide a code.
    spread = float(others.quantile(0.95) - others.quantile(0.05))
    found = []
    for code in sorted(map(float, values[is_code].unique())):
        if code in _SMALL_CODES:
            is_apart = low >= 0 and (others.nunique() >= _FEWEST_VALUES or low - code > high - low)
        else:
            is_apart = code < 0 <= low or max(low - code, code - high) > max(spread, abs(code) / 2)
        found += [code] if is_apart else []
    return found


def _without(frame: Any, name: Any, codes: list[float]) -> Any:
    return with_column(frame, name, frame[name].mask(frame[name].isin(codes)))
