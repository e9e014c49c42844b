import contextlib
import os
import resource
from pathlib import Path

import pytest

from modelnb.config import load_settings
from modelnb.notebook import file
from modelnb.notebook.cells import code_cells
from modelnb.proof import origin, provenance
from modelnb.proof.compare import compare
from modelnb.sandbox.tiers import landlock
from modelnb.sweep import template
from modelnb.sweep import worker as sweep_worker
from modelnb.sweep.worker import Worker
from shortcuts import command_here
from support import all_ended, descendants, synchronous
from sweeps import parameterised, printed, sweep

pytestmark = pytest.mark.skipif(landlock.fork_layer() is None, reason="forks need Landlock of Linux 5.19")

VARIED = {
    "chance": [
        "import random, numpy as np, scipy.stats\nfrom sklearn.cluster import KMeans",
        "print(random.random(), np.random.rand(n), np.random.default_rng().random(), {'a', 'b', 'c'})",
        "scipy.stats.norm.rvs(size=n), KMeans(2).fit(np.random.rand(30, 2)).labels_",
    ],
    "plots": [
        "import pandas as pd, numpy as np, matplotlib.pyplot as plt\nplt.ioff(); plt.isinteractive()",
        "wide = pd.DataFrame(np.random.rand(70, 30 + n))\nwide",
        "wide[0].plot(title='x');",
        "plt.style.use('ggplot'); plt.hist(wide[1]); plt.savefig('outputs/a.pdf'); plt.show()",
        "%config InlineBackend.figure_formats = ['svg']\nwide.sample(3)[[0, 1]].plot.bar();",
    ],
    "other backend": ["import matplotlib\nmatplotlib.use('Agg')\nimport matplotlib.pyplot as plt\nplt.plot([n]);"],
    "shell": [
        "import asyncio, os, sys, logging, multiprocessing, helper\nawait asyncio.sleep(0)\nhelper.NAME",
        # ipykernel reads a program's output on a thread, which must have it before the cell ends.
        "logging.warning('w'); display({'text/html': '<b>b</b>'}, raw=True); _ = os.system('echo out; sleep 0.5')",
        "!echo $n",
        "%%bash\nls",
        "with multiprocessing.Pool(2) as pool: print(pool.map(abs, [-n]), _i3[:6], get_ipython().kernel is not None)",
        "import duckdb, polars\nduckdb.sql('select random()').fetchall(), polars.Series([1, 2, 3]).shuffle().to_list()",
        "import ipywidgets\nipywidgets.IntSlider(n)",
    ],
}


@pytest.mark.parametrize(("name", "shares"), [*((name, False) for name in VARIED), ("plots", True), ("shell", True)])
@synchronous
async def test_a_forked_run_gives_what_a_cold_one_gives(project, tmp_path, name, shares, monkeypatch):
    monkeypatch.setattr(sweep_worker, "SLOW_SECONDS", 600)
    Path("helper.py").write_text("NAME = 'helper'")
    path = parameterised("n = 1", *VARIED[name])
    template.prepare(notebook := file.read(path), 0)
    setup = origin.setup_for(path, notebook, load_settings())
    if setup.tier.name != "bubblewrap" and name == "shell":
        pytest.skip("this notebook forks only under bubblewrap")
    warm, cold = Worker(setup, notebook, shares=shares), Worker(setup, notebook, forks=False)
    try:
        await warm.run({"n": 2}, tmp_path)
        forked, fresh = await warm.run({"n": 3}, tmp_path), await cold.run({"n": 3}, tmp_path)
    finally:
        warm.close()
    assert (forked.status, forked.error, forked.notes) == ("ok", "", [])
    for (_, ours_), (_, theirs) in zip(code_cells(forked.notebook), code_cells(fresh.notebook), strict=True):
        assert ours_["execution_count"] == theirs["execution_count"]
        found = compare(theirs["outputs"], ours_["outputs"])
        assert found.status == "same", f"{ours_['source']}\n{found.diff}"
    assert provenance.recorded(forked.notebook) == provenance.recorded(fresh.notebook)
    assert ("image/png" in str(forked.notebook)) == ("image/png" in str(fresh.notebook))


LOOK = """
import os, numpy, tempfile
print(sorted(os.listdir()), os.listdir('outputs'), os.path.exists(tempfile.gettempdir() + '/left'))
print(open('input.txt').read(), hasattr(numpy, 'mark'), os.getpriority(os.PRIO_PROCESS, 0))
print(__import__('resource').getrlimit(7), oct(os.stat('.').st_mode))
"""
LITTER = """
import contextlib, resource, subprocess
for name in ('new.txt', 'outputs/x', tempfile.gettempdir() + '/left', *['input.txt'] * (n == 2)):
    open(name, 'w').write('litter')
numpy.mark = 1
os.makedirs('a/b'); os.chmod('a', 0); os.chmod('.', 0o500)
subprocess.Popen(['sleep', '600'], start_new_session=n == 3)
"""
REACH = """
for act in (
    lambda: open(f'/pro' + f'c/{os.getppid()}/mem', 'r+b'),
    lambda: resource.prlimit(os.getppid(), 7, (50, 50)),
    lambda: os.setpriority(os.PRIO_PROCESS, os.getppid(), 10),
):
    with contextlib.suppress(OSError):
        act()
        raise AssertionError('the parent was reached')
"""


def test_runs_neither_see_nor_affect_one_another(project, each_tier):
    Path("input.txt").write_text("input")
    parameterised("n = 0", LOOK, LITTER, REACH)
    before = set(descendants())
    result = sweep({"n": [1, 2, 3, 4]}, cache=False)
    assert [(run.status, run.error) for run in result.runs] == [("ok", None)] * 4 and not result.notes
    seen = {str(file.read(run.notebook)["cells"][3]["outputs"]) for run in result.runs}
    assert len(seen) == 1 and "['input.txt', 'outputs', 'report.ipynb'] [] False\\ninput False" in seen.pop()
    assert all_ended(set(descendants()) - before) and Path("input.txt").read_text() == "input"


def test_other_runs_results_are_hidden_even_by_their_full_path(project, each_tier):
    parameterised("n = 0", f"import glob\n[open(name).close() for name in glob.glob('{project}/out/*/*.ipynb')]")
    result = sweep({"n": [1, 2]})
    assert printed(result)[1] == "[]" or "PermissionError" in result.runs[1].error


BACKEND = "import matplotlib\nprint(matplotlib.get_backend(), n)"
STEERING = {
    "a variable, set by a module": (["import settings", BACKEND], "pdf 1"),
    "a new matplotlibrc": (
        ["%%writefile matplotlibrc\nfont.size: 31", "import matplotlib\nprint(matplotlib.rcParams['font.size'], n)"],
        "31.0 1",
    ),
    "the import path": (["from sys import path\npath.insert(0, 'lib')", "import pandas\nprint(pandas.MINE, n)"], "7 1"),
}


@pytest.mark.parametrize("how", STEERING)
def test_code_that_changes_how_a_library_loads_starts_cold_and_writes_once(project, tools, how):
    Path("settings.py").write_text("import os\nos.environ['MPLBACKEND'] = 'pdf'")
    Path("lib").mkdir()
    Path("lib/pandas.py").write_text("MINE = 7")
    tools.configure('allow_writes = ["send"]')
    cells, expected = STEERING[how]
    parameterised("n = 0", "from modelnb_tools import send\nsend('ann')", *cells)
    result = sweep({"n": [1]})
    assert printed(result) == [expected] and "starts cold" in result.notes[0] and len(tools.log("send")) == 1


def test_a_change_that_comes_after_the_import_or_steers_none_still_forks(project):
    before = "import sys, warnings\nsys.path.append('lib'); warnings.simplefilter('ignore')"
    parameterised("n = 0", before, "import os, pandas\nos.environ['A'] = 'b'\nprint(pandas.Series([n]).sum())")
    result = sweep({"n": [1]})
    assert printed(result) == ["1"] and not result.notes


def test_with_a_granted_folder_a_run_is_never_started_over(project, tmp_path):
    (granted := tmp_path / "granted").mkdir()
    command_here("allow", "--write", granted)
    append = f"import os\nprint(n, file=open('{granted}/log', 'a'), flush=True)\nos.environ['MPLBACKEND'] = 'pdf'"
    parameterised("n = 0", append, BACKEND)
    assert printed(sweep({"n": [1]})) == ["pdf 1"] and (granted / "log").read_text() == "1\n"


def test_forks_work_when_the_host_has_more_descriptors_than_select_can_take(project):
    parameterised("n = 0", "print(n)")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limits[1] < 2048:
        pytest.skip("the limit on open files is too low")
    with contextlib.ExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(limits[0], 2048), limits[1]))
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        for _ in range(1024):
            stack.enter_context(open(os.devnull))
        result = sweep({"n": [1, 2]})
    assert printed(result) == ["1", "2"] and not result.notes
