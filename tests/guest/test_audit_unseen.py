"""Watching changes nothing that a notebook can see, and its cost is bounded."""

import json

import pytest

from guest_python import run_as_guest

START = """
import gc, hashlib, inspect, pickle, random, sys, threading, traceback, warnings, weakref
import duckdb, joblib, numpy as np, pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, get_scorer, precision_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
t = pd.DataFrame({"k": [*"aabb", None], "v": [1, 2, None, 4, 5], "day": pd.date_range("2024-01-01", periods=5)})
X, y = np.arange(40.0).reshape(20, 2), np.arange(20) % 2
def failure(call):
    try:
        call()
    except Exception:
        print(traceback.format_exc())
"""
# What each prints must be the same with and without the watcher.
CELLS = {
    "a warning's line": "pd.to_datetime(pd.Series(['1 May 24 1pm', '2 May 24']), errors='coerce')\n"
    "precision_score(y, y * 0)",
    "a warning from within pandas": "pd.DataFrame({'a': ['13/01/2024']}).apply(pd.to_datetime)",
    "a warning shown once": "for _ in range(3):\n    warnings.warn('once')\n    t.v.sum()",
    "a warning as an error": "with warnings.catch_warnings(), np.errstate(all='raise'):\n"
    "    warnings.simplefilter('error')\n    print(t.groupby('k').v.sum(), warnings.filters[:2])",
    "tracebacks": "failure(lambda: t.merge(t, on='x'))\nfailure(lambda: t[['k']].apply(pd.to_numeric))\n"
    "failure(lambda: LogisticRegression().fit(X, y[1:]))\nfailure(lambda: t.v.sum(1, 2, 3, 4, 5, 6))",
    "a query's error": "try:\n    duckdb.sql('from nowhere')\n"
    "except Exception as e:\n    print(traceback.extract_tb(e.__traceback__))",
    "random streams": "random.seed(1), np.random.seed(1)\nbig = pd.concat([t] * 3000)\nbig.groupby('k').v.sum()\n"
    "print(random.random(), np.random.rand())",
    "functions and iterators": "def key(each):\n    print(each)\n    return each\n"
    "t.groupby(key).v.sum(), t.v.map(key), print(len(pd.concat(key(each) for each in (t, t))))",
    "a lazy query": "def local():\n    u = t\n    return duckdb.sql('select sum(v) from u').fetchall()\nprint(local())",
    "a query's random numbers": "duckdb.sql('create view r as select random() v from t')\n"
    "duckdb.sql('select setseed(0.5)').fetchall()\n"
    "print(duckdb.sql('select sum(v) from t where random() < 2').fetchall(), duckdb.sql('from r').df())",
    "a query's function": "duckdb.create_function('loud', lambda k: print(k) or k, ['VARCHAR'], 'VARCHAR')\n"
    "print(duckdb.sql(\"select sum(v) from t where loud(k) = 'b'\").fetchall())",
    "a view of a DataFrame": "duckdb.sql('create view w as from t')\n"
    "print(duckdb.sql(\"select sum(v) from w where k > ''\").project('*').df())",
    "a pending result": "t.to_csv('t.csv')\nduckdb.execute('from range(3)')\n"
    "duckdb.sql(\"select sum(v) from 't.csv'\")\nprint(duckdb.fetchall())",
    "a connection": "def local(c):\n    u = t\n    print(c.execute('select sum(v) from u').fetchall())\n"
    "    print(c.sql('select sum(v) from u').fetchall(), c.query('from u').df())\nlocal(duckdb.connect())",
    "a connection's error": "try:\n    duckdb.connect().execute('from nowhere')\n"
    "except Exception as e:\n    print(traceback.extract_tb(e.__traceback__))",
    "pickles": "things = pd.to_numeric, pd.merge, accuracy_score, get_scorer('accuracy')\n"
    "things += (LogisticRegression().fit(X, y),)\n"
    "print(hashlib.sha1(pickle.dumps(things)).hexdigest())",
    "workers": "pipe = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)\n"
    "tasks = (pd.to_numeric, '1'), (pd.Series.sum, t.v), (pipe.predict, X)\n"
    "print(joblib.Parallel(2)(joblib.delayed(function)(each) for function, each in tasks))",
    "functions as arguments": "print(t.groupby('k').v.agg(pd.Series.sum))\n"
    "print(t[['v']].agg('sum', axis=1), t[['v']].apply('sum'))",
    "signatures": "print(inspect.signature(pd.merge), inspect.getsource(pd.cut)[:40], pd.Series.sum.__name__)",
    "estimators": "pipe = make_pipeline(StandardScaler())\nmodel = clone(LogisticRegression(C=2))\n"
    "print(hasattr(pipe, 'predict'), model, hasattr(model, 'set_fit_request') and model.get_metadata_routing())",
    "what stays alive": "whole = pd.DataFrame(X)\npart, alive = whole[whole[0] > 3], weakref.ref(whole)\n"
    "StandardScaler().fit(whole), whole.sum(), whole.groupby(0)\ndel whole\nprint(alive() is None)\npart[2] = 1",
    "a file's table": "t.to_csv('t.csv')\nu = pd.read_csv('t.csv', parse_dates=['day'])\n"
    "u['v'][0] = 7\nprint(u, u.values.flags.writeable, u._mgr.nblocks)",
    "a write in place": "u = pd.read_csv('t.csv', usecols=['v']).fillna(0)\nfor u in (u, pd.read_csv('t.csv')):\n"
    "    StandardScaler().fit(u if u.shape[1] == 1 else X)\n"
    "    view = u.v.to_numpy()\n    u.loc[0, 'v'] = 9\n    print(view)",
    "libraries": "print(sorted({name.partition('.')[0] for name, module in sys.modules.items()\n"
    "    if '-packages/' in str(vars(module).get('__file__'))}))",
}
PROGRAM = """
import contextlib, io, json, linecache, sys
from guest import audit
is_watched, start, cells = json.load(sys.stdin)
variables, shown = vars(sys.modules["__main__"]), {}
watcher = audit.install(variables) if is_watched else None
exec(start)
for name, source in cells.items():
    linecache.cache[name] = len(source), None, source.splitlines(True), name
    if watcher:
        watcher.cell = name
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(out):
        exec(compile(source, name, "exec"))
    shown[name] = out.getvalue()
print(json.dumps([shown, watcher and watcher.report()]))
"""


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    given = (json.dumps([is_watched, START, CELLS]) for is_watched in (False, True))
    return [json.loads(run_as_guest(PROGRAM, tmp_path_factory.mktemp("unseen"), each).stdout) for each in given]


@pytest.mark.xdist_group("audit-unseen")
@pytest.mark.parametrize("name", CELLS)
def test_a_watched_cell_shows_what_an_unwatched_one_does(runs, name):
    (plain, _), (watched, report) = runs
    assert plain[name] and watched[name] == plain[name]
    assert report["findings"] and not report["failures"]


def test_no_check_reads_a_clock_or_a_file_or_imports_a_library(tmp_path):
    program = """
from guest import audit, clocks, hooks, probes
probes.install()
watcher = audit.install(globals())
import duckdb, pandas as pd
dates = pd.Series(["2024-01-01", "10:30", "3 May 2024"])
t = pd.DataFrame({"d": dates, "v": [1, None, 3]})
def work():
    pd.to_datetime(dates, format="ISO8601", errors="coerce"), t.groupby(t.d.str[:7]).v.sum()
    duckdb.sql("select sum(v), count(try_cast(d as date)) from t").fetchall()
work()
libraries, opened = {name.partition(".")[0] for name in sys.modules}, []
clocks.begin()
hooks.on_audit(["open"], lambda event, arguments, frame: opened.append(str(arguments[0])))
watcher.cell = "a"
work()
new = {name.partition(".")[0] for name in sys.modules} - libraries
print(len(watcher.findings), clocks.seen.reason, new, [each for each in opened if not each.endswith((".py", ".pyc"))])
"""
    assert run_as_guest(program, tmp_path).stdout == "3 None set() []\n"


def test_a_file_that_a_query_reads_does_not_make_the_run_depend_on_a_time(tmp_path):
    program = """
from guest import audit, clocks, file_facts, probes
probes.install()
watcher = audit.install(globals())
import duckdb, pandas as pd
pd.DataFrame({"k": [1, 2, 3], "v": [1, None, 3]}).to_csv("t.csv")
clocks.begin(), file_facts.begin([])
watcher.cell = "a"
duckdb.sql("select sum(v) from 't.csv' where abs(k) > 0").df()
print(len(watcher.findings), clocks.seen.reason, file_facts.times, file_facts.asked_place)
"""
    assert run_as_guest(program, tmp_path).stdout == "1 None set() set()\n"


def test_a_query_brings_pandas_only_if_its_result_becomes_a_dataframe(tmp_path):
    (tmp_path / "t.csv").write_text("k,v\n1,1\n2,\n3,3\n")
    program = """
from guest import audit
import duckdb
watcher, query = audit.install(globals()), "select sum(v) from 't.csv'"
for watcher.cell, fetch in ("a", "fetchall"), ("b", "df"):
    exec(f"df = duckdb.sql(query).{fetch}()")
    print("pandas" in sys.modules, len(watcher.findings), watcher.unwatched)
"""
    assert run_as_guest(program, tmp_path).stdout == "False 0 {'a': 'pandas'}\nTrue 1 {'a': 'pandas'}\n"


def test_few_passes_of_a_long_loop_are_checked_and_a_reading_holds_for_all(tmp_path):
    program = """
from guest import audit
import pandas as pd
watcher, checked, values = audit.install(globals()), [], pd.Series([1, None, 3])
watcher.on_call("pandas:Series.sum", lambda call: checked.append(1) or ())
watcher.cell = "a"
print(sum(values.sum() for _ in range(10_000)), len(checked))
watcher.readings = set(watcher.findings)
print(sum(values.sum() for _ in range(200)))
"""
    assert run_as_guest(program, tmp_path).stdout == "40000.0 71\n1200.0\n"
