"""Dates as people write them, with or without times.

`readings` is the one rule for what a text can mean. Where a column leaves several meanings, `conversion` chooses one
for a data file and says so in a note, and `read` refuses the value of a grid.
"""

import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time
from typing import NamedTuple

from .conversions import ISO, Conversion, left_as_text

DAY_FIRST, MONTH_FIRST, YEAR_FIRST = _ORDERS = ("day first", "month first", "year first")
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)? ?(?:Z|[-+]\d\d(?::?\d\d)?)?)?", re.ASCII)
_NAME = r"(?u:[^\W\d_]{3,9})"
# Three fields a, b and c, with x and y between them, and then z before a time.
_SPELLED = re.compile(
    r"(?P<weekday>(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<a>\d{{1,4}}|{_NAME})(?:st|nd|rd|th)?(?P<x>[-/.]|[.,]? )(?P<b>\d\d?|{_NAME})(?:st|nd|rd|th)?"
    r"(?P<y>[-/.]|[.,]? )(?P<c>\d{1,4})(?:(?P<z>,? |T)\d\d?:\d\d(?P<seconds>:\d\d)?(?P<fraction>\.\d{1,6})?"
    r"(?P<half> ?[ap]m)?(?P<zone> ?[-+]\d\d:?\d\d| UTC| GMT)?)?",
    re.IGNORECASE | re.ASCII,
)
# What strptime doesn't read: 1st, and Sept.
_EDITS = ((r"(\d)(st|nd|rd|th)", r"\1"), (r"(?i)\b(sep)t\b", r"\1"))
_NO_ONE_WAY = "not all of its dates can be read in one way"
_IN_UTC = "Times are converted to UTC: {}."


class Parsed(NamedTuple):
    moment: datetime
    format: str


@functools.lru_cache(4096)
def readings(text: str) -> Mapping[str, Parsed]:
    """Return what `text` means under each order of day, month and year that makes it a date."""
    if _ISO.fullmatch(text) or re.fullmatch(r"\d{8}", text, re.ASCII):
        with suppress(ValueError):
            return dict.fromkeys(_ORDERS, Parsed(datetime.fromisoformat(re.sub(r" (?=[-+Z])", "", text)), ISO))
    for old, new in _EDITS:
        text = re.sub(old, new, text)
    found = {}
    for order, format in _formats(text).items():
        with suppress(ValueError):
            found[order] = Parsed(datetime.strptime(text, format), format)
    # A short year in front is only ever a doubt: 45-10-12 is more likely a code than a date.
    return {} if found.keys() == {YEAR_FIRST} else found


def orders(texts: Iterable[str]) -> frozenset[str]:
    """Return the orders under which all dates among `texts` can be read."""
    return frozenset(_ORDERS).intersection(*(found for text in set(texts) if (found := readings(text.strip()))))


def is_iso_day(text: str) -> bool:
    return len(text) == 10 and bool(_ISO.fullmatch(text) and readings(text))


def is_surely_date(text: str) -> bool:
    """Return whether a cell of unknown type is a date, and not a version or a score such as 1.2.10."""
    if _ISO.fullmatch(text):
        return True
    if not (match := _spelled(text)):
        return False
    a, x, b, y, c = match.group("a", "x", "b", "y", "c")
    if (a + b).isdigit() and len(a) < 4 and (x != y or (len(c) < 4 and x != "/" and len(a + b) < 4)):
        return False
    return any(_fits_pandas(each.moment) for each in readings(text).values())


def may_be_date(text: str) -> bool:
    """Return whether `text` is meant as a date, if only as the count of days that a spreadsheet stores."""
    return bool(_SPELLED.match(text.strip()) or re.fullmatch(r"\d{5}([.,]\d+)?|\d{8}", text.strip()))


def read(text: str, known: frozenset[str]) -> date:
    """Return one day, given the `orders` of its column. A ValueError says what is wrong and how to fix it."""
    found = {
        order: each.moment.date() for order, each in readings(text.strip()).items() if each.moment.time() == time()
    }
    if not found:
        raise ValueError("can't be read as a day of the calendar. Write it as year-month-day, such as 2025-01-31")
    days = list(dict.fromkeys([day for order, day in found.items() if order in known] or found.values()))
    if len(days) > 1:
        raise ValueError(f"could mean more than one day. Write {' or '.join(map(str, days))}")
    return days[0]


def conversion(texts: Sequence[str], around: frozenset[str], separator: str) -> Conversion:
    """Return the conversion for a column of dates. `around` holds the orders that other columns prove."""
    if not all(map(readings, texts)):
        return left_as_text(_NO_ONE_WAY)
    moments = [each.moment for text in texts for each in readings(text).values()]
    if not all(map(_fits_pandas, moments)):
        return left_as_text("it has years outside 1678 to 2261")
    if all(map(_ISO.fullmatch, texts)):
        return _iso_conversion(moments)
    possible = orders(texts)
    formats = {order: {readings(text)[order].format for text in texts} for order in possible - {YEAR_FIRST}}
    if not formats:
        return left_as_text(_NO_ONE_WAY)
    order, note = _choose_order(formats, texts, around, separator)
    ordered = tuple(sorted(formats[order], key=lambda each: (each == ISO, each)))
    found = Conversion("date", ordered, unsure=note.startswith("Ambiguous"), notes=(note,) if note else ())
    if YEAR_FIRST in possible and any(each[YEAR_FIRST] != each[order] for each in map(readings, texts)):
        found.doubts += ("the dates in {} are read with the year last, but it could be first.",)
        found.notes += (f"Ambiguous: {found.doubts[0]}",)
    if any("%y" in each for each in formats[order]):
        if len(formats[order]) > 1:
            return left_as_text(_NO_ONE_WAY)
        found.notes += ("Years of two digits are read as 1969 to 2068: {}.",)
    if any(moment.tzinfo for moment in moments) or any("%Z" in each for each in formats[order]):
        found.utc = True
        found.notes += (_IN_UTC,)
    return found


def _choose_order(
    formats: dict[str, set[str]], texts: Sequence[str], around: frozenset[str], separator: str
) -> tuple[str, str]:
    """Return whether the day or the month is first, and a note if the column itself doesn't settle that."""
    if len(formats) == 1 or formats[DAY_FIRST] == formats[MONTH_FIRST]:
        return min(formats), ""
    if len(around) == 1:
        return min(around), f"Read {min(around)}, like the table's other dates: {{}}."
    monthly = len(texts) > 2 and all(re.match(r"0?1\D", text) for text in texts)
    european = separator == ";" or monthly or any("%d.%m" in each for each in formats[DAY_FIRST])
    order, other = (DAY_FIRST, MONTH_FIRST) if european else (MONTH_FIRST, DAY_FIRST)
    return order, f"Ambiguous: the dates in {{}} are read {order}, but could be {other}."


def _iso_conversion(moments: list[datetime]) -> Conversion:
    offsets = {moment.utcoffset() for moment in moments}
    if len(offsets) == 1:
        return Conversion("date", (ISO,))
    if None in offsets:
        return left_as_text("only some of its times have a time zone")
    return Conversion("date", (ISO,), utc=True, notes=(_IN_UTC,))


def _spelled(text: str) -> re.Match[str] | None:
    # SQL Server pads its fields, as in "Apr  3 2017  9:00AM". A space in a format stands for any number of them.
    return _SPELLED.fullmatch(re.sub(" +", " ", text))


def _fits_pandas(moment: datetime) -> bool:
    return 1677 < moment.year < 2262


def _formats(text: str) -> dict[str, str]:
    """Return the strptime format that `text` would have under each order."""
    if not (match := _spelled(text)):
        return {}
    weekday = re.sub(r"\w+", lambda name: "%a" if len(name[0]) == 3 else "%A", match["weekday"] or "")
    return {
        order: f"{weekday}{a}{match['x']}{b}{match['y']}{c}{_time_format(match)}"
        for order, (a, b, c) in _fields(match).items()
    }


def _fields(match: re.Match[str]) -> dict[str, tuple[str, str, str]]:
    a, b, c = match.group("a", "b", "c")
    year = "%Y" if len(c) == 4 else "%y"
    month_name = "%b" if len(a if a.isalpha() else b) == 3 else "%B"
    if a.isdigit() and len(a) == 4:
        return dict.fromkeys(_ORDERS, ("%Y", month_name if b.isalpha() else "%m", "%d"))
    if a.isalpha():
        return dict.fromkeys(_ORDERS, (month_name, "%d", year))
    if b.isalpha():
        return dict.fromkeys(_ORDERS, ("%d", month_name, year))
    fields = {DAY_FIRST: ("%d", "%m", year), MONTH_FIRST: ("%m", "%d", year)}
    if match["x"] == "-" and len(a) == len(b) == len(c):
        fields[YEAR_FIRST] = ("%y", "%m", "%d")
    return fields


def _time_format(match: re.Match[str]) -> str:
    if not match["z"]:
        return ""
    clock = "%I:%M" if match["half"] else "%H:%M"
    clock += ":%S" if match["seconds"] else ""
    clock += ".%f" if match["fraction"] else ""
    zone = re.sub(r"[-+].*", "%z", re.sub("[A-Za-z]+", "%Z", match["zone"] or ""))
    return match["z"] + clock + re.sub(r"\w+", "%p", match["half"] or "") + zone
