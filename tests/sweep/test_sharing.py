"""The cells that no swept parameter reaches run once for each worker, and each run is still what a cold one is."""

import sqlite3
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from modelnb.config import load_settings
from modelnb.notebook import file
from modelnb.notebook.cells import code_cells
from modelnb.proof import origin, provenance
from modelnb.proof.compare import compare
from modelnb.sandbox.tiers import landlock
from modelnb.sweep import shared_cells, template
from modelnb.sweep import worker as sweep_worker
from modelnb.sweep.worker import Worker
from started_cells import started_cells
from support import all_ended, descendants, synchronous
from sweeps import parameterised, printed, sweep

pytestmark = pytest.mark.skipif(landlock.fork_layer() is None, reason="forks need Landlock of Linux 5.19")


@pytest.fixture
def started(monkeypatch):
    sources = started_cells(monkeypatch)
    monkeypatch.setattr(sweep_worker, "SLOW_SECONDS", 0)
    return sources


def prepared(*cells):
    path = parameterised("n = 1", *cells)
    template.prepare(notebook := file.read(path), 0)
    return origin.setup_for(path, notebook, load_settings()), notebook


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def dependencies_of(outcome):
    """In an editable install, the modules include the guest's own, of which a fork has more."""
    modules = {file: was for file, was in outcome.dependencies.modules.items() if "/guest/" not in file}
    # Each import of a cold run asks about the working folder, which is always there.
    return replace(outcome.dependencies, modules=modules, probes={**outcome.dependencies.probes, ".": "folder"})


async def last_of_three_is_as_cold(tmp_path, started, cells):
    """Return the last run, and how often each cell has run in the three."""
    setup, notebook = prepared(*cells)
    worker, folders = Worker(setup, notebook, shares=True), [tmp_path / f"run-{number}" for number in range(4)]
    for folder in folders:
        folder.mkdir()
    try:
        for n in (2, 4, 3):
            ours = await worker.run({"n": n}, folders[n - 1])
    finally:
        worker.close()
    times = [started.count(cell) for cell in cells]
    cold = await Worker(setup, notebook, forks=False).run({"n": 3}, folders[0])
    assert (ours.status, ours.error, ours.unrepeatable) == (cold.status, cold.error, cold.unrepeatable)
    for (_, one), (_, other) in zip(code_cells(ours.notebook), code_cells(cold.notebook), strict=True):
        found = compare(other["outputs"], one["outputs"])
        assert (found.status, one["execution_count"]) == ("same", other["execution_count"]), (one["source"], found.diff)
    assert provenance.recorded(ours.notebook) == provenance.recorded(cold.notebook)
    assert files_in(folders[2]) == files_in(folders[0])
    assert dependencies_of(ours) == dependencies_of(cold)
    return ours, times


@synchronous
async def test_state_of_every_kind_reaches_each_run_and_no_run_changes_it(project, tmp_path, started, each_tier):
    Path("lines.txt").write_text("".join(f"{number}\n" for number in range(9)))
    with sqlite3.connect("data.db") as database:
        database.executescript("create table t (a); insert into t values (1), (2), (3), (4)")
    database.close()
    cells = [
        "label = f'run {n}'.upper()\nprint(label)",
        "import decimal, logging, os, random, sqlite3, tempfile, numpy as np\n"
        "logging.basicConfig(format='%(message)s'); decimal.getcontext().prec = 4; np.set_printoptions(precision=2)\n"
        "lines, items = open('lines.txt', 'rb', buffering=0), [random.random(), np.random.rand()]\n"
        "database = sqlite3.connect('file:data.db?mode=ro', uri=True); kept = tempfile.mkdtemp()\n"
        "with open('outputs/shared.txt', 'w') as out: out.write('shared')\n"
        "def scaled(x): return x * n\n"
        "lines.readline()",
        "items.append(scaled(2)); logging.warning(label); os.write(1, b'direct\\n')\n"
        "print(os.listdir('outputs'), os.listdir(kept), items, lines.read(n), decimal.Decimal(1) / 3, _)\n"
        "print(random.random(), np.random.rand(n), np.random.default_rng().random(), In[3:5], _iii)\n"
        "for name in (f'outputs/{n}.txt', f'{kept}/{n}', f'{n}.txt'): open(name, 'w').close()\n"
        "database.execute('select sum(a) from t where a <= ?', [n]).fetchall()",
    ]
    before = set(descendants())
    run, times = await last_of_three_is_as_cold(tmp_path, started, cells)
    assert (run.status, times[1:]) == ("ok", [1, 3]), run.notes
    assert str(project.parent) not in run.dependencies.modules
    assert all_ended(set(descendants()) - before)


@synchronous
async def test_a_fork_goes_on_after_openmp_blas_and_arrow_have_used_threads(project, tmp_path, started, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    cells = [
        "import numpy as np, pandas as pd, matplotlib.pyplot as plt\nfrom sklearn.cluster import KMeans\n"
        "x = np.random.rand(600, 300); x @ x.T; KMeans(2, max_iter=1, init=x[:2]).fit(x)\n"
        "pd.DataFrame({'a': ['x', 'y']}).to_parquet('outputs/a.parquet'); pd.read_parquet('outputs/a.parquet')\n"
        "plt.plot([1, 2]);",
        "plt.plot([n, 2]); print((x @ x.T).shape, pd.read_parquet('outputs/a.parquet').a.str.upper().tolist())\n"
        "KMeans(n, max_iter=1, init=x[:n]).fit(x).labels_[:20]",
    ]
    run, times = await last_of_three_is_as_cold(tmp_path, started, cells)
    assert (run.status, times) == ("ok", [1, 3]), run.notes


# The cell, what a run then does, and words of the note.
UNSHAREABLE = {
    "a module reads the name": ("import helper\nseen = helper.peek()", "seen", "touches `n`"),
    "a module goes through all names": ("import helper\nseen = helper.numbers()", "seen", "touches `n`"),
    "a module copies all names": ("import helper\nseen = helper.copy()", "seen['n']", "touches `n`"),
    "a file is open": ("log = open('outputs/log', 'w')", "log.write('x' * n); log.flush()", "open for writing"),
    "a run adds to a file": (
        "with open('outputs/log', 'w') as log: log.write('a')",
        "with open('outputs/log', 'a') as log: log.write('x' * n)",
        "writes a file",
    ),
    "the clock": ("import time\nstart = time.time()", "n", "reads the clock"),
    "a pool of threads": (
        "from concurrent.futures import ThreadPoolExecutor\npool = ThreadPoolExecutor(); pool.submit(int).result()",
        "pool.submit(abs, n).result()",
        "thread running",
    ),
    "polars": (
        "import polars\ntable = polars.DataFrame({'a': [1, 2, 1]}); table.lazy().group_by('a').len().collect();",
        "table.lazy().group_by('a').len().sort('a').head(n).collect().rows()",
        "starts threads",
    ),
    "shared memory": ("import mmap\nmemory = mmap.mmap(-1, 9)", "memory[n] = 1; memory[:]", "shared memory"),
    "a display": ("handle = display(0, display_id=True)", "handle.update(n)", "display that can be updated"),
}
HELPER = """
import __main__
def peek(): return getattr(__main__, 'n', None)
def numbers(): return [value for value in vars(__main__).values() if isinstance(value, int)]
def copy(): return dict(vars(__main__))
"""


@pytest.mark.parametrize("case", UNSHAREABLE)
@synchronous
async def test_what_cannot_be_shared_runs_again_and_a_note_says_why(project, tmp_path, started, case):
    Path("helper.py").write_text(HELPER)
    *cells, why = UNSHAREABLE[case]
    run, times = await last_of_three_is_as_cold(tmp_path, started, cells)
    assert run.status == "ok" and times[0] >= 3
    assert any(why in note for note in run.notes), run.notes


@synchronous
async def test_a_run_can_collect_a_cycle_that_a_shared_cell_has_made(project, tmp_path, started):
    cells = ["import gc, weakref\ndef f(): pass\nf.me, weak = f, weakref.ref(f)", "del f; gc.collect(); weak(), n"]
    _, times = await last_of_three_is_as_cold(tmp_path, started, cells)
    assert times == [1, 3]


@synchronous
async def test_a_builtin_that_is_replaced_below_a_cell_does_not_reach_it(project, tmp_path, started):
    replace_it = "import builtins, functools\nbuiltins.print = functools.partial(print, '>')"
    run, _ = await last_of_three_is_as_cold(tmp_path, started, ["print(n)", replace_it, "n"])
    assert any("touches `print`" in note for note in run.notes), run.notes


@pytest.fixture
def in_memory(monkeypatch):
    """Scratch folders on a tmpfs, where a write through a memory map changes none of a file's times."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        monkeypatch.setenv("TMPDIR", folder)
        yield


ADD = "with open({}, 'r+b') as file, mmap.mmap(file.fileno(), 1) as memory: memory[0] += n; print(memory[0])"


@pytest.mark.parametrize("path", ["'outputs/a'", "os.environ['TMPDIR'] + '/a'"])
@synchronous
async def test_no_run_sees_what_another_wrote_through_a_memory_map(project, tmp_path, started, in_memory, path):
    cells = [f"import mmap, os\nwith open({path}, 'w') as file: file.write('a')", ADD.format(path)]
    run, _ = await last_of_three_is_as_cold(tmp_path, started, cells)
    assert run.notebook["cells"][-1]["outputs"][0]["text"] == "100\n"


@synchronous
async def test_a_file_that_runs_only_read_is_shared_on_a_tmpfs_too(project, tmp_path, started, in_memory):
    cells = ["with open('outputs/a', 'w') as file: file.write('a')", "open('outputs/a').read() * n"]
    assert (await last_of_three_is_as_cold(tmp_path, started, cells))[1] == [1, 3]


def test_no_run_sees_an_input_that_another_changed_through_a_memory_map(project, in_memory, each_tier):
    Path("input").write_text("a")
    parameterised("n = 1", "import mmap\n" + ADD.format("'input'"))
    assert printed(sweep({"n": [1, 2, 3]})) == ["98", "99", "100"]


@pytest.mark.parametrize(
    ("slow", "has_note"), [("fit(table)", True), ("fit(part)", False), ("fit(scaled(table))", False)]
)
def test_a_note_names_the_cell_that_keeps_a_slow_one_from_being_shared(project, slow, has_note):
    light = "import seaborn\npart = table[table.a == n].sample(3)\nseaborn.barplot(part)\ndef scaled(x): return x * n"
    notebook = template.for_run(file.read(parameterised("n = 1", "table = load()", light, slow)), {"n": 2})
    notes = shared_cells.plan_for(notebook).notes(notebook, [3, 4])
    assert ["since cell 4 above it uses `n`. If it doesn't need cell 4, move" in each for each in notes] == (
        [True] if has_note else []
    )


@synchronous
async def test_a_run_that_fails_above_a_shared_cell_has_nothing_of_that_cell(project, tmp_path, started):
    run, _ = await last_of_three_is_as_cold(tmp_path, started, ["assert n != 3", "print('shared')", "n"])
    assert run.status == "failed" and not run.notebook["cells"][4]["outputs"]


@synchronous
async def test_shared_cells_run_again_when_their_input_changes(project, tmp_path, started, each_tier):
    Path("input.txt").write_text("old")
    worker = Worker(*prepared(load := "text = open('input.txt').read()", "print(text, n)"), shares=True)
    try:
        runs = [await worker.run({"n": 1}, tmp_path)]
        Path("input.txt").write_text("new")
        runs += [await worker.run({"n": n}, tmp_path) for n in (2, 3, 4)]
    finally:
        worker.close()
    texts = [run.notebook["cells"][-1]["outputs"][0]["text"] for run in runs]
    assert texts == ["old 1\n", "new 2\n", "new 3\n", "new 4\n"] and started.count(load) < 4


def test_each_run_makes_its_own_tool_calls(project, tools, started):
    tools.configure('allow_writes = ["send"]')
    parameterised("n = 0", first := "from modelnb_tools import send", call := "send('ann');", "print(n)")
    assert printed(sweep({"n": [1, 2, 3]})) == ["1", "2", "3"]
    # The attempt to share the call sends nothing, and a sweep makes equal writes once.
    assert len(tools.log("send")) == 1 and (started.count(first), started.count(call)) == (2, 4)


@pytest.mark.parametrize(
    ("cell", "goes_on"),
    [
        ("half = n / 2; print(f'{half:.1f}')", True),
        ("def f(): return n", True),
        ("def f(x=n): return x", False),
        ("def f(): return n\nf()", False),
        ("n + 1", False),
        ("rows.append(n)", False),
        ("alias = [rows, n]", False),
        ("for n in rows: pass", False),
        ("table.query('a > @n')", False),
        ("seen = list(globals())", False),
        ("In[3]", False),
        ("%who", False),
    ],
)
def test_sharing_goes_on_below_a_cell_only_if_its_place_cannot_matter(project, cell, goes_on):
    notebook = file.read(parameterised("n = 1", "rows = []", cell, "slow = 1"))
    plan = shared_cells.plan_for(template.for_run(notebook, {"n": 2}))
    assert plan.cells == ([0, 1, 2, 3, 4] if goes_on else [0, 1, 2])
