"""Each kind of finding: what draws it, what its other reading gives, and what must not draw it."""

import json
import sys

import pytest

from guest_python import PYTHON, run_as_guest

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
texts = days.assign(day=days.day.astype(str))
items = pd.DataFrame({"id": [1, 1, 2, 3, 3, 4], "price": ["1", "2", "$3", "4", "5", "6"]})
def column(*values):
    return loaded(pd.DataFrame({"v": values, "id": range(len(values))})).v
def sql(text):
    return duckdb.sql(text).fetchall()[0][0]
"""
MODELS = """
from sklearn.metrics import accuracy_score, roc_auc_score
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.tree import DecisionTreeClassifier as Tree
X, y = np.random.default_rng(0).normal(size=(60, 2000)), np.arange(60) % 2
A, B, a, b = train_test_split(X, y, random_state=0)
"""
BY_MONTH = "len(days.groupby(days.day.dt.to_period('M')).n.sum())"
SELECTED = "A, B, a, b = train_test_split(SelectKBest(k=20).fit_transform(X, y), y, random_state=0)\n"
RENAMED = "with s as (select shop as k, city from twice)"
DAY_FIRST = ["01/02/2024", "13/02/2024"]
SCALED_IN_PLACE = """t = pd.DataFrame({'u': np.arange(60.0), 'v': y})
t[['u']] = MinMaxScaler().fit_transform(t[['u']])
A, B = t.iloc[:45], t.iloc[45:]
from sklearn.linear_model import Ridge
Ridge().fit(A, A.index).score(B, B.index) < -2"""
BY_HAND = """from sklearn.linear_model import Ridge
from sklearn.metrics import mean_absolute_error
u = pd.DataFrame({'u': np.arange(60.0) ** 1.1})
holes = u.mask((u.index % 7 == 0)[:, None])
def error(t):
    return round(mean_absolute_error(u.u[45:], Ridge(20).fit(t[:45], u.u[:45]).predict(t[45:])))
"""
# The kind, code whose last line is the result, that result, and the one under the other reading.
FOUND = [
    ("join-repeats", "orders.merge(twice, on='shop').amount.sum()", 520, 365),
    ("join-repeats", "pd.merge(twice, orders).amount.sum()", 520, 365),
    ("join-repeats", "orders.join(twice.set_index('shop'), on='shop').amount.sum()", 520, 365),
    ("join-repeats", "sql('select sum(amount) from orders o join twice t on t.shop = o.shop')", 520, 365),
    ("join-loses", "orders.merge(shops.head(3)).amount.sum()", 210, 365),
    ("join-loses", "few = shops.head(3)\nsql('select sum(amount) from orders join few using (shop)')", 210, 365),
    ("duplicate-rows", "loaded(orders.iloc[[*range(8), 0, 1]]).amount.sum()", 395, 365),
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
    ("join-repeats", "orders.set_index('shop').merge(twice.set_index('shop'), on='shop').amount.sum()", 520, 365),
    ("join-repeats", "sql('select sum(amount) from orders o, twice t where t.shop = o.shop and id > 0')", 520, 365),
    (
        "join-repeats",
        f"sql('{RENAMED} select sum(amount) from (select * from orders) o join s on k = o.shop')",
        520,
        365,
    ),
    ("join-loses", "pd.DataFrame({'shop': [1, 2, 3, *range(5, 30)], 'n': 1}).merge(orders).amount.sum()", 210, 365),
    ("duplicate-rows", "pd.concat([orders.head(5), orders.tail(5)]).amount.sum()", 455, 365),
    ("total-row", "loaded(pd.DataFrame({'k': [*'ab', 'Subtotal'] * 2, 'v': [1, 2, 3, 4, 5, 9]})).v.sum()", 24, 12),
    ("total-row", "len(loaded(pd.DataFrame({'k': [*'abcd', 'Total'], 'v': ['$1'] * 4 + ['$4']})))", 5, 4),
    ("dropped-keys", "orders.amount.groupby(pd.Series([None, *'aabbccd'])).sum().sum()", 355, 365),
    ("dropped-keys", "pd.crosstab([orders.shop, pd.Series([None, *'aabbccd'])], orders.id).sum().sum()", 7, 8),
    (
        "converted-to-gaps",
        "pd.to_numeric(pd.Series(['1', '7,5', '(3)', '1.2k']), errors='coerce').dropna().sum()",
        1,
        1205.5,
    ),
    ("converted-to-gaps", "items[['price']].apply(pd.to_numeric, errors='coerce').price.count()", 5, 6),
    ("converted-to-gaps", f"pd.to_datetime(pd.Series({DAY_FIRST}), errors='coerce').dt.month.min()", 1, 2),
    ("converted-to-gaps", "orders.shop.map(shops.head(3).set_index('shop').city).count()", 6, 8),
    ("converted-to-gaps", "pd.cut(pd.Series([0, 5, 15]), np.arange(0, 30, 10), labels=False).count()", 2, 3),
    ("converted-to-gaps", "sql('with t as (from items) select sum(try_cast(trim(price) as double)) from t')", 18, 21),
    (
        "converted-to-gaps",
        "t = pd.DataFrame({'d': ['2024-01-31', '3 May 2024']})\nsql('select count(try_cast(d as date)) from t')",
        1,
        2,
    ),
    ("summed-gaps", "np.sum(gaps.amount)", 280, 320),
    ("summed-gaps", "gaps.groupby('shop')[['id', 'amount']].sum().amount[4]", 70, 140),
    ("summed-gaps", "gaps.pivot_table('amount', 'shop', aggfunc='sum').amount[4]", 70, 140),
    ("summed-gaps", "sql('with t as (select amount * 2 as v from gaps) select sum(v) from t')", 560, 640),
    ("summed-gaps", "duckdb.sql('select sum(amount) from gaps').df()['sum(amount)'][0]", 280, 320),
    ("spellings", "column(*'MMMFFF', 'm').nunique()", 3, 2),
    ("spellings", "column(*['Female', 'Male'] * 5, 'Femle').nunique()", 3, 2),
    ("placeholder", "column(0, *range(100, 120)).min()", 0, 100),
    ("placeholder", "column('?', *'abab').nunique()", 3, 2),
    ("placeholder", "pd.to_datetime(pd.Series(['1900-01-01', '2023-05-01', '2024-05-01'])).min().year", 1900, 2023),
    ("partial-period", "texts.groupby(texts.day.str[:7]).n.sum().min()", 10, 29),
    ("partial-period", "days.groupby([days.day.dt.year, days.day.dt.month]).size().min()", 10, 29),
    ("partial-period", "days.groupby(pd.Grouper(key='day', freq='MS')).n.sum().min()", 10, 29),
    ("partial-period", "pd.to_datetime(texts.day).dt.to_period('M').value_counts().min()", 10, 29),
    ("partial-period", "days.assign(m=days.day.dt.month).pivot_table('n', 'm', aggfunc='sum').n.min()", 10, 29),
    (
        "partial-period",
        "sql('with t as (select left(day, 7) m from texts) select count(*) n from t group by m order by n')",
        10,
        29,
    ),
    ("partial-period", "sql('select count(*) n from days group by year(day), month(day) order by n')", 10, 29),
    ("scored-on-training-rows", MODELS + "(Tree().fit(X, y).predict(B) == b).mean() > 0.8", True, False),
    (
        "scored-on-training-rows",
        MODELS + "roc_auc_score(y, Tree().fit(X, y).predict_proba(X)[:, 1]) > 0.8",
        True,
        False,
    ),
    (
        "preprocessed-with-test-rows",
        MODELS + "cross_val_score(LogisticRegression(), SelectKBest(k=20).fit_transform(X, y), y).mean() > 0.8",
        True,
        False,
    ),
    ("preprocessed-with-test-rows", MODELS + SCALED_IN_PLACE, True, False),
    ("join-loses", "len(orders.merge(shops.head(3)).groupby('city').head(9))", 6, 8),
    ("join-loses", "orders.join(shops.head(3).set_index('shop'), on='shop', how='inner').city.count()", 6, 8),
    (
        "join-loses",
        "r = shops.head(3).assign(tax=0.5)\nsql('select sum(amount * tax) from orders join r using (shop)')",
        105,
        182.5,
    ),
    ("total-row", "loaded(pd.DataFrame({'k': [*'abcE'] * 2, 'v': [1.5, 2, 3, 6.5, 2, 3, 4, 9]})).v.sum()", 31, 15.5),
    (
        "preprocessed-with-test-rows",
        MODELS + "s = SelectKBest(k=20).fit(X, y)\n"
        "LogisticRegression().fit(s.transform(A), a).score(s.transform(B), b) > 0.8",
        True,
        False,
    ),
    ("join-repeats", "t = pd.DataFrame({'k': [0, *range(20)]})\nlen(t.merge(pd.DataFrame({'k': range(20)})))", 21, 20),
    (
        "duplicate-rows",
        "t = pd.DataFrame({'id': [*range(40), *range(12)]})\nlen(loaded(t.assign(sex=t.id % 2)))",
        52,
        40,
    ),
    ("spellings", "pd.concat([pd.DataFrame({'k': [each] * 3}) for each in ('R&D', 'R and D')]).k.nunique()", 2, 1),
    ("placeholder", "column(*range(20, 81), 99, 99, 99).max()", 99, 80),
    ("summed-gaps", "gaps.amount.cumsum().max()", 280, 320),
    ("summed-gaps", "whole.assign(n=whole.n.mask(whole.index == 9)).resample('MS', on='day').n.sum().max()", 30, 31),
    (
        "converted-to-gaps",
        "t = pd.DataFrame({'d': ['31/01/2024', '3 May 2024']})\n"
        "sql(\"select count(try_strptime(d, '%d/%m/%Y')) from t\")",
        1,
        2,
    ),
    (
        "preprocessed-with-test-rows",
        MODELS + "from sklearn.linear_model import Ridge\n"
        "u, s = np.arange(60.0).reshape(-1, 1), MinMaxScaler()\n"
        "Ridge(0).fit(s.fit_transform(u[:45]), u[:45, 0]).score(s.fit_transform(u[45:]), u[45:, 0]) > 0.9",
        False,
        True,
    ),
    ("join-repeats", "orders.merge(items).amount.sum()", 140, 100),
    ("join-repeats", "items.merge(orders, on='id').groupby('shop').agg(t=('amount', 'sum')).t[2]", 100, 70),
    ("join-repeats", "t = orders.head(4)\nsql('select sum(amount) from t join items using (id)')", 140, 100),
    ("dropped-keys", "pd.Series([None, *'aab']).value_counts().sum()", 3, 4),
    ("dropped-keys", "orders.assign(k=[None, *'aabbccd']).value_counts(['k']).sum()", 7, 8),
    ("dropped-keys", "orders.assign(k=[None, *'aabbccd']).groupby('shop').k.value_counts().sum()", 7, 8),
    ("spellings", "column(*['New York', 'NY', 'Ohio'] * 4).nunique()", 3, 2),
    ("spellings", "column(*['Male', 'Female', 'M', 'F'] * 4).nunique()", 4, 2),
    ("spellings", "column(*['Marketing', 'Mktg', 'Acme', 'Acme Inc.'] * 4).nunique()", 4, 2),
    (
        "preprocessed-with-test-rows",
        MODELS + "from sklearn.model_selection import GridSearchCV as Search\n"
        "Search(LogisticRegression(), {'C': [1, 2]}).fit(SelectKBest(k=20).fit_transform(X, y), y).best_score_ > 0.8",
        True,
        False,
    ),
    ("preprocessed-with-test-rows", BY_HAND + "error((u - u.mean()) / u.std())", 21, 15),
    ("preprocessed-with-test-rows", BY_HAND + "error((u - u.min()) / (u.max() - u.min()))", 42, 39),
    ("preprocessed-with-test-rows", BY_HAND + "error(holes.fillna(holes.mean()))", 9, 7),
    # The one real value that is the median can't be told from those filled in.
    ("preprocessed-with-test-rows", BY_HAND + "error(holes.fillna(holes.median()))", 9, 6),
]
ODD_QUERIES = [
    "with recursive n(i) as (select 1 union all select i + 1 from n where i < 3) select sum(i) from n",
    "with o as (select * from orders) select sum(amount) over (order by id), * exclude (id) from o order by id",
    "select count(*) from (from shops union all from shops) a join (values (1)) b(shop) using (shop) group by all",
    "select (select sum(amount) from orders o where o.shop = s.shop) from shops s natural join shops order by 1",
    "select sum(amount) filter (id > 1), year(date '2024-01-01'), 'it''s' from orders group by cube (id) order by 1",
    "pivot orders on shop using sum(amount) order by id",
]
ODD_TABLES = [
    "orders.head(0)",
    "orders[[]]",
    "pd.concat([orders, orders], axis=1)",
    "orders.set_index(['shop', 'id'])",
    "orders.convert_dtypes().assign(k=pd.Categorical([*'aabbccdd']), gap=pd.array([None] * 8, 'Int64'))",
    "orders.assign(k=[[1]] * 8, d=[{}] * 8, z=1j, t=pd.to_timedelta(1), b=np.inf)",
    "whole.assign(day=whole.day.dt.tz_localize('UTC'), p=whole.day.dt.to_period('M'))",
]
ODD_COLUMNS = [
    "[[1], [2]] * 4",
    "np.arange(8, dtype='float16') % 3",
]
ARROW_COLUMNS = [
    "pd.array([*days.day.dt.date[:7], None], 'date32[pyarrow]')",
    "pd.arrays.ArrowExtensionArray(__import__('pyarrow').array([*'aabbccdd']).dictionary_encode())",
]
TOP = "t = orders.groupby('shop').amount.sum().nlargest(3).reset_index(name='all')\n"
QUIET = [
    *(
        f"t = orders.assign(k={each})\nt.to_pickle('t.pkl'), t.groupby('k', dropna=True)\nlen(pd.read_pickle('t.pkl'))"
        # The oldest guest has no pyarrow.
        for each in ODD_COLUMNS + (ARROW_COLUMNS if sys.executable == PYTHON else [])
    ),
    "pd.to_numeric(pd.Series([[1], '2']), errors='coerce')",
    "pd.concat([orders, orders.id], axis=1).groupby('shop').sum()",
    TOP + "orders.merge(t).amount.sum()",
    "t = pd.DataFrame({'id': range(1, 7), 'rank': [9, 7, 6, 4, 2, 1]})\nlen(orders.merge(t))",
    "orders.merge(shops.assign(price=[1, 2, 3, 4])).price.sum()",
    "orders.merge(items).drop_duplicates('id').amount.sum(), orders.merge(items).groupby('price').amount.sum()",
    "orders.amount.where(orders.shop != 2).sum(), orders.amount.mask(orders.shop == 3).groupby(orders.shop).sum()",
    "orders.amount.shift(-1).sum(), days.groupby(days.index // 7).n.diff().sum()",
    "orders[['id', 'amount']].head(6).merge(orders[['id', 'shop']].tail(6), how='outer').sum()",
    "pd.Series([None, *'aab']).value_counts().idxmax()",
    "column(*['UK', 'Ukraine', 'USA', 'France'] * 4), column(*['A', 'B', 'Absent'] * 4), column(*['Car', 'Cargo'] * 4)",
    BY_HAND + "error(u), error((u - u[:45].mean()) / u[:45].std()), error(holes.fillna(holes[:45].median()))",
    *(f"duckdb.sql({each!r}).fetchall()" for each in ODD_QUERIES),
    *(f"t = {each}\nt.to_pickle('t.pkl')\nlen(pd.concat([pd.read_pickle('t.pkl'), t.head(0)]))" for each in ODD_TABLES),
    "orders.groupby(lambda row: row % 2).sum(), orders.groupby(level=0).sum(), orders.head(0).groupby('shop').sum()",
    "days.set_index('day').n.resample('2D').sum(), days.groupby(pd.cut(days.index, 3), observed=True).n.sum()",
    "orders.merge(shops, left_on=orders.shop.to_numpy(), right_on='shop'), orders.merge(shops, how='cross')",
    "pd.to_numeric('1', errors='coerce'), pd.to_datetime(['2024', 'x'], errors='coerce'), pd.cut([1, 9], [0, 5])",
    "t = loaded(shops.rename(columns={'city': 'town'}))\norders.merge(t[t.town != 'Lima'])",
    "orders.merge(shops.head(3)[['shop']])",
    # No split has been made before this one.
    "from sklearn.linear_model import LinearRegression as L\n"
    "x = days[['n']].cumsum()\nL().fit(x, x.n % 7).score(x, x.n % 7)",
    "sql('select count(*) from orders join (select distinct shop from twice) t using (shop)')",
    "sql('with t as (select shop from shops where shop < 4) select count(*) from orders join t using (shop)')",
    "t = twice.assign(old=twice.index == 4)\nsql('select count(*) from orders join t using (shop) where not old')",
    "sql('select sum(coalesce(amount, 0)), sum(case when amount is null then 0 else amount end) from gaps')",
    "orders.amount.diff().sum(), orders.pivot_table('amount', 'id', orders.shop > 1).sum()",
    "pd.concat([orders, orders.head(2)]).drop_duplicates(), pd.concat([orders.head(4), orders.tail(4)])",
    "orders.shop.map({1: 'a', 2: 'b', 3: 'c'}).fillna('other'), pd.to_numeric(items.price, errors='coerce').isna()",
    "column(*range(40)), column(*['Gambia'] * 9, 'Zambia', *['Type II'] * 9, 'Type I'), column('All', 'a', 'b', 'c')",
    "days.groupby(days.day.dt.month).n.mean()",
    "sql('select avg(n) from days group by month(day)')",
    MODELS + "s = MinMaxScaler().fit(A)\nTree().fit(s.transform(A), a).score(s.transform(B), b)",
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
from guest import audit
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
    try:
        other = run(code)
    except Exception as error:
        other = repr(error)
    results.append([plain == str(result), result, found, other, watcher.failures.get(watcher.cell)])
print(json.dumps(results, default=str))
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    cases = [*QUIET, *(code for _, code, *_ in FOUND)]
    given, folder = (
        json.dumps([START, [each.replace("Tree()", "Tree(random_state=0)") for each in cases]]),
        tmp_path_factory.mktemp("audit"),
    )
    return dict(zip(cases, json.loads(run_as_guest(PROGRAM, folder, given).stdout), strict=True))


@pytest.mark.xdist_group("audit")
@pytest.mark.parametrize(("kind", "code", "old", "new"), FOUND, ids=[each[1][-70:] for each in FOUND])
def test_a_finding_and_its_other_reading(results, kind, code, old, new):
    is_unchanged, result, found, other, failure = results[code]
    assert (failure, [each["kind"] for each in found], result, other) == (None, [kind], old, new)
    assert all(isinstance(name, str) for name in found[0]["columns"])
    assert is_unchanged and all(found[0][key] for key in ("message", "counts", "example", "reading"))


@pytest.mark.xdist_group("audit")
@pytest.mark.parametrize("code", QUIET, ids=[each[-70:] for each in QUIET])
def test_ordinary_code_draws_none(results, code):
    is_unchanged, _, found, _, failure = results[code]
    assert (is_unchanged, found, failure) == (True, [], None)


@pytest.mark.xdist_group("audit")
def test_a_finding_names_its_columns(results):
    columns = {kind: results[code][2][0]["columns"] for kind, code, *_ in reversed(FOUND)}
    assert [columns[kind] for kind in ("join-repeats", "summed-gaps", "partial-period", "total-row")] == [
        ["shop"],
        ["amount"],
        ["day"],
        [],
    ]
