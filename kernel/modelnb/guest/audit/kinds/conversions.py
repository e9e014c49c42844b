"""Values that a conversion turns into gaps."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any, Callable

from .. import wording
from ..queries import Query
from ..watcher import Call, Found, Watcher

_WORDS_FOR_GAPS = r"(?i)\W*|n\W?a\W?|nan|nat|nd|null|none|nil|missing|unknown|undefined|not available|tbd|#\w+\W?"
# Such as "$1,200", "12 kg" and "7 %". A comma before other than three digits may be a decimal mark.
_DRESSED_NUMBER = r"^\s*([-+]?)\s*[$€£¥]?\s*((?:\d{1,3}(?:[, ]\d{3})+|\d+)(?:\.\d+)?)\s*(?:[%*$€£]|[A-Za-z]{2,4})?\s*$"


def install(watcher: Watcher) -> None:
    watcher.on_call("pandas:to_numeric", _check_numbers, indirect=True)
    watcher.on_call("pandas:to_datetime", _check_dates, indirect=True)
    watcher.on_call("pandas:Series.map", _check_map)
    watcher.on_call("pandas:cut", _check_bins)
    watcher.on_query(_check_casts)


def _check_numbers(call: Call) -> Iterator[Found]:
    values, result = call.given["arg"], call.result
    if call.given.get("errors") == "coerce" and _is_series(values) and (lost := _lost(values, result)).any():
        mended = result.astype(float).mask(lost, _as_numbers(values))
        yield _found("to numbers", values, lost, "With those values read as numbers", mended, lambda: mended)


def _check_dates(call: Call) -> Iterator[Found]:
    values, result = call.given["arg"], call.result
    if call.given.get("errors") == "coerce" and _is_series(values) and (lost := _lost(values, result)).any():
        mended = result.mask(lost, call.again(arg=values.where(lost), format="mixed"))
        yield _found(
            "to dates", values, lost, "With each of those dates read in its own format", mended, lambda: mended
        )


def _check_map(call: Call) -> Iterator[Found]:
    values, mapping = list(call.given.values())[:2]
    if not isinstance(mapping, Mapping) and not _is_series(mapping):
        return
    lost = _lost(values, call.result) & ~values.isin(list(mapping.keys()))
    # A mapping that leaves out most values is a filter.
    if 0 < lost.mean() < 0.5:
        loose = {str(key).strip().lower(): value for key, value in mapping.items()}
        mended = call.result.mask(lost, values.astype(str).str.strip().str.lower().map(loose))
        yield _found("by a mapping", values, lost, "With case and spaces ignored", mended, lambda: mended)


def _check_bins(call: Call) -> Iterator[Found]:
    values, bins = call.given["x"], call.given["bins"]
    if not _is_series(values) or not _is_series(call.result) or not isinstance(bins, (list, tuple, range)):
        return
    if (lost := _lost(values, call.result)).any():
        mended, classes = call.result.copy(), call.result.cat.categories
        mended[lost & (values <= bins[0])] = classes[0]
        mended[lost & (values >= bins[-1])] = classes[-1]
        yield _found("to bins", values, lost, "With those values in the outer bins", mended, lambda: mended)


def _check_casts(query: Query) -> Iterator[Found]:
    for cast in query.nodes(try_cast=True):
        column = query.column(cast["child"])
        # DuckDB's versions keep the type under different keys.
        kind = str(cast.get("type_expr") or cast.get("cast_type")).upper()
        if column is None or not re.search("DOUBLE|INTEGER|INT'|DECIMAL|FLOAT", kind):
            continue
        values = column.values
        result = sys.modules["pandas"].to_numeric(values, errors="coerce")
        if (lost := _lost(values, result)).any():
            mended = result.astype(float).mask(lost, _as_numbers(values))
            frame = column.with_values(mended)
            yield _found(
                "to numbers",
                values,
                lost,
                "With those values read as numbers",
                mended,
                lambda table=column.table, frame=frame: query.with_table(table, frame),  # type: ignore[misc]
            )


def _found(how: str, values: Any, lost: Any, reading: str, mended: Any, other_result: Callable[[], Any]) -> Found:
    name = wording.column(values.name)
    return Found(
        "converted-to-gaps",
        f"{name} {how}",
        f"Converting {name} {how} turns {lost.sum():,} of {len(values):,} values into gaps.",
        {"rows": len(values), "lost": int(lost.sum())},
        wording.value(values[lost].iloc[0]),
        reading,
        other_result if mended[lost].notna().any() else None,
    )


def _is_series(value: object) -> bool:
    return isinstance(value, sys.modules["pandas"].Series)


def _lost(values: Any, result: Any) -> Any:
    """Return which values are gaps now, and neither were nor said that they are."""
    lost = (values.notna() & result.isna()).copy()
    lost[lost.to_numpy().copy()] = ~values[lost].astype(str).str.strip().str.fullmatch(_WORDS_FOR_GAPS).to_numpy(bool)
    return lost


def _as_numbers(values: Any) -> Any:
    parts = values.astype(str).str.extract(_DRESSED_NUMBER)
    return (parts[0] + parts[1].str.replace(r"[, ]", "", regex=True)).astype(float)
