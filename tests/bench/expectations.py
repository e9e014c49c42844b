"""What expectations add to a sweep of the small report. Times are for each run."""

import json
import shutil
from pathlib import Path

from modelnb.notebook import helper_source
from support import answer, ask, cells, editing, fence, python

from .measure import run, side_by_side
from .replay import small_report

RUNS = 20
STEP = """import matplotlib.pyplot as plt
totals = df.iloc[n:].loc[lambda df: df.region == "EMEA"].groupby("category").revenue.sum()
totals.plot.bar();"""


def sweep(notebook):
    return run("modelnb", "batch", notebook, "--grid", "grid.json", "-o", "out", "-j1", "--no-cache") / RUNS


def bench_expectations():
    small_report()
    replies = [fence("parameters", "n = 0") + "\n" + python(STEP), answer("{{ totals.idxmax() }}")]
    ask(replies, data="sales.csv", output="with.ipynb")
    with editing(shutil.copy("with.ipynb", "without.ipynb")) as notebook:
        notebook.cells.remove(cells(notebook, "expectations")[0])
        top = cells(notebook, "header")[0]
        top.source = top.source.replace(helper_source.line_of("expectations"), "")
        assert "expect_table" not in top.source
    run("modelnb", "record", "without.ipynb", "--in-place")
    Path("grid.json").write_text(json.dumps({"n": list(range(RUNS))}))
    name = "a sweep of the small report, with expectations / without"
    yield side_by_side(name, lambda: sweep("with.ipynb"), lambda: sweep("without.ipynb"), 1.1, rounds=5)
