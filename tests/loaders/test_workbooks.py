import zipfile
from datetime import datetime

import openpyxl
import pytest
import xlwt

from loading import columns, load
from modelnb.errors import InputError
from modelnb.loaders import workbooks

ROWS = [
    ["Sales report"],
    [],
    [None, "zip", "land", "day", 2024],
    [None, "01234", "NA", datetime(2025, 1, 31), 1.5],
    [],
    [None, 99999, "DE", "2025-02-01", "1,200.5"],
    [None, "Total", None, None, 1202],
]
EXPECTED = {
    "zip": ["01234", "99999"],
    "land": ["NA", "DE"],
    "day": [datetime(2025, 1, 31), datetime(2025, 2, 1)],
    "2024": [1.5, 1200.5],
}


def save(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_each_sheet_with_a_table_is_loaded(tmp_path):
    sheets = {"Cover": [["About"], ["words"]], "Sales": ROWS, "Q1 \"x'": [["n", "ok"], [1, True], [2, False]]}
    loaded = load(save(tmp_path / "t.xlsx", **sheets))
    assert columns(loaded.df) == EXPECTED
    assert [str(each) for each in loaded.df_q1_x.dtypes] == ["int64", "bool"]
    assert "`df` is from sheet 'Sales'" in loaded.notes and "no table: 'Sheet'" in loaded.notes


def test_zeros_that_only_a_format_shows_are_kept(tmp_path):
    book = openpyxl.Workbook()
    for row in [["zip", "n"], [501, 1], [None, 2], [10001, 3]]:
        book.active.append(row)
        book.active.cell(book.active.max_row, 1).number_format = "00000"
    book.save(tmp_path / "t.xlsx")
    assert columns(load(tmp_path / "t.xlsx").df)["zip"] == ["00501", None, "10001"]


def test_xls(tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Sales")
    for row, cells in enumerate(ROWS):
        for column, value in enumerate(cells):
            style = xlwt.easyxf(num_format_str="yyyy-mm-dd" if isinstance(value, datetime) else "general")
            sheet.write(row, column, value, style)
    book.save(tmp_path / "t.xls")
    assert columns(load(tmp_path / "t.xls").df) == EXPECTED


def test_ods(tmp_path):
    def cell(value):
        if isinstance(value, datetime):
            return f'<table:table-cell office:value-type="date" office:date-value="{value.isoformat()}"/>'
        if isinstance(value, str):
            return f'<table:table-cell office:value-type="string"><text:p>{value}</text:p></table:table-cell>'
        number = f' office:value-type="float" office:value="{value}"' if value else ""
        return f"<table:table-cell{number}/>"

    rows = "".join(f"<table:table-row>{''.join(map(cell, row or [None]))}</table:table-row>" for row in ROWS)
    spaces = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text"))
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {spaces}><table:table table:name="S">{rows}</table:table>'
            "</office:document-content>",
        )
    assert columns(load(tmp_path / "t.ods").df) == EXPECTED


def test_a_workbook_that_cant_be_read_names_the_cause(tmp_path, monkeypatch):
    path = save(tmp_path / "t.xlsx", Sales=ROWS)
    good = path.read_bytes()
    compound = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(1000)
    for content, words in [
        (good[: len(good) // 2], "damaged"),
        (good[:2500] + bytes(300) + good[2800:], "damaged"),
        (bytes(100), "damaged"),
        (compound, "damaged"),
        (compound + "EncryptedPackage".encode("utf-16-le"), "password"),
    ]:
        with pytest.raises(InputError, match=words):
            load(path, content)
    for limit in ("MAX_CELLS", "MAX_UNPACKED"):
        monkeypatch.setattr(workbooks, limit, 10)
        with pytest.raises(InputError, match="too much for a workbook"):
            load(path, good)
