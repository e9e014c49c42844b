"""Reading CSV, TSV and their relatives."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from . import cleanup, csv_rows, numbers, scanning
from .cleanup import Cleanup
from .reading import FRAME, PATH, Table, invalid, python, python_call, sql_name
from .scanning import RaggedError, Scan
from .streams import Text

# Bytes in pandas for each byte of text, at the peak of loading.
GROWTH = 8
_DUCKDB_ENCODINGS = {"utf-8": "utf-8", "utf-8-sig": "utf-8", "utf-16": "utf-16", "cp1252": "latin-1"}


def table(text: Text) -> Table:
    if re.match(r"\s*<(\?xml|!doctype|html|table)", text.start, re.IGNORECASE):
        raise invalid(f"{text.stream.label} is a web page or XML. Open it in a spreadsheet, and save it as .xlsx.")
    separator = _separator(text.start)
    scan, dialect = _scan(text, separator)
    if not text.whole:
        _allow_for_the_rest(scan)
    planned = cleanup.plan(scan, separator, whole=text.whole)
    arguments = {"sep": separator, "encoding": text.encoding, **dialect, **planned.arguments}
    if "usecols" in arguments:
        arguments["index_col"] = False
    # Left to itself, pandas skips one row too many after an empty line that ends so.
    if "skiprows" in arguments and re.match(r"[^\r\n]*\r(?!\n)", text.start):
        arguments["lineterminator"] = "\r"
    if separator == " ":
        planned.notes.insert(0, "Spaces are read as separators.")
    return Table(
        [f"{FRAME} = {python_call('pd.read_csv', text.stream.code, **arguments)}", *planned.statements],
        text.notes + planned.notes,
        width=len(planned.conversions),
        memory=text.stream.size * GROWTH,
        view=_view(text, separator, dialect, scan, planned),
        imports=text.stream.imports,
    )


def _separator(start: str) -> str:
    if separator := csv_rows.announced(start)[0]:
        return separator
    first, *lines = start[:100_000].strip().splitlines()[:200]
    # One column, whose commas belong to its numbers.
    if lines and not re.search("[,;\t|]", first) and all(map(numbers.readings, lines)):
        return ";" if any("," in line and '"' not in line for line in lines) else ","
    if _is_aligned(first, lines):
        return " "
    scores = {separator: _evenness(start[:100_000], separator) for separator in csv_rows.SEPARATORS}
    return max(scores, key=scores.__getitem__) if any(scores.values()) else ","


def _evenness(text: str, separator: str) -> int:
    """Return how many rows have the usual width under `separator`, or 0 if that width is one cell."""
    rows = csv_rows.split(text, separator, skipinitialspace=True)
    widths = [len(row) for row in rows if len(row) > 1 or "".join(row).strip()] or [1]
    width, count = Counter(widths).most_common(1)[0]
    return count if width > 1 else 0


def _is_aligned(first: str, lines: list[str]) -> bool:
    """Return whether spaces separate the columns, and not the words of one column."""
    rows = [line.split() for line in lines if line.strip()]
    width = len(first.split())
    if width < 2 or not rows or re.search("[,;\t|]", "".join([first, *lines])):
        return False
    return all(len(row) == width for row in rows) and any(
        all(map(numbers.readings, each)) for each in zip(*rows, strict=True)
    )


def _scan(text: Text, separator: str) -> tuple[Scan, dict[str, Any]]:
    """Scan under the first way of quoting that fits all rows, and return that dialect too."""
    start = text.start[:100_000]
    spaced = separator == " " or (separator != "\t" and start.count(f"{separator} ") > 0.7 * start.count(separator))
    base: dict[str, Any] = {"skipinitialspace": True} if spaced else {}
    ways: list[tuple[dict[str, Any], bool]] = [({}, True)]
    if '\\"' in text.start:
        ways.append(({"escapechar": "\\"}, True))
    if separator == "\t":
        ways.append(({"quoting": csv.QUOTE_NONE}, True))
    problems: list[str] = []
    for way, strict in [*ways, ({}, False)]:
        if not strict and "unexpected end" in problems[0]:
            break
        try:
            return _scan_as(text, separator, base | way, strict), base | way
        except (csv.Error, RaggedError) as error:
            problems.append(str(error))
    problem = "a quote is never closed" if "unexpected end" in problems[0] else problems[-1]
    raise invalid(
        f"{text.stream.label}: {problem}. Put quotes around cells that hold {separator!r}, or export it again."
    )


def _scan_as(text: Text, separator: str, dialect: dict[str, Any], strict: bool) -> Scan:
    def rows() -> Iterator[list[str]]:
        reader = csv_rows.split(text.lines(), separator, strict=strict, **dialect)
        if csv_rows.announced(text.start)[0]:
            next(reader)
            yield []
        try:
            yield from reader
        except csv.Error:
            # The scan's limit may fall inside a quoted cell.
            if text.whole:
                raise

    scan = scanning.scan(rows(), text.stream.label)
    if not strict:
        scan.notes.append("Some quotes stand inside cells; check the number of rows.")
    return scan


def _allow_for_the_rest(scan: Scan) -> None:
    """Adjust the filters of a scan that ended before the table did."""
    scan.filters = [each for each in scan.filters if "iloc" not in each.pandas]
    scan.notes.append(f"Types are judged from the first {scan.rows:,} rows; a later row that doesn't fit is an error.")
    total = scanning.total_filter(scan.columns[scan.used[0]].name)
    if total not in scan.filters and not any("totals" in note for note in scan.notes):
        scan.filters.append(total)
        scan.notes.append(total.note)


def _view(text: Text, separator: str, dialect: dict[str, Any], scan: Scan, planned: Cleanup) -> str:
    """Return the DuckDB expression for the table, or nothing if DuckDB can't read this file."""
    encoding = _DUCKDB_ENCODINGS.get(text.encoding)
    if not encoding or separator == " " or "zipfile" in text.stream.code or not all(each.sql for each in scan.filters):
        return ""
    names = [column.name for column in scan.columns]
    if len({name.lower() for name in names}) < len(names):
        return ""
    names += [f"Unnamed: {index}" for index in range(len(names), scan.widest)]
    quote = "" if "quoting" in dialect else '"'
    read = python_call(
        "duckdb.read_csv",
        f"str({PATH})",
        sep=separator,
        encoding=encoding,
        compression="none" if text.stream.code == PATH else "gzip",
        quotechar=quote,
        escapechar=dialect.get("escapechar", quote),
        skiprows=scan.header.first_data,
        header=False,
        auto_detect=False,
        null_padding=any("fewer fields" in note or "remarks" in note for note in scan.notes),
        columns=dict.fromkeys(names, "VARCHAR"),
        na_values=planned.missing,
    )
    tests = [each.sql for each in scan.filters]
    if scan.has_blank_rows:
        tests.insert(0, f"coalesce({', '.join(map(sql_name, planned.conversions))}) IS NOT NULL")
    filters = "".join(f".filter({python(test)})" for test in tests)
    trim = ((r"^ +", ""),) if "skipinitialspace" in dialect else ()
    items = [replace(each, edits=trim + each.edits).sql(name) for name, each in planned.conversions.items()]
    columns = "".join(f"    {python(item + ',')}\n" for item in items)
    return f"{read}{filters}.project(\n{columns})"
