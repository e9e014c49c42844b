"""Findings in DuckDB's queries, however they get at their tables, and the calls that can't be looked into."""

import json
import sys

import pytest

from guest_python import PYTHON, run_as_guest

START = """
import duckdb, sqlite3, pandas as pd
orders = pd.DataFrame({"id": range(1, 9), "shop": [1, 1, 2, 2, 3, 3, 4, 4], "side": [*"nnnnssss"]})
orders["amount"] = [10.0, 20, 30, 40, 500, 600, 700, 850]
shops = pd.DataFrame({"shop": [1, 2, 3, 4], "city": ["Oslo", "Rome", "Rome", "Lima"], "tax": [1.0, 2, 3, 4]})
twice, few = pd.concat([shops, shops.tail(1).assign(tax=5.0)], ignore_index=True), shops.head(3).assign(size=1)
gaps = orders.assign(amount=orders.amount.mask(orders.id.isin([4, 7])))
days = pd.DataFrame({"day": pd.date_range("2023-01-01", "2024-03-10"), "n": 1})
items = pd.DataFrame({"id": [1, 1, 2, 3, 3, 4, 4, 4], "price": ["1", "2", "$3", "4", "5", "6", "$1,000", "8"]})
doubled = orders.iloc[[*range(8), 0, 1]]
coded = orders.assign(amount=[-9999, 1, 2, 3, 4, 5, 6, 7])
spelt = pd.DataFrame({"city": ["Oslo"] * 4 + ["oslo", "Rome"], "id": range(6)})
totalled = pd.DataFrame({"k": [*"abcd", "Total"], "v": [1, 2, 3, 4, 10]})
rates = pd.DataFrame({"shop": [1, 2, 3, 4] * 2, "year": [2023] * 4 + [2024] * 4})
frames = {name: each for name, each in list(globals().items()) if isinstance(each, pd.DataFrame)}
with duckdb.connect("shop.duckdb") as database:
    for name, frame in frames.items():
        frame.to_csv(f"{name}.csv", index=False)
        database.execute(f"create table {name} as from frame; copy {name} to '{name}.parquet'")
duckdb.execute("attach 'shop.duckdb' as stored (read_only)")
def sql(text, **options):
    return duckdb.sql(text, **options).fetchall()[0][0]
"""
# The kind, a query, its result, and the one under the other reading.
OF_STEPS = [
    ("join-repeats", "select sum(amount) from {orders} o join {twice} s using (shop)", 4300, 2750),
    ("join-loses", "select sum(amount) from {orders} o join {few} s on s.shop = o.shop", 1200, 2750),
    ("summed-gaps", "select sum(amount) from {gaps}", 2010, 2680),
    ("converted-to-gaps", "select sum(try_cast(price as double)) from {items}", 26, 1029),
    ("partial-period", "select count(*) n from {days} group by date_trunc('month', day) order by n", 10, 28),
]
OF_TABLES = [
    ("duplicate-rows", "select sum(amount) from {doubled}", 2780, 2750),
    ("placeholder", "select min(amount) from {coded}", -9999, 1),
    ("spellings", "select count(*) from {spelt} where city = 'Oslo'", 4, 5),
    ("total-row", "select sum(v) from {totalled}", 20, 10),
]


class Named:
    def __init__(self, pattern):
        self.pattern = pattern

    def __getitem__(self, name):
        return self.pattern.format(name)


def made(what, query):
    names = [name for name in ("orders", "twice", "few", "gaps", "items", "days") if f"{{{name}}}" in query]
    word = what.split()[-1]
    steps = [f"duckdb.sql('create or replace {what} {word}_{name} as from {name}')" for name in names]
    return "\n".join([*steps, f"sql({query.format_map(Named(word + '_{}'))!r})"])


BY_MONTH = "select count(*) n from days where {} group by month(day) order by n"
MADE_OF_JOIN = "-- Taxed.\ncreate or replace {} as select amount from orders join twice using (shop)"
FOUND = [
    *(
        (kind, f"sql({query.format_map(Named(way))!r})", old, new)
        for way in ("'{}.csv'", "read_parquet('{}.parquet')", "stored.{}")
        for kind, query, old, new in OF_STEPS + OF_TABLES
    ),
    *((kind, made(what, query), old, new) for what in ("temp table", "view") for kind, query, old, new in OF_STEPS),
    ("join-repeats", f"duckdb.sql({MADE_OF_JOIN.format('table j')!r})\nsql('select sum(amount) from j')", 4300, 2750),
    ("join-repeats", f"sql({MADE_OF_JOIN.format('view k') + '; select sum(amount) from k'!r})", 4300, 2750),
    ("summed-gaps", "own = duckdb.connect()\nown.sql('select sum(amount) from gaps').fetchall()[0][0]", 2010, 2680),
    ("placeholder", "sql('select min(amount) from read_csv($path)', params={'path': 'coded.csv'})", -9999, 1),
    (
        "placeholder",
        """sql("select min(coded.amount) + (select min(amount) from 'coded.csv') from 'coded.csv'")""",
        -19998,
        2,
    ),
    (
        "placeholder",
        """query = "select min(amount) from 'new.csv'"\n"""
        "orders.to_csv('new.csv'), sql(query), coded.to_csv('new.csv')\nsql(query)",
        -9999,
        1,
    ),
    # The days stay dates, whose difference is a number.
    (
        "partial-period",
        """sql("select max(day) - min(day) n, count(*) from 'days.csv' group by strftime(day, '%Y-%m') order by n")""",
        9,
        27,
    ),
    ("summed-gaps", "sql('select sum(amount * tax) from orders left join few using (shop)')", 3470, 6570),
    ("converted-to-gaps", """sql("select sum(try_cast(replace(price, '$', '') as int)) from items")""", 29, 1029),
    ("summed-gaps", "sql('select sum(amount) from gaps group by side order by sum(amount)')", 60, 80),
    ("converted-to-gaps", "sql('select count(*) from items where try_cast(price as int) > 2')", 4, 6),
    ("partial-period", f"sql({BY_MONTH.format('year(day) = 2024')!r})", 10, 29),
    ("partial-period", f"""sql("{BY_MONTH.format("day < '2023-04-05'")}")""", 4, 28),
]
# A call, its other reading, and the counts, which are those of the rows that its conditions keep.
FILTERED = [
    ("sql('select sum(amount) from gaps where side = $side', params={'side': 'n'})", 80, {"rows": 4, "gaps": 1}),
    (
        "sql('with t as (select id * 2 as k, amount from gaps where id > 1) "
        "select sum(amount) from t where k < ?', params=[9])",
        75,
        {"rows": 3, "gaps": 1},
    ),
    (
        "sql('select count(*) from orders join twice using (shop) where id > 2 and id < 8 and tax > 0')",
        5,
        {"rows": 5, "repeated": 1},
    ),
    ("sql('select count(*) from orders join few using (shop) where id <> 8')", 7, {"rows": 7, "lost": 1}),
    ("sql('select sum(try_cast(price as int)) from items where id < 4')", 15, {"rows": 5, "lost": 1}),
    ("sql('select sum(amount) from orders join items using (id) where amount < 35')", 60, {"rows": 5, "repeated": 2}),
    (
        "sql('with o as (select id, amount from orders where id < 4) select sum(amount) from o join items using (id)')",
        60,
        {"rows": 5, "repeated": 2},
    ),
]
QUIET = [
    "sql('select sum(amount) from gaps where amount is not null'), sql('select sum(amount) from gaps where id < 4')",
    """sql("select count(*) from orders join twice using (shop) where side = 'n'")""",
    """sql("select count(*) from orders join few using (shop) where side = 'n'")""",
    "sql('select count(*) from rates join orders using (shop) where year = 2024')",
    "sql('select count(*) from orders join rates using (shop) where year = (select max(year) from rates)')",
    """sql("select sum(try_cast(price as int)) from items where price not like '$%'")""",
    "sql('select count(*) from items where try_cast(price as int) is null')",
    "sql('select sum(amount) from shops left join orders using (shop)')",
    f"sql({BY_MONTH.format('year(day) = 2023')!r})",
    """sql("select max(id) from 'coded.csv'"), sql("describe from 'coded.csv'"), sql('from range(3)')""",
    "sql('with s as (from orders), gaps as (from s) select sum(amount) from gaps')",
    "duckdb.execute('set threads = 1') and 1",
    # DuckDB's own table hides the variable.
    "hidden = gaps\nsql('create or replace table hidden as from orders; select sum(amount) from hidden')",
]
UNWATCHED = {
    """duckdb.execute("copy (from range(1000001)) to 'long.parquet'")""": "execute",
    """sql("select sum(range) from 'long.parquet'")""": "large",
    """duckdb.sql("create or replace view long as select count(*) from 'long.parquet'")""": "large",
    "sql('from long')": "large",
    """sql("create table wide as select repeat('x', 1000000) from range(51); select count(*) from wide")""": "large",
    "duckdb.read_csv('gaps.csv').create_view('df_all')\nsql('select sum(amount) from df_all')": "view",
    "relation = duckdb.read_csv('gaps.csv')\nsql('select sum(amount) from relation')": "table",
    "duckdb.sql('create table a as select 1 n')\nduckdb.sql('create or replace table a as from a')": "statement",
    "sqlite3.connect(':memory:').execute('select 1').fetchall()": "database",
}
if sys.executable == PYTHON:
    UNWATCHED["import polars\npolars.read_csv('gaps.csv').height"] = "polars"
PROGRAM = """
import json, sys
from guest import audit
variables = {"__name__": "__main__"}
watcher = audit.install(variables, [])
def run(code):
    *lines, last = code.split("\\n")
    watcher.findings.clear()
    exec("\\n".join(lines), variables)
    return eval(last, variables)
start, cases = json.load(sys.stdin)
exec(start, variables)
results = []
for number, code in enumerate(cases):
    watcher.cell, watcher.readings = str(number), set()
    result, found = run(code), list(watcher.findings.values())
    watcher.readings = {each["key"] for each in found}
    other = run(code) if found else None
    results.append([result, found, other, watcher.failures.get(watcher.cell), watcher.unwatched.get(watcher.cell)])
print(json.dumps(results, default=str))
"""
pytestmark = pytest.mark.xdist_group("audit-sql")


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    cases = [*(each[1] for each in FOUND), *(each[0] for each in FILTERED), *QUIET, *UNWATCHED]
    done = run_as_guest(PROGRAM, tmp_path_factory.mktemp("sql"), json.dumps([START, cases]))
    return dict(zip(cases, json.loads(done.stdout), strict=True))


@pytest.mark.parametrize(("kind", "code", "old", "new"), FOUND, ids=[each[1][-80:] for each in FOUND])
def test_a_finding_and_its_other_reading(results, kind, code, old, new):
    result, found, other, failure, unwatched = results[code]
    assert (failure, unwatched, [each["kind"] for each in found], result, other) == (None, None, [kind], old, new)


@pytest.mark.parametrize(("code", "new", "counts"), FILTERED, ids=[each[0][-80:] for each in FILTERED])
def test_only_the_rows_that_a_query_keeps_are_counted(results, code, new, counts):
    _, found, other, failure, _ = results[code]
    assert (failure, [each["counts"] for each in found], other) == (None, [counts], new)


@pytest.mark.parametrize("code", QUIET, ids=[each[-80:] for each in QUIET])
def test_ordinary_queries_draw_no_finding_and_no_note(results, code):
    assert results[code][1:] == [[], None, None, None]


@pytest.mark.parametrize("code", UNWATCHED, ids=[each[-80:] for each in UNWATCHED])
def test_what_cannot_be_looked_into_is_noted(results, code):
    assert results[code][1:] == [[], None, None, UNWATCHED[code]]
