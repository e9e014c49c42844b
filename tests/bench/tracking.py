import asyncio
import itertools
import time
from pathlib import Path

from modelnb.notebook import analysis
from support import subkernel

from .measure import side_by_side

TABLE = """
import numpy as np, pandas as pd
rng = np.random.default_rng(0)
df = pd.DataFrame({"group": rng.integers(20, size=100_000), "x": rng.random(100_000)})
"""
PLAIN = "totals = df[df['x'] > 0.1].groupby('group')['x'].sum()\ntotals.nlargest(3)"
LARGE = "large = pd.DataFrame(np.ones((10, 12_500_000)).T, copy=False)"


def bench_tracking():
    with asyncio.Runner() as runner:
        started = subkernel(Path.cwd())
        kernel = runner.run(started.__aenter__())
        numbers = itertools.count()

        def seconds(code, track):
            source = f"# {next(numbers)}\n{code}"
            # A turn has analysed a step before it runs it.
            analysis.analyse(source)
            begun = time.perf_counter()
            run = runner.run(kernel.run(source, track=track))
            assert run.status == "ok" and (run.effects is not None) == track, run
            return time.perf_counter() - begun

        def compare(name, code, target):
            name = f"{name}, tracked / not"
            return side_by_side(name, lambda: seconds(code, True), lambda: seconds(code, False), target, 100)

        try:
            seconds(TABLE, False)
            yield compare("a plain cell", PLAIN, 1.1)
            yield compare("`x = 1`", "x = 1", None)
            seconds(LARGE, False)
            yield compare("a plain cell beside a 1 GB DataFrame", PLAIN, 1.2)
            yield compare("a sum of one of its columns", "total = large[0].sum()", 1.2)
        finally:
            runner.run(started.__aexit__(None, None, None))
