import gzip
import json
from datetime import datetime

import duckdb
import pandas as pd
import pytest

from loading import columns, load
from modelnb.errors import InputError

RECORDS = [{"zip": "01234", "day": "2025-01-31", "n": 1.5}, {"zip": "NA", "day": "2025-02-01", "n": "2"}]
EXPECTED = {"zip": ["01234", "NA"], "day": [datetime(2025, 1, 31), datetime(2025, 2, 1)], "n": [1.5, 2]}
LINES = "".join(json.dumps(each) + "\n" for each in RECORDS)


@pytest.mark.parametrize(
    "content",
    [
        *(pd.DataFrame(RECORDS).to_json(orient=orient) for orient in ("records", "columns", "split")),
        pd.DataFrame(RECORDS).to_json(orient="table", index=False),
        json.dumps(pd.DataFrame(RECORDS).to_dict("list")),
        json.dumps({"meta": {"page": 1}, "result": {"items": RECORDS}}, indent=1).encode("utf-16"),
        json.dumps([list(RECORDS[0]), *(list(each.values()) for each in RECORDS)]),
        LINES,
        gzip.compress(LINES.encode(), mtime=0),
    ],
)
def test_ordinary_shapes_give_the_same_table(tmp_path, content):
    assert columns(load(tmp_path / "t.json", content).df) == EXPECTED


def test_nested_values_keyed_rows_and_several_tables(tmp_path):
    document = {"people": {"ann": {"n": 1}, "bo": {"n": 2}}, "orders": [{"to": {"city": "X"}, "tags": ["a"]}] * 3}
    loaded = load(tmp_path / "t.json", json.dumps(document))
    assert set(loaded.df) == {"to.city", "tags"} and "nested values: 'tags'" in loaded.notes
    assert columns(loaded.df_people) == {"key": ["ann", "bo"], "n": [1, 2]}


def test_too_large_for_memory(tmp_path):
    assert len(load(tmp_path / "t.jsonl", '{"n": 1}\n' * 500, memory=10_000).df_sample) == 100
    assert duckdb.sql("SELECT sum(n) FROM df_all").fetchall() == [(500,)]


@pytest.mark.parametrize(
    ("content", "words"), [(LINES + '{"zip": ', "line 3"), ("[]", "no records"), ("[" * 100_000, "too deeply")]
)
def test_broken_json_names_the_cause(tmp_path, content, words):
    with pytest.raises(InputError, match=words):
        load(tmp_path / "t.json", content)
