"""The format of a column of dates, with or without times."""

import re
from collections.abc import Sequence
from datetime import datetime

from .recipes import ISO, Edit, Recipe

DAY_FIRST, MONTH_FIRST = "day first", "month first"
_ISO = re.compile(
    r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)? ?(?P<zone>Z|[-+]\d\d(?::?\d\d)?)?)?", re.ASCII
)
_SPELLED = re.compile(
    r"(?P<weekday>(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<a>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<x>[-/.]|[.,]? )(?P<b>\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?"
    r"(?P<y>[-/.]|[.,]? )(?P<c>\d{1,4})"
    r"(?:(?P<z>,? |T)\d\d?:\d\d(?P<s>:\d\d)?(?P<f>\.\d{1,6})?(?P<p> ?[ap]m)?(?P<zone> ?[-+]\d\d:?\d\d| UTC| GMT)?)?",
    re.IGNORECASE | re.ASCII,
)
_ORDINAL: Edit = (r"(\d)(st|nd|rd|th)", r"\1")
_LEFT = "Left as text, since not all of its dates can be read in one way: {}."


def looks_like(text: str) -> bool:
    return bool(_ISO.fullmatch(text) or _formats(text))


def orders(texts: Sequence[str]) -> dict[str, set[str]]:
    """For each order of day and month under which all of `texts` are dates, the formats that they have."""
    found: dict[str, set[str]] = {DAY_FIRST: set(), MONTH_FIRST: set()}
    for text in texts:
        formats = _formats(text)
        found = {order: known | {formats[order]} for order, known in found.items() if order in formats}
    return found


def recipe(texts: Sequence[str], around: frozenset[str], separator: str) -> Recipe:
    """For texts that all look like dates. `around` holds the orders that the table's other columns prove."""
    if all(_ISO.fullmatch(text) for text in texts):
        return _iso(texts)
    found = orders(texts)
    if not found:
        return Recipe("id", remarks=(_LEFT,))
    order, remarks = _order(found, texts, around, separator)
    formats = found[order]
    if all(re.match(r"\d\d-\d\d-\d\d(?!\d)", text) for text in texts):
        remarks += ("Ambiguous: the dates in {} are read with the year last, but it could be first.",)
    if any("%y" in each for each in formats):
        remarks += ("Years of two digits are read as 1969 to 2068: {}.",)
    edits = (_ORDINAL,) * any(re.search(_ORDINAL[0], text) for text in texts)
    if order == DAY_FIRST and len(formats) > 1 and not any("%y" in each for each in formats):
        # pandas' own `dayfirst` would also swap the dates that start with their year.
        edits += ((r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})", r"\3-\2-\1"),)
    elif len(formats) > 1 and any("%y" in each for each in formats):
        return Recipe("id", remarks=(_LEFT,))
    zoned = any("%z" in each or "%Z" in each for each in formats)
    remarks += ("Times are converted to UTC: {}.",) * zoned
    return Recipe("date", edits, min(formats) if len(formats) == 1 else "mixed", zoned, remarks)


def _order(
    found: dict[str, set[str]], texts: Sequence[str], around: frozenset[str], separator: str
) -> tuple[str, tuple[str, ...]]:
    if len(found) == 1 or found[DAY_FIRST] == found[MONTH_FIRST]:
        return min(found), ()
    if len(around) == 1:
        return min(around), (f"Read {min(around)}, like the table's other dates: {{}}.",)
    monthly = len(texts) > 2 and all(re.match(r"0?1\D", text) for text in texts)
    european = separator == ";" or monthly or any("%d.%m" in each for each in found[DAY_FIRST])
    order, other = (DAY_FIRST, MONTH_FIRST) if european else (MONTH_FIRST, DAY_FIRST)
    return order, (f"Ambiguous: the dates in {{}} are read {order}, but could be {other}.",)


def _iso(texts: Sequence[str]) -> Recipe:
    try:
        moments = [datetime.fromisoformat(re.sub(r" (?=[-+Z])", "", text)) for text in texts]
    except ValueError:
        return Recipe("id", remarks=(_LEFT,))
    if not all(map(_in_range, moments)):
        return Recipe("id", remarks=("Left as text, since it has years outside 1678 to 2261: {}.",))
    offsets = {moment.utcoffset() for moment in moments}
    if None in offsets and len(offsets) > 1:
        return Recipe("id", remarks=("Left as text, since only some of its times have a time zone: {}.",))
    several = len(offsets) > 1
    return Recipe("date", format=ISO, utc=several, remarks=("Times are converted to UTC: {}.",) * several)


def _in_range(moment: datetime) -> bool:
    """What pandas 2 can hold."""
    return 1677 < moment.year < 2262


def _formats(text: str) -> dict[str, str]:
    match = _SPELLED.fullmatch(text)
    if not match:
        return {}
    weekday = re.sub(r"\w+", lambda name: "%a" if len(name[0]) == 3 else "%A", match["weekday"] or "")
    formats = {
        order: f"{weekday}{a}{match['x']}{b}{match['y']}{c}{_time(match)}"
        for order, (a, b, c) in _fields(match).items()
    }
    bare = re.sub(*_ORDINAL, text)
    return {order: each for order, each in formats.items() if _parses(bare, each)}


def _fields(match: re.Match[str]) -> dict[str, tuple[str, str, str]]:
    a, b, c = match["a"], match["b"], match["c"]
    year = "%Y" if len(c) == 4 else "%y"
    name = "%b" if len(a if a.isalpha() else b) == 3 else "%B"
    if a.isdigit() and len(a) == 4:
        only = "%Y", name if b.isalpha() else "%m", "%d"
    elif a.isalpha():
        only = name, "%d", year
    elif b.isalpha():
        only = "%d", name, year
    elif match["x"] != match["y"] or (len(c) < 4 and match["x"] != "/" and len(a + b) < 4):
        return {}  # A version or a score, such as 1.2.10.
    else:
        return {DAY_FIRST: ("%d", "%m", year), MONTH_FIRST: ("%m", "%d", year)}
    return dict.fromkeys((DAY_FIRST, MONTH_FIRST), only)


def _time(match: re.Match[str]) -> str:
    if not match["z"]:
        return ""
    clock = ("%I" if match["p"] else "%H") + ":%M" + ":%S" * bool(match["s"]) + ".%f" * bool(match["f"])
    zone = re.sub(r"[-+].*", "%z", re.sub("[A-Za-z]+", "%Z", match["zone"] or ""))
    return match["z"] + clock + re.sub(r"\w+", "%p", match["p"] or "") + zone


def _parses(text: str, format: str) -> bool:
    try:
        return _in_range(datetime.strptime(text, format))
    except ValueError:
        return False
