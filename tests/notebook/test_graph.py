"""The graph, from the sources alone and with what the guest's tracker shows. The cells run in this process."""

import os
import random
import re
import warnings

import numpy as np
import pandas as pd
import pytest

from modelnb.guest.tracking import Tracker
from modelnb.notebook import analysis
from modelnb.notebook.effects import Effects
from modelnb.notebook.graph import Graph

IMPORTS = "import copy, functools, os, random, numpy as np, pandas as pd"


def notebook_of(sources):
    cells = [{"id": str(n), "cell_type": "code", "metadata": {}, "source": each} for n, each in enumerate(sources)]
    return {"cells": cells, "metadata": {}}


def run(sources, only=None, track=True):
    """Return the variables, and the effects of each cell."""
    random.seed(1)
    np.random.seed(1)
    variables, observed = {"__name__": "__main__"}, {}
    tracker = Tracker(variables, {"__name__", "__builtins__"})
    for id, source in ((str(n), each) for n, each in enumerate(sources) if only is None or str(n) in only):
        before = track and tracker.begin(source, analysis.analyse(source).read)
        exec(source, variables)
        if track:
            observed[id] = Effects(**{key: frozenset(names) for key, names in tracker.end(before).items()})
    return variables, observed


@pytest.fixture(autouse=True)
def restored_state(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GRAPH_TEST", "")
    states = random.getstate(), np.random.get_state()
    with pd.option_context("display.max_rows", 60):
        yield
    random.setstate(states[0])
    np.random.set_state(states[1])


TABLE = "df = pd.DataFrame({'x': [1, 2], 's': ['a', 'b']})"
# The second cell changes what the third one reads.
CHANGES = [
    ("a = [1]; b = a", "a.append(2)", "len(b)"),
    ("a = [1]; b = {'k': [a]}", "a[0] = 2; a = None", "str(b)"),
    ("a = [[1]]; b = a.copy()", "b[0].append(2)", "str(a)"),
    ("a = [[1]]", "for row in a: row.append(2)", "str(a)"),
    ("a = [[1]]", "[row.append(2) for row in a]", "str(a)"),
    ("a = []; add = a.append", "add(1)", "len(a)"),
    ("a = []; add = functools.partial(list.append, a)", "add(1)", "len(a)"),
    ("a = np.zeros(4); b = a[:2]", "b += 1", "a.sum()"),
    ("a = np.zeros(10**5); b = a.reshape(10, -1)", "b[0, 0] = 1", "a.sum()"),
    ("a = np.zeros(4)", "np.add(a, 1, out=a)", "a.sum()"),
    ("a = np.zeros(10**5)", "np.add(a, 1, a)", "a.sum()"),
    ("a = np.zeros(10**5)", "np.ndarray.fill(a, 1)", "a.sum()"),
    ("a = [[n] for n in range(5000)]; b = a[4000]", "b.append(1)", "len(str(a))"),
    (f"{TABLE}; b = df", "b.loc[0, 'x'] = 5", "df.x.sum()"),
    (f"{TABLE}; b = df", "b.loc[0, 's'] = 'c'", "df.s[0]"),
    (TABLE, "df.pop('s')", "df.shape"),
    (TABLE, "df.index.name = 'i'", "df.index.name"),
    ("df = pd.DataFrame({'x': np.zeros(10**5)}); b = [df]", "df.iloc[0, 0] = 1", "b[0].x.sum()"),
    ("def f(): return k\nk = 1", "k = 2", "f()"),
    ("k = 1\ndef f():\n global k\n k += 1", "f()", "k"),
    ("def f(seen=[]):\n seen.append(1)\n return len(seen)", "f()", "f()"),
    ("def make():\n n = 0\n def f():\n  nonlocal n\n  n += 1\n  return n\n return f\nf = make()", "f()", "f()"),
    ("def f(x): x.append(1)\na = []", "f(a)", "len(a)"),
    ("class K:\n n = 0\n def count(self): K.n += 1\nk = K()", "k.count()", "K.n"),
    ("k = 1; g = (k * n for n in range(1, 3))", "k = 2", "next(g)"),
    ("g = iter([1, 2]); h = map(str, g)", "next(h)", "list(g)"),
    ("def f():\n yield 1\n yield 2\ng = f()", "for n in g: break", "sum(g)"),
    ("import collections; d = collections.defaultdict(int)", "d['k']", "len(d)"),
    ("pass", "random.random()", "random.random()"),
    (TABLE, "df.sample(2)", "np.random.rand()"),
    ("r = np.random.default_rng(1); s = r", "r.normal()", "s.random()"),
    ("r = random.Random(1)", "r.randrange(5)", "r.random()"),
    ("open('t.txt', 'w').close()", "with open('t.txt', 'w') as file: file.write('a')", "os.path.getsize('t.txt')"),
    ("pd.set_option('display.max_rows', 60)", "pd.options.display.max_rows = 2", "repr(pd.Series(range(9)))"),
    ("os.environ['GRAPH_TEST'] = ''", "os.environ['GRAPH_TEST'] = '1'", "os.getenv('GRAPH_TEST')"),
    ("copy.marker = 1", "setattr(copy, 'marker', 2)", "copy.__dict__.pop('marker')"),
    (f"{TABLE}; limit = 0", "limit = 1", "len(df.query('x > @limit'))"),
    (f"import duckdb; {TABLE}; q = 'select sum(x) from df'", "df['x'] = 7", "duckdb.sql(q).fetchall()"),
    (
        "import duckdb; duckdb.execute('create or replace table graph_test as select 1 as x')",
        "duckdb.execute('insert into graph_test values (2)')",
        "duckdb.sql('select count(*) from graph_test').fetchall()",
    ),
    ("k = 1", "k = 2", "eval('k')"),
    ("k = 1", "globals()['k'] = 2", "k"),
]


@pytest.mark.parametrize(("start", "change", "value"), CHANGES, ids=[each[1] for each in CHANGES])
def test_a_cell_needs_the_one_that_changed_what_it_reads(start, change, value):
    sources = [IMPORTS, start, change, f"result = {value}"]
    variables, observed = run(sources)
    assert run(sources, only="013")[0]["result"] != variables["result"]
    for graph in (Graph(notebook_of(sources)), Graph(notebook_of(sources), observed)):
        assert "2" in graph.needed_by(["3"])
        assert "3" in graph.dependents_of(["2"])
        assert graph.reason("3", "2")
        assert not graph.commute("2", "3")


@pytest.mark.parametrize(
    "unrelated",
    ["print(df.describe())", "b = df.copy(); b['y'] = 1", "b = df[df.x > 1]; b['y'] = 1", "def f(): df.pop('x')"],
)
def test_a_cell_that_changes_nothing_is_not_needed(unrelated):
    sources = [IMPORTS, TABLE, unrelated, "result = df.x.sum()"]
    for observed in ({}, run(sources)[1]):
        assert Graph(notebook_of(sources), observed).needed_by(["3"]) == ["0", "1"]


def test_a_run_clears_a_cell_that_might_have_changed_something():
    sources = [IMPORTS, "a = [1]", "if len(a) > 5: a.append(random.random())", "result = len(a), random.random()"]
    graph = Graph(notebook_of(sources), run(sources)[1])
    assert Graph(notebook_of(sources)).needed_by(["3"]) == ["0", "1", "2"]
    assert graph.needed_by(["3"]) == ["0", "1"]
    # With other values it may.
    assert graph.dependents_of(["2"]) == ["3"]


@pytest.mark.parametrize(
    ("source", "needed"),
    [
        ("!echo $a", "0"),
        ("!echo {b}", "1"),
        ("%time c = a", "0"),
        ("%%time\nc = b", "1"),
        ("%run x.py", "01"),
        ("(", "01"),
    ],
)
def test_magics_and_shell_lines(source, needed):
    assert Graph(notebook_of(["a = 1", "b = 2", source])).needed_by(["2"]) == list(needed)


def test_a_parameter_reaches_only_what_is_computed_from_it():
    notebook = notebook_of(["p = 1\nq = 2", "a = [q]", "b = a[0] * p", "c = b", "b = 0", "d = b", "eval('1')", "e = 1"])
    notebook["cells"][0]["metadata"]["tags"] = ["parameters"]
    assert Graph(notebook).reached_by(["p"]) == ["2", "3", "6", "7"]


def test_a_value_outlives_a_cell_that_is_skipped():
    notebook = notebook_of(["a = 1", "a = 2", "b = a"])
    assert Graph(notebook).needed_by(["2"]) == ["1"]
    notebook["cells"][1]["metadata"]["tags"] = ["skip-execution"]
    assert Graph(notebook).needed_by(["2"]) == ["0", "1"]


def test_tracking_keeps_no_object_alive_and_calls_none_of_its_code():
    loud = (
        "class Loud:\n def __getattribute__(self, name): raise SystemExit\n def __eq__(self, other): raise SystemExit"
    )
    first = f"{IMPORTS}\n{loud}\nloud = [Loud()]; file = open('t', 'w'); a = np.zeros(2); g = iter('ab')"
    second = "loud; g; file.write('x'); file = None; a.resize(3); result = os.path.getsize('t')"
    with warnings.catch_warnings(action="ignore"):
        variables, _ = run([first, second])
    assert (variables["result"], list(variables["g"])) == (1, ["a", "b"])
    assert os.path.getsize("t") == 1


# Each letter stands for a variable of one kind: a number, list, dict, array, table, function, iterator or generator.
START = [
    IMPORTS + ", itertools",
    *(f"n{k} = {k}\nl{k} = [[{k}]]\nd{k} = {{'k': [[0]]}}\na{k} = np.arange(4.0)" for k in range(3)),
    *(f"t{k} = pd.DataFrame({{'x': [1.0, 2.0]}})\nf{k} = lambda: {k}" for k in range(3)),
    *(f"i{k} = itertools.count({k})\nr{k} = np.random.default_rng({k})" for k in range(3)),
]
STATEMENTS = [
    *("N = N + 1", "N += N", "N = len(L)", "N = len(L[0])", "N = len(D['k'])", "N = float(A.sum())", "N = F()"),
    *("N = float(T['x'].sum())", "N = next(I)", "N = random.random()", "N = np.random.rand()", "N = R.random()"),
    *("L = L", "L = [L[0]]", "L = L.copy()", "L = copy.deepcopy(L)", "L = D['k']", "L, L = L, L", "L = L + L[:1]"),
    *("L.append([N])", "L[0].append(N)", "L[0] = L[-1]", "L += [[1]]", "L.reverse()", "random.shuffle(L)"),
    *("for row in L: row.append(1)", "if N > 1: L = L", "if N > 2: L.append([0])", "L = sorted(L, key=len)"),
    *("D = {'k': L}", "D['k'] = L", "D['k'].append([N])", "D = dict(D)", "D.update(D)", "N = len(max(L, key=len))"),
    *("A = A[::-1]", "A = A * 2", "A[0] = N", "A += 1", "A = A.copy()", "R.shuffle(A)", "A = np.asarray(A)"),
    *("T = T", "T = T.copy()", "T.loc[0, 'x'] = N", "T['x'] = T['x'] + 1", "T = T.sample(2)", "T = T.assign(y=N)"),
    *("F = F", "F = lambda: N", "F = lambda l=L: len(l)", "def F():\n L.append([1])\n return len(L)", "F()"),
    *("def F(l=L):\n l[0].append(1)\n return len(l[0])", "def F():\n global n0\n n0 += 1\n return n0"),
    *("F = lambda: next(I)", "F = lambda: R.random()", "F = functools.partial(len, L)", "F = random.random"),
    *("F = (lambda l: lambda: l.append([2]) or len(l))(L)", "F = R.random", "F = L.__len__", "F = I.__next__"),
    *("I = I", "I = (N + n for n in I)", "I = map(abs, I)", "I = (len(L) for _ in itertools.count())", "next(I)"),
    *("def g(l):\n while True:\n  l.append([3])\n  yield len(l)\nI = g(L)", "for n0 in I: break"),
    *("R = R", "R = np.random.default_rng(7)", "random.seed(3)", "np.random.seed(4)", "R.normal()"),
]
PROBES = ["N", "repr(L)", "repr(D)", "A.tolist()", "T.to_dict()", "F()", "next(I)", "R.random()", "random.random()"]


def filled(chance, template):
    return re.sub(r"\b[NLDATFIR]\b", lambda letter: f"{letter[0].lower()}{chance.randrange(3)}", template)


@pytest.mark.parametrize("seed", range(4))
def test_the_needed_cells_give_what_all_cells_give(seed):
    chance, skipped = random.Random(seed), {"static": 0, "observed": 0}
    for _ in range(int(os.environ.get("GRAPH_CASES", "15"))):
        sources = list(START)
        for _ in range(14):
            sources.append("\n".join(filled(chance, each) for each in chance.sample(STATEMENTS, chance.randint(1, 3))))
        sources.append(f"result = [{', '.join(filled(chance, each) for each in chance.sample(PROBES, 2))}]")
        last = str(len(sources) - 1)
        try:
            expected = run(sources, track=False)[0]["result"]
        except (ValueError, RecursionError):
            # Such as a generator that has come to read itself.
            continue
        variables, observed = run(sources)
        assert variables["result"] == expected
        for kind, seen in (("static", {}), ("observed", observed)):
            needed = Graph(notebook_of(sources), seen).needed_by([last])
            story = "\n".join(f"# {n} {str(n) in needed}\n{each}" for n, each in enumerate(sources) if n >= len(START))
            assert run(sources, [*needed, last], track=False)[0]["result"] == expected, f"{kind}\n{story}"
            skipped[kind] += len(sources) - 1 - len(needed)
    assert skipped["observed"] > skipped["static"] > 30
