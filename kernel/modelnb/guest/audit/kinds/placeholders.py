"""Values such as -9999, 1900-01-01 or "?", which stand for a missing one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Callable

from .. import frames, wording
from ..subjects import Call, Found, Table
from ..watcher import Watcher

_NINES = [10**digits - 1 for digits in range(2, 11)]
_LARGE_CODES = [*_NINES, 99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99, 999.25, 888, 8888, 998, 9998]
_SMALL_CODES = (-1, -9)
_CODES = frozenset({*_LARGE_CODES, *(-each for each in _LARGE_CODES), *_SMALL_CODES, -32768})
_DAYS = ("0001-01-01", "1753-01-01", "1899-12-30", "1899-12-31", "1900-01-01", "1970-01-01", "2099-12-31", "9999-12-31")
_TEXTS = frozenset({"?", "??", "n/a", "n.a.", "#n/a", "null", "(null)", "\\n", "-999", "-9999"})
# With fewer distinct values, a column may be a scale that starts below zero.
_FEWEST_VALUES = 10
_FAR = "far from its other values"


def install(watcher: Watcher) -> None:
    watcher.on_table(_check_table)
    for name in ("to_numeric", "to_datetime"):
        watcher.on_call(f"pandas:{name}", _check_conversion, indirect=True)


def _check_table(table: Table) -> Iterator[Found]:
    for name, values in frames.columns_of(table.result):
        codes = [text for text in table.texts.get(name, ()) if text.strip().lower() in _TEXTS]

        def put(mended: Any, name: Any = name) -> Any:
            return frames.with_column(table.result, name, mended)

        if codes and len(codes) < len(table.texts[name]):
            yield _found(f"In {table.name}, ", values, codes, "which is no value", put)
        elif codes := _codes_in(values):
            yield _found(f"In {table.name}, ", values, codes, _FAR, put)


def _check_conversion(call: Call) -> Iterator[Found]:
    """Check numbers and dates that were loaded as text."""
    given = call.given["arg"]
    if frames.is_series(given) and frames.is_text(given) and (codes := _codes_in(call.result)):
        yield _found("Once converted, ", call.result, codes, _FAR, lambda mended: mended)


def _found(where: str, values: Any, codes: list[Any], why: str, put: Callable[[Any], Any]) -> Found:
    is_code, name = values.isin(codes).to_numpy(dtype=bool), wording.column(values.name)
    written = list(map(wording.value, codes))
    listed = " or ".join(written)
    return Found(
        "placeholder",
        f"{where}{name}",
        [values.name],
        f"{where}{name} is {listed} in {is_code.sum():,} of {len(values):,} rows, {why}.",
        {"rows": len(values), "placeholders": int(is_code.sum())},
        f"the row {wording.value(values.index[is_code.argmax()])}",
        "With those as gaps",
        lambda: put(values.mask(is_code)),
        written,
    )


def _codes_in(values: Any) -> list[Any]:
    if values.dtype.kind not in "iufM" or not values.count():
        return []
    # A placeholder lies outside the other values, so most columns are cleared by their two ends.
    ends = values.min(), values.max()
    if values.dtype.kind == "M":
        return [end for end in ends if str(end).startswith(_DAYS) and _is_far_date(end, values[values != end].dropna())]
    if not _CODES.isdisjoint(map(float, ends)):
        return _far_numbers(values.dropna())
    return [0] if ends[0] == 0 and _has_false_zeros(frames.sample(values).dropna()) else []


def _is_far_date(day: Any, others: Any) -> bool:
    if others.nunique() < 2:
        return False
    first, last = others.min().year, others.max().year
    return bool(max(first - day.year, day.year - last) > max(5, (last - first) / 4))


def _far_numbers(values: Any) -> list[float]:
    is_code = values.isin(list(_CODES))
    if (others := values[~is_code]).empty:
        return []
    low, high, some = float(others.min()), float(others.max()), frames.sample(others)
    # The spread of the middle, since one outlier would hide a code.
    spread = float(some.quantile(0.95) - some.quantile(0.05))
    found = []
    for code, count in sorted(values[is_code].value_counts().items()):
        distance = max(low - code, code - high)
        if code in _SMALL_CODES:
            is_apart = low >= 0 and (some.nunique() >= _FEWEST_VALUES or distance > high - low)
        elif code > 0 and len(others) < _FEWEST_VALUES:
            # So few values say little about their range.
            is_apart = code > 10 * high
        else:
            # The far end of a measurement thins out, so a value that piles up there needs less distance.
            is_pile = count >= 3 and count > 2 * (others == (high if code > high else low)).sum()
            is_apart = code < 0 <= low or distance > max(spread, abs(code) / 2) / (4 if is_pile else 1)
        if is_apart:
            found.append(float(code))
    return found


def _has_false_zeros(values: Any) -> bool:
    """Return whether a few zeros lie below a measurement that otherwise comes nowhere near zero."""
    others = values[values != 0]
    is_measurement = 0.75 * len(values) < len(others) < len(values) and others.nunique() >= _FEWEST_VALUES
    return bool(is_measurement and others.min() > others.median() / 3)
