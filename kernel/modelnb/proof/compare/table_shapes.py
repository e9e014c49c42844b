"""Reads the rows, columns and labels of the tables in HTML, in CSV and in the text that pandas prints."""

import csv
import html
import io
import re
from dataclasses import dataclass, field
from itertools import groupby, islice, pairwise

# A row's or a column's name, with one part for each level.
Label = tuple[str, ...]
MAX_CELLS = 1_000_000

_TAG = re.compile(r"<(/?[A-Za-z]++)[^<>]*+>")
_SPAN = re.compile(r"""\b(row|col)span=["']?(\d{1,7})""")
_SERIES_END = re.compile(r"(?:(?:Freq|Name|Length): .{1,300}, )?dtype: \S.{0,80}")
_DOTS = frozenset({"..", "...", "…"})
_MAX_HEADER_LINES, _MAX_LINE = 5, 2000


@dataclass(frozen=True)
class Table:
    """`labels` has one entry for each row, which is empty if the table shows no index."""

    columns: list[Label]
    labels: list[Label]
    rows: list[list[str]]
    index_names: Label = ()
    is_abbreviated: bool = False


@dataclass
class _Cell:
    text: str
    is_heading: bool
    rows_left: int = 1


@dataclass
class _Grid:
    """The cells of an HTML table. One that spans rows or columns stands in each of its places."""

    rows: list[list[_Cell]] = field(default_factory=list)
    header_rows: int | None = None
    size: int = 0

    def start_row(self) -> None:
        self.end_row()
        self.rows.append([])

    def end_row(self) -> None:
        """Continue the cells from above that reach the next free places of the last row."""
        if len(self.rows) > 1:
            above, row = self.rows[-2:]
            while len(row) < len(above) and (cell := above[len(row)]).rows_left > 1:
                row.append(_Cell(cell.text, cell.is_heading, cell.rows_left - 1))
                self.size += 1

    def add(self, opening: re.Match[str], text: str) -> None:
        self.end_row()
        spans = {kind: int(count) for kind, count in _SPAN.findall(opening[0])}
        width = min(spans.get("col", 1), MAX_CELLS)
        self.rows[-1] += [_Cell(text, opening[1] == "th", spans.get("row", 1))] * width
        self.size += width


def in_html(text: str) -> list[Table]:
    """Return the tables, or none at all if one of them is too large or is no plain grid."""
    grids: list[_Grid] = []
    opening, size_before = None, 0
    for tag in _TAG.finditer(text):
        if tag[1] == "table":
            size_before += grids[-1].size if grids else 0
            grids.append(_Grid())
        elif not grids:
            continue
        elif size_before + grids[-1].size > MAX_CELLS:
            return []
        elif tag[1] == "tr":
            grids[-1].start_row()
        elif tag[1] == "/thead":
            grids[-1].header_rows = len(grids[-1].rows)
        elif tag[1] in ("td", "th"):
            opening = tag
        elif tag[1] in ("/td", "/th") and opening and grids[-1].rows:
            grids[-1].add(opening, _unescaped(_TAG.sub("", text[opening.end() : tag.start()])).strip())
            opening = None
    tables = [table for grid in grids if (table := _from_grid(grid))]
    return tables if len(tables) == len(grids) else []


def in_csv(text: str, delimiter: str) -> Table | None:
    try:
        lines = filter(None, csv.reader(io.StringIO(text), delimiter=delimiter))
        header = next(lines, [])
        most = MAX_CELLS // max(len(header), 1)
        rows = list(islice(lines, most + 1))
    except csv.Error:
        return None
    if not header or len(rows) > most:
        return None
    # pandas writes an index that has no name under an empty heading.
    return _table([header], rows, levels=0 if header[0] else 1)


def in_text(text: str) -> tuple[list[Table], str]:
    """Return the DataFrames and Series that are printed in `text`, and all its other lines."""
    if len(text) > MAX_CELLS:
        return [], text
    tables, others = [], []
    # pandas pads all lines of a table to one length.
    blocks = [list(lines) for _, lines in groupby(text.split("\n"), len)]
    for block, following in zip(blocks, [*blocks[1:], [""]], strict=True):
        rest = []
        if _SERIES_END.fullmatch(block[-1]):
            table, rest = _series(block[:-1]), block[-1:]
        elif _SERIES_END.fullmatch(following[0]):
            table = _series(block)
        else:
            table = _frame(block)
        if table:
            tables.append(table)
            others += rest
        else:
            others += block
    return tables, "\n".join(others)


def _unescaped(text: str) -> str:
    try:
        return html.unescape(text)
    except ValueError:  # A character reference of thousands of digits.
        return text


def _from_grid(grid: _Grid) -> Table | None:
    grid.end_row()
    count = grid.header_rows
    if count is None:
        count = int(bool(grid.rows) and all(cell.is_heading for cell in grid.rows[0]))
    # polars gives the columns' types in a second row of ordinary cells.
    header = [[cell.text for cell in row] for row in grid.rows[:count] if all(cell.is_heading for cell in row)]
    body = grid.rows[count:]
    if not header and not body:
        return None
    if body:
        levels = next((place for place, cell in enumerate(body[0]) if not cell.is_heading), 0)
    else:
        levels = next((place for place, text in enumerate(header[0]) if text), 0)
    return _table(header, [[cell.text for cell in row] for row in body], levels)


def _table(header: list[list[str]], body: list[list[str]], levels: int) -> Table | None:
    """Make a table of rows whose first `levels` cells are labels. Return None if their lengths differ."""
    widths = {len(row) for row in (*header, *body)}
    if len(widths) != 1:
        return None
    names: Label = ()
    if len(header) > 1 and not any(header[-1][levels:]):
        names, header = tuple(header[-1][:levels]), header[:-1]
    columns = [tuple(row[place] for row in header if row[place]) for place in range(levels, widths.pop())]
    rows = [row for row in body if not (_DOTS.intersection(row) and _DOTS.issuperset(filter(None, row[levels:])))]
    labels = [tuple(row[:levels]) for row in rows]
    return Table(columns, labels, [row[levels:] for row in rows], names, len(rows) < len(body))


def _series(lines: list[str]) -> Table | None:
    if not lines or len(lines[0]) > _MAX_LINE:
        return None
    # Three spaces or more part the labels from the values.
    start = max((one[0] for before, one in pairwise(_spans(lines)) if one[0] - before[1] >= 3), default=None)
    if start is None:
        return None
    labels = [", ".join(re.split(r" {2,}", label.strip())) for label in _in_full([line[:start] for line in lines])]
    return _table([], [[label, line[start:].strip()] for label, line in zip(labels, lines, strict=True)], 1)


def _frame(lines: list[str]) -> Table | None:
    if len(lines) < 2 or not 0 < len(lines[0]) <= _MAX_LINE or lines[-1].endswith(" "):
        return None
    # The line that names the index is blank above the values. Other header lines are blank above the labels.
    named = max((at for at, line in enumerate(lines[:_MAX_HEADER_LINES], 1) if line.endswith(" ")), default=0)
    count = max(named, next((at for at, line in enumerate(lines) if not line.startswith(" ")), 0))
    if not 0 < count <= _MAX_HEADER_LINES:
        return None
    header, body, spans = lines[:count], lines[count:], _spans(lines)
    if count == named:
        end = max((stop for start, stop in spans if header[-1][start:stop].strip()), default=0)
    else:
        indent = min(len(line) - len(line.lstrip()) for line in header)
        # A long first value starts left of its heading too. Two spaces part it from the labels, and one its words.
        ends = [(after[0] - one[1] > 1, one[1]) for one, after in pairwise(spans) if one[1] <= indent]
        end = max(ends, default=(False, 0))[1]
    # A space inside a heading or a value may run through all lines too.
    stops = [
        stop
        for start, stop in spans
        if start > end
        and any(line[start:stop].strip() for line in header)
        and all(line[stop - 1] != " " or not line[start:stop].strip() for line in body)
        and any(line[start:stop].strip() for line in body)
    ]
    if not end or not stops or stops[-1] != len(lines[0]):
        return None
    places = list(zip([end, *stops], stops, strict=False))
    cells = [[line[:end].strip(), *(line[start:stop].strip() for start, stop in places)] for line in lines]
    for row, label in zip(cells[count:], _in_full([line[:end] for line in body]), strict=True):
        row[0] = " ".join(label.split())
    # An upper level's heading stands only above the first of its columns.
    for row in cells[: count - (2 if count == named else 1)]:
        for place in range(2, len(row)):
            row[place] = row[place] or row[place - 1]
    return _table(cells[:count], cells[count:], 1)


def _spans(lines: list[str]) -> list[tuple[int, int]]:
    """Return the start and the end of each stretch of places in which some line has a character."""
    used = "".join("x" if set(column) != {" "} else " " for column in zip(*lines, strict=True))
    return [found.span() for found in re.finditer("x+", used)]


def _in_full(labels: list[str]) -> list[str]:
    """Fill in the outer levels of an index, which pandas prints only where they change."""
    full: list[str] = []
    for label in labels:
        blank = len(label) - len(label.lstrip())
        full.append(full[-1][:blank] + label[blank:] if full else label)
    return full
