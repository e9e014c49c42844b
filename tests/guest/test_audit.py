"""Each kind of finding: what draws it, what its other reading gives, and what must not draw it."""

import json
import os
import subprocess
import sys

import pytest

START = """
import duckdb, numpy as np, pandas as pd
orders = pd.DataFrame({"id": range(1, 9), "shop": [1, 1, 2, 2, 3, 3, 4, 4]})
orders["amount"] = [10.0, 20, 30, 40, 50, 60, 70, 85]
shops = pd.DataFrame({"shop": [1, 2, 3, 4], "city": ["Oslo", "Rome", "Rome", "Lima"]})
twice = pd.concat([shops, shops.tail(1)], ignore_index=True)
days = pd.DataFrame({"day": pd.date_range("2024-01-01", "2024-03-10"), "n": 1})
whole = days[days.day < "2024-03-01"]
gaps = orders.assign(amount=orders.amount.mask(orders.id == 8))
def loaded(frame):
    frame.to_csv("t.csv", index=False)
    return pd.read_csv("t.csv")
def sql(text):
    return duckdb.sql(text).fetchall()[0][0]
"""
MODELS = """
from sklearn.metrics import accuracy_score
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier as Tree
X, y = np.random.default_rng(0).normal(size=(60, 2000)), np.arange(60) % 2
A, B, a, b = train_test_split(X, y, random_state=0)
"""
BY_MONTH = "len(days.groupby(days.day.dt.to_period('M')).n.sum())"
SELECTED = "A, B, a, b = train_test_split(SelectKBest(k=20).fit_transform(X, y), y, random_state=0)\n"
# The kind, code whose last line is the result, that result, and the one under the other reading.
FOUND = [
    ("join-repeats", "orders.merge(twice, on='shop').amount.sum()", 520, 365),
    ("join-repeats", "pd.merge(twice, orders).amount.sum()", 520, 365),
    ("join-repeats", "orders.join(twice.set_index('shop'), on='shop').amount.sum()", 520, 365),
    ("join-repeats", "sql('select sum(amount) from orders o join twice t on t.shop = o.shop')", 520, 365),
    ("join-loses", "orders.merge(shops.head(3)).amount.sum()", 210, 365),
    ("join-loses", "few = shops.head(3)\nsql('select sum(amount) from orders join few using (shop)')", 210, 365),
    ("duplicate-rows", "loaded(pd.concat([orders, orders.head(2)])).amount.sum()", 395, 365),
    ("total-row", "loaded(pd.DataFrame({'k': [*'abcd', 'Total'], 'v': [1, 2, 3, 4, 10]})).v.sum()", 20, 10),
    ("dropped-keys", "orders.assign(k=[None, *'aabbccd']).groupby('k').amount.sum().sum()", 355, 365),
    ("dropped-keys", "orders.assign(k=[None, *'aabbccd']).pivot_table('id', 'k', aggfunc='sum').id.sum()", 35, 36),
    ("dropped-keys", "pd.Series([None, *'aab']).value_counts(normalize=True).round(2)['a']", 0.67, 0.5),
    ("converted-to-gaps", "pd.to_numeric(pd.Series(['1', '$1,200', 'n/a']), errors='coerce').max()", 1, 1200),
    ("converted-to-gaps", "pd.to_datetime(pd.Series(['2024-01-31', '3 May 2024']), errors='coerce').count()", 1, 2),
    ("converted-to-gaps", "pd.Series(['yes', 'no', 'Yes ']).map({'yes': 1, 'no': 0}).count()", 2, 3),
    ("converted-to-gaps", "pd.cut(pd.Series([0, 5, 15]), [0, 10, 20]).count()", 2, 3),
    (
        "converted-to-gaps",
        "t = pd.DataFrame({'v': ['1', '1,200']})\nsql('select max(try_cast(v as int)) from t')",
        1,
        1200,
    ),
    ("summed-gaps", "gaps.amount.sum()", 280, 320),
    ("summed-gaps", "gaps.groupby('shop').amount.sum()[4]", 70, 140),
    ("summed-gaps", "gaps.groupby('shop', as_index=False).agg(total=('amount', 'sum')).total[3]", 70, 140),
    ("summed-gaps", "sql('select sum(amount) from gaps')", 280, 320),
    ("spellings", "loaded(pd.DataFrame({'city': ['New York'] * 4 + ['new-york', 'Rome']})).city.nunique()", 3, 2),
    ("placeholder", "loaded(orders.assign(amount=[-9999, 1, 2, 3, 4, 5, 6, 7])).amount.min()", -9999, 1),
    ("partial-period", BY_MONTH, 3, 2),
    ("partial-period", "len(days.groupby(days.day.dt.strftime('%b')).n.sum())", 3, 2),
    ("partial-period", "days.resample('MS', on='day').n.sum().min()", 10, 29),
    ("partial-period", "sql(\"select count(*) n from days group by date_trunc('month', day) order by n\")", 10, 29),
    ("scored-on-training-rows", MODELS + "Tree().fit(X, y).score(X, y) > 0.8", True, False),
    ("scored-on-training-rows", MODELS + "accuracy_score(y, Tree().fit(A, a).predict(X)) > 0.8", True, False),
    (
        "preprocessed-with-test-rows",
        MODELS + SELECTED + "LogisticRegression().fit(A, a).score(B, b) > 0.8",
        True,
        False,
    ),
]
QUIET = [
    "orders.merge(shops), shops.merge(orders), orders.merge(shops.head(1)), orders.merge(orders, on='shop')",
    "orders.merge(twice, validate='m:m'), sql('select count(*) from orders left join shops using (shop)')",
    "loaded(orders), loaded(pd.DataFrame({'coin': [0, 1] * 20, 'die': [1, 2, 3, 4] * 10}))",
    "loaded(pd.DataFrame({'k': list('abcd'), 'v': [1, 2, 3, 6]}))",
    "orders.assign(k=[None, *'aabbccd']).groupby('k', dropna=True).amount.sum()",
    "pd.to_numeric(pd.Series(['1', '', 'N/A', '?']), errors='coerce'), pd.Series([*'abc']).map({'a': 1})",
    "gaps.amount.mean(), gaps.describe(), gaps.amount.sum(skipna=True)",
    "gaps.isna().sum(), gaps.groupby('shop').id.sum()",
    "loaded(pd.DataFrame({'grade': ['A+', 'A-', 'a', 'A'] * 5, 'n': range(20)}))",
    "loaded(pd.DataFrame({'price': range(90, 110), 'score': [-1, 0, 1, 2] * 5}))",
    "whole.resample('MS', on='day').n.sum(), days.groupby('n').size(), days.groupby(days.day.dt.dayofweek).size()",
    MODELS + "tree = Tree().fit(A, a)\ntree.score(A, a), tree.score(B, b), cross_val_score(Tree(), X, y)",
    MODELS + "make_pipeline(SelectKBest(k=20), Tree()).fit(A, a).score(B, b)",
]
# The watchers stay on their libraries, so all cases run in one process of their own.
PROGRAM = """
import json, sys
from modelnb.guest import audit
variables = {"__name__": "__main__"}
watcher = audit.install(variables, [])
def run(code):
    *lines, last = code.split("\\n")
    watcher.findings.clear()
    exec("\\n".join(lines), variables)
    result = eval(last, variables)
    return result.item() if getattr(result, "shape", None) == () else result
start, cases = json.load(sys.stdin)
exec(start, variables)
results = []
for number, code in enumerate(cases):
    watcher.cell, watcher.readings = None, set()
    plain = str(run(code))
    watcher.cell = str(number)
    result, found = run(code), list(watcher.findings.values())
    watcher.readings = {each["key"] for each in found}
    results.append([plain == str(result), result, found, run(code), watcher.failures.get(watcher.cell)])
print(json.dumps(results, default=str))
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    cases = [*(code for _, code, *_ in FOUND), *QUIET]
    given, folder = (
        json.dumps([START, [each.replace("Tree()", "Tree(random_state=0)") for each in cases]]),
        tmp_path_factory.mktemp("audit"),
    )
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], input=given, cwd=folder, capture_output=True, text=True, env=os.environ
    )
    assert done.returncode == 0, done.stderr
    return dict(zip(cases, json.loads(done.stdout), strict=True))


@pytest.mark.xdist_group("audit")
@pytest.mark.parametrize(("kind", "code", "old", "new"), FOUND, ids=[each[1][-70:] for each in FOUND])
def test_a_finding_and_its_other_reading(results, kind, code, old, new):
    is_unchanged, result, found, other, failure = results[code]
    assert (failure, [each["kind"] for each in found], result, other) == (None, [kind], old, new)
    assert is_unchanged and all(found[0][key] for key in ("message", "counts", "example", "reading"))


@pytest.mark.xdist_group("audit")
@pytest.mark.parametrize("code", QUIET, ids=[each[-70:] for each in QUIET])
def test_ordinary_code_draws_none(results, code):
    is_unchanged, _, found, _, failure = results[code]
    assert (is_unchanged, found, failure) == (True, [], None)
