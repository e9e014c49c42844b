"""CSV, TSV and their relatives."""

import csv
import re
from typing import Any

from . import grid as grids
from . import numbers
from .grid import Grid, RaggedError
from .reading import FRAME, PATH, Table, call, invalid, spelled, sql_name
from .streams import Text
from .text import announced, split
from .tidying import Tidying, tidy

# Bytes in pandas for each byte of text, at the peak of loading.
GROWTH = 8
_DUCKDB_ENCODINGS = {"utf-8": "utf-8", "utf-8-sig": "utf-8", "utf-16": "utf-16", "cp1252": "latin-1"}


def table(text: Text) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), 2**30))
    if re.match(r"\s*<(\?xml|!doctype|html|table)", text.start, re.IGNORECASE):
        raise invalid(f"{text.stream.label} is a web page or XML. Open it in a spreadsheet, and save it as .xlsx.")
    separator = _separator(text.start)
    grid, dialect = _scan(text, separator)
    if not text.whole:
        _allow_for_the_rest(grid)
    tidying = tidy(grid, separator, whole=text.whole)
    arguments = {"sep": separator, "encoding": text.encoding, **dialect, **tidying.arguments}
    if "usecols" in arguments:
        arguments["index_col"] = False
    # Left to itself, pandas skips one row too many after an empty line that ends so.
    if "skiprows" in arguments and re.match(r"[^\r\n]*\r(?!\n)", text.start):
        arguments["lineterminator"] = "\r"
    return Table(
        [f"{FRAME} = {call('pd.read_csv', text.stream.code, **arguments)}", *tidying.statements],
        text.notes + ["Spaces are read as separators."] * (separator == " ") + tidying.notes,
        width=len(tidying.recipes),
        memory=text.stream.size * GROWTH,
        view=_view(text, separator, dialect, grid, tidying),
        imports=text.stream.imports,
    )


def _separator(start: str) -> str:
    if separator := announced(start)[0]:
        return separator
    first, *lines = start[:100_000].strip().splitlines()[:200]
    # One column, whose commas belong to its numbers.
    if lines and not re.search("[,;\t|]", first) and all(map(numbers.readings, lines)):
        return ";" if any("," in line and '"' not in line for line in lines) else ","
    return " " if _is_aligned(first, lines) else split(start[:100_000])[0]


def _is_aligned(first: str, lines: list[str]) -> bool:
    """Whether spaces part the columns, and not the words of one column."""
    rows = [line.split() for line in lines if line.strip()]
    width = len(first.split())
    if width < 2 or not rows or re.search("[,;\t|]", "".join([first, *lines])):
        return False
    return all(len(row) == width for row in rows) and any(
        all(map(numbers.readings, each)) for each in zip(*rows, strict=True)
    )


def _scan(text: Text, separator: str) -> tuple[Grid, dict[str, Any]]:
    """Under the first way of quoting that fits all rows."""
    start = text.start[:100_000]
    spaced = separator == " " or (separator != "\t" and start.count(f"{separator} ") > 0.7 * start.count(separator))
    base: dict[str, Any] = {"skipinitialspace": True} if spaced else {}
    ways: list[tuple[dict[str, Any], bool]] = [({}, True)]
    ways += [({"escapechar": "\\"}, True)] * ('\\"' in text.start)
    ways += [({"quoting": csv.QUOTE_NONE}, True)] * (separator == "\t")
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


def _scan_as(text: Text, separator: str, dialect: dict[str, Any], strict: bool) -> Grid:
    def rows() -> Any:
        reader = csv.reader(text.lines(), delimiter=separator, strict=strict, **dialect)
        if announced(text.start)[0]:
            next(reader)
            yield []
        try:
            yield from reader
        except csv.Error:
            # The scan's limit may fall inside a quoted cell.
            if text.whole:
                raise

    grid = grids.scan(rows(), text.stream.label)
    if not strict:
        grid.notes.append("Some quotes stand inside cells; check the number of rows.")
    return grid


def _allow_for_the_rest(grid: Grid) -> None:
    """The end of the scan is not the end of the table."""
    grid.rules = [rule for rule in grid.rules if "iloc" not in rule.pandas]
    grid.notes.append(f"Types are judged from the first {grid.rows:,} rows; a later row that doesn't fit is an error.")
    total = grids.total_rule(grid.columns[grid.used[0]].name)
    if total not in grid.rules and not any("totals" in note for note in grid.notes):
        grid.rules.append(total)
        grid.notes.append(total.note)


def _view(text: Text, separator: str, dialect: dict[str, Any], grid: Grid, tidying: Tidying) -> str:
    encoding = _DUCKDB_ENCODINGS.get(text.encoding)
    if not encoding or separator == " " or "zipfile" in text.stream.code or not all(rule.sql for rule in grid.rules):
        return ""
    names = [column.name for column in grid.columns]
    if len({name.lower() for name in names}) < len(names):
        return ""
    names += [f"Unnamed: {index}" for index in range(len(names), grid.widest)]
    quote = "" if "quoting" in dialect else '"'
    read = call(
        "duckdb.read_csv",
        f"str({PATH})",
        sep=separator,
        encoding=encoding,
        compression="none" if text.stream.code == PATH else "gzip",
        quotechar=quote,
        escapechar=dialect.get("escapechar", quote),
        skiprows=grid.header.first_data,
        header=False,
        auto_detect=False,
        null_padding=any("fewer fields" in note or "remarks" in note for note in grid.notes),
        columns=dict.fromkeys(names, "VARCHAR"),
        na_values=tidying.missing,
    )
    tests = [f"coalesce({', '.join(map(sql_name, tidying.recipes))}) IS NOT NULL"] * grid.has_blank_rows
    filters = "".join(f".filter({spelled(test)})" for test in tests + [rule.sql for rule in grid.rules])
    trim = [(r"^ +", "")] * ("skipinitialspace" in dialect)
    columns = "".join(f"    {spelled(each.after(trim).sql(name) + ',')}\n" for name, each in tidying.recipes.items())
    return f"{read}{filters}.project(\n{columns})"
