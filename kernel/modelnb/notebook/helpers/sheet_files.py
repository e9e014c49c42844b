"""The cells of a workbook's sheet, as calamine reads them, and what else the file says about them."""

import datetime
import inspect
import re
import struct
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from xml.etree import ElementTree

MAX_CELLS = 10_000_000
Place = tuple[int, int]
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


class TooManyCellsError(ValueError):
    pass


@dataclass
class Sheet:
    """`cells` is an array of objects, with "" for an empty cell. Rows and columns count from 0.

    `merged` has the first and last cell of each range, and `unsaved` each formula that was saved without its result.
    """

    cells: Any
    merged: list[tuple[Place, Place]]
    unsaved: dict[Place, str] = field(default_factory=dict)
    errors: dict[Place, str] = field(default_factory=dict)
    hidden_rows: list[int] = field(default_factory=list)


def open_workbook(path: Any) -> Any:
    import python_calamine

    # Given a path, calamine would go by its suffix.
    with open(path, "rb") as file:
        try:
            return python_calamine.load_workbook(file)
        except python_calamine.CalamineError as error:
            raise ValueError(f"{path} can't be opened as a workbook ({error}). Check the file.") from error


def sheet_names(book: Any) -> dict[str, bool]:
    """Return for each worksheet whether it is visible."""
    sheets = [each for each in book.sheets_metadata if str(each.typ).endswith(".WorkSheet")]
    return {each.name: str(each.visible).endswith(".Visible") for each in sheets}


def read_sheet(path: Any, book: Any, name: str) -> Sheet:
    import numpy as np

    members = []
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            members = archive.namelist()
    # Not every version of calamine knows the merged cells of these formats, and newer ones must be told what to load.
    gives_merged = "content.xml" not in members and "xl/workbook.bin" not in members
    takes_option = "load_merged_cells" in inspect.signature(book.get_sheet_by_name).parameters
    read = book.get_sheet_by_name(name, **({"load_merged_cells": gives_merged} if takes_option else {}))
    if read.end and (read.end[0] + 1) * (read.end[1] + 1) > MAX_CELLS:
        raise TooManyCellsError(f"{path}, sheet {name!r} has more than {MAX_CELLS:,} cells. Export it as CSV.")
    merged = read.merged_cell_ranges if gives_merged else None
    sheet = Sheet(np.array(read.to_python(skip_empty_area=False), "object", ndmin=2), merged or [])
    del read
    is_blank = np.array([type(cell) is str and cell.isspace() for cell in sheet.cells.flat], "bool")
    sheet.cells[is_blank.reshape(sheet.cells.shape)] = ""
    if members:
        with zipfile.ZipFile(path) as archive:
            if "content.xml" in members:
                sheet.merged = _merged_in_ods(archive, name)
                _convert_long_durations(sheet.cells)
            elif "xl/workbook.bin" in members:
                sheet.merged = _merged_in_xlsb(archive.read(sheet_member(archive, name)))
            elif "xl/workbook.xml" in members:
                _add_marks(sheet, archive, name)
    return sheet


def sheet_member(archive: zipfile.ZipFile, name: str) -> str:
    """Return the member of an .xlsx or .xlsb file that holds a sheet."""
    kind = "bin" if "xl/workbook.bin" in archive.namelist() else "xml"
    book = archive.read(f"xl/workbook.{kind}")
    links = {each.get("Id", ""): each for each in ElementTree.XML(archive.read(f"xl/_rels/workbook.{kind}.rels"))}
    if kind == "bin":
        link = next(each for each in links if _xlsb_text(each) + _xlsb_text(name) in book)
    else:
        entry = next(each for each in ElementTree.XML(book).iterfind(".//{*}sheet") if each.get("name") == name)
        link = next(value for key, value in entry.items() if key.endswith("}id"))
    member = "xl/" + links[link].attrib["Target"].removeprefix("/").removeprefix("xl/")
    return next(each for each in archive.namelist() if each.lower() == member.lower())


def place_of(reference: str) -> Place:
    """Return the row and column of a cell such as B7."""
    letters, column = reference.rstrip("0123456789"), 0
    for letter in letters:
        column = column * 26 + ord(letter) - ord("A") + 1
    return int(reference[len(letters) :]) - 1, column - 1


def _add_marks(sheet: Sheet, archive: zipfile.ZipFile, name: str) -> None:
    """Add what calamine leaves out of an .xlsx sheet. Parsing its XML again would take longer than all the rest."""
    xml = archive.read(sheet_member(archive, name))
    # .NET programs write <x:c> for <c>.
    if root := re.search(rb"<(\w+:)worksheet\b", xml[:1000]):
        xml = xml.replace(b"<" + root[1], b"<").replace(b"</" + root[1], b"</")

    def cells(pattern: bytes) -> Iterator[tuple[Place, str]]:
        for match in re.finditer(pattern, xml):
            tag = xml[xml.rfind(b"<c ", 0, match.start()) : match.end()]
            has_text_result = b't="str"' in tag and b"<v" in tag
            if (reference := re.match(rb'<c [^>]*?\br="([A-Z]+\d+)"', tag)) and not has_text_result:
                row, column = place_of(reference[1].decode())
                if row < sheet.cells.shape[0] and column < sheet.cells.shape[1]:
                    yield (row, column), (match[1] or b"").decode()

    formula = rb"<f(?: [^>]*)?(?:/>|>([^<]*)</f>)"
    # Programs that can't calculate save no result, or else a zero for each formula and a request to calculate.
    is_stale = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml") and not re.search(formula + rb"<v>(?!0?<)", xml)
    sheet.unsaved = dict(cells(formula + rb"(?:<v ?/>|<v>%s</v>)?</c>" % (b"0?" if is_stale else b"")))
    sheet.errors = dict(cells(rb"<v>(#[A-Z]+[!?])</v>"))
    for place in sheet.unsaved:
        sheet.cells[place] = ""
    for match in re.finditer(rb' hidden="(?:1|true)"[^>]*>', xml):
        tag = xml[xml.rfind(b"<", 0, match.start()) : match.end()]
        # The rows of a collapsed group are only folded away.
        if (row := re.match(rb'<row [^>]*?\br="(\d+)"', tag)) and not re.search(rb'outlineLevel="[1-9]', tag):
            sheet.hidden_rows.append(int(row[1]) - 1)


def ods_cells(archive: zipfile.ZipFile, name: str) -> Iterator[tuple[Place, ElementTree.Element]]:
    """Yield the cells of an .ods sheet. One that is repeated comes once."""
    row, is_wanted = 0, False
    with archive.open("content.xml") as file:
        for event, element in ElementTree.iterparse(file, ("start", "end")):
            if element.tag == f"{_ODS}table":
                if is_wanted:
                    return
                is_wanted = element.get(f"{_ODS}name") == name
            elif element.tag == f"{_ODS}table-row" and event == "end":
                if is_wanted:
                    column = 0
                    for cell in element:
                        yield (row, column), cell
                        column += int(cell.get(f"{_ODS}number-columns-repeated", 1))
                    row += int(element.get(f"{_ODS}number-rows-repeated", 1))
                element.clear()


def _merged_in_ods(archive: zipfile.ZipFile, name: str) -> list[tuple[Place, Place]]:
    if not re.search(rb'rows-spanned="(?!1")', archive.read("content.xml")):
        return []
    return [
        ((row, column), (row + rows - 1, column))
        for (row, column), cell in ods_cells(archive, name)
        if (rows := int(cell.get(f"{_ODS}number-rows-spanned", 1))) > 1
    ]


def _convert_long_durations(cells: Any) -> None:
    """calamine leaves an .ods file's durations as text, unless they could be times of day."""
    for index, cell in enumerate(cells.flat):
        if type(cell) is str and (parts := re.fullmatch(r"(-?)PT(\d{1,6})H(\d\d)M(\d\d(?:\.\d+)?)S", cell)):
            span = datetime.timedelta(hours=int(parts[2]), minutes=int(parts[3]), seconds=float(parts[4]))
            cells.flat[index] = -span if parts[1] else span


def _xlsb_text(text: str) -> bytes:
    encoded = text.encode("utf-16-le")
    return struct.pack("<I", len(encoded) // 2) + encoded


def _merged_in_xlsb(records: bytes) -> list[tuple[Place, Place]]:
    """Read the records BrtMergeCell, between BrtBeginMergeCells and BrtEndMergeCells."""
    match = re.search(rb"(?s)\xb1\x01\x04.{4}((?:\xb0\x01\x10.{16})+)\xb2\x01\x00", records)
    ranges = struct.iter_unpack("<3x4I", match[1] if match else b"")
    return [((top, left), (bottom, right)) for top, bottom, left, right in ranges]
