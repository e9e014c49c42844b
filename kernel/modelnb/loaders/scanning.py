"""One pass over the rows of a file or sheet, which finds the rows that are data and summarises the columns."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from . import header as headers
from .columns import Column, untagged
from .header import Header, Row, filled
from .inference import kind_of
from .reading import FRAME, empty, invalid, python, python_regex, quote_names, sql_name, sql_text

MAX_COLUMNS = 20_000
TOTAL = r"(?i)^\s*(grand |sub-?)?(totals?|sum|summe|gesamt|totaal|totale|итого|合计|合計)\s*(:|\(.*\))?\s*$"
_TOTAL = re.compile(TOTAL)
_REMARK = re.compile(r"(?i)\s*([*#©]|```|\(?\d+ rows|(source|note|generated|exported|printed|end of)s?\b)")
_SUBTOTAL = re.compile(r"(?i).{1,40} (sub-?)?total\s*$")
_SUMMARY = re.compile(r"(?i)\s*((grand )?totals?\b|(all|overall|average|mean|insgesamt)\s*:?\s*$|$)")
_TAIL = 30
_BATCH_CELLS = 200_000


class RaggedError(ValueError):
    def __init__(self, row: int, cells: int, names: int) -> None:
        super().__init__(f"row {row + 1} has {cells} fields, and the header has {names}")


@dataclass
class RowFilter:
    """The code that leaves some rows out, in pandas and, where it can be said, in SQL."""

    pandas: str
    sql: str
    note: str = ""


@dataclass
class Scan:
    header: Header
    columns: list[Column]
    rows: int = 0
    widest: int = 0
    has_blank_rows: bool = False
    filters: list[RowFilter] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def used(self) -> list[int]:
        """Return the indexes of the columns, without the empty ones that spreadsheets save beside a table."""
        return [
            index
            for index, column in enumerate(self.columns)
            if column.values or column.gaps - {""} or column.name != f"Unnamed: {index}"
        ]


def scan(rows: Iterable[list[str]], label: str, *, sheet: bool = False) -> Scan:
    """Scan a table's rows. A row that is wider than the header raises RaggedError, except in a `sheet`."""
    scanner = _Scanner(label, sheet)
    return scanner.scan(scanner.numbered(rows))


def total_filter(name: str) -> RowFilter:
    code = f'{FRAME} = {FRAME}[~{FRAME}[{python(name)}].astype("str").str.match({python_regex(TOTAL)})]'
    sql = f"NOT regexp_matches(coalesce({sql_name(name)}, ''), {sql_text(TOTAL)})"
    return RowFilter(code, sql, f"Rows that {quote_names(name)} labels as totals are left out.")


class _Scanner:
    def __init__(self, label: str, sheet: bool) -> None:
        self.label, self.sheet = label, sheet
        self.widest = self.short_rows = self.single_cell_rows = 0
        self.last_blank = -1
        self.repeated = False
        self.totals: set[int] = set()
        self.subtotals: set[int] = set()

    def numbered(self, rows: Iterable[list[str]]) -> Iterator[Row]:
        """Yield the rows that are not empty, with their numbers."""
        for number, cells in enumerate(rows):
            if len(cells) > MAX_COLUMNS:
                raise invalid(f"{self.label} has more than {MAX_COLUMNS:,} columns. Save it as Parquet.")
            if cells and (cells[0].strip() or "".join(cells).strip()):
                yield number, cells
            elif self.sheet or len(cells) > 1:
                self.last_blank = number

    def scan(self, rows: Iterator[Row]) -> Scan:
        first = list(itertools.islice(rows, 2 * headers.MAX_TITLE_ROWS + 20))
        if not first:
            raise empty(self.label)
        header = headers.find(first)
        held = [row for row in first if row[0] >= header.first_data]
        self._name_row_labels(header, held)
        table = Scan(header, [Column(name) for name in header.names], notes=header.notes)
        # The last rows are held back, since they may be a total or a footer.
        while batch := list(itertools.islice(rows, _BATCH_CELLS // len(header.names))):
            held += batch
            self._add(table, held[:-_TAIL])
            held = held[-_TAIL:]
        body, footer = _split_footer(held, len(header.names))
        total = _total_column(body[-1][1]) if len(body) > 1 else None
        self._add(table, body[:-1])
        if total is None and body:
            _note_possible_summary(table, body[-1][1])
            self._add(table, body[-1:])
        if not table.rows:
            raise empty(self.label, "has no rows below its header")
        self._add_filters(table, footer, body[-1][1], total)
        return table

    def _name_row_labels(self, header: Header, body: list[Row]) -> None:
        """Add a name for the first column if the header lacks one, as in files from R."""
        wider = all(len(cells) == len(header.names) + 1 for _, cells in body) and any(c[-1].strip() for _, c in body)
        if wider and not self.sheet and len({cells[0] for _, cells in body}) == len(body):
            header.names, header.explicit = ["row_label", *header.names], True
            header.notes.append("Ambiguous: the header is one name short, so the first column is read as row labels.")

    def _add(self, table: Scan, rows: list[Row]) -> None:
        data = [cells for _, cells in rows if len(table.columns) == 1 or cells != table.header.cells]
        self.repeated |= len(data) < len(rows)
        if not data:
            return
        self._check_widths(table, rows)
        table.rows += len(data)
        self.single_cell_rows += sum(1 for cells in data if not any(cells[1:]))
        by_column = list(itertools.zip_longest(*data, fillvalue=""))
        for index, column in enumerate(table.columns):
            cells = by_column[index] if index < len(by_column) else ("",)
            column.add(cells)
            labels = set(cells) if index < 3 and _mentions_total(cells) else ()
            if any(map(_TOTAL.match, labels)):
                self.totals.add(index)
            if any(map(_SUBTOTAL.match, labels)):
                self.subtotals.add(index)

    def _check_widths(self, table: Scan, rows: list[Row]) -> None:
        for number, cells in rows:
            if (width := len(table.columns)) == len(cells):
                continue
            table.widest = max(table.widest, len(cells))
            self.short_rows += len(cells) < width and len(cells) < filled(table.header.cells)
            if self.sheet:
                table.columns += [Column(f"Unnamed: {index}") for index in range(width, len(cells))]
            elif filled(cells[width:]):
                raise RaggedError(number, len(cells), width)

    def _add_filters(self, table: Scan, footer: list[Row], last: list[str], total: int | None) -> None:
        names = [column.name for column in table.columns]
        table.has_blank_rows = self.last_blank >= table.header.first_data
        if footer:
            table.filters.append(self._footer_filter(table, footer))
            table.widest = max(table.widest, *(len(cells) for _, cells in footer))
        if self.repeated:
            table.filters.append(_repeated_header_filter(table))
        if total is not None and total < len(names) and total not in self.totals:
            table.filters.append(total_filter(names[total]))
        elif total is not None:
            self._add(table, [(0, last)])
        table.notes += [each.note for each in table.filters]
        if (kept := self.totals | self.subtotals) and len(names) > 1:
            labels = quote_names(*(names[index] for index in sorted(kept)))
            table.notes.append(f"Some rows are labelled as totals in {labels} and are kept: don't count them twice.")
        if self.short_rows and not self.sheet:
            table.notes.append("Some rows have fewer fields than the header; their last columns are read as missing.")

    def _footer_filter(self, table: Scan, footer: list[Row]) -> RowFilter:
        note = "The remarks below the table are left out."
        if self.single_cell_rows or len(table.used) < 2:
            return RowFilter(f"{FRAME} = {FRAME}.iloc[:-{len(footer)}]", "", note)
        others = ", ".join(sql_name(table.columns[index].name) for index in table.used[1:])
        code = f"{FRAME} = {FRAME}[{FRAME}.iloc[:, 1:].notna().any(axis=1)]"
        return RowFilter(code, f"coalesce({others}) IS NOT NULL", note)


def _mentions_total(cells: Iterable[str]) -> bool:
    """Rule out most columns, much more quickly than a match on each cell would."""
    text = "".join(cells).lower()
    return any(stem in text for stem in ("tota", "sum", "gesamt", "итого", "合"))


def _note_possible_summary(table: Scan, last: list[str]) -> None:
    """Add a note if the last row may be a summary. Its label may also be a name, so the row is kept."""
    if table.rows < 2 or not table.used or (index := table.used[0]) >= len(last):
        return
    label, column = last[index].strip(), table.columns[index]
    is_new = label not in column.values and label not in column.gaps
    if is_new and _SUMMARY.match(label) and any(kind_of(cell.strip()) for cell in last[index + 1 :]):
        table.notes.append("Ambiguous: the last row is kept, but could be a summary of the others.")


def _repeated_header_filter(table: Scan) -> RowFilter:
    cells = table.header.cells
    index = next((i for i in table.used if i < len(cells) and cells[i] and cells[i] not in table.columns[i].values), 0)
    name, text = table.columns[index].name, untagged(cells[index])
    code = f'{FRAME} = {FRAME}[{FRAME}[{python(name)}].astype("str") != {python(text)}]'
    sql = f"{sql_name(name)} IS DISTINCT FROM {sql_text(text)}"
    return RowFilter(code, sql, "Rows that repeat the header are left out.")


def _total_column(cells: list[str]) -> int | None:
    index = next(index for index, cell in enumerate(cells) if cell.strip())
    return index if _TOTAL.match(cells[index]) and filled(cells) > 1 else None


def _split_footer(rows: list[Row], width: int) -> tuple[list[Row], list[Row]]:
    """Return the data and the footer: rows of one text each, after a gap or a total or with a word such as Source."""
    start = len(rows)
    while start > 1 and _is_remark(rows[start - 1][1], rows[0][1]):
        start -= 1
    for index in range(start, len(rows)):
        (before, above), (number, cells) = rows[index - 1], rows[index]
        apart = number > before + 1 or _total_column(above) is not None
        if (width > 1 and (apart or _REMARK.match("".join(cells)))) or cells[0].startswith("```"):
            return rows[:index], rows[index:]
    return rows, []


def _is_remark(cells: list[str], data: list[str]) -> bool:
    text = "".join(cells[: next(index for index, cell in enumerate(data) if cell.strip()) + 1]).strip()
    return filled(cells) == 1 and bool(text) and not kind_of(text)
