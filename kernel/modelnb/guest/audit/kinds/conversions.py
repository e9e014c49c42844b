"""Values that a conversion turns into gaps."""

from __future__ import annotations

import functools
import math
import re
import sys
from collections.abc import Iterator
from typing import Any, Callable

from .. import frames, wording
from ..queries import Query, Scope
from ..sql_tree import Node, arguments_of, expression, text_of
from ..subjects import Call, Found
from ..watcher import Watcher

_GAP = re.compile(
    r"(?i)\W*|0000-00-00.*|n\W?a\W?|nan|nat|nd|null|none|nil|missing|unknown|undefined|not available|tbd|#\w+\W?"
)
# Such as "$1,200", "12 kg", "(40)", "<5" and "7,5 %". A comma before other than three digits is a decimal mark.
_DRESSED_NUMBER = re.compile(
    r"[<>~≈=]*\s*(?P<sign>[-−(+]?)\s*(?:[$€£¥₹]|[A-Z]{3} )?\s*(?P<minus>-?)"
    r"(?P<whole>\d{1,3}(?:[,'\s]\d{3})+|\d{1,3}(?:\.\d{3})+(?=,)|\d+)(?:[.,](?P<part>\d+))?"
    r"\s*(?P<unit>[%*$€£+)]|°?[A-Za-z][A-Za-z/.]{0,7})?\s*(?:\([^\d()]*\)|\[\w+\])?"
)
_FACTORS = {"k": 1e3, "K": 1e3, "M": 1e6, "bn": 1e9, "B": 1e9}
# A time without a date would be read as one of today.
_DATE = re.compile(r"\d{4}|\d+[-/.]\d+[-/.]\d|\d\W*[A-Za-z]{3}\w*\W+\d")
_READINGS = {"numbers": "With those values read as numbers", "dates": "With each of those dates read in its own format"}
# A conversion that leaves out most values is a filter.
_MOST_LOST = 0.5
_MOST_TRIED = 100


def install(watcher: Watcher) -> None:
    watcher.on_call("pandas:to_numeric", _check_numbers, indirect=True)
    watcher.on_call("pandas:to_datetime", _check_dates, indirect=True)
    watcher.on_call("pandas:Series.map", _check_map)
    watcher.on_call("pandas:cut", _check_bins)
    watcher.on_query(_check_casts)


def _check_numbers(call: Call) -> Iterator[Found]:
    values, result = call.given["arg"], call.result
    if call.given.get("errors") == "coerce" and (lost := _lost(call, values, _is_value)) is not None:

        def mended() -> Any:
            return result.astype(float).mask(lost, _mapped(values, lost, _as_number).astype(float).to_numpy())

        yield from _found_in_text("numbers", values, lost, _as_number, mended)


def _check_dates(call: Call) -> Iterator[Found]:
    values, result = call.given["arg"], call.result
    if call.given.get("errors") == "coerce" and (lost := _lost(call, values, _is_value)) is not None:

        def mended() -> Any:
            # A format that was guessed from an ambiguous first date has also swapped the days and months that it read.
            if call.given.get("format") is None and call.again(dayfirst=True).count() == result.count() + lost.sum():
                return call.again(dayfirst=True)
            texts = _mapped(values, lost, lambda text: _as_date(text, day_first=call.given.get("dayfirst", False)))
            return result.mask(lost, call.again(arg=texts, format="ISO8601").array)

        yield from _found_in_text("dates", values, lost, _as_date, mended)


def _check_map(call: Call) -> Iterator[Found]:
    values, mapping, result = (*list(call.given.values())[:2], call.result)
    if not isinstance(mapping, dict) and not frames.is_series(mapping):
        return
    lost = _lost(call, values, lambda value: value not in mapping and not _GAP.fullmatch(str(value).strip()))
    if lost is None or lost.mean() >= _MOST_LOST:
        return
    loose = {str(key).strip().lower(): value for key, value in mapping.items()}
    mended = _mapped(values, lost, lambda value: loose.get(str(value).strip().lower()))
    if mended.notna().any():
        reading = "With case and spaces ignored"
    elif call.following[:1] in (["fillna"], ["dropna"], ["combine_first"]):
        return
    elif isinstance(usual := result.mode().iloc[0] if result.count() else "", str):
        reading, mended = "With those values left as they are", values.astype(str)
    else:
        reading, mended = "With the most frequent result for those values", mended.where(~lost, usual)
    yield _found(
        "by a mapping", values, lost, reading, lambda: result.astype(object).mask(lost, mended.array).infer_objects()
    )


def _check_bins(call: Call) -> Iterator[Found]:
    values, bins = call.given["x"], call.given["bins"]
    if not isinstance(bins, (list, tuple, range, sys.modules["numpy"].ndarray)):
        return
    if (lost := _lost(call, values, None)) is not None and frames.is_number(values) and lost.mean() < _MOST_LOST:
        low, high = math.nextafter(bins[0], bins[-1]), math.nextafter(bins[-1], bins[0])
        reading = "With those values in the outer bins"
        yield _found("to bins", values, lost, reading, lambda: call.again(x=values.astype(float).clip(low, high)))


def _check_casts(query: Query) -> Iterator[Found]:
    nodes = list(query.expressions())
    # The query looks for those values.
    sought = [node["children"][0] for node, _ in nodes if node.get("type") == "OPERATOR_IS_NULL"]
    for cast, scope in nodes:
        if not _is_trying(cast) or any(cast is each for each in sought):
            continue
        # DuckDB's versions keep the type under different keys.
        kind = str(cast.get("type_expr") or cast.get("cast_type")).upper()
        if not cast.get("try_cast"):
            text, layout = arguments_of(cast)[0], text_of(arguments_of(cast)[1])
            # pandas knows these parts of a format as DuckDB does.
            if layout and not re.search("%[^YymdbBHMS]", layout):
                yield from _check_cast(query, cast, text, scope, "dates", functools.partial(_in_layout, layout))
        elif re.search(r"'(DOUBLE|\w*INT(EGER)?|DECIMAL|NUMERIC|FLOAT|REAL)'", kind):
            yield from _check_cast(query, cast, cast["child"], scope, "numbers", _as_number)
        elif re.search(r"'(DATE|TIMESTAMP|DATETIME)'", kind):
            yield from _check_cast(query, cast, cast["child"], scope, "dates", _as_date)


def _is_trying(node: Node) -> bool:
    return bool(node.get("try_cast")) or node.get("function_name") == "try_strptime"


def _check_cast(query: Query, cast: Node, text: Node, scope: Scope, target: str, read: Any) -> Iterator[Found]:
    """`text` is the expression that is converted."""
    columns = query.columns(text, scope)
    if len(columns) != 1 or not frames.is_text(columns[0].values) or frames.is_nested(columns[0].values):
        return
    column = columns[0]
    failed = query.evaluate(expression("CASE WHEN y IS NULL THEN x END", x=text, y=cast), scope, column)
    if failed is None or not (odd := list(filter(_is_value, failed.dropna().unique()))):
        return
    # A condition on the converted value leaves out the very rows that were lost.
    kept = query.kept(column, ignoring=_is_trying)
    lost = failed.isin(odd).to_numpy(dtype=bool) & kept

    def mended() -> Any:
        texts = _mapped(failed, lost, lambda each: None if read(each) is None else str(read(each)))
        frame = frames.with_column(column.frame, column.name, column.values.astype(object).mask(lost, texts.array))
        if list(query.evaluate(text, scope, column, frame)[lost].dropna()) != list(texts.dropna()):
            raise ValueError("The query would change the mended texts before it converts them.")
        return query.with_table(column, frame)

    if lost.any():
        yield from _found_in_text(target, failed[kept], lost[kept], read, mended)


def _in_layout(layout: str, text: str) -> str | None:
    date = _as_date(text, day_first=layout.startswith("%d"))
    return date and sys.modules["pandas"].Timestamp(date).strftime(layout)


def _found_in_text(target: str, values: Any, lost: Any, read: Any, mended: Callable[[], Any]) -> Iterator[Found]:
    can_mend = any(read(each) is not None for each in values[lost].unique()[:_MOST_TRIED])
    if can_mend or lost.mean() < _MOST_LOST:
        yield _found(f"to {target}", values, lost, _READINGS[target], mended if can_mend else None)


def _found(how: str, values: Any, lost: Any, reading: str, other_result: Callable[[], Any] | None) -> Found:
    name = wording.column(values.name)
    return Found(
        "converted-to-gaps",
        f"{name} {how}",
        [values.name],
        f"Converting {name} {how} turns {lost.sum():,} of {len(values):,} values into gaps.",
        {"rows": len(values), "lost": int(lost.sum())},
        wording.value(values.iloc[lost.argmax()]),
        reading,
        other_result,
    )


def _lost(call: Call, values: Any, counts: Callable[[Any], object] | None) -> Any:
    """Return which values a call has made gaps of, among those that `counts`. Return None if there are none."""
    if not frames.is_series(values) or not frames.is_series(call.result) or not call.result.hasnans:
        return None
    if frames.is_nested(values):
        return None
    if call.following[:1] in (["isna"], ["notna"], ["isnull"], ["notnull"]):
        # The code looks for those values.
        return None
    lost = values.notna().to_numpy() & call.result.isna().to_numpy()
    if counts and lost.any():
        lost = lost & values.isin(list(filter(counts, values[lost].unique()))).to_numpy(dtype=bool)
    return lost if lost.any() else None


def _mapped(values: Any, lost: Any, read: Callable[[Any], Any]) -> Any:
    """Return what `read` makes of each lost value, and None for the others."""
    found = sys.modules["numpy"].full(len(values), None)
    found[lost] = list(map(functools.cache(read), values[lost]))
    return sys.modules["pandas"].Series(found, index=values.index, dtype=object)


def _is_value(text: object) -> bool:
    return isinstance(text, str) and not _GAP.fullmatch(text.strip())


def _as_number(text: str) -> float | None:
    if not (parts := _DRESSED_NUMBER.fullmatch(text.strip())):
        return None
    number = float(re.sub(r"\D", "", parts["whole"]) + "." + (parts["part"] or "0")) * _FACTORS.get(parts["unit"], 1)
    return -number if parts["minus"] or parts["sign"] not in ("", "+") else number


def _as_date(text: str, *, day_first: bool = False) -> str | None:
    pandas = sys.modules["pandas"]
    if not _DATE.search(text):
        return None
    day_first = (day_first or "." in text[:3]) and not text[:4].isdigit()
    date = pandas.to_datetime(text.strip(), errors="coerce", format="mixed", dayfirst=day_first)
    return None if date is pandas.NaT else str(date.tz_localize(None))
