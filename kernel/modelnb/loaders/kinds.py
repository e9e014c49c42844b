"""What each column of a table holds."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from . import amounts, moments
from .cells import DATE, LIST, NUMBER, PANDAS_MISSING, TYPED, Column, shown
from .reading import named
from .recipes import TRIM, Recipe

_DATE_NAME = re.compile(r"(?i:(?<![a-z])(date|day|datum|time|timestamp|when))(?![a-z])|[a-z]Date|_(at|on)$")
_MIXED = "Left as text, since only some of its values are {kind}: {{}}."


def recipes(columns: Sequence[Column], separator: str = "") -> dict[str, Recipe]:
    """`separator` hints at the country where nothing else does."""
    parsed = {column.name: amounts.parse_all(column.texts) for column in columns}
    dated = {column.name for column in columns if column.texts and all(map(moments.looks_like, column.texts))}
    marks = frozenset(mark for found in parsed.values() if found for mark in amounts.marks(found))
    possible = [moments.orders(column.texts) for column in columns if column.name in dated and _may_swap(column)]
    orders = frozenset(min(found) for found in possible if len(found) == 1)

    def recipe(column: Column) -> Recipe:
        if column.name in dated and column.types <= {DATE}:
            return moments.recipe(column.texts, orders, separator)
        if (found := parsed[column.name]) and column.types <= {NUMBER}:
            return _digits(column) or _suspecting(column, amounts.recipe(column.texts, found, marks, separator))
        return _other(column)

    return {column.name: recipe(column) for column in columns}


def cleaned(column: Column, recipe: Recipe, missing: Collection[str]) -> Recipe:
    """With edits for padding, and for the marks of missing values that the reader doesn't know."""
    if recipe.kind == "kept":
        return recipe
    edits, remarks = [TRIM] * column.padded, recipe.remarks
    gaps = sorted(gap for gap in column.gaps if gap and (column.padded or gap not in missing))
    if gaps and (recipe.is_number or recipe.kind in ("date", "flag")):
        edits.append((f"^({'|'.join(map(re.escape, gaps))})$", ""))
        if not PANDAS_MISSING.issuperset(gaps):
            remarks += ("Placeholders and spreadsheet errors are read as missing: {}.",)
    return replace(recipe, edits=(*edits, *recipe.edits), remarks=remarks)


def notes(found: dict[str, Recipe]) -> list[str]:
    names: dict[str, list[str]] = {}
    for name, recipe in found.items():
        for remark in recipe.remarks:
            names.setdefault(remark, []).append(name)
    return [remark.format(named(each)) for remark, each in names.items()]


def kind_of(text: str) -> str:
    """NUMBER, DATE, or nothing for any other cell."""
    if text.startswith(TYPED):
        return text[:2] if text[:2] in (NUMBER, DATE) else ""
    if len(text) > 80:
        return ""
    return NUMBER if amounts.parse(text) else DATE if moments.looks_like(text) else ""


def _may_swap(column: Column) -> bool:
    return any(re.match(r"\d\d?[-/.]", text) for text in column.texts)


def _digits(column: Column) -> Recipe | None:
    """Digits that are not an amount."""
    texts = column.texts
    if _DATE_NAME.search(column.name) and not column.types and all(map(_is_compact_date, texts)):
        return Recipe("date", format="%Y%m%d")
    # One missing value makes a column floats, which hold 15 digits.
    identifier = re.compile(rf"0\d+|\+\d{{9,}}|\d{{{16 if column.gaps else 19},}}")
    if any(map(identifier.fullmatch, texts)) and not any(re.search("[.,]", text) for text in texts):
        return Recipe("id")
    return None


def _is_compact_date(text: str) -> bool:
    return bool(re.fullmatch(r"(19|20)\d{6}", text)) and moments.looks_like(f"{text[:4]}/{text[4:6]}/{text[6:]}")


def _suspecting(column: Column, recipe: Recipe) -> Recipe:
    if recipe.is_number and _DATE_NAME.search(column.name):
        for spelling, what in (
            (r"[2-5]\d{4}([.,]\d+)?", "a spreadsheet's days since 1899-12-30"),
            (r"1\d{9}", "seconds since 1970"),
            (r"1\d{12}", "milliseconds since 1970"),
        ):
            if all(re.fullmatch(spelling, shown(value)) for value in column.values):
                return replace(recipe, remarks=(*recipe.remarks, f"Left as numbers, but may be dates in {what}: {{}}."))
    return recipe


def _other(column: Column) -> Recipe:
    texts, types = column.texts, column.types
    if LIST in types:
        return Recipe("kept", remarks=("Holds lists or other nested values: {}.",))
    if not texts:
        if types == {NUMBER}:
            return _suspecting(column, Recipe("number"))
        if types == {DATE}:
            return Recipe("date")
        return Recipe("kept", remarks=("Holds values of several types: {}.",) * (len(types) > 1))
    if not types and {text.lower() for text in texts} <= {"true", "false"}:
        return Recipe("flag")
    kinds = [kind_of(value) or NUMBER * value.isdigit() for value in column.values]
    for kind, word in ((NUMBER, "numbers"), (DATE, "dates")):
        if kinds.count(kind) * 2 >= len(kinds):
            return Recipe("id", remarks=(_MIXED.format(kind=word),))
    return Recipe("id" if any(kinds) else "text")
