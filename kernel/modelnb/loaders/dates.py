"""Dates as spreadsheets spell them."""

import functools
import re
from collections.abc import Iterable, Mapping
from datetime import date

DAY_FIRST, MONTH_FIRST = "day first", "month first"
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MIDNIGHT = re.compile(r"[ T](0?0:00(:00(\.0+)?)?Z?|12:00(:00)? ?AM)$", re.IGNORECASE)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", re.IGNORECASE)
_PART = r"(\d{1,4}|[^\W\d]{3,9})(?:st|nd|rd|th)?"
_THREE_PARTS = re.compile(rf"{_PART}[-/., ]{{1,2}}{_PART}[-/., ]{{1,2}}(\d{{1,4}})")
_ISO = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)


def is_iso(text: str) -> bool:
    return bool(_ISO.fullmatch(text) and readings(text))


def is_datelike(text: str) -> bool:
    """Includes the count of days that a spreadsheet shows once a date has lost its format."""
    return bool(_THREE_PARTS.match(_bare(text)) or re.fullmatch(r"\d{5}([.,]\d+)?|\d{8}", text.strip()))


@functools.lru_cache(4096)
def readings(text: str) -> Mapping[str, date]:
    """The date that `text` spells, under each order of day and month that makes it one."""
    found = {}
    for order, (year, month, day) in _layouts(_bare(text)).items():
        try:
            found[order] = date(_year(year), _month(month), int(day))
        except ValueError:
            continue
    return found


def orders(texts: Iterable[str]) -> frozenset[str]:
    """The orders that some of `texts` can't be read without."""
    return frozenset(order for found in map(readings, set(texts)) if len(found) == 1 for order in found)


def read(text: str, known: frozenset[str]) -> date:
    """`known` is what `orders` found in the column. A ValueError says what is wrong and how to mend it."""
    found = readings(text)
    if not found:
        raise ValueError("can't be read as a day of the calendar. Write it as year-month-day, such as 2025-01-31")
    if len(set(found.values())) == 1:
        return next(iter(found.values()))
    if len(known) == 1:
        return found[min(known)]
    raise ValueError(f"could have the day or the month first. Write {found[DAY_FIRST]} or {found[MONTH_FIRST]}")


def _bare(text: str) -> str:
    return _MIDNIGHT.sub("", _WEEKDAY.sub("", text.strip()))


def _layouts(text: str) -> dict[str, tuple[str, str, str]]:
    match = _THREE_PARTS.fullmatch(text) or re.fullmatch(r"(\d{4})(\d\d)(\d\d)", text)
    # 24-01-31 may also begin with its year.
    if not match or re.fullmatch(r"\d\d-\d\d-\d\d", text):
        return {}
    first, second, third = match.groups()
    if first.isdigit() and len(first) == 4:
        only = first, second, third
    elif not first.isdigit():
        only = third, first, second
    elif not second.isdigit():
        only = third, second, first
    else:
        return {DAY_FIRST: (third, second, first), MONTH_FIRST: (third, first, second)}
    return dict.fromkeys((DAY_FIRST, MONTH_FIRST), only)


def _year(text: str) -> int:
    if len(text) not in (2, 4):
        raise ValueError(text)
    year = int(text)
    return year if len(text) == 4 else year + (2000 if year < 69 else 1900)


def _month(text: str) -> int:
    if text.isdigit():
        return int(text)
    return [name.startswith(text.lower()) for name in _MONTHS].index(True) + 1
