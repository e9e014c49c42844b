import csv
import io
import itertools
import json
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from nbformat.v4 import new_code_cell, new_notebook

from modelnb.errors import InputError
from modelnb.sweep import grid
from modelnb.sweep.values import declared, typed


def parameters(source, injected=""):
    tagged = {"parameters": source, "injected-parameters": injected}
    return declared(new_notebook(cells=[new_code_cell(text, metadata={"tags": [tag]}) for tag, text in tagged.items()]))


DECLARED = parameters(
    "region = 'EMEA'\nn = 1\nrate = 0.5\nflag = False\nday = '2024-01-01'\ntags = ['a']\n"
    "top: int | None = None\nfree = None\nnow = today()"
)
CLEAN = [{"region": "Café", "n": 7, "rate": 1234.5, "flag": True}, {"region": "007", "rate": 0.25, "flag": False}]
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40))


def read(folder, content, suffix="csv"):
    path = folder / f"grid.{suffix}"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return grid.runs(path, DECLARED)


def test_declared_kinds_and_injected_defaults():
    found = parameters("rate = 0.5\nshare: float = 1\na, b = 1, 'x'\nnames: Optional[list[str]] = None", "rate = 2")
    assert [each.kind for each in found.values()] == [float, float, int, str, list]
    assert repr(found["rate"].default) == "2.0"
    with pytest.raises(InputError, match="tag `parameters`"):
        parameters("# nothing")


def test_python_values_become_plain_literals():
    values = {"region": Path("a/b"), "n": np.int64(3), "rate": np.float32(0.1), "flag": np.True_, "top": "4"}
    values |= {"day": date(2024, 2, 1), "tags": (np.str_("x"),), "free": "007"}
    assert repr(list(typed(values, DECLARED).values())) == "['a/b', 3, 0.1, True, 4, '2024-02-01', ['x'], '007']"


@pytest.mark.parametrize(
    "content",
    [
        "region,n,rate,flag\nCafé,7,1234.5,true\n007,,0.25,false\n",
        "\ufeffsep=;\r\nregion;n;rate;flag\r\nCafé;007;1.234,5;TRUE\r\n;;;\r\n007;;0,25;FALSE\r\n",
        "region\tn\trate\tflag\nCafé\t7.0\t1,234.5\tyes\n007\t\t.25\tno".encode("utf-16"),
        "Runs, by region\n\n;region;n;rate;flag;\n;Café ; 7;1 234,5;1;\n;007;;0,25;0;\n".encode("cp1252"),
    ],
)
def test_a_spreadsheet_gives_the_same_runs_as_a_clean_file(tmp_path, content):
    assert repr(read(tmp_path, content)) == repr(CLEAN)


@pytest.mark.parametrize(
    ("suffix", "content", "expected"),
    [
        ("csv", 'region\nParis, France\n"a;b"\n=1+1\n', ["Paris, France", "a;b", "=1+1"]),
        ("csv", "region,n\na,1\nb,1\nTotal,1\n", ["a", 1, "b", 1, "Total", 1]),
        ("csv", "rate\n1,5\n1,234\n", [1.5, 1.234]),
        ("csv", "day\n01/02/2024\n13/02/2024\nlatest\n", ["2024-02-01", "2024-02-13", "latest"]),
        ("csv", "tags\n['a', 1]\n[true]\n", [["a", 1], [True]]),
        ("json", '{"region": [1.10, 1e3, "NO"]}', ["1.10", "1e3", "NO"]),
        ("yaml", "region: [no, 007, 2024-01-31, 1:30, 1e999]", ["no", "007", "2024-01-31", "1:30", "1e999"]),
        ("yaml", "n: 010", [10]),
        ("yaml", "- &first {tags: [NO, 007, 7]}\n- <<: *first", [["NO", "007", 7]] * 2),
    ],
)
def test_one_parameter(tmp_path, suffix, content, expected):
    assert [value for run in read(tmp_path, content, suffix) for value in run.values()] == expected


@pytest.mark.parametrize(
    ("suffix", "content", "words"),
    [
        ("csv", "regoin,n\na,1\n", "row 1.*Did you mean 'region'"),
        ("csv", "regoin\na\nn\n1\n", "row 1.*Did you mean 'region'"),
        ("csv", 'region,n\n"a\nb",1\n\nc,3.5\n', "row 4.*'3.5'.*whole"),
        ("csv", "n;rate\n1;1.234\n", "row 2.*Write 1.2340 or 1234"),
        ("csv", "day\n01/02/2024\n", "2024-02-01 or 2024-01-02"),
        ("csv", "rate\nnan\n", "not a number"),
        ("csv", "n,n\n1,2\n", "twice"),
        ("csv", "region,n\na\n", "row 2.*1 cells"),
        ("csv", "region,n\na,1,2\n", "row 2.*3 cells"),
        ("csv", 'region,n\n"a,1\nb,2\n', "row 2.*quote"),
        ("csv", "region,n\na,1\nb,2\nTotal,3\n", "row 4.*totals"),
        ("csv", "now\n1\n", "computed"),
        ("csv", "region\n", "no runs"),
        ("csv", "region\nМосква\n".encode("cp1251"), "UTF-8"),
        ("json", '[{"n": true}]', "item 1.*not a number"),
        ("json", '[{"region": null}]', "null"),
        ("json", '[{"region": true}]', "not text"),
        ("json", '[{"rate": NaN}]', "finite"),
        ("json", '[{"n": 1, "n": 2}]', "twice"),
        ("yaml", "n: 1\nn: 2", "twice"),
        ("yaml", "n: []", "no values"),
        ("yaml", "# nothing", "no runs"),
        ("yaml", "n: 1\n---\nn: 2", "second document"),
        ("yaml", "n: !!python/name:len ''", "tag"),
        ("yaml", "tags: &loop [*loop]", "names nothing"),
        pytest.param("yaml", BOMB, "aliases", id="aliases"),
        pytest.param("yaml", "[" * 100_000, "nested|nesting", id="deep-yaml"),
        pytest.param("json", "[" * 100_000, "nested", id="deep-json"),
        pytest.param("csv", "n\n" + "1\n" * 100_001, "100,000 runs", id="long"),
        pytest.param("csv", "n" * 20_000_001, "20 MB", id="large"),
    ],
)
def test_refusals(tmp_path, suffix, content, words):
    with pytest.raises(InputError, match=words):
        read(tmp_path, content, suffix)


def test_crossing():
    found = grid.runs({"region": ["a", "b"], "flag": "yes"}, DECLARED, {"n": ["1", "2"]})
    assert [tuple(run.values()) for run in found] == list(itertools.product("ab", [True], [1, 2]))
    with pytest.raises(InputError, match="also given"):
        grid.runs([{"n": 1}], DECLARED, {"n": [2]})
    with pytest.raises(InputError, match="100,000 runs"):
        grid.runs({"n": range(10**30), "top": itertools.count()}, DECLARED)
    with pytest.raises(InputError, match="nothing to run"):
        grid.runs(None, DECLARED)


def test_a_gap_in_a_dataframe_means_the_default():
    assert repr(grid.runs(pd.DataFrame(CLEAN), DECLARED)) == repr(CLEAN)


def as_csv(rows):
    file = io.StringIO()
    writer = csv.DictWriter(file, list(rows[0]), quoting=csv.QUOTE_ALL)
    writer.writeheader()
    writer.writerows(rows)
    return file.getvalue()


ROW = st.fixed_dictionaries(
    {
        "region": st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1),
        "n": st.integers(),
        "rate": st.floats(allow_nan=False, allow_infinity=False),
        "flag": st.booleans(),
        "day": st.dates().map(str),
        "tags": st.lists(st.text("ab'\"\\\n{}") | st.integers(), max_size=3),
    }
)


@pytest.mark.parametrize(("suffix", "write"), [("csv", as_csv), ("json", json.dumps), ("yaml", yaml.safe_dump)])
@seed(1)
@settings(database=None, deadline=None)
@given(rows=st.lists(ROW, min_size=1, max_size=4))
def test_any_values_are_read_back(tmp_path_factory, suffix, write, rows):
    assert read(tmp_path_factory.getbasetemp(), write(rows), suffix) == rows
