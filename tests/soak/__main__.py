import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from modelnb.config import load_settings
from modelnb.sandbox import choose_tier
from support import BIN

from . import ask, batch, differential, disk, keeper, kernel, processes, revisions
from .trial import Trial

PARTS = {
    "kernel": kernel.soak,
    "ask": ask.soak,
    "keeper": keeper.soak,
    "batch": batch.soak,
    "differential": differential.soak,
    "revisions": revisions.soak,
}


def arguments():
    parser = argparse.ArgumentParser(prog="make soak", description=sys.modules[__package__].__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="run this part; may be repeated")
    parser.add_argument("--turns", type=int, default=200, help="turns in one kernel (%(default)s)")
    parser.add_argument("--asks", type=int, default=36, help="calls of `modelnb ask` on one notebook (%(default)s)")
    parser.add_argument("--runs", type=int, default=1000, help="runs of the sweep (%(default)s)")
    parser.add_argument("--cases", type=int, default=500, help="cases of each differential test (%(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="chooses the faults and their moments (%(default)s)")
    parser.add_argument("--no-full-disk", action="store_true", help="for a system without user namespaces")
    parser.add_argument("--in-namespace", action="store_true", help=argparse.SUPPRESS)
    return parser.parse_args()


def isolate(top):
    """All that the product writes goes below `top`, and it sees none of the developer's settings but the tier."""
    for name in list(os.environ):
        if name.startswith(("MODELNB_", "VIRTUAL_ENV", "CONDA_PREFIX", "OTEL_")) and name != "MODELNB_SANDBOX_TIER":
            del os.environ[name]
    folders = {"TMPDIR": "tmp", "XDG_CONFIG_HOME": "config", "XDG_CACHE_HOME": "cache", "XDG_STATE_HOME": "state"}
    for variable, name in folders.items():
        (top / name).mkdir()
        os.environ[variable] = str(top / name)
    os.environ.update(UV_OFFLINE="1", MODELNB_KEEP_KERNELS="0", PATH=f"{BIN}{os.pathsep}{os.environ['PATH']}")


def run_part(name, options):
    started = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="soak-") as folder, contextlib.ExitStack() as stack:
        (top := Path(folder, "disk")).mkdir()
        small = None if options.no_full_disk else stack.enter_context(disk.mounted(top, options.runs))
        isolate(top)
        (top / "project").mkdir()
        stack.enter_context(contextlib.chdir(top / "project"))
        print(f"{name}: seed {options.seed}, {choose_tier(load_settings()).name}", flush=True)
        trial = Trial(f"{name} {options.seed}", top, small)
        try:
            PARTS[name](trial, options)
        finally:
            processes.end_all()
            trial.report(time.monotonic() - started)
    return not trial.problems


def main():
    options = arguments()
    if not (options.in_namespace or options.no_full_disk):
        if problem := disk.why_not():
            sys.exit(f"The soak can't mount a small disk of its own: {problem}\nRun the rest with ARGS=--no-full-disk.")
        return subprocess.call([*disk.OWN_NAMESPACE, sys.executable, "-m", "soak", "--in-namespace", *sys.argv[1:]])
    processes.adopt_orphans()
    results = [run_part(name, options) for name in options.only or PARTS]
    print(("passed" if all(results) else "FAILED") + ", but the disk was never filled" * options.no_full_disk)
    return int(not all(results))


sys.exit(main())
