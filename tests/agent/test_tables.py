import pandas as pd
import pytest

import modelnb
from modelnb.agent import datafiles
from modelnb.agent.tables import how_to_read
from modelnb.sandbox import find_project
from support import SALES, answer, ask, cells


def load(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return eval(how_to_read(path).call("path"), {"pd": pd, "path": path})


@pytest.mark.parametrize(
    "content",
    [
        "name,amount\nCafé,1234.5\nNA,2\n",
        "name, amount\nCafé, 1234.5\nNA, 2\n",
        "name,amount,\nCafé,1234.5,\n,,\nNA,2,\n",
        "name,amount\nCafé,1234.5,\nNA,2,\n",
        b"\xef\xbb\xbfname,amount\r\nCaf\xc3\xa9,1234.5\r\nNA,2\r\n",
        "name\tamount\nCafé\t1234.5\nNA\t2\n".encode("utf-16"),
        "name;amount\nCafé;1.234,5\nNA;2\n".encode("cp1252"),
        'name,amount\nCafé,"1,234.5"\n\nNA,2',
    ],
)
def test_ordinary_spellings_give_the_same_table(tmp_path, content):
    assert load(tmp_path / "t.csv", content).to_dict("list") == {"name": ["Café", "NA"], "amount": [1234.5, 2]}


def test_ids_dates_and_missing_numbers(tmp_path):
    table = load(tmp_path / "t.csv", "zip,day,region,n\n01234,2025-01-31,NA,NA\n99999,2025-02-01,EU,3\n")
    assert table.zip[0] == "01234" and table.day[1].month == 2 and table.region[0] == "NA" and table.n.sum() == 3


def test_a_saved_index_repeated_names_and_years(tmp_path):
    table = load(tmp_path / "t.csv", ",a,a\n2020-01-01,1,007\n")
    assert table.iloc[0].tolist() == [pd.Timestamp("2020-01-01"), 1, "007"]
    assert list(load(tmp_path / "t.csv", "2020,2021\n1,2\n")) == ["2020", "2021"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("Report\na,b\n1,2\n3,4\n", "line 2"),
        ("Report,,\na,b,c\n1,2,3\n", "line 1"),
        ("a,b\n1,2,5\n3,4,6\n", "line 1|3 fields"),
        ("a,b\n,kg\nx,2\ny,3\n", "units"),
        ("a,b\nx,2\nTotal,2\n", "totals"),
        (b"PK\x03\x04\0\0", "not CSV or Parquet"),
    ],
)
def test_what_would_be_misread_is_refused(tmp_path, content, words):
    with pytest.raises(modelnb.InputError, match=words):
        load(tmp_path / "t.csv", content)


def test_parquet_from_outside_is_copied_and_replays(project, tmp_path):
    pd.DataFrame({"n": [1, 2]}).to_parquet(tmp_path / "t.parquet")
    (project / "data").mkdir()
    (project / "data/t.parquet").write_text("someone else's")
    result, notebook, _ = ask([answer("{{ df.n.sum() }}")], data=tmp_path / "t.parquet", proof="auto")
    assert (result.answer, result.verdict) == ("3", "reproduced")
    assert '"data/t-2.parquet"' in cells(notebook, "parameters")[0].source
    assert [file.path for file in notebook.metadata.modelnb.files] == ["data/t-2.parquet"]
    assert (project / "data/t.parquet").read_text() == "someone else's"


def test_a_large_file_outside_is_granted_and_not_copied(project, tmp_path, monkeypatch):
    monkeypatch.setattr(datafiles, "MAX_COPIED_BYTES", 10)
    (tmp_path / "big.csv").write_text(SALES)
    result, _, _ = ask([answer("{{ len(df) }}")], data=tmp_path / "big.csv", proof="auto")
    assert (result.answer, result.verdict) == ("4", "reproduced") and not (project / "data").exists()
    assert modelnb.replay("report.ipynb").verdict == "failed"
    assert modelnb.replay("report.ipynb", data=tmp_path / "big.csv").verdict == "reproduced"


def test_a_link_planted_in_outputs_is_not_followed(project, tmp_path):
    (tmp_path / "canary.csv").write_text(SALES)
    (project / "outputs").mkdir()
    (project / "outputs/result.csv").symlink_to(tmp_path / "canary.csv")
    with pytest.raises(modelnb.InputError):
        datafiles.examine(project / "outputs/result.csv", find_project(project))
