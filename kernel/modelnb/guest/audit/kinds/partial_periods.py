"""A first or last period that is only partly there, in a grouping with whole ones."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any, Callable

from ..queries import Query, arguments_of, text_of, walk
from ..watcher import Call, Found, Watcher

_PERIODS = {"Y": "year", "Q": "quarter", "M": "month", "W": "week"}
# The names of pandas' frequencies that are those periods, in its versions 2 and 3.
_RULES = {
    **dict.fromkeys(("YE-DEC", "YS-JAN", "A-DEC", "AS-JAN"), "Y"),
    **dict.fromkeys(("QE-DEC", "QS-JAN", "Q-DEC"), "Q"),
    **dict.fromkeys(("ME", "MS", "M"), "M"),
    "W-SUN": "W",
}
_SQL_FORMATS = {"%Y": "Y", "%Y-%m": "M", "%Y%m": "M"}
# A period lacks too little to matter unless this share of its days is missing at one end.
_LEAST_MISSING = 0.2


def install(watcher: Watcher) -> None:
    for owner in ("DataFrame", "Series"):
        watcher.on_call(f"pandas:{owner}.groupby", _check_groups)
        watcher.on_call(f"pandas:{owner}.resample", _check_resampling)
    watcher.on_query(_check_query)


def _check_groups(call: Call) -> Iterator[Found]:
    table, by, pandas = call.given["self"], call.given.get("by"), sys.modules["pandas"]
    keys = by if isinstance(by, list) else [by]
    if not _dates_in(table):
        return

    def on_rows(rows: Any) -> Any:
        return call.again(self=table[rows])

    if all(isinstance(key, (str, pandas.Series, pandas.Grouper)) for key in keys):
        for key in keys:
            if not isinstance(key, pandas.Grouper):
                yield from _check(table, table.groupby(key).ngroup(), on_rows)
            elif key.freq is not None and key.level is None:
                yield from _check_rule(table, key.key, key.freq, on_rows)
    elif isinstance(by, pandas.Index):
        yield from _check(table, call.result.ngroup(), lambda rows: call.again(self=table[rows], by=by[rows]))


def _check_resampling(call: Call) -> Iterator[Found]:
    table = call.given["self"]
    if call.given.get("level") is None:
        yield from _check_rule(
            table, call.given.get("on"), call.given["rule"], lambda rows: call.again(self=table[rows])
        )


def _check_rule(table: Any, column: Any, rule: Any, on_rows: Callable[[Any], Any]) -> Iterator[Found]:
    """Check a grouping by a frequency, such as "MS", of a column or else of the index."""
    dates = table.index.to_series() if column is None else table[column]
    offset = sys.modules["pandas"].tseries.frequencies.to_offset(rule)
    if dates.dtype.kind == "M" and offset.n == 1 and (code := _RULES.get(offset.name)):
        yield from _found(_local(dates), code, on_rows)


def _check(table: Any, groups: Any, on_rows: Callable[[Any], Any]) -> Iterator[Found]:
    """However the keys were made, the groups are periods if they split the rows as those do."""
    pandas = sys.modules["pandas"]
    for dates in _dates_in(table):
        for code in _PERIODS:
            pairs = pandas.DataFrame({"period": dates.dt.to_period(code), "group": groups.to_numpy()}).dropna()
            if 1 < pairs["group"].nunique() == pairs["period"].nunique() == len(pairs.drop_duplicates()):
                yield from _found(dates, code, on_rows)
                return


def _check_query(query: Query) -> Iterator[Found]:
    for select in query.nodes(type="SELECT_NODE"):
        if not select["group_expressions"] and select["aggregate_handling"] != "FORCE_AGGREGATES":
            continue
        for function in walk([select["select_list"], select["group_expressions"]]):
            arguments = arguments_of(function) if "function_name" in function else []
            words = [function.get("function_name"), *map(text_of, arguments)]
            codes = {**{name: code for code, name in _PERIODS.items()}, **_SQL_FORMATS}
            code = next((codes[word] for word in words if isinstance(word, str) and word in codes), None)
            for column in filter(None, (query.column(node) for node in walk(arguments))) if code else ():
                dates = _local(sys.modules["pandas"].to_datetime(column.values, errors="coerce"))
                yield from _found(dates, str(code), lambda rows, at=column: query.with_table(at.table, at.frame[rows]))  # type: ignore[misc]


def _dates_in(table: Any) -> list[Any]:
    columns = [values for _, values in table.items() if values.dtype.kind == "M"] if table.ndim == 2 else []
    if table.index.dtype.kind == "M":
        columns.append(table.index.to_series())
    return list(map(_local, columns))


def _local(dates: Any) -> Any:
    return dates.dt.tz_localize(None).reset_index(drop=True)


def _found(dates: Any, code: str, on_rows: Callable[[Any], Any]) -> Iterator[Found]:
    days, periods = dates.dt.normalize(), dates.dt.to_period(code)
    spans = days.groupby(periods).agg(["min", "max"])
    if len(spans) < 2:
        return
    starts, ends = spans.index.start_time, spans.index.end_time.normalize()
    lengths = (ends - starts).days + 1
    missing = {0: (spans["min"] - starts).dt.days.to_numpy(), -1: (ends - spans["max"]).dt.days.to_numpy()}
    for place, lacking in missing.items():
        # Sparse dates leave days out in every period.
        usual = max(lacking[1:] if place == 0 else lacking[:-1])
        if lacking[place] > max(_LEAST_MISSING * lengths[place], 2 * usual):
            period, name = spans.index[place], _PERIODS[code]
            first, last = (spans[end].iloc[place].date() for end in ("min", "max"))
            yield Found(
                "partial-period",
                f"{name} {period}",
                f"The {name} {period} lacks {lacking[place]} of its {lengths[place]} days, unlike the others.",
                {"days": int(lengths[place]), "missing": int(lacking[place])},
                f"its dates run from {first} to {last}",
                f"Without that {name}",
                lambda period=period: on_rows((periods != period).to_numpy()),  # type: ignore[misc]
            )
