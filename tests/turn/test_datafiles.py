"""Data files on their way through `ask`. What each format gives is tested in reading/."""

import duckdb
import pandas as pd
import pytest

import modelnb
from modelnb.loaders import delimited
from modelnb.proof import provenance
from modelnb.sandbox import find_project
from modelnb.turn import datafiles
from support import SALES, answer, ask, cells, fence


def test_parquet_from_outside_is_copied_and_replays(project, tmp_path):
    pd.DataFrame({"n": [1, 2]}).to_parquet(tmp_path / "t.parquet")
    (project / "data").mkdir()
    (project / "data/t.parquet").write_text("someone else's")
    result, notebook, _ = ask([answer("{{ df.n.sum() }}")], data=tmp_path / "t.parquet", proof="auto")
    assert (result.answer, result.verdict) == ("3", "reproduced")
    assert '"data/t-2.parquet"' in cells(notebook, "parameters")[0].source
    assert [file.path for file in provenance.recorded(notebook)] == ["data/t-2.parquet"]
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


def test_a_folder_from_outside_is_copied_and_replays(project, tmp_path):
    folder = tmp_path / "shop"
    folder.mkdir()
    pd.DataFrame({"n": [1, 2]}).to_excel(folder / "a.xlsx", index=False)
    with duckdb.connect(folder / "b.duckdb") as database:
        database.execute("CREATE TABLE stock AS SELECT 4 AS n")
    (folder / "private.txt").write_text("not a table")
    result, notebook, _ = ask([answer("{{ df.n.sum() + df_b_stock.n.sum() }}")], data=folder, proof="auto")
    assert (result.answer, result.verdict) == ("7", "reproduced")
    assert sorted(each.name for each in (project / "data/shop").iterdir()) == ["a.xlsx", "b.duckdb"]
    assert "python-calamine==" in cells(notebook, "header")[0].source
    assert "# `df_b_stock` is from table 'stock'" in cells(notebook, "loader")[0].source


def test_sql_steps_see_all_of_a_file_that_is_too_large_for_memory(project, monkeypatch):
    monkeypatch.setattr(delimited, "GROWTH", 10**12)
    (project / "big.csv").write_text(SALES)
    replies = [fence("sql", "SELECT sum(amount) AS n FROM df_all"), answer("{{ result.n[0] }}")]
    result, _, _ = ask(replies, data="big.csv", proof="auto")
    assert (result.answer, result.verdict) == ("143.5", "reproduced")


def test_a_damaged_parquet_file_is_bad_input(project):
    (project / "t.parquet").write_bytes(b"PAR1" + bytes(50))
    with pytest.raises(modelnb.InputError, match=r"Can't load t\.parquet"):
        ask([answer("none")], data="t.parquet")
