"""Numbers as people write them: with either decimal mark, thousands separators, units and an accountant's minus."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple

from .conversions import Conversion, Edit, Kind, left_as_text

_GROUP_MARKS = " \u00a0\u202f\u2009'’"
_CURRENCY = r"(?:US|R|A|C)?\$|[€£¥₹₩₽₺]|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|SEK|NOK|DKK|PLN|kr|zł"
UNIT = rf"{_CURRENCY}|%|°[CF]?|[mk]?g|lbs?|oz|[mck]m|m[²³]|ml|km/h|mph|kWh?|ms|min|pcs"
_PLAIN = re.compile(r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:inf|infinity))", re.ASCII)
_AMOUNT = re.compile(
    rf"\(?(?P<sign>[-+−])?(?P<before>{_CURRENCY})?\s?\(?"
    rf"(?P<digits>[-+−]?[\d.,](?:[\d.,{_GROUP_MARKS}]*\d)?\.?(?:[eE][-+]?\d+)?)"
    rf"(?P<minus>-)?\)?\s?(?P<after>{UNIT}|(?<=\s)[mtlLhs])?\)?"
)


def _pattern(mark: str, group: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<by>[{group}{_GROUP_MARKS}])\d{{3}}(?:(?P=by)\d{{3}})*"
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if group == "," else ""
    whole = rf"(?:\d+|{grouped}{lakhs})"
    return re.compile(rf"[-+]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d{{1,3}})?", re.ASCII)


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


class Amount(NamedTuple):
    """A number in a table's cell, taken apart."""

    digits: str
    unit: str = ""
    brackets: bool = False
    minus_last: bool = False


def readings(text: str) -> dict[str, Decimal]:
    """Return the number that `text` spells, under each decimal mark that makes it one."""
    text = text.strip().replace("−", "-")
    if text.isascii() and text.isdigit():
        return dict.fromkeys(_PATTERNS, Decimal(text))
    return {
        mark: Decimal(re.sub(rf"[^-+\deE{mark}]", "", text).replace(",", "."))
        for mark, pattern in _PATTERNS.items()
        if pattern.fullmatch(text)
    }


def marks(texts: Iterable[str]) -> frozenset[str]:
    """Return the decimal marks that some of `texts` can't be read without."""
    return frozenset(mark for found in map(readings, set(texts)) if len(found) == 1 for mark in found)


def read(text: str, known: frozenset[str]) -> Decimal:
    """Return one number, given the `marks` of its neighbours. A ValueError says what is wrong and how to fix it."""
    found = readings(text)
    if not found:
        raise ValueError("is not a number. Write a plain one with no unit, such as 12 or 0.25")
    if len(set(found.values())) == 1:
        return next(iter(found.values()))
    if len(known) == 1:
        return found[min(known)]
    small, large = sorted(found.values(), key=abs)
    raise ValueError(f"could mean {small} or {large}. Write {small}0 or {large}")


def amount(text: str) -> Amount | None:
    """Take apart a number that may have a unit, or a minus in an accountant's form. Return None for other text."""
    if _PLAIN.fullmatch(text):
        return Amount("0.0" if text[-1].isalpha() else text)
    match = _AMOUNT.fullmatch(text)
    if not match or not readings(match["digits"]) or (match["before"] and match["after"]):
        return None
    signs = [match["sign"], match["minus"], "(" in text, match["digits"][0] in "-+−"]
    if not text.count("(") == text.count(")") <= 1 or sum(map(bool, signs)) > 1:
        return None
    return Amount(match["digits"], match["before"] or match["after"] or "", "(" in text, bool(match["minus"]))


def amounts(texts: Sequence[str]) -> list[Amount]:
    """Return the amount of each text, or nothing if one of them is no number."""
    found = []
    for text in texts:
        if not (each := amount(text)):
            return []
        found.append(each)
    return found


def conversion(texts: Sequence[str], parsed: Sequence[Amount], around: frozenset[str], separator: str) -> Conversion:
    """Return the conversion for a column of numbers. `around` holds the `marks` of the whole table."""
    own, units = marks(each.digits for each in parsed), {each.unit for each in parsed}
    if len(own) > 1:
        return left_as_text("both points and commas mark decimals")
    if len(units - {""}) > 1 or units == {"", "%"}:
        return left_as_text("the numbers have different units or currencies")
    digits = "\n".join(each.digits for each in parsed)
    mark, note = _decimal_mark(digits, own, around, separator)
    kind: Kind = "whole" if mark not in digits and "e" not in digits.lower() else "number"
    found = Conversion(kind, tuple(_edits("\n".join(texts), digits, parsed, mark)), notes=(note,) if note else ())
    if "%" in units:
        found.notes += ("Percentages are kept as written, from 0 to 100, not as fractions: {}.",)
    return found


def _decimal_mark(digits: str, own: frozenset[str], around: frozenset[str], separator: str) -> tuple[str, str]:
    """Return the column's decimal mark, and a note if that is in doubt."""
    used = next((each for each in ",." if each in digits), None)
    if "," in own and "." in around:
        return ",", "A comma is read as the decimal mark, though other columns use a point: {}."
    if own or not used:
        return min(own, default="."), ""
    mark = "," if separator == ";" and used == "," else "."
    if len(around) == 1:
        (mark,) = around
    if (mark, used, separator) == (".", ".", ",") or (len(around) == 1 and (mark == "." or separator == ";")):
        return mark, ""
    roles = ["the decimal mark", "a thousands separator"]
    taken, other = roles if used == mark else roles[::-1]
    name = "point" if used == "." else "comma"
    return mark, f"Ambiguous: the {name} in {{}} is read as {taken}, but could be {other}."


def _edits(text: str, digits: str, parsed: Sequence[Amount], mark: str) -> Iterable[Edit]:
    """Yield the edits that leave plain numbers."""
    group = "," if mark == "." else "."
    has_decimal_comma = mark == "," and mark in digits
    noise = [re.escape(max(each.unit for each in parsed)), *(each for each in _GROUP_MARKS if each in text)]
    if any(noise):
        yield "|".join(filter(None, noise)), ""
    if "−" in text:
        yield "−", "-"
    if any(each.brackets for each in parsed):
        yield r"\((.*)\)", r"-\1"
    if any(each.minus_last for each in parsed):
        yield r"^(.+)-$", r"-\1"
    if group in digits or has_decimal_comma:
        # Only before three digits, so that a later file with the other mark is not scaled silently.
        yield re.escape(group) + r"(\d{3})", r"\1"
    if has_decimal_comma:
        yield ",", "."
    elif mark == "." and re.search(r",\d\d,", digits):
        yield ",", ""
