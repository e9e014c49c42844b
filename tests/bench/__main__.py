import contextlib
import importlib
import os
import pkgutil
import platform
import sys
import tempfile
from pathlib import Path

import bench
from modelnb.config import load_settings
from modelnb.sandbox import choose_tier
from support import BIN


def benchmarks():
    for module in pkgutil.iter_modules(bench.__path__):
        if not module.name.startswith("_"):
            found = vars(importlib.import_module(f"bench.{module.name}")).items()
            yield from ((f"{module.name}.{name}", each) for name, each in found if name.startswith("bench_"))


def show(row):
    figure = row.ours if row.theirs is None else row.ours / row.theirs
    unit = f" {row.unit}" if row.theirs is None else "x"
    scale, shown = (1000, "ms") if row.unit == "s" else (1, row.unit)
    sides = "" if row.theirs is None else f"{row.ours * scale:,.1f} / {row.theirs * scale:,.1f} {shown}"
    verdict = ""
    if row.target is not None:
        met = figure >= row.target if row.at_least else figure <= row.target
        verdict = f"{'met' if met else 'MISSED'} (at {'least' if row.at_least else 'most'} {row.target:g}{unit})"
    print(f"{row.name:<62} {f'{figure:.2f}{unit}':>9}  {sides:<24} {verdict}", flush=True)


def main(words):
    os.environ["PATH"] = f"{BIN}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as top:
        os.environ.update(XDG_CONFIG_HOME=f"{top}/config", XDG_CACHE_HOME=f"{top}/cache")
        tier = choose_tier(load_settings()).name
        print(f"Python {platform.python_version()}, {os.cpu_count()} CPUs, {platform.machine()}, {tier}; medians")
        for name, benchmark in benchmarks():
            if all(word in name for word in words):
                (folder := Path(top, name)).mkdir()
                with contextlib.chdir(folder):
                    for row in benchmark():
                        show(row)


main(sys.argv[1:])
