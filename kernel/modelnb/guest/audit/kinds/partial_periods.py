"""A first or last period that is only partly there, in a grouping with whole ones."""

from __future__ import annotations

import functools
import sys
from collections import deque
from collections.abc import Collection, Iterator
from typing import Any, Callable

from .. import frames, periods
from ..periods import MONTH, QUARTER, WEEK, YEAR, Period
from ..queries import Column, Query, Scope
from ..sql_tree import Node, arguments_of, is_grouped, own_nodes, text_of
from ..subjects import Call, Found, Table
from ..watcher import Watcher

# The names of pandas' frequencies that are those periods, in its versions 2 and 3.
_RULES = {
    **dict.fromkeys(("YE-DEC", "YS-JAN", "A-DEC", "AS-JAN"), YEAR),
    **dict.fromkeys(("QE-DEC", "QS-JAN", "Q-DEC"), QUARTER),
    **dict.fromkeys(("ME", "MS", "M"), MONTH),
    **{
        f"W-{last}": Period("week", weekday=day)
        for day, last in enumerate(("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"))
    },
}
_SHORTEST_FIRST = (WEEK, Period("week", weekday=6), MONTH, QUARTER, YEAR)
# The functions, parts of dates and formats of SQL that give a period.
_SQL_WORDS = {
    **dict.fromkeys(("year", "%y"), YEAR),
    "quarter": QUARTER,
    **dict.fromkeys(("month", "monthname", "%y-%m", "%y%m", "%y/%m", "%y-%m-01", "%m", "%b", "%b %y"), MONTH),
    **dict.fromkeys(("week", "yearweek"), WEEK),
}
_SQL_LENGTHS = {"4": YEAR, "7": MONTH}
_TOTALS = frozenset({"sum", "size", "count", "count_star", "nunique", "len", "value_counts"})
_OTHER_SUMMARIES = frozenset({"mean", "avg", "median", "min", "max", "std", "first", "last", "quantile", "ohlc"})
# A period may lack this share of its days at one end, or one day.
_LEAST_MISSING = 0.1
_SAMPLE_SIZE, _MOST_REMEMBERED = 2000, 3

OnRows = Callable[[Any], Any]


def install(watcher: Watcher) -> None:
    groupings = _Groupings()
    for owner in ("DataFrame", "Series"):
        watcher.on_call(f"pandas:{owner}.groupby", groupings.check_groups)
        watcher.on_call(f"pandas:{owner}.resample", _check_resampling)
    for path in ("pivot_table", "DataFrame.pivot_table"):
        watcher.on_call(f"pandas:{path}", groupings.check_pivot)
    watcher.on_call("pandas:Series.value_counts", groupings.check_counts)
    watcher.on_call("pandas:to_datetime", groupings.note_conversion, indirect=True)
    watcher.on_table(groupings.note_table)
    watcher.on_query(_check_query)


class _Groupings:
    """Remembers the latest columns of dates, since a key may be made of one that the grouped table lacks."""

    def __init__(self) -> None:
        self._dates: deque[Any] = deque(maxlen=_MOST_REMEMBERED)

    def note_table(self, table: Table) -> Iterator[Found]:
        self._dates.extend([each.copy() for _, each in table.result.items() if each.dtype.kind == "M"][:1])
        yield from ()

    def note_conversion(self, call: Call) -> Iterator[Found]:
        if frames.is_series(call.result) and call.result.dtype.kind == "M":
            self._dates.append(call.result.copy())
        yield from ()

    def check_groups(self, call: Call) -> Iterator[Found]:
        table, keys = call.given["self"], frames.listed(call.given.get("by"))

        def on_rows(rows: Any) -> Any:
            by = [
                key[rows] if getattr(key, "shape", 0) == rows.shape and not frames.is_series(key) else key
                for key in keys
            ]
            return call.again(self=frames.rows_of(table, rows), by=by if isinstance(call.given["by"], list) else by[0])

        yield from self._check(table, keys, lambda: call.following, on_rows)

    def check_pivot(self, call: Call) -> Iterator[Found]:
        first = "self" if "self" in call.given else "data"
        table, summary = call.given[first], call.given.get("aggfunc", "mean")
        keys = [key for name in ("index", "columns") for key in frames.listed(call.given.get(name))]
        words = [
            getattr(each, "__name__", each)
            for each in (summary.values() if isinstance(summary, dict) else frames.listed(summary))
        ]
        yield from self._check(
            table, keys, lambda: list(map(str, words)), lambda rows: call.again(**{first: frames.rows_of(table, rows)})
        )

    def check_counts(self, call: Call) -> Iterator[Found]:
        values = call.given["self"]
        yield from self._check(values, [values], list, lambda rows: call.again(self=frames.rows_of(values, rows)))

    def _check(self, table: Any, keys: list[Any], words: Callable[[], list[str]], on_rows: OnRows) -> Iterator[Found]:
        for key in keys:
            if isinstance(key, sys.modules["pandas"].Grouper) and key.freq is not None:
                yield from _check_rule(table, key.key or key.level, key.freq, words(), on_rows)
                return
        others = [each for each in self._dates if len(each) == len(table) and each.index.equals(table.index)]
        if all_dates := [*_dates_in(table), *others]:
            values = [each for key in keys if (each := frames.key_values(table, key)) is not None]
            for dates in all_dates if values else ():
                if period := _period_of(values, dates):
                    yield from _found(dates, period, words(), on_rows)
                    return


def _check_resampling(call: Call) -> Iterator[Found]:
    table, given = call.given["self"], call.given
    if given.get("closed") is None:
        key = given.get("on") or given.get("level")
        yield from _check_rule(
            table, key, given["rule"], call.following, lambda rows: call.again(self=frames.rows_of(table, rows))
        )


def _check_rule(table: Any, key: Any, rule: Any, words: list[str], on_rows: OnRows) -> Iterator[Found]:
    """Check a grouping by a frequency, such as "MS", of a column or else of the index."""
    offset = sys.modules["pandas"].tseries.frequencies.to_offset(rule)
    if offset.n == 1 and (period := _RULES.get(getattr(offset, "rule_code", ""))):
        dates = table.index.to_series() if key is None else frames.key_values(table, key)
        if dates is not None and periods.has_dates(dates):
            yield from _found(dates, period, words, on_rows)


def _check_query(query: Query) -> Iterator[Found]:
    for select in filter(is_grouped, query.selects()):
        scope, summaries = Scope.of(select), _TOTALS | _OTHER_SUMMARIES
        keys = [item for item in select["select_list"] if summaries.isdisjoint(_functions_in(item))]
        keys += select["group_expressions"]
        if found := _named_period(query, keys, scope) or _period_in_columns(query, keys, scope):
            column, dates, period = found
            on_rows = functools.partial(_query_on_rows, query, column)
            yield from _found(dates, period, _functions_in(select["select_list"]), on_rows)


def _named_period(query: Query, keys: list[Node], scope: Scope) -> tuple[Column, Any, Period] | None:
    """Return a column, its table's dates, and the shortest period that a query's functions make of them."""
    named = []
    for function, inner in query.parts(keys, scope):
        if name := function.get("function_name"):
            texts = [str(text_of(each)).lower() for each in arguments_of(function)]
            period = next((_SQL_WORDS[word] for word in (name, *texts) if word in _SQL_WORDS), None)
            if name in ("substr", "substring", "left") and texts[1:-1] in ([], ["1"]):
                period = _SQL_LENGTHS.get(texts[-1])
            has_year = "trunc" in name or name in ("substr", "substring", "left", "yearweek") or "%y" in "".join(texts)
            columns = [each for each in query.columns(function, inner) if periods.has_dates(each.values)]
            named += [(period, columns[0], has_year or period is YEAR)] if period and columns else []
    if not named:
        return None
    period, column, _ = min(named, key=lambda each: each[0].months)
    dates = column.values[query.kept(column)]
    if not any(has_year for *_, has_year in named):
        # The months of several years are no periods.
        days = periods.days_of(frames.sample(dates).dropna())
        if len(set(YEAR.numbers(days))) > 1:
            return None
    return column, dates, period


def _period_in_columns(query: Query, keys: list[Node], scope: Scope) -> tuple[Column, Any, Period] | None:
    """Return a column, its table's dates, and the period that its columns among the keys stand for."""
    columns = list(filter(None, (query.column(key, scope) for key in keys)))
    for column in {each.table: each for each in columns}.values():
        for dates in _dates_in(column.frame):
            if period := _period_of([each.values for each in columns if each.table == column.table], dates):
                return column, dates[query.kept(column)], period
    return None


def _functions_in(tree: Any) -> list[str]:
    return [node["function_name"] for node in own_nodes(tree) if "function_name" in node]


def _query_on_rows(query: Query, column: Column, rows: Any) -> Any:
    """`rows` chooses among those that the query's conditions keep."""
    kept = query.kept(column)
    chosen = ~kept
    chosen[kept] = rows
    return query.with_table(column, frames.rows_of(column.frame, chosen))


def _dates_in(table: Any) -> list[Any]:
    """Return a table's dates: in its columns, in its index, and in a pair of columns for the year and the month."""
    found = [table.index.to_series()] if table.index.dtype.kind == "M" else []
    if table.ndim == 1:
        return found
    found += [each for _, each in frames.columns_of(table) if periods.has_dates(each)]
    names = {str(name).lower(): name for name in table.columns}
    if not found and table.columns.is_unique and {"year", "month"} <= names.keys():
        years, months = table[names["year"]].to_numpy(), table[names["month"]].to_numpy()
        if years.dtype.kind == months.dtype.kind == "i" and len(years) and 1700 < years.min() <= years.max() < 2200:
            first_days = ((years - 1970) * 12 + months - 1).astype("datetime64[M]").astype("datetime64[ns]")
            found.append(sys.modules["pandas"].Series(first_days, name=names["month"]))
    # Those with the most detail come first.
    return sorted(found, key=lambda each: each.dtype.kind != "M")[:_MOST_REMEMBERED]


def _period_of(keys: list[Any], dates: Any) -> Period | None:
    """However keys were made, they stand for periods if they split the rows as those do."""
    numpy, places = sys.modules["numpy"], frames.sample_places(len(dates), _SAMPLE_SIZE)
    days = periods.days_of(dates.take(places))
    known = ~numpy.isnat(days)
    codes = [sys.modules["pandas"].factorize(key.take(places[known]))[0] for key in keys]
    for period in _SHORTEST_FIRST:
        numbers, firsts, inverse = numpy.unique(period.numbers(days[known]), return_index=True, return_inverse=True)
        steady = [each[firsts] for each in codes if (each[firsts][inverse] == each).all()]
        if 1 < len(numbers) == len(set(zip(*steady))) and len(numbers) < known.sum():
            return period
    return None


def _found(dates: Any, period: Period, words: Collection[str], on_rows: OnRows) -> Iterator[Found]:
    """`words` tell what is computed for each period. A mean over part of one is fair, unless that lacks seasons."""
    if period is not YEAR and _TOTALS.isdisjoint(words) and not _OTHER_SUMMARIES.isdisjoint(words):
        return
    numpy, all_days = sys.modules["numpy"], periods.days_of(dates)
    days = numpy.sort(sys.modules["pandas"].unique(all_days.view("int64"))).view(all_days.dtype)
    days = days[~numpy.isnat(days)]
    numbers, places = numpy.unique(period.numbers(days), return_index=True)
    if len(numbers) < 2:
        return
    firsts, lasts = days[places], days[numpy.append(places[1:], len(days)) - 1]
    starts, stops = period.starts(numbers), period.starts(numbers + 1)
    for end, missing in ((0, (firsts - starts).astype(int)), (-1, (stops - lasts).astype(int) - 1)):
        length, others = int((stops - starts).astype(int)[end]), numpy.delete(missing, end)
        # Sparse dates leave days out in every period, and a few periods don't show how much that varies.
        variation = others.max() - (others.min() if len(others) >= 4 else 0)
        if missing[end] - others.max() > max(_LEAST_MISSING * length, 1, variation):
            name = f"{period.name} {period.label(starts[end])}"
            yield Found(
                "partial-period",
                name,
                [dates.name],
                f"The {name} lacks {missing[end]} of its {length} days, unlike the others.",
                {"days": length, "missing": int(missing[end])},
                f"its dates run from {firsts[end]} to {lasts[end]}",
                f"Without that {period.name}",
                lambda number=numbers[end]: on_rows(period.numbers(all_days) != number),  # type: ignore[misc]
            )
