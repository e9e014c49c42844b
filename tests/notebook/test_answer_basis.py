import pytest

from modelnb.notebook import answer_basis
from modelnb.notebook.cells import new_cell, new_notebook


def basis(template, earlier=(), own=()):
    cells = [new_cell("parameters", 1, 'region = "EMEA"')]
    cells += [new_cell("step", turn, source) for turn, sources in ((1, earlier), (2, own)) for source in sources]
    return answer_basis.Basis(new_notebook() | {"cells": cells}, cells, template, 2)


@pytest.mark.parametrize(
    "earlier",
    [
        "df = df[df.region == region]",
        "df = df.query('region == @region')",
        "df.drop(df.index[df.region != region], inplace=True)",
        "df['amount'] = df.amount * (df.region == region)",
        "def keep(t):\n    t.drop(region, inplace=True)\nkeep(df)",
        "df = duckdb.sql('select * from t where r = $region').df()",
        "t[t.r == region].to_csv('outputs/a.csv')\ndf = read_csv('outputs/a.csv')",
        "%%time\ndf = t[t.r == region]",
        "df = eval('region')",
        "df = load()\nsame = df\nsame['amount'] = same.amount * len(region)",
        "df = load()\ndef scale():\n    df['amount'] *= len(region)\ndone = scale()",
    ],
)
def test_a_parameter_that_reaches_a_field_in_any_way_is_not_ignored(earlier):
    assert basis("{{ total }}", [earlier], ["total = df.amount.sum()"]).ignored_parameters() == {}


@pytest.mark.parametrize(
    "earlier", ["part = df[df.region == region]", "df[df.region == region].sum()", "print(region)"]
)
def test_a_parameter_that_only_another_turn_uses_is_ignored(earlier):
    found = basis("{{ total }}", [earlier], ["total = df.groupby('region').amount.sum()"])
    assert found.ignored_parameters() == {"region": "EMEA"} and not found.typed_parameters()


def test_a_parameter_in_the_wording_is_ignored_only_if_the_code_has_its_value():
    assert basis("{{ region }}: {{ x }}", own=["x = sql(\"select a where r = 'EMEA'\")"]).typed_parameters() == [
        "region"
    ]
    assert basis("{{ region }}: {{ x }}", own=["x = f()"]).ignored_parameters() == {}
    assert basis("{{ region }}: {{ x[region] }}", own=["x = f('EMEA')"]).ignored_parameters() == {}


def test_an_answer_does_not_rest_on_a_time_or_on_another_turns_variable():
    step = "start = time.time()\ntotal = a + 1\nseconds = time.time() - start\nprint(open('rates.txt').read())"
    assert "['a', 'total'], [('rates.txt', [])]" in basis("Done.{{ total }}", ["a = 1\nb = 2"], [step]).examining_code()


def test_a_query_of_a_large_table_rests_on_its_file():
    cells = [
        new_cell("parameters", 1, 'data_path = "big.csv"'),
        new_cell("loader", 1, 'import duckdb\nduckdb.read_csv(data_path).create_view("df_all")'),
        new_cell("step", 1, 'print(duckdb.sql("select max(a) from df_all"))'),
    ]
    code = answer_basis.Basis(new_notebook() | {"cells": cells}, cells, "It rose.", 1).examining_code()
    assert "[('data_path', [])]" in code
