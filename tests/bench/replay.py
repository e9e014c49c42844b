import os
import random
import subprocess
import time
from pathlib import Path

from support import BIN, write_notebook

from .measure import Row, run, side_by_side

REPORT = [
    "import pandas as pd, matplotlib.pyplot as plt\ndf = pd.read_csv('sales.csv')",
    "totals = df[df.region == 'EMEA'].groupby('category').revenue.sum()\ntotals",
    "totals.plot.bar();",
]


def small_report(*more):
    """20,000 rows and one plot."""
    chance = random.Random(0)
    rows = (
        f"{chance.choice(['EMEA', 'APAC'])},{chance.choice('abcdef')},{chance.random():.4f}\n" for _ in range(20_000)
    )
    Path("sales.csv").write_text("region,category,revenue\n" + "".join(rows))
    run("modelnb", "record", write_notebook("report.ipynb", *REPORT, *more), "--in-place")


def against_stock(name, target):
    return side_by_side(
        name,
        lambda: run("modelnb", "replay", "report.ipynb"),
        lambda: run("jupyter", "execute", "--kernel_name=python3", "report.ipynb"),
        target,
    )


def bench_small():
    small_report()
    yield against_stock("replay of a small report / jupyter execute", 1.0)


def bench_large_project():
    for number in range(10_000):
        (folder := Path(f"files/{number // 100}")).mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.txt").write_text("x" * 1000)
    with open("large.bin", "wb") as file:
        for _ in range(1000):
            file.write(os.urandom(10**6))
    time.sleep(2)
    small_report("len(open('large.bin', 'rb').read(10**6))")
    yield against_stock("the same, with 10,000 files and a 1 GB input", 1.2)
    Path("large.bin").unlink()


def bench_growth():
    costs = {}
    for count in (1, 100, 1000):
        path = write_notebook(f"{count}.ipynb", *(f"x = {number}\nprint('line ' * 200, x)" for number in range(count)))
        run("modelnb", "record", path, "--in-place")
        costs[count] = [min(each) for each in zip(*(time_and_memory(path) for _ in range(7)), strict=True)]
    for place, (what, unit) in enumerate([("time", "s"), ("peak memory", "MB")]):
        yield Row(f"replay's {what}, 1,000 cells / 100 cells", costs[1000][place], costs[100][place], 10, unit)
    per_cell = [(costs[count][0] - costs[1][0]) / count for count in (1000, 100)]
    yield Row("time that each cell adds, at 1,000 cells / at 100", *per_cell, None)


def time_and_memory(path):
    started = time.perf_counter()
    with subprocess.Popen([BIN / "modelnb", "replay", path], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - started, usage.ru_maxrss / 1000
