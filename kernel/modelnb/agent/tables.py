"""How to read a data file with pandas. A table that would be misread is refused instead."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from modelnb.errors import InputError
from modelnb.notebook.parameters import literal
from modelnb.tabular.text import Row, decode, split

SAMPLE_BYTES = 2_000_000
_OTHER_FORMATS = {
    ".xlsx",
    ".xls",
    ".xlsm",
    ".ods",
    ".json",
    ".jsonl",
    ".ndjson",
    ".db",
    ".sqlite",
    ".duckdb",
    ".ipynb",
}
# pandas takes these for missing values, though they are also a region, a country and an answer.
_WORDS = {"NA", "None", "null", "nan"}
_MISSING = ["", "N/A", "n/a", "#N/A", "NULL", "NaN"]
_COMMA_NUMBER = re.compile(r"[-+]?(\d+|\d{1,3}(\.\d{3})+)(,\d+)?")
_POINT_NUMBER = re.compile(r"[-+]?(\d*|\d{1,3}(,\d{3})+)(\.\d+)?([eE][-+]?\d+)?")
_NUMBER_AS_TEXT = re.compile(r"[-+−(]?\s*+[$€£]?\s*+[-−]?\d[\d.,'’\s]*[$€£%]?[-)]?")
_DATE_AS_TEXT = re.compile(r"\d{1,4}[-/ ](\d{1,2}|[A-Z][a-z]{2,8})[-/ ]\d{1,4}")


@dataclass
class Reading:
    function: str
    arguments: dict[str, object] = field(default_factory=dict)
    packages: tuple[str, ...] = ("pandas",)
    notes: list[str] = field(default_factory=list)
    afterwards: str = ""

    def call(self, path_name: str) -> str:
        arguments = "".join(f", {name}={literal(value)}" for name, value in self.arguments.items())
        return f"pd.{self.function}({path_name}{arguments}){self.afterwards}"


def how_to_read(path: Path) -> Reading:
    with path.open("rb") as file:
        sample = file.read(SAMPLE_BYTES)
    if sample.startswith(b"PAR1") or (sample and path.suffix.lower() in (".parquet", ".pq")):
        return Reading("read_parquet", {"engine": "pyarrow"}, ("pandas", "pyarrow"))
    encoding, text = _decode(sample, path)
    if len(sample) == SAMPLE_BYTES:
        text = text.rpartition("\n")[0] or text
    separator, rows = _split(text, path)
    if len(sample) == SAMPLE_BYTES and len(rows) > 2:
        rows.pop()
    reading = Reading("read_csv", {"sep": separator, "encoding": encoding})
    rows = _without_padding(rows, reading)
    _require_clean(rows, path)
    if re.search(rf"{re.escape(separator)} ", text.partition("\n")[0]):
        reading.arguments["skipinitialspace"] = True
    if encoding == "cp1252":
        reading.notes.append("The file is not UTF-8, and is read as Windows-1252.")
    _add_types(reading, [row for _, row in rows])
    return reading


def _decode(sample: bytes, path: Path) -> tuple[str, str]:
    decoded = decode(sample, complete=len(sample) < SAMPLE_BYTES)
    if decoded and not decoded[1].strip():
        raise InputError("data-empty", f"{path} is empty. Name a file that holds a table.")
    if not decoded or path.suffix.lower() in _OTHER_FORMATS:
        raise InputError("data-invalid", f"{path} is not CSV or Parquet. Export the table as CSV (UTF-8).")
    return decoded


def _split(text: str, path: Path) -> tuple[str, list[Row]]:
    try:
        return split(text)
    except csv.Error as error:
        raise _unclean(path, 1, f"it can't be split into fields ({error})") from None


def _without_padding(rows: list[Row], reading: Reading) -> list[Row]:
    """Spreadsheets save empty columns on the right, and empty rows as separators alone."""
    filled = [(line, row) for line, row in rows if any(value.strip() for value in row)]
    if not filled or filled[0] != rows[0]:
        return rows
    if len(filled) < len(rows):
        reading.afterwards = '.dropna(how="all", ignore_index=True)'
    width = max(index + 1 for _, row in filled for index, value in enumerate(row) if value.strip())
    if any(len(row) > width for _, row in filled) and len(filled[0][1]) >= width:
        reading.arguments |= {"usecols": list(range(width)), "index_col": False}
    return [(line, row[:width]) for line, row in filled]


def _require_clean(rows: list[Row], path: Path) -> None:
    if len(rows) < 2:
        raise InputError("data-empty", f"{path} has no rows below its header. Name a file that holds a table.")
    (first, names), (last, final) = rows[0], rows[-1]
    if not all(name.strip() for name in names[1:]) or all(map(_is_value, names)):
        raise _unclean(path, first, "it is not a row of column names")
    for line, row in rows[1:]:
        if len(row) != len(names):
            raise _unclean(path, line, f"it has {len(row)} fields, and line {first} has {len(names)}")
        if row == names:
            raise _unclean(path, line, "it repeats the header")
    (second, top), below = rows[1], [row for _, row in rows[2:]]
    numeric = [
        i for i in range(len(names)) if below and all(row[i] and _POINT_NUMBER.fullmatch(row[i]) for row in below)
    ]
    words = [top[i] for i in numeric if not re.search(r"\d", top[i])]
    if len(below) > 1 and len(words) == len(numeric) and set(words) - {*_MISSING, *_WORDS}:
        raise _unclean(path, second, "it has words above columns of numbers, like a row of units")
    if len(names) > 1 and re.fullmatch(r"(?i)(grand )?(totals?|sum):?", final[0].strip()):
        raise _unclean(path, last, "it is a row of totals, which would be counted twice")


def _is_value(name: str) -> bool:
    """Years are numbers, and also names of columns."""
    return bool(_POINT_NUMBER.fullmatch(name)) and not re.fullmatch(r"(19|20)\d\d", name)


def _add_types(reading: Reading, rows: list[list[str]]) -> None:
    names, body = _as_pandas_names(rows[0]), rows[1:]
    columns = {name: set(values) for name, values in zip(names, zip(*body, strict=True), strict=True)}
    present = {name: {value.strip() for value in values} - {*_MISSING, *_WORDS} for name, values in columns.items()}

    def all_match(pattern: re.Pattern[str] | str) -> list[str]:
        return [name for name, found in present.items() if found and all(re.fullmatch(pattern, v) for v in found)]

    def any_match(pattern: str, among: Iterable[str]) -> list[str]:
        return [name for name in among if any(re.fullmatch(pattern, value) for value in present[name])]

    if ids := any_match(r"0\d+|\d{19,}", all_match(r"\d+")):
        reading.arguments["dtype"] = dict.fromkeys(ids, "str")
    if dates := all_match(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?)?"):
        reading.arguments |= {"parse_dates": dates, "date_format": "ISO8601"}
    numbers = set(all_match(_POINT_NUMBER))
    commas = any_match(r".*,.*", all_match(_COMMA_NUMBER))
    if any(name not in numbers for name in commas) and numbers <= set(all_match(_COMMA_NUMBER)):
        reading.arguments["decimal"] = ","
        numbers = set(all_match(_COMMA_NUMBER))
        if any_match(r".*\..*", numbers):
            reading.arguments["thousands"] = "."
    elif grouped := any_match(r".*,.*", sorted(numbers)):
        reading.arguments["thousands"] = ","
        if set(grouped) <= set(commas):
            reading.notes.append(f"A comma in {grouped[0]!r} is read as a thousands separator, not a decimal mark.")
    typed = numbers.union(dates)
    for name in all_match(_NUMBER_AS_TEXT) + all_match(_DATE_AS_TEXT):
        if name not in typed:
            reading.notes.append(f"{name!r} is read as text: it holds values such as {max(present[name])!r}.")
    if any(columns[name] & _WORDS for name in names if present[name] and name not in typed):
        lost = {name: _MISSING + sorted(columns[name] & _WORDS) * (name in typed) for name in names}
        same = all(values == _MISSING for values in lost.values())
        reading.arguments |= {"keep_default_na": False, "na_values": _MISSING if same else lost}


def _as_pandas_names(header: list[str]) -> list[str]:
    seen: Counter[str] = Counter()
    names = []
    for place, name in enumerate(header):
        names.append(f"{name}.{seen[name]}" if seen[name] else name or f"Unnamed: {place}")
        seen[name] += 1
    return names


def _unclean(path: Path, line: int, why: str) -> InputError:
    return InputError(
        "data-invalid",
        f"{path}, line {line}: {why}. Save the table with one row of column names first, and only data below it.",
    )
