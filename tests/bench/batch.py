"""A sweep of the small report against papermill. Times are for each run."""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

from support import BIN, answer, ask, fence, python
from sweeps import parameterised

from .expectations import STEP
from .measure import Row, run, side_by_side, timed
from .replay import REPORT, small_report

LOOP = """
import papermill, time
for number in range(6):
    started = time.perf_counter()
    papermill.execute_notebook("report.ipynb", "out.ipynb", {"n": number}, kernel_name="python3", progress_bar=False)
    print(time.perf_counter() - started)
"""


def report(*more):
    small_report()
    parameterised("n = 0", REPORT[0], REPORT[1].replace("df[df", "df.iloc[n:].loc[lambda df: df"), REPORT[2], *more)
    run("modelnb", "record", "report.ipynb", "--in-place")


def batch(count, *flags):
    Path("grid.json").write_text(json.dumps({"n": list(range(count))}))
    return run("modelnb", "batch", "report.ipynb", "--grid", "grid.json", "-o", "out", *flags) / count


def output_of(*arguments):
    return subprocess.run(arguments, check=True, capture_output=True, text=True).stdout


def papermill(times=3):
    words = (BIN / "papermill", "report.ipynb", "out.ipynb", "-k", "python3", "-p", "n", "1")
    return [timed(lambda: output_of(*words)) for _ in range(times)]


def median(values):
    return sorted(values)[len(values) // 2]


def bench_small_report():
    report()
    before = papermill(4)[1:]
    one, two = (batch(100, "-j", jobs, "--no-cache") for jobs in (1, 2))
    stock = median(before + papermill(2))
    loop = median(list(map(float, output_of(sys.executable, "-c", LOOP).split()))[1:])
    yield Row("throughput of batch, one worker / the papermill command", stock, one, 8, at_least=True)
    yield Row("the same / papermill's API in a loop", loop, one, None)
    yield Row("throughput of two workers / one", one, two, 1.7, at_least=True)
    batch(100)
    yield Row("throughput of a cached sweep / the papermill command", stock, batch(100), 50, at_least=True)


def bench_asked_report():
    """The small report as `ask` writes it, with a loader, expectations, and an answer that has a claim."""
    small_report()
    Path("report.ipynb").unlink()
    words = "{{ totals.idxmax() }} leads. {% claim totals.min() > 0 %}All made a gain.{% endclaim %}"
    ask([fence("parameters", "n = 0") + "\n" + python(STEP), answer(words)], data="sales.csv", output="report.ipynb")
    before, ours = papermill(4)[1:], batch(100, "-j1", "--no-cache")
    stock = median(before + papermill(2))
    yield Row("throughput, as `ask` writes it / the papermill command", stock, ours, 8, at_least=True)


def bench_slow_report():
    """The work depends on the parameter, so each run does it."""
    report("sum(number * number for number in range(n, 50_000_000))")
    yield Row(
        "throughput, work of seconds / the papermill command", median(papermill()), batch(8, "-j1", "--no-cache"), None
    )


def bench_fitted_report():
    """About 10 s of loading and fitting on one core, then a light part that depends on the parameter."""
    import numpy
    import pandas
    from sklearn.ensemble import RandomForestRegressor

    x = numpy.random.default_rng(0).random((20_000, 10))
    table = pandas.DataFrame(x).add_prefix("x").assign(y=x[:, 0] * x[:, 1] + x[:, 2])
    table.to_csv("samples.csv", index=False)
    trees = round(10 / (timed(lambda: RandomForestRegressor(3).fit(x, table.y)) / 3))
    parameterised(
        "n = 0",
        "import pandas as pd, matplotlib.pyplot as plt\nfrom sklearn.ensemble import RandomForestRegressor\n"
        "df = pd.read_csv('samples.csv')\nx = df.drop(columns='y')",
        f"model = RandomForestRegressor({trees}).fit(x, df.y)",
        "predicted = pd.Series(model.predict(x.iloc[n * 10 : n * 10 + 10]))\npredicted",
        "predicted.plot.bar();",
    )
    run("modelnb", "record", "report.ipynb", "--in-place")
    yield Row(
        "throughput, 10 s of fitting, 50 values / the papermill command",
        papermill(1)[0],
        batch(50, "-j1", "--no-cache"),
        20,
        at_least=True,
    )


@contextlib.contextmanager
def paused_sweep(folder):
    """Start a sweep of grid.json. Provide its process, and a function that lets it do some runs and times each."""
    words = [BIN / "modelnb", "batch", "report.ipynb", "--grid", "grid.json", "-o", folder, "--no-cache"]
    folder.mkdir()
    with psutil.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:

        def advance(runs):
            wanted, started = len(os.listdir(folder)) + runs, time.perf_counter()
            process.resume()
            while len(os.listdir(folder)) < wanted:
                assert process.poll() is None
                time.sleep(0.05)
            process.suspend()
            return (time.perf_counter() - started) / runs

        try:
            yield process, advance
        finally:
            process.terminate()
            process.resume()


def bench_thousand_runs():
    """The end of one sweep takes turns with the start of another, since the machine's speed drifts within minutes."""
    report()
    Path("grid.json").write_text(json.dumps({"n": list(range(1000))}))
    # Outside the project, so that neither sweep sees the other's files.
    with paused_sweep(Path("../late")) as (late, advance_late):
        advance_late(110)
        early_memory = late.memory_info().rss / 10**6
        advance_late(700)
        with paused_sweep(Path("../early")) as (_, advance_early):
            advance_early(10)
            yield side_by_side(
                "time of a run, late / early in 1,000", lambda: advance_late(20), lambda: advance_early(20), 1.1
            )
        yield Row("memory, late / early in 1,000 runs", late.memory_info().rss / 10**6, early_memory, 1.1, "MB")
