"""Inferring what each column of a table holds, and so how it is converted."""

import re
from collections.abc import Collection, Sequence

from . import dates, numbers
from .columns import DATE, LIST, NUMBER, PANDAS_MISSING, TYPED, Column, untagged
from .conversions import Conversion, left_as_text, statements
from .reading import FRAME, python, quote_names

_DATE_NAME = re.compile(r"(?i:(?<![a-z])(date|day|datum|time|timestamp|when))(?![a-z])|[a-z]Date|_(at|on)$")
_TIME_COUNTS = {
    r"[2-5]\d{4}([.,]\d+)?": "a spreadsheet's days since 1899-12-30",
    r"1\d{9}": "seconds since 1970",
    r"1\d{12}": "milliseconds since 1970",
}


def infer(columns: Sequence[Column], separator: str = "") -> dict[str, Conversion]:
    """Return each column's conversion. `separator` hints at the country where nothing else does."""
    amounts = {column.name: numbers.amounts(column.texts) for column in columns}
    marks = numbers.marks(each.digits for found in amounts.values() for each in found if not each.digits.isdigit())
    dated = {each.name: each.texts for each in columns if each.texts and all(map(dates.is_surely_date, each.texts))}
    possible = [dates.orders(texts) - {dates.YEAR_FIRST} for texts in dated.values()]
    orders = frozenset(min(found) for found in possible if len(found) == 1)

    def conversion(column: Column) -> Conversion:
        if column.name in dated and column.types <= {DATE}:
            return dates.conversion(column.texts, orders, separator)
        if (found := amounts[column.name]) and column.types <= {NUMBER}:
            return _code(column) or _note_time_counts(column, numbers.conversion(column.texts, found, marks, separator))
        return _other(column)

    return {column.name: conversion(column) for column in columns}


def add_cleaning(columns: Sequence[Column], found: dict[str, Conversion], missing: Collection[str]) -> None:
    """Add edits for padding, and for the marks of missing values other than those that the reader knows."""
    for column in columns:
        conversion = found[column.name]
        gaps = sorted(gap for gap in column.gaps if gap and (column.padded or gap not in missing))
        if gaps and conversion.kind in ("whole", "number", "date", "flag"):
            conversion.edits = ((f"^({'|'.join(map(re.escape, gaps))})$", ""), *conversion.edits)
            if not PANDAS_MISSING.issuperset(gaps):
                conversion.notes += ("Placeholders and spreadsheet errors are read as missing: {}.",)
        if column.padded and conversion.kind != "kept":
            conversion.edits = ((r"^\s+|\s+$", ""), *conversion.edits)


def notes(found: dict[str, Conversion]) -> list[str]:
    """Return each note once, with the names of all columns that it concerns."""
    names: dict[str, list[str]] = {}
    for name, conversion in found.items():
        for note in conversion.notes:
            names.setdefault(note, []).append(name)
    return [note.format(quote_names(*each)) for note, each in names.items()]


def cast_to_text(columns: Sequence[Column], found: dict[str, Conversion]) -> list[str]:
    """Return the statement, if one is needed, for columns of text in which some cells are stored as numbers."""
    names = [each.name for each in columns if each.types and found[each.name].kind in ("id", "text")]
    return [f"{FRAME} = {FRAME}.astype({python(dict.fromkeys(names, 'string'))})"] if names else []


def convert_typed(columns: Sequence[Column]) -> tuple[list[str], list[str]]:
    """Return the statements and notes for a table whose cells have types of their own, as in JSON and SQLite."""
    found = infer(columns)
    add_cleaning(columns, found, ())
    needed = {each.name: found[each.name] for each in columns if each.texts or (each.types and found[each.name].edits)}
    return cast_to_text(columns, found) + statements(needed), notes(found)


def kind_of(cell: str) -> str:
    """Return NUMBER, DATE, or "" for any other cell."""
    if cell.startswith(TYPED):
        return cell[:2] if cell[:2] in (NUMBER, DATE) else ""
    if len(cell) > 80:
        return ""
    if numbers.amount(cell):
        return NUMBER
    return DATE if dates.is_surely_date(cell) else ""


def _code(column: Column) -> Conversion | None:
    """Return the conversion for digits that are no amount: 20250131, a postal code, a long id."""
    texts = column.texts
    compact_dates = all(re.fullmatch(r"(19|20)\d{6}", text) and dates.readings(text) for text in texts)
    if compact_dates and _DATE_NAME.search(column.name) and not column.types:
        return Conversion("date", format="%Y%m%d")
    # One missing value makes a column floats, which hold 15 digits.
    identifier = re.compile(rf"0\d+|\+\d{{9,}}|\d{{{16 if column.gaps else 19},}}")
    if any(map(identifier.fullmatch, texts)) and not any(re.search("[.,]", text) for text in texts):
        return Conversion("id")
    return None


def _note_time_counts(column: Column, conversion: Conversion) -> Conversion:
    if conversion.is_number and _DATE_NAME.search(column.name):
        for spelling, what in _TIME_COUNTS.items():
            if all(re.fullmatch(spelling, untagged(value)) for value in column.values):
                conversion.notes += (f"Left as numbers, but may be dates in {what}: {{}}.",)
    return conversion


def _other(column: Column) -> Conversion:
    texts, types = column.texts, column.types
    if LIST in types:
        return Conversion("kept", notes=("Holds lists or other nested values: {}.",))
    if not texts:
        if types == {NUMBER}:
            return _note_time_counts(column, Conversion("number"))
        if types == {DATE}:
            return Conversion("date")
        return Conversion("kept", notes=("Holds values of several types: {}.",) if len(types) > 1 else ())
    if not types and {text.lower() for text in texts} <= {"true", "false"}:
        return Conversion("flag")
    kinds = [NUMBER if value.isdigit() else kind_of(value) for value in column.values]
    for kind, word in ((NUMBER, "numbers"), (DATE, "dates")):
        if kinds.count(kind) * 2 >= len(kinds):
            return left_as_text(f"only some of its values are {word}")
    return Conversion("id" if any(kinds) else "text")
