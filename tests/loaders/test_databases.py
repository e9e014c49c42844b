import contextlib
import sqlite3
from datetime import date, datetime
from decimal import Decimal

import duckdb
import pandas as pd
import pytest

from loading import columns, load
from modelnb.errors import InputError
from modelnb.loaders.reading import MAX_TABLES

SCRIPT = (
    """
CREATE TABLE orders (zip TEXT, day DATE, n DOUBLE); INSERT INTO orders VALUES ('01234', '2025-01-31', 1.5);
CREATE TABLE "x""'; DROP" (n INT); INSERT INTO "x""'; DROP" VALUES (1)"""
    + ", (1)" * 499
)
EXPECTED = {"zip": ["01234"], "day": [datetime(2025, 1, 31)], "n": [1.5]}


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_sqlite_is_read_and_left_as_it_was(tmp_path, journal):
    path = tmp_path / "a?b #.db"
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript(f"PRAGMA journal_mode = {journal}; {SCRIPT}; CREATE VIEW v AS SELECT 1")
    loaded = load(path)
    assert columns(loaded.df) == EXPECTED and len(loaded.df_x_drop) == 500 and "'v'" in loaded.notes
    assert len(load(path, memory=10_000).df_x_drop_sample) == 100
    assert list(tmp_path.iterdir()) == [path]
    with pytest.raises(InputError, match="damaged"):
        load(path, path.read_bytes()[:200])


def test_duckdb(tmp_path):
    path = tmp_path / "it's.duckdb"
    with duckdb.connect(path) as database:
        database.execute(SCRIPT)
    loaded = load(path)
    assert columns(loaded.df) == EXPECTED and len(loaded.df_x_drop) == 500
    assert len(load(path, memory=10_000).df_x_drop_sample) == 100
    assert duckdb.sql("SELECT sum(n) FROM df_x_drop_all").fetchall() == [(500,)]


def test_parquet_dates_and_decimals(tmp_path):
    pd.DataFrame({"day": [date(2025, 1, 31)] * 200, "n": Decimal("1.5")}).to_parquet(tmp_path / "t.parquet")
    assert [each.kind for each in load(tmp_path / "t.parquet").df.dtypes] == ["M", "f"]
    assert len(load(tmp_path / "t.parquet", memory=10_000).df_sample) == 100


def test_a_folder_gives_its_tables_and_names_the_rest(tmp_path):
    for name, text in {"a.csv": "n\n1\n", "b.json": '[{"n": 2}]', "c.csv": "", "d.md": "x", ".e.csv": "n\n3\n"}.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "link.csv").symlink_to(tmp_path / ".e.csv")
    loaded = load(tmp_path)
    assert (loaded.df.n[0], loaded.df_b.n[0]) == (1, 2) and not hasattr(loaded, "df_link")
    assert "'c.csv' is empty" in loaded.notes and "'d.md', 'link.csv'" in loaded.notes
    for number in range(MAX_TABLES):
        (tmp_path / f"{number}.csv").touch()
    with pytest.raises(InputError, match="the limit"):
        load(tmp_path)
