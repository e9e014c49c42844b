import json

import nbformat
import pytest

import modelnb
from modelnb.notebook import header, seeding
from modelnb.notebook.cells import new_cell
from support import answer, ask, cells, command, python, read, shown, write_notebook

DRAWS = [
    "import random, numpy as np\nprint(random.random(), np.random.rand(), np.random.default_rng().random())",
    "import pandas as pd\nprint(pd.Series(range(999)).sample(3).tolist())",
    "import scipy.stats\nprint(scipy.stats.norm.rvs(), np.random.default_rng().random())",
    "from sklearn.model_selection import train_test_split\nprint(train_test_split(range(999), test_size=3)[1])",
    "import polars as pl\nprint(pl.Series(range(999)).sample(3).to_list())",
    "import duckdb\nprint(duckdb.sql('select random() from range(2)').fetchall())",
]


def test_every_library_draws_the_same_on_a_stock_kernel_and_otherwise_with_another_seed(project):
    def drawn(path):
        return [shown(cell.outputs) for cell in read(path).cells[1:]]

    path = write_notebook("a.ipynb", *DRAWS, language_info={"name": "python"})
    for seed in (1, 2):
        modelnb.record(path, output=f"{seed}.ipynb", seed=seed)
    assert command("1.ipynb", "stock.ipynb", "-k", "python3", program="papermill").returncode == 0
    assert drawn("stock.ipynb") == drawn("1.ipynb")
    assert all(one != two for one, two in zip(drawn("1.ipynb"), drawn("2.ipynb"), strict=True))


DRAW = """
import os, random, time
def draw(_=None, queue=None):
    import numpy as np
    time.sleep(os.urandom(1)[0] / 100_000)
    drawn = [random.random(), np.random.rand(), np.random.default_rng().random()]
    return queue.put(drawn) if queue else drawn
"""
IN_WORKERS = """
import json, multiprocessing, os, random
from concurrent.futures import ProcessPoolExecutor
from joblib import Parallel, delayed
from work import draw
workers, drawn = int(open("workers.txt").read()), []
os.environ["LOKY_MAX_CPU_COUNT"] = str(workers)
for backend in ("loky", "loky", "multiprocessing"):
    drawn += Parallel(n_jobs=-1, backend=backend)(delayed(draw)() for _ in range(20))
for method in ("fork", "spawn", "forkserver"):
    context = multiprocessing.get_context(method)
    with context.Pool(workers) as pool:
        drawn += [*pool.map(draw, range(70)), *pool.imap(draw, range(5)), pool.apply(func=draw)]
    with ProcessPoolExecutor(workers, context) as pool:
        drawn += [*pool.map(draw, range(5)), pool.submit(draw).result()]
    queue = context.Queue()
    context.Process(target=draw, kwargs={"queue": queue}).start()
    drawn.append(queue.get())
print(json.dumps([*drawn, draw()]))
"""


def test_each_task_draws_its_own_numbers_whichever_worker_takes_it_also_on_a_stock_kernel(project):
    (project / "work.py").write_text(DRAW)
    (project / "workers.txt").write_text("1")
    path = write_notebook("a.ipynb", IN_WORKERS, language_info={"name": "python"})
    modelnb.record(path, in_place=True)
    (project / "workers.txt").write_text("3")
    assert command(path, "stock.ipynb", "-k", "python3", program="papermill").returncode == 0
    ours, stock = (json.loads(read(each).cells[-1].outputs[-1].text) for each in (path, "stock.ipynb"))
    assert ours == stock
    assert all(len(set(numbers)) == len(ours) == 310 for numbers in zip(*ours, strict=True))


def test_a_model_fitted_in_workers_is_proved_after_a_failed_step_and_the_kernels_own_draws_are_as_ever(project):
    fit = (
        "import numpy as np\nfrom sklearn.model_selection import cross_val_score\n"
        "from sklearn.tree import ExtraTreeRegressor\nx = np.arange(60.0)[:, None] % 7.3\nnp.random.seed(0)\n"
        "scores = cross_val_score(ExtraTreeRegressor(max_depth=2), x, x.ravel(), n_jobs=-1).tolist()\nprint(scores)"
    )
    steps = [python(fit), python(fit + "\n1 / 0"), python(fit + "\nown = np.random.rand()"), answer("{{ own:.4f }}")]
    result, notebook, told = ask(steps)
    assert (result.answer, result.verdict) == ("0.5488", "reproduced")
    first, second = (shown(cell.outputs) for cell in cells(notebook, "step"))
    assert first != second and "so are the tasks of worker processes" in told[0]


def test_a_format_1_notebook_keeps_the_numbers_of_its_workers(project):
    block = "# /// script\n# [tool.modelnb]\n# format = 1\n# seed = 0\n# ///\n"
    top = nbformat.from_dict(new_cell("header", 0, block + seeding.statements(0)[0]))
    fork = "import multiprocessing, numpy as np\ndef draw(): return np.random.rand()\n"
    path = write_notebook("report.ipynb", top, fork + "print(multiprocessing.get_context('fork').Pool(1).apply(draw))")
    modelnb.record(path, in_place=True)
    step = python("import concurrent.futures\nagain = multiprocessing.get_context('fork').Pool(1).apply(draw)")
    result, notebook, told = ask([step, answer("{{ again:.4f }}")])
    statements = [line for line in header.statements_in(notebook.cells[0].source).splitlines() if line]
    assert [line for line in statements if not line.startswith("_helpers_")] == seeding.statements(0)[0].splitlines()
    assert shown(notebook.cells[2].outputs).startswith("0.5488") and "but worker processes are not" in told[0]
    assert (result.answer, result.verdict) == ("0.5488", "reproduced")


@pytest.mark.parametrize(
    ("source", "expected"),
    [("import os, pandas.io", False), ("from helpers import fit", True), ("%run a.py", True), ("run = 1", False)],
)
def test_the_header_seeds_workers_only_if_the_code_may_start_some(source, expected):
    assert seeding.seeds_workers(header.render(header.Header(seed=0), source)) == expected


def test_a_sweeps_forks_draw_in_workers_what_a_cold_run_draws(project):
    draws = "import joblib, numpy as np\njoblib.Parallel(2)(joblib.delayed(lambda: np.random.rand())() for _ in 'ab')"
    path = write_notebook("a.ipynb", nbformat.v4.new_code_cell("n = 0", metadata={"tags": ["parameters"]}), draws)
    modelnb.record(path, in_place=True)
    runs = modelnb.batch(path, [{"n": 1}, {"n": 2}], output="runs", jobs=1).runs
    assert [shown(read(each.notebook).cells[-1].outputs) for each in runs] == [shown(read(path).cells[-1].outputs)] * 2
