"""Dates as NumPy's days, and the periods that they lie in."""

from __future__ import annotations

import datetime
import re
import sys
from dataclasses import dataclass
from typing import Any

from . import frames

_ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d|$)")


@dataclass(frozen=True)
class Period:
    """A kind of period, which is so many `months` long, or else a week that begins on `weekday`, with Monday as 0."""

    name: str
    months: int = 0
    weekday: int = 0

    def numbers(self, days: Any) -> Any:
        """Return for each day the number of its period."""
        if self.months:
            return days.astype("datetime64[M]").astype("int64") // self.months
        # Day 0 is a Thursday.
        return (days.astype("int64") + 3 - self.weekday) // 7

    def starts(self, numbers: Any) -> Any:
        if self.months:
            return (numbers * self.months).astype("datetime64[M]").astype("datetime64[D]")
        return (numbers * 7 - 3 + self.weekday).astype("datetime64[D]")

    def label(self, start: Any) -> str:
        text = str(start)
        labels = {12: text[:4], 3: f"{text[:4]}Q{int(text[5:7]) // 3 + 1}", 1: text[:7]}
        return labels.get(self.months, f"from {text}")


WEEK, MONTH, QUARTER, YEAR = Period("week"), Period("month", 1), Period("quarter", 3), Period("year", 12)


def has_dates(values: Any) -> bool:
    """Return whether a column holds dates, or begins with text such as 2024-01-31."""
    if values.dtype.kind == "M" or str(values.dtype).startswith("period"):
        return True
    first = values.array[:3] if frames.is_text(values) else ()
    return any(isinstance(each, (str, datetime.date)) and _ISO_DATE.match(str(each)) for each in first)


def days_of(values: Any) -> Any:
    """Return the local day of each value of a column that has dates."""
    pandas = sys.modules["pandas"]
    if str(values.dtype).startswith("period"):
        values = values.dt.start_time
    elif values.dtype.kind != "M":
        codes, texts = pandas.factorize(values)
        if len(texts) > frames.SAMPLE_SIZE:
            # They have times too.
            codes, texts = pandas.factorize(values.astype(str).str[:10])
        texts = [str(each)[:10] for each in texts]
        dates = pandas.to_datetime(
            [each if _ISO_DATE.match(each) else None for each in texts] + [None], format="ISO8601", errors="coerce"
        )
        return dates.to_numpy().astype("datetime64[D]")[codes]
    elif str(values.dtype).startswith(("date32", "date64")):
        values = values.astype("timestamp[s][pyarrow]")
    elif values.dt.tz:
        values = values.dt.tz_localize(None)
    return values.to_numpy(dtype="datetime64[D]", na_value=sys.modules["numpy"].datetime64("NaT"))
