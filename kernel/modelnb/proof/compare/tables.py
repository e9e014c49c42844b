"""Naming the row and column of a change in a table. This only words the diff: the whole text decides the status."""

import csv
import html
import io
import re
from collections.abc import Iterator
from itertools import islice

from .result import MAX_LINES
from .text import excerpts, line_diff, really_differ

_Row = list[str]
_TAG = re.compile(r"<(/?[A-Za-z]++)[^<>]*+>")
_FIELD = re.compile(r"\S++(?>(?: \S++)*)")
_WORD = re.compile(r"\S++")
_MAX_LINE = 2000


def explain_html(old: str, new: str) -> list[str]:
    return _changes(_html_rows(old), _html_rows(new))


def explain_csv(old: str, new: str, delimiter: str) -> list[str]:
    try:
        tables = [list(csv.reader(io.StringIO(text), delimiter=delimiter)) for text in (old, new)]
    except csv.Error:
        return []
    before, after = ([[str(place or ""), *row] for place, row in enumerate(table)] for table in tables)
    return _changes(before, after)


def explain_text(old: str, new: str) -> list[str]:
    """Explain a table as pandas prints it: equal lines, right-aligned under a header that starts with a space."""
    before, after = old.split("\n"), new.split("\n")
    if len(before) != len(after):
        return []
    places, header = [], ""
    for one, other in zip(before, after, strict=True):
        if len(other) != len(header):
            header = other if other.startswith(" ") and len(other) < _MAX_LINE else ""
        elif header and one != other and really_differ(one, other) and (column := _column(header, one, other)):
            places.append(f"row {other.split()[0]}, column {column}")
            if len(places) == 3:
                break
    return [f"At {'; '.join(places)}:", *line_diff(old, new)] if places else []


def _column(header: str, old: str, new: str) -> str:
    words = list(_WORD.finditer(new))
    pairs = zip(old.split(), words, strict=False)
    end = next((word.end() for was, word in pairs if really_differ(was, word[0])), None)
    if end is None or end == words[0].end():
        return ""
    ends = {word.end() for word in words}
    return next((name[0] for name in _FIELD.finditer(header) if name.end() >= end and name.end() in ends), "")


def _html_rows(text: str) -> list[_Row]:
    rows: list[_Row] = []
    start = None
    for tag in _TAG.finditer(text):
        if tag[1] == "tr":
            rows.append([])
        elif tag[1] in ("td", "th"):
            start = tag.end()
        elif tag[1] in ("/td", "/th") and rows and start is not None:
            rows[-1].append(_unescaped(_TAG.sub("", text[start : tag.start()])).strip())
            start = None
    return rows


def _unescaped(text: str) -> str:
    try:
        return html.unescape(text)
    except ValueError:  # A character reference of thousands of digits.
        return text


def _changes(old: list[_Row], new: list[_Row]) -> list[str]:
    return list(islice(_each_change(old, new), MAX_LINES + 1)) if old and new else []


def _each_change(old: list[_Row], new: list[_Row]) -> Iterator[str]:
    header = new[0]
    if old[0] != header:
        yield "columns: {} → {}".format(*excerpts(", ".join(filter(None, old[0])), ", ".join(filter(None, header))))
    if len(old) != len(new):
        yield f"rows: {len(old) - 1} → {len(new) - 1}"
    if len(old[0]) != len(header):
        return
    for place, (one, other) in enumerate(zip(old[1:], new[1:], strict=False), 1):
        # Counted from the right, since a cell that spans rows leaves the later ones short on the left.
        for column in range(-min(len(one), len(other), len(header)), 0):
            if one[column] != other[column] and really_differ(one[column], other[column]):
                label = place if header[0] else other[0]
                was, now = excerpts(one[column], other[column])
                yield f"row {label}, column {header[column] or '(index)'}: {was} → {now}"
