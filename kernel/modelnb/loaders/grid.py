"""One pass over the rows of a file or sheet: which of them are data, and what the columns hold."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from modelnb.notebook.parameters import literal

from . import header as headers
from .cells import Column, shown
from .header import Header, Row, filled
from .kinds import kind_of
from .reading import FRAME, empty, invalid, named, pattern, sql_name, sql_text

MOST_COLUMNS = 20_000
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
class Rule:
    """Rows to leave out."""

    pandas: str
    sql: str
    note: str = ""


@dataclass
class Grid:
    header: Header
    columns: list[Column]
    rows: int = 0
    widest: int = 0
    has_blank_rows: bool = False
    rules: list[Rule] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def used(self) -> list[int]:
        """Spreadsheets save empty columns beside a table."""
        return [
            index
            for index, column in enumerate(self.columns)
            if column.values or column.gaps - {""} or column.name != f"Unnamed: {index}"
        ]


def scan(rows: Iterable[list[str]], label: str, *, sheet: bool = False) -> Grid:
    """A sheet's rows may be wider than its header. In text that is a RaggedError."""
    scanner = _Scanner(label, sheet)
    return scanner.scan(scanner.numbered(rows))


def total_rule(name: str) -> Rule:
    code = f'{FRAME} = {FRAME}[~{FRAME}[{literal(name)}].astype("str").str.match({pattern(TOTAL)})]'
    sql = f"NOT regexp_matches(coalesce({sql_name(name)}, ''), {sql_text(TOTAL)})"
    return Rule(code, sql, f"Rows that {named([name])} labels as totals are left out.")


class _Scanner:
    def __init__(self, label: str, sheet: bool) -> None:
        self.label, self.sheet = label, sheet
        self.widest = self.short = self.lone = 0
        self.last_blank = -1
        self.repeated = False
        self.totals: set[int] = set()
        self.subtotals: set[int] = set()

    def numbered(self, rows: Iterable[list[str]]) -> Iterator[Row]:
        for number, cells in enumerate(rows):
            if len(cells) > MOST_COLUMNS:
                raise invalid(f"{self.label} has more than {MOST_COLUMNS:,} columns. Save it as Parquet.")
            if cells and (cells[0].strip() or "".join(cells).strip()):
                yield number, cells
            elif self.sheet or len(cells) > 1:
                self.last_blank = number

    def scan(self, rows: Iterator[Row]) -> Grid:
        first = list(itertools.islice(rows, 2 * headers.WITHIN + 20))
        if not first:
            raise empty(self.label)
        header = headers.find(first)
        held = [row for row in first if row[0] >= header.first_data]
        self._name_row_labels(header, held)
        grid = Grid(header, [Column(name) for name in header.names], notes=header.notes)
        while batch := list(itertools.islice(rows, _BATCH_CELLS // len(header.names))):
            held += batch
            self._add(grid, held[:-_TAIL])
            held = held[-_TAIL:]
        body, footer = _split_footer(held, len(header.names))
        total = _total_column(body[-1][1]) if len(body) > 1 else None
        self._add(grid, body[:-1])
        if total is None and body:
            _suspect_summary(grid, body[-1][1])
            self._add(grid, body[-1:])
        if not grid.rows:
            raise empty(self.label, "has no rows below its header")
        self._add_rules(grid, footer, body[-1][1], total)
        return grid

    def _name_row_labels(self, header: Header, body: list[Row]) -> None:
        """R writes no name for the first column."""
        wider = all(len(cells) == len(header.names) + 1 for _, cells in body) and any(c[-1].strip() for _, c in body)
        if wider and not self.sheet and len({cells[0] for _, cells in body}) == len(body):
            header.names, header.own = ["row_label", *header.names], True
            header.notes.append("Ambiguous: the header is one name short, so the first column is read as row labels.")

    def _add(self, grid: Grid, rows: list[Row]) -> None:
        data = [cells for _, cells in rows if cells != grid.header.cells]
        if len(grid.columns) == 1:
            data = [cells for _, cells in rows]
        self.repeated |= len(data) < len(rows)
        if not data:
            return
        self._check_widths(grid, rows)
        grid.rows += len(data)
        self.lone += sum(1 for cells in data if not any(cells[1:]))
        by_column = list(itertools.zip_longest(*data, fillvalue=""))
        for index, column in enumerate(grid.columns):
            cells = by_column[index] if index < len(by_column) else ("",)
            column.add(cells)
            labels = set(cells) if index < 3 and _mentions_total(cells) else ()
            if any(map(_TOTAL.match, labels)):
                self.totals.add(index)
            if any(map(_SUBTOTAL.match, labels)):
                self.subtotals.add(index)

    def _check_widths(self, grid: Grid, rows: list[Row]) -> None:
        for number, cells in rows:
            if (width := len(grid.columns)) == len(cells):
                continue
            grid.widest = max(grid.widest, len(cells))
            self.short += len(cells) < width and len(cells) < filled(grid.header.cells)
            if self.sheet:
                grid.columns += [Column(f"Unnamed: {index}") for index in range(width, len(cells))]
            elif filled(cells[width:]):
                raise RaggedError(number, len(cells), width)

    def _add_rules(self, grid: Grid, footer: list[Row], last: list[str], total: int | None) -> None:
        names = [column.name for column in grid.columns]
        grid.has_blank_rows = self.last_blank >= grid.header.first_data
        if footer:
            grid.rules.append(self._footer_rule(grid, footer))
            grid.widest = max(grid.widest, *(len(cells) for _, cells in footer))
        if self.repeated:
            grid.rules.append(_repeat_rule(grid))
        if total is not None and total < len(names) and total not in self.totals:
            grid.rules.append(total_rule(names[total]))
        elif total is not None:
            self._add(grid, [(0, last)])
        grid.notes += [rule.note for rule in grid.rules]
        if (kept := self.totals | self.subtotals) and len(names) > 1:
            labels = named(names[index] for index in sorted(kept))
            grid.notes.append(f"Some rows are labelled as totals in {labels} and are kept: don't count them twice.")
        if self.short and not self.sheet:
            grid.notes.append("Some rows have fewer fields than the header; their last columns are read as missing.")

    def _footer_rule(self, grid: Grid, footer: list[Row]) -> Rule:
        note = "The remarks below the table are left out."
        if self.lone or len(grid.used) < 2:
            return Rule(f"{FRAME} = {FRAME}.iloc[:-{len(footer)}]", "", note)
        others = ", ".join(sql_name(grid.columns[index].name) for index in grid.used[1:])
        code = f"{FRAME} = {FRAME}[{FRAME}.iloc[:, 1:].notna().any(axis=1)]"
        return Rule(code, f"coalesce({others}) IS NOT NULL", note)


def _mentions_total(cells: Iterable[str]) -> bool:
    """Much quicker than a match on each cell."""
    text = "".join(cells).lower()
    return any(stem in text for stem in ("tota", "sum", "gesamt", "итого", "合"))


def _suspect_summary(grid: Grid, last: list[str]) -> None:
    """A label that may also be a name, or none at all, is not enough to drop a row."""
    if grid.rows < 2 or not grid.used or (index := grid.used[0]) >= len(last):
        return
    label, column = last[index].strip(), grid.columns[index]
    is_new = label not in column.values and label not in column.gaps
    if is_new and _SUMMARY.match(label) and any(kind_of(cell.strip()) for cell in last[index + 1 :]):
        grid.notes.append("Ambiguous: the last row is kept, but could be a summary of the others.")


def _repeat_rule(grid: Grid) -> Rule:
    cells = grid.header.cells
    index = next((i for i in grid.used if i < len(cells) and cells[i] and cells[i] not in grid.columns[i].values), 0)
    name, text = grid.columns[index].name, shown(cells[index])
    code = f'{FRAME} = {FRAME}[{FRAME}[{literal(name)}].astype("str") != {literal(text)}]'
    return Rule(
        code, f"{sql_name(name)} IS DISTINCT FROM {sql_text(text)}", "Rows that repeat the header are left out."
    )


def _total_column(cells: list[str]) -> int | None:
    index = next(index for index, cell in enumerate(cells) if cell.strip())
    return index if _TOTAL.match(cells[index]) and filled(cells) > 1 else None


def _split_footer(rows: list[Row], width: int) -> tuple[list[Row], list[Row]]:
    """A footer has one text in each row, and starts after a gap or a total, or with a word such as Source."""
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
