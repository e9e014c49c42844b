"""Lays out HTML tables: numbers are aligned, and a wide table scrolls on a screen and fits on paper."""

import copy
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement

MAX_COLUMNS = 1000
# How many characters fit across a sheet of paper, in the usual type and in the small one.
_FITS, _FITS_SMALL = 88, 112
# Longer text is wrapped.
_MAX_WIDTH, _PADDING = 24, 3
_NUMBER = re.compile(r"[(+−-]?[$€£¥]? ?[+−-]?(\d[\d,.' \u00a0\u202f]*|\.\d+)([eE][+-]?\d+)? ?[%‰$€£¥kKMB]?\)?|-?inf")
_GAPS = frozenset({"", "NaN", "nan", "None", "<NA>", "null", "...", "…", "-", "–", "—"})


@dataclass(frozen=True)
class _Cell:
    element: Element
    row: Element
    columns: range
    text: str
    in_head: bool


def lay_out(root: Element) -> None:
    """Align the tables in a tree, and put each in a box that scrolls."""
    for table in list(_outer_tables(root)):
        _join_heads(table)
        cells = _cells(table)
        _align(cells)
        inner = copy.copy(table)
        inner.attrib = {name: value for name, value in table.items() if name != "border"}
        inner.tail, tail = None, table.tail
        table.clear()
        table.tag, table.tail = "div", tail
        box = SubElement(table, "div", {"class": "table", "tabindex": "0"})
        box.append(inner)
        widths = _widths(cells)
        if sum(widths) > _FITS:
            _add_class(box, "small")
        if sum(widths) > _FITS_SMALL:
            _add_class(box, "on-screen")
            by_column: list[list[_Cell]] = [[] for _ in widths]
            for cell in cells:
                for column in cell.columns:
                    by_column[column].append(cell)
            for columns in _blocks(cells, widths):
                spans = Counter(cell for column in columns for cell in by_column[column])
                SubElement(table, "div", {"class": "table small on-paper"}).append(_cut(inner, spans))


def _outer_tables(parent: Element) -> Iterator[Element]:
    for child in parent:
        if child.tag == "table":
            yield child
        else:
            yield from _outer_tables(child)


def _rows(table: Element) -> Iterator[tuple[Element, Element]]:
    """Yield each row after its parent."""
    for part in (table, *table):
        yield from ((part, row) for row in part if row.tag == "tr")


def _join_heads(table: Element) -> None:
    """Move the index's names, which pandas puts in a row of their own, up beside the columns' names."""
    head = table.find("thead")
    if head is None or len(head) != 2 or len(head[0]) != len(head[1]):
        return
    pairs = list(zip(*head, strict=True))
    spans = (_span(cell, name) for pair in pairs for cell in pair for name in ("colspan", "rowspan"))
    if all(span == 1 for span in spans) and not any(_text(upper) and _text(lower) for upper, lower in pairs):
        head[0][:] = [lower if _text(lower) else upper for upper, lower in pairs]
        del head[1]


def _text(cell: Element) -> str:
    return "".join(cell.itertext()).strip()


def _cells(table: Element) -> list[_Cell]:
    """Return the cells with the columns that they take, which depend on the spans in the rows above."""
    cells = []
    taken_until: dict[int, int] = {}
    for number, (part, row) in enumerate(_rows(table)):
        column = 0
        for element in (each for each in row if each.tag in ("td", "th")):
            while taken_until.get(column, 0) > number:
                column += 1
            columns = range(column, min(column + _span(element, "colspan"), MAX_COLUMNS))
            if (rows := _span(element, "rowspan")) > 1:
                taken_until |= dict.fromkeys(columns, number + rows)
            in_head = part.tag == "thead" or (number == 0 and all(each.tag == "th" for each in row))
            cells.append(_Cell(element, row, columns, _text(element), in_head))
            column = columns.stop
    return cells


def _span(cell: Element, name: str) -> int:
    value = cell.get(name, "")
    return int(value) if re.fullmatch(r"[1-9][0-9]{0,5}", value) else 1


def _align(cells: list[_Cell]) -> None:
    single = [cell for cell in cells if len(cell.columns) == 1]
    values = [cell for cell in single if not cell.in_head and cell.element.tag == "td" and cell.text not in _GAPS]
    with_text = {cell.columns[0] for cell in values if not _NUMBER.fullmatch(cell.text)}
    numeric = {cell.columns[0] for cell in values} - with_text
    for cell in single:
        if cell.columns[0] in numeric:
            _add_class(cell.element, "number")
        if len(cell.text) > _MAX_WIDTH:
            _add_class(cell.element, "long")


def _widths(cells: list[_Cell]) -> list[int]:
    """Return about how many characters each column needs."""
    widths = [0] * max((cell.columns.stop for cell in cells), default=0)
    for cell in cells:
        if len(cell.columns) == 1:
            length = max(map(len, cell.text.split()), default=0) if cell.in_head else len(cell.text)
            widths[cell.columns[0]] = max(widths[cell.columns[0]], min(length, _MAX_WIDTH) + _PADDING)
    return widths


def _blocks(cells: list[_Cell], widths: list[int]) -> list[list[int]]:
    """Return groups of columns that fit on paper. Each starts with those that label the rows."""
    first_value = min((cell.columns.start for cell in cells if cell.element.tag == "td"), default=1)
    labels = list(range(min(max(first_value, 1), 3)))
    blocks = [list(labels)]
    for column in range(len(labels), len(widths)):
        if sum(widths[each] for each in (*blocks[-1], column)) > _FITS_SMALL:
            blocks.append(list(labels))
        blocks[-1].append(column)
    return blocks


def _cut(table: Element, spans: Mapping[_Cell, int]) -> Element:
    """Return a copy of a table with only these cells, each as many columns wide as is given."""
    block = Element("table", table.attrib)
    block.extend(table.findall("caption"))
    parts: dict[Element, Element] = {table: block}
    rows = {}
    for part, row in _rows(table):
        if part not in parts:
            parts[part] = SubElement(block, part.tag)
        rows[row] = SubElement(parts[part], "tr", row.attrib)
    for cell, span in spans.items():
        kept = copy.copy(cell.element)
        kept.attrib = {**cell.element.attrib, "colspan": str(span)}
        rows[cell.row].append(kept)
    return block


def _add_class(element: Element, name: str) -> None:
    element.set("class", f"{element.get('class', '')} {name}".strip())
