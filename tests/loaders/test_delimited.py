import csv
import gzip
import io
import random
import zipfile
from datetime import datetime, timedelta

import duckdb
import pandas as pd
import pytest

from loading import columns, load, rerun
from modelnb.errors import InputError
from modelnb.loaders import streams

EXPECTED = {"name": ["Café", "NA"], "amount": [1234.5, 2]}
BODY = "name,amount\nCafé,1234.5\nNA,2\n"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "t.csv"


@pytest.mark.parametrize(
    "content",
    [
        BODY,
        "name, amount\nCafé, 1234.5\nNA, 2\n",
        "name ,amount \n Café ,1234.5 \nNA,2\n",
        "name,amount,\nCafé,1234.5,\n,,\nNA,2,\n",
        "name,amount\nCafé,1234.5,\nNA,2,\n",
        ",,\n,name,amount\n,Café,1234.5\n,NA,2\n",
        b"\xef\xbb\xbf" + BODY.replace("\n", "\r\n").encode(),
        BODY.replace(",", "\t").encode("utf-16"),
        "name;amount\nCafé;1.234,5\nNA;2\n".encode("cp1252"),
        'name,amount\nCafé,"1,234.5"\n\nNA,2',
        "sep=|\n" + BODY.replace(",", "|"),
        "name  amount\nCafé  1234.5\n  NA       2\n",
        "Report\n\n" + BODY,
        ("Report\n\n" + BODY).replace("\n", "\r"),
        '"A title,\non two lines",\n' + BODY,
        "Exported:,2025-01-31\nBy:,Ann\n\n" + BODY,
        "# made by a script\n" + BODY,
        BODY.replace("amount\n", "amount\n,kg\n"),
        BODY.replace("amount\n", "amount\n,-\n"),
        BODY + "Total,1236.5\n",
        BODY + "Total,1236.5\n\nSource: the shop\n",
        "name,amount\nCafé,1234.5\nname,amount\nNA,2\n",
        gzip.compress(BODY.encode(), mtime=0),
    ],
)
def test_ordinary_spellings_give_the_same_table(file, content):
    assert columns(load(file, content).df) == EXPECTED


@pytest.mark.parametrize(
    ("cells", "values", "note"),
    [
        (["$1,234.50", "($20.00)", "-$3", "$(4)"], [1234.5, -20, -3, -4], ""),
        (["1.234,5 €", "20,25- €"], [1234.5, -20.25], ""),
        (["1\u00a0234,5", "−2"], [1234.5, -2], ""),
        (["12,34,567", "1,000"], [1234567, 1000], ""),
        (["1'234.5", "-", "#DIV/0!"], [1234.5, None, None], "read as missing"),
        (["12.5%", "3%"], [12.5, 3], "Percentages"),
        (["1,234", "5,678"], [1234, 5678], "Ambiguous"),
        (["$1", "€2"], ["$1", "€2"], "currencies"),
        (["1.5", "2,5"], ["1.5", "2,5"], "both points and commas"),
        (["1", "2", "about 3"], ["1", "2", "about 3"], "only some"),
        (["00501", "10001"], ["00501", "10001"], ""),
        (["1234567890123456789012", "1"], ["1234567890123456789012", "1"], ""),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"], ""),
        (["31/01/2025", "01/02/2025"], [datetime(2025, 1, 31), datetime(2025, 2, 1)], ""),
        (["1/31/2025 1:05 PM", "NA"], [datetime(2025, 1, 31, 13, 5), None], ""),
        (["03/04/2025", "05/06/2025"], [datetime(2025, 3, 4), datetime(2025, 5, 6)], "Ambiguous"),
        (["24-01-25"], [datetime(2025, 1, 24)], "year last"),
        (["March 1st, 2025", "May 22nd, 2025"], [datetime(2025, 3, 1), datetime(2025, 5, 22)], ""),
        (["31.01.2025", "01.02.2025 10:30"], [datetime(2025, 1, 31), datetime(2025, 2, 1, 10, 30)], ""),
        (["2025-02-30", "2025-01-01"], ["2025-02-30", "2025-01-01"], "Left as text"),
    ],
)
def test_a_column_gets_its_type_and_doubt_is_said(file, cells, values, note):
    loaded = load(file, "id,x\n" + "".join(f'r{n},"{cell}"\n' for n, cell in enumerate(cells)))
    assert columns(loaded.df)["x"] == values
    assert note in loaded.notes and bool(note) == bool(loaded.notes)
    assert not any(cell in loaded.notes for cell in cells if len(cell) > 2)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (",a,a\nx,1,007\n", {"Unnamed: 0": ["x"], "a": [1], "a.1": ["007"]}),
        ("2020,2021\n1,2\n", {"2020": [1], "2021": [2]}),
        ("Title\nland,2020,2021\nx,1,2\ny,3,4\n", {"land": ["x", "y"], "2020": [1, 3], "2021": [2, 4]}),
        ("x,5\ny,7\n", {"column_1": ["x", "y"], "column_2": [5, 7]}),
        ("Title\n\nname\nann\nbo\n", {"name": ["ann", "bo"]}),
        ("price\n1,5\n2,25\n", {"price": [1.5, 2.25]}),
        ("a,b\nx,unknown\ny,1\nz,2\n", {"a": ["x", "y", "z"], "b": ["unknown", "1", "2"]}),
        (",In,,Out,\nk,n,m,n,m\nx,1,2,3,4\n", {"k": ["x"], "In n": [1], "In m": [2], "Out n": [3], "Out m": [4]}),
        ('a\tb\n"big\t1\nsmall\t2\n', {"a": ['"big', "small"], "b": [1, 2]}),
        ('a,b\n"say \\"x\\", y",1\n', {"a": ['say "x", y'], "b": [1]}),
        ("a,b\nTotal,1\nMen,2\nTotal,3\n", {"a": ["Total", "Men", "Total"], "b": [1, 2, 3]}),
        ("город,n\nМосква,1\nНовосибирск,2\n".encode("cp1251"), {"город": ["Москва", "Новосибирск"], "n": [1, 2]}),
    ],
)
def test_layouts(file, content, expected):
    assert columns(load(file, content).df) == expected


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("a,b\nx,2\ny,4,6\nz,3\n", "row 3 has 3 fields"),
        ('a,b\n"x,2\ny,3\n', "never closed"),
        (b"PK\x03\x04\0\0", "damaged"),
        (gzip.compress(BODY.encode(), mtime=0)[:-12], "damaged"),
        (bytes(range(256)) * 4, "known format"),
    ],
)
def test_what_is_no_table_is_refused_with_the_cause(file, content, words):
    with pytest.raises(InputError, match=words):
        load(file, content)


def test_another_code_page_is_loaded_with_a_note_and_a_change_of_encoding_is_refused(file):
    loaded = load(file, "name,n\nŠťastný,1\n".encode("cp1250"))
    assert "change `encoding`" in loaded.notes and loaded.df.n[0] == 1
    with pytest.raises(InputError, match="mixes text encodings"):
        load(file, ("name,n\n" + "Café,1\n" * 10_000).encode() + "Café,1\n".encode("cp1252"))


@pytest.mark.parametrize("rows", ["Total sales,3\n", ",3\n", "North Total,3\nz,4\n"])
def test_a_row_that_may_be_a_sum_is_kept_and_said(file, rows):
    loaded = load(file, f"k,n\nx,1\ny,2\n{rows}")
    assert loaded.df.n[2] == 3 and "kept" in loaded.notes


def test_the_loader_holds_for_next_month_or_fails(file):
    code = load(file, "Report\nk;day;n\na;31.01.2025;1,5\nTotal;;1,5\n").source
    file.write_text("Report\nk;day;n\na;01.02.2025;1.000,5\nb;02.02.2025;2\nTotal;;1.002,5\n")
    assert rerun(code, file).df.n.tolist() == [1000.5, 2]
    file.write_text("Report\nk;day;n\na;02/28/2025;1\n")
    with pytest.raises(ValueError, match="match"):
        rerun(code, file)


def test_the_last_row_counts_as_much_as_the_first(file):
    rows = "".join(f"{n + 1},0{n % 9 + 1}/02/{1900 + n % 101},x,{n}\n" for n in range(60_000))
    loaded = load(file, f'zip,day,land,n\n{rows}01234,13/02/2025,é,"1,000.5"\n'.encode("cp1252"))
    assert loaded.df.iloc[-1].tolist() == ["01234", datetime(2025, 2, 13), "é", 1000.5]


def test_beyond_the_scan_a_surprise_is_loud(file, monkeypatch):
    monkeypatch.setattr(streams, "MAX_BYTES", 5000)
    start = "k,n\n" + "x,12\n" * 2000
    assert load(file, start + "Total,24000\n").df.n.sum() == 24000
    for surprise in ("x,007\n", 'x,"1,5"\n'):
        with pytest.raises((AssertionError, ValueError)):
            load(file, start + surprise)


def test_names_stay_data(file):
    names = ['a"]; raise SystemExit #', "b'\nraise SystemExit", "\x01{}\\", "c\u2028\r%d"]
    text = io.StringIO()
    csv.writer(text).writerows([names, *[["1,234", "01/02/2025", "5%", "007"]] * 30])
    assert list(load(file, text.getvalue()).df) == names
    assert list(load(file, memory=1000).df_sample) == names


def test_too_large_for_memory_gives_a_sample_and_a_view(file):
    rows = "".join(f"{n:05};31.01.2025;{n}.000,5 €;{n}\n" for n in range(1, 1000))
    loaded = load(file, f"Report\nid;day;sum;n\n{rows}Total;;1;1\n", memory=100_000)
    assert not hasattr(loaded, "df") and len(loaded.df_sample) == 100 and "`df_all`" in loaded.notes
    assert loaded.df_sample.equals(rerun(loaded.source, file).df_sample)
    found = duckdb.sql("SELECT count(*), min(id), max(day), max(sum), max(n) FROM df_all").fetchall()[0]
    assert found == (999, "00001", datetime(2025, 1, 31), 999000.5, 999)


def test_an_archive_gives_a_table_for_each_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", BODY)
        archive.writestr("in/b.json", '[{"n": 1}]')
        archive.writestr("__MACOSX/._a.csv", "\0")
    loaded = load(tmp_path / "t.zip")
    assert (columns(loaded.df), columns(loaded.df_b)) == (EXPECTED, {"n": [1]})


@pytest.mark.parametrize("seed", range(40))
def test_any_mix_of_spellings_gives_the_table_or_says_its_doubt(file, seed):
    chance = random.Random(seed)
    size = chance.randint(2, 30)
    table = {
        "name": [chance.choice(["NA", "Zoë", 'a "b"', "c, d; e", "two\nlines"]) for _ in range(size)],
        "code": [f"0{chance.randrange(9999)}" for _ in range(size)],
        "day": [datetime(2024, 1, 1) + timedelta(chance.randrange(700)) for _ in range(size)],
        "amount": [chance.randint(-(10**8), 10**8) / 100 for _ in range(size)],
    }
    day = chance.choice(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d-%b-%Y", "%A, %B %d, %Y"])
    marks = str.maketrans(",.", chance.choice([",.", ".,", " ,", "'."]))
    amount = chance.choice(["{:.2f}", "{:,.2f}", "{:,.2f} €"])
    rows = [[a, b, f"{c:{day}}", amount.format(d).translate(marks)] for a, b, c, d in zip(*table.values(), strict=True)]
    rows.insert(chance.randrange(size), chance.choice([[], [""] * 4]))
    rows = [*chance.choice([[], [["Report"], []]]), list(table), *rows, *chance.choice([[], [["Total", "", "", "1"]]])]
    text = io.StringIO()
    csv.writer(text, delimiter=chance.choice(",;\t|")).writerows(rows)
    loaded = load(file, text.getvalue().encode(chance.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))
    assert columns(loaded.df) == table or "Ambiguous" in loaded.notes


def test_a_clean_file_is_one_call(file):
    loaded = load(file, "a,b,c\n1,x,True\n2,,False\n")
    assert loaded.df.equals(pd.read_csv(file)) and not loaded.notes
    assert loaded.source.splitlines()[2:] == ['df = pd.read_csv(data_path, sep=",", encoding="utf-8")', "df.shape"]
