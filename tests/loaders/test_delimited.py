import csv
import gzip
import io
import random
import zipfile
from datetime import datetime, timedelta

import pandas as pd
import pytest

from loading import columns, load
from modelnb.errors import InputError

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
        (["Apr  3 2017  9:15AM", "Apr 13 2017 11:00PM"], [datetime(2017, 4, 3, 9, 15), datetime(2017, 4, 13, 23)], ""),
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
        ("a,b\nAnn,about 3\nBo,1\nCy,2\n", {"a": ["Ann", "Bo", "Cy"], "b": ["about 3", "1", "2"]}),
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


def test_the_last_row_counts_as_much_as_the_first(file):
    rows = "".join(f"{n + 1},0{n % 9 + 1}/02/{1900 + n % 101},x,{n}\n" for n in range(60_000))
    loaded = load(file, f'shop,day,land,n\n{rows}01234,13/02/2025,é,"1,000.5"\n'.encode("cp1252"))
    assert loaded.df.iloc[-1].tolist() == ["01234", datetime(2025, 2, 13), "é", 1000.5]


def test_names_stay_data(file):
    names = ['a"]; raise SystemExit #', "b'\nraise SystemExit", "\x01{}\\", "c\u2028\r%d"]
    text = io.StringIO()
    csv.writer(text).writerows([names, *[["1,234", "01/02/2025", "5%", "007"]] * 30])
    assert list(load(file, text.getvalue()).df) == names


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


def test_a_clean_file_is_what_pandas_reads(file):
    loaded = load(file, "a,b,c,d\n1,x,True,1.5\n2,,False,\n")
    assert loaded.df.equals(pd.read_csv(file)) and not (loaded.notes or loaded.doubts or loaded.left_out)
    assert len(loaded.source.splitlines()) < 12 and "pd.read_csv(data_path" in loaded.source


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("k;n\na;412\nb;1.520\n", {"k": ["a", "b"], "n": [412, 1520]}),
        ("code,n\n1E5,1\n2E3,2\n", {"code": ["1E5", "2E3"], "n": [1, 2]}),
        ("v,n\n1.10,1\n1.1,2\n", {"v": ["1.10", "1.1"], "n": [1, 2]}),
        ("version\n1.10\n1.2\n", {"version": ["1.10", "1.2"]}),
        ("speed\n9.50\n9.5\n", {"speed": [9.5, 9.5]}),
        ("price\n1.10\n1.1\n", {"price": [1.1, 1.1]}),
        ("p\n1e-05\n2E+03\n", {"p": [1e-05, 2000]}),
        (
            "id,n\n123456789012345678,1\n\n123456789012345679,2\n",
            {"id": [123456789012345678, 123456789012345679], "n": [1, 2]},
        ),
        (
            "Region,Sales,Staff\nGebiet,Umsatz,Personal\n,EUR,people\nN,1,2\nS,3,4\n",
            {"Region": ["N", "S"], "Sales": [1, 3], "Staff": [2, 4]},
        ),
        ("Region,Sales\nname,in thousands\nN,1\nS,3\n", {"Region": ["N", "S"], "Sales": [1, 3]}),
        (
            "name        city       amount\nAnn Lee     New York     10.5\n"
            "Bo                       20.0\nCy          Rome\n",
            {"name": ["Ann Lee", "Bo", "Cy"], "city": ["New York", None, "Rome"], "amount": [10.5, 20, None]},
        ),
        (
            "Stock\n\nitem   unit price  sold\n-----  ----------  ----\n"
            "nut          0.25     3\nbolt                 12\n\nSource: the shop\n",
            {"item": ["nut", "bolt"], "unit price": [0.25, None], "sold": [3, 12]},
        ),
    ],
)
def test_files_as_people_publish_them(file, content, expected):
    assert columns(load(file, content).df) == expected


@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize("second", ["{0}Card 12", "Card 12", "{0}Card 12{0}{0}"])
def test_a_statement_with_details_on_top_and_second_lines(file, separator, second):
    rows = ["Account,12345678", "Holder,A. Lee,Main Street 1", "Opening balance,100", "", "Date,Text,Amount,Balance"]
    for day in range(13, 17):
        rows += [f"{day}/01/2025,Shop,-5,{160 - 5 * day}", second.format(",")]
    table = load(file, "\n".join(rows).replace(",", separator)).df
    assert table.Amount.tolist() == [-5] * 4 and set(table.Text) == {"Shop Card 12"} and table.Date.dt.day.max() == 16


@pytest.mark.parametrize("remark", ["Remark {}", "Remark {}, which has, as it happens, commas", "{}. See the notes"])
@pytest.mark.parametrize("header", ["name,n", "name,n,m"])
def test_many_remarks_below_a_rule(file, header, remark):
    rows = [",".join([f"item {n}", *[str(n)] * header.count(",")]) for n in range(40)]
    loaded = load(file, "\n".join([header, *rows, '"---"', *map(remark.format, range(45))]))
    assert loaded.df.n.tolist() == list(range(40)) and "remarks" in loaded.notes


@pytest.mark.parametrize("privacy", ["values", "schema"])
def test_a_first_row_of_words_is_a_header_only_where_something_speaks_for_that(file, privacy):
    for header in ("name,city", "Guest,Home_town", "a,b"):
        loaded = load(file, f"{header}\nAda,Leeds\nBo,York\n", privacy=privacy)
        assert list(loaded.df) == header.split(",") and not loaded.doubts
    for first in ("Cy,Leeds", "cy@example.org,Hull"):
        loaded = load(file, f"{first}\nada@example.org,Leeds\nbo@example.org,York\n", privacy=privacy)
        assert list(loaded.df) == ["column_1", "column_2"] and len(loaded.df) == 3
    loaded = load(file, "Cyrus,Hull\nAda,Leeds\nBo,York\n", privacy=privacy)
    assert "first row" in loaded.doubts and "Ambiguous" in loaded.notes
    assert ("Cyrus" in loaded.source + str(list(loaded.df))) == (privacy == "values") == (len(loaded.df) == 2)
