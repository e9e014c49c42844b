"""Numbers as people write them: with separators, currency signs, units and accountants' minus."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from . import numbers
from .recipes import Edit, Recipe

_CURRENCY = r"(?:US|R|A|C)?\$|[€£¥₹₩₽₺]|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|SEK|NOK|DKK|PLN|kr|zł"
UNIT = rf"{_CURRENCY}|%|°[CF]?|[mk]?g|lbs?|oz|[mck]m|m[²³]|ml|km/h|mph|kWh?|ms|min|pcs"
_SPACE = " \u00a0\u202f\u2009"
_DRESSED = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+−])?(?P<before>{_CURRENCY})?\s?(?P<inner>\()?(?P<digits>[-+−]?[\d.,](?:[\d.,'’{_SPACE}]*\d)?\.?"
    rf"(?:[eE][-+]?\d+)?)(?P<minus>-)?(?P<early>\))?\s?(?P<after>{UNIT}|(?<=\s)[mtlLhs])?(?P<close>\))?"
)
_PLAIN = re.compile(r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:inf|infinity))", re.ASCII)
_NAMES = {".": "point", ",": "comma"}


@dataclass(frozen=True)
class Amount:
    digits: str
    unit: str = ""
    brackets: bool = False
    minus_last: bool = False


def parse(text: str) -> Amount | None:
    if _PLAIN.fullmatch(text):
        return Amount("0.0" if text[-1].isalpha() else text)
    match = _DRESSED.fullmatch(text)
    if not match or not numbers.readings(match["digits"]) or (match["before"] and match["after"]):
        return None
    signs = [match["sign"], match["minus"], "(" in text, match["digits"][0] in "-+−"]
    if not text.count("(") == text.count(")") <= 1 or sum(map(bool, signs)) > 1:
        return None
    return Amount(match["digits"], match["before"] or match["after"] or "", "(" in text, bool(match["minus"]))


def parse_all(texts: Sequence[str]) -> list[Amount] | None:
    found = []
    for text in texts:
        if not (amount := parse(text)):
            return None
        found.append(amount)
    return found


def marks(amounts: Sequence[Amount]) -> frozenset[str]:
    return numbers.marks(amount.digits for amount in amounts if not amount.digits.isdigit())


def recipe(texts: Sequence[str], amounts: Sequence[Amount], around: frozenset[str], separator: str) -> Recipe:
    """`around` holds the decimal marks that the table's other columns prove."""
    own, units = marks(amounts), {amount.unit for amount in amounts}
    if len(own) > 1:
        return Recipe("id", remarks=("Left as text, since both points and commas mark decimals: {}.",))
    if len(units - {""}) > 1 or units == {"", "%"}:
        return Recipe("id", remarks=("Left as text, since the numbers have different units or currencies: {}.",))
    digits = "\n".join(amount.digits for amount in amounts)
    mark, remarks = _mark(digits, own, around, separator)
    if "%" in units:
        remarks += ("Percentages are kept as written, from 0 to 100, not as fractions: {}.",)
    edits = _edits("\n".join(texts), digits, amounts, mark)
    whole = mark not in digits and "e" not in digits.lower()
    return Recipe("whole" if whole else "number", edits, remarks=remarks)


def _mark(digits: str, own: frozenset[str], around: frozenset[str], separator: str) -> tuple[str, tuple[str, ...]]:
    used = next((each for each in ",." if each in digits), None)
    if own or not used:
        mark = min(own, default=".")
        odd = mark == "," and "." in around
        return mark, ("A comma is read as the decimal mark, though other columns use a point: {}.",) * odd
    mark = min(around) if len(around) == 1 else "," if separator == ";" and used == "," else "."
    usual = mark == "." and used == "." and separator == ","
    if usual or (len(around) == 1 and (mark == "." or separator == ";")):
        return mark, ()
    roles = ["the decimal mark", "a thousands separator"]
    taken, other = roles if used == mark else roles[::-1]
    return mark, (f"Ambiguous: the {_NAMES[used]} in {{}} is read as {taken}, but could be {other}.",)


def _edits(text: str, digits: str, amounts: Sequence[Amount], mark: str) -> tuple[Edit, ...]:
    group = "," if mark == "." else "."
    unit = max(amount.unit for amount in amounts)
    noise = [re.escape(unit)] * bool(unit) + [each for each in _SPACE + "'’" if each in text]
    wanted = [
        (bool(noise), ("|".join(noise), "")),
        ("−" in text, ("−", "-")),
        (any(amount.brackets for amount in amounts), (r"\((.*)\)", r"-\1")),
        (any(amount.minus_last for amount in amounts), (r"^(.+)-$", r"-\1")),
        # Only before three digits, so that a later file with the other mark is not scaled silently.
        (group in digits or (mark == "," and mark in digits), (re.escape(group) + r"(\d{3})", r"\1")),
        (mark == "." and bool(re.search(r",\d\d,", digits)), (",", "")),
        (mark == "," and mark in digits, (",", ".")),
    ]
    return tuple(edit for needed, edit in wanted if needed)
