"""Splitting delimited text into rows, for data files and for grids."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from typing import Any

SEPARATORS = "\t;|,"
# Decoded text never holds this character, so with it each row is one cell.
NO_SEPARATOR = "\ud800"
_SEPARATOR_LINE = re.compile(r'"?sep=([^\r\n])"?[\t;,]*(?:\r\n?|\n)', re.IGNORECASE)


def announced(text: str) -> tuple[str | None, str]:
    """Return the separator that a first line such as `sep=;` names, and the text below that line."""
    match = _SEPARATOR_LINE.match(text)
    return (match[1], text[match.end() :]) if match else (None, text)


def split(lines: str | Iterable[str], separator: str, **dialect: Any) -> Iterator[list[str]]:
    """Yield the cells of each row as pandas sees them. Raises csv.Error."""
    csv.field_size_limit(max(csv.field_size_limit(), 2**30))
    return csv.reader(
        io.StringIO(lines, newline="") if isinstance(lines, str) else lines, delimiter=separator, **dialect
    )


def unpadded(text: str, separator: str) -> str:
    """Return `text` without spaces around its cells, but with those in quotes, which `split` can't tell apart."""
    edge = rf"\r\n{re.escape(separator)}"
    space, quoted = rf"[^\S{edge}]", r'"(?>(?:[^"]++|"")*)"'
    at_start = rf"(?<![^{edge}])(?:{space}*+({quoted}){space}*+|{space}++)"
    at_end = rf"(?<!{space}){space}++(?![^{edge}])"
    return re.sub(f"{at_start}|{at_end}", r"\1", text)
