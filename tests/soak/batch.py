"""One sweep, started again after each fault until it is whole."""

import json
import os
import re
from pathlib import Path

from sweeps import parameterised, summary

from . import checks, processes
from .trial import SIGNALS

JOBS, RUNS_FOR_A_FAULT, KILL_EVERY = 2, 20, 40
OUT = Path("out")
WORDS = ["batch", "report.ipynb", "--grid", "grid.json", "-o", OUT, "-j", str(JOBS), "--json"]
# The counter tells a run that was kept from one that was made again.
CELLS = (
    "import time\nfrom pathlib import Path\ntext = Path('in.txt').read_text() * 2000 + str(n)",
    "Path('outputs/result.txt').write_text(text)\nprint('run', n, 'at', time.perf_counter_ns())",
)


def soak(trial, options):
    """The command is ended only in the first half, so that one call lives long enough to show a leak."""
    Path("in.txt").write_text("data ")
    Path("grid.json").write_text(json.dumps({"n": list(range(options.runs))}))
    parameterised("n = 0", *CELLS)
    ledger, kinds = Ledger(), trial.kinds(*SIGNALS, "full disk", "full disk")
    while (done := _folders()) + RUNS_FOR_A_FAULT < options.runs / 2:
        # Without a head start, the fault meets the command while it starts and looks for what is left.
        ahead = trial.random.choice([0, *[trial.random.randint(1, 2 * RUNS_FOR_A_FAULT)] * 3])
        _call(trial, ledger, trial.fault(next(kinds), done + ahead, 0.3 if ahead else 5), done + 3 * RUNS_FOR_A_FAULT)
    _call(trial, ledger, trial.fault("subkernel killed", _folders() + 1, 0.3), None)
    if _folders() < options.runs:
        trial.complain("subkernel killed", ["one run's death ended the sweep"])
    trial.check_flat("the command")
    _, printed = trial.command(WORDS)
    # That was a new sweep, which makes again what a full disk kept out of the cache.
    trial.complain("at the end", ledger.update(may_redo=options.runs))
    trial.counts["runs"] = len(ledger.stamps)
    whole = sum(run["status"] == "ok" for run in json.loads(printed).get("runs", []))
    if not options.runs == whole == len(ledger.stamps) == sum(row["status"] == "ok" for row in summary()):
        trial.complain("at the end", [f"{whole} runs are reported and {len(ledger.stamps)} found"])


def _call(trial, ledger, fault, limit):
    """Subkernels are killed all along. A call that outlives its fault is interrupted at `limit` runs."""
    next_kill, stopped = _folders() + trial.random.randint(1, 2 * KILL_EVERY), False

    def watch(host):
        nonlocal next_kill, stopped
        trial.sample("the command", host)
        if limit is not None and _folders() >= limit and not stopped:
            stopped = trial.strike(trial.fault("SIGINT", 0, 0), host)
        elif _folders() >= next_kill and processes.sandboxed(host.pid):
            next_kill += trial.random.randint(1, 2 * KILL_EVERY)
            trial.strike(trial.fault("subkernel killed", 0, 0), host)

    trial.command(WORDS, fault, _folders, watch)
    trial.counts["calls"] += 1
    # A worker may have been stopped between a run's files and its entry in the journal.
    trial.complain(fault, ledger.update(may_redo=JOBS))


def _folders():
    return sum(name[0].isdigit() for name in os.listdir(OUT)) if OUT.is_dir() else 0


class Ledger:
    """The runs that were seen finished, from their files alone."""

    def __init__(self):
        self.stamps = {}
        self._valid = set()

    def update(self, may_redo):
        before, self.stamps = self.stamps, {}
        for path in OUT.glob("*/report.ipynb"):
            text = path.read_text(errors="replace")
            if hash(text) not in self._valid:
                yield from checks.damage(path)
                self._valid.add(hash(text))
            if (found := re.search(r"run (\d+) at (\d+)", text)) and '"output_type": "error"' not in text:
                self.stamps[found[1]] = found[2]
                result = path.parent / "outputs/result.txt"
                if not result.is_file() or result.read_text() != "data " * 2000 + found[1]:
                    yield f"run {found[1]} lacks its file"
        yield from (f"run {run} is lost" for run in before if run not in self.stamps)
        if len(redone := [run for run, stamp in before.items() if self.stamps.get(run, stamp) != stamp]) > may_redo:
            yield f"finished runs were made again: {', '.join(redone)}"
