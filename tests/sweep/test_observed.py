"""What a run is seen to do. Each snippet is the value of a parameter, so that one fork server does them all."""

from pathlib import Path

import duckdb
import pytest

from modelnb.config import load_settings
from modelnb.guest.sql_clocks import UNSTABLE
from modelnb.notebook import file
from modelnb.proof import origin
from modelnb.sandbox import choose_tier
from modelnb.sandbox.tiers import landlock
from modelnb.sweep import template
from modelnb.sweep.worker import Worker
from support import synchronous
from sweeps import parameterised

PYTHON = {
    "import time as t; t.time()": "time.time",
    "from time import perf_counter as p; p()": "perf_counter",
    "time.strftime('%Y')": "strftime",
    "datetime.datetime.now()": "datetime.now",
    "datetime.date.today()": "date.today",
    "import stamps": "stamps reads the clock",
    "get_ipython().run_line_magic('run', 'stamps.py')": "reads the clock",
    "import arrow; arrow.utcnow()": "arrow.arrow reads the clock",
    "import uuid; uuid.uuid4()": "entropy",
    "import secrets; secrets.token_hex()": "entropy",
    "random.SystemRandom().random()": "entropy",
    "random.Random().random()": "without a seed",
    "random.seed()": "without a seed",
    "open('/dev/urandom', 'rb').read(1)": "/dev/urandom",
    "import ctypes; ctypes.CDLL(None).time(0)": "C's time",
    "import logging; logging.basicConfig(format='%(asctime)s'); logging.warning('w')": "log line",
    "import logging; logging.Formatter().formatTime(logging.makeLogRecord({}))": "log line",
    "import asyncio; asyncio.get_event_loop().time()": "event loop",
    "import joblib, uuid; joblib.Parallel(1)([joblib.delayed(uuid.uuid4)()])": "entropy",
    "import shutil; open('outputs/b', 'w'); shutil.make_archive('c', 'zip', 'outputs')": "time of a file",
    "np.datetime64('now')": "NumPy",
    "np.array(['to' + 'day']).astype('M8[D]')": "NumPy",
    "os.system('true')": "starts a program",
    "open('outputs/a', 'w').close(); os.path.getmtime('outputs/a')": "time of a file",
    "os.path.getatime('stamps.py')": "st_atime",
    "import tokenizers": "native code of tokenizers",
    "sqlite3.connect(':memory:').execute('select date(?)', ['now'])": "SQLite's 'now'",
    "sqlite3.connect(':memory:').execute('select random()')": "SQLite's random",
    "sqlite3.Connection(':memory:')": "can't be watched",
    "print('Total time(s)', 'now()'); time.sleep(0.01); time.strftime('%Y', time.gmtime(0))": "",
    "random.Random(1).random(), random.random(), np.random.default_rng().random(), np.datetime64('2020')": "",
    "import logging, tempfile; logging.warning('w'); tempfile.mkdtemp(); os.stat('stamps.py').st_size": "",
    "import copy, pickle; assert pickle.loads(pickle.dumps(time.time)) is copy.deepcopy(time.time)": "",
    "sqlite3.connect(':memory:').execute(\"select date('2020-01-01'), 'now'\")": "",
    "get_ipython().run_line_magic('time', '1')": "",
}
LIBRARIES = {
    "pd.Timestamp('now')": "reads the clock",
    "pd.to_datetime('today')": "reads the clock",
    "duckdb.sql('select current_date').fetchall()": "current_date",
    "duckdb.connect().execute('select uuid ()')": "uuid",
    "duckdb.sql('select 1 a').select(duckdb.FunctionExpression('now')).fetchall()": "now",
    "duckdb.connect('views.duckdb', read_only=True).sql('from recent').fetchall()": "now",
    "duckdb.sql(\"attach 'views.duckdb' as v (read_only)\"); duckdb.sql('from v.recent').fetchall()": "now",
    "import polars as pl; pl.set_random_seed(0); pl.sql('select now()').collect()": "now",
    "import pyarrow.fs as f; open('outputs/a', 'w'); f.LocalFileSystem().get_file_info('outputs/a').mtime": "time of a",
    "import polars": "polars is loaded without a seed",
    "import pyarrow.compute as c; c.random(1)": "entropy",
    "import polars as pl; pl.set_random_seed(0); pl.DataFrame({'a': [1]}).sql('select a from self')": "",
    "assert duckdb.sql('select sum(a) as age from df').fetchall() == [(6,)]; duckdb.execute('from df').df()": "",
    "def total(local): return duckdb.connect().execute('select sum(a) from local').fetchone()\ntotal(df)": "",
    "pd.to_datetime(['1 Jan 2020', '2 Feb 2021']); display(df, df.style); df.plot(); plt.savefig('outputs/a.svg')": "",
    "df.to_parquet('outputs/a.pq'); df.to_excel('outputs/a.xlsx'); pd.read_excel('outputs/a.xlsx')": "",
    "from sklearn import cluster, ensemble, linear_model\ncluster.KMeans(2).fit(df)\n"
    "for model in linear_model.LogisticRegression(), ensemble.RandomForestClassifier(5): model.fit(df, [0, 1, 1])": "",
    "import plotly.express as px; display(px.bar(df, y='a'))": "",
}
STANDARD = "import datetime, os, random, sqlite3, time, numpy as np"
LARGE = "import duckdb, pandas as pd, matplotlib.pyplot as plt\ndf = pd.DataFrame({'a': [1, 2, 3]})"


async def outcomes(imports, snippets, folder, **options):
    path = parameterised("code = ''", imports, "exec(code)")
    template.prepare(notebook := file.read(path), 0)
    worker = Worker(origin.setup_for(path, notebook, load_settings()), notebook, **options)
    try:
        found = {code: await worker.run({"code": code}, folder / str(place)) for place, code in enumerate(snippets)}
    finally:
        worker.close()
    assert {code: each.error for code, each in found.items() if each.error} == {}
    return found


@pytest.mark.parametrize(
    ("imports", "snippets", "forks"),
    [
        (STANDARD, PYTHON, True),
        (LARGE, LIBRARIES, True),
        (
            LARGE,
            {"import numpy; numpy.datetime64('today')": "NumPy", "df.plot(); duckdb.sql('from df').df()": ""},
            False,
        ),
    ],
    ids=["python", "libraries", "cold"],
)
@synchronous
async def test_the_clock_and_entropy_are_seen_and_ordinary_work_is_not(project, tmp_path, imports, snippets, forks):
    Path("stamps.py").write_text("from time import time_ns\nLOADED = time_ns()")
    with duckdb.connect("views.duckdb") as database:
        database.execute("create view recent as select now()::varchar")
    for place in range(len(snippets)):
        (tmp_path / str(place)).mkdir()
    found = await outcomes(imports, snippets, tmp_path, forks=forks)
    reasons = {code: each.unrepeatable for code, each in found.items()}
    wrong = {code: why for code, why in reasons.items() if snippets[code] not in why or (why and not snippets[code])}
    assert not wrong, "\n".join(f"{code}: {why}" for code, why in wrong.items())
    assert [code for code, each in found.items() if not snippets[code] and each.dependencies.listings] == []
    if forks and landlock.fork_layer() and choose_tier(load_settings()).name == "bubblewrap":
        assert [each.notes for each in found.values() if each.notes] == []


@synchronous
async def test_a_run_is_tied_to_its_folder_only_if_it_learns_where_that_is(project, tmp_path):
    Path("here.py").write_text("FOLDER = __file__")
    Path("plain.py").write_text("N = 1")
    Path("a.db").touch()
    snippets = {
        "os.path.abspath('a')": True,
        "get_ipython().run_line_magic('pwd', '')": True,
        "import here": True,
        f"open(os.path.join({str(project.parent)!r}, {project.name!r}, 'plain.py'))": True,
        "import plain; open('plain.py').read(); print('getcwd')": False,
        "import pathlib; sqlite3.connect(pathlib.Path('a.db').resolve().as_uri() + '?mode=ro', uri=True)": False,
    }
    found = await outcomes(STANDARD, snippets, tmp_path)
    assert {code: each.dependencies.place is not None for code, each in found.items()} == snippets


def test_each_of_duckdbs_functions_that_varies_without_an_argument_is_known():
    varying = duckdb.sql(
        "select distinct function_name from duckdb_functions() where (parameters = [] and stability != 'CONSISTENT' "
        "and regexp_matches(return_type, 'TIME|DATE|UUID|DOUBLE')) or regexp_matches(macro_definition, ?)",
        params=["(?i)current_(date|time)|(now|random|uuid)[(]"],
    ).fetchall()
    assert len(varying) > 10 and [name for (name,) in varying if not UNSTABLE.search(f"{name}()")] == []
