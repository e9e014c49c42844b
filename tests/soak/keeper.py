"""Follow-ups on one notebook whose kernels are kept. Faults strike the command, and between calls what is kept."""

import contextlib
import os

import psutil

from . import processes
from .ask import NOTEBOOK, ask
from .model import STEPS, ModelProcess
from .trial import SIGNALS


def soak(trial, options):
    os.environ.update(MODELNB_KEEP_KERNELS="3", MODELNB_KEEP_AFTER="0")
    kinds = trial.kinds(*SIGNALS, "model server killed", "full disk", "kept process killed")
    with contextlib.closing(ModelProcess()) as trial.model:
        for turn in range(1, options.asks + 1):
            # Two calls in three are spared, so that there is something to go on from.
            stage, fault = trial.random.randint(0, STEPS + 1), None
            if turn % 3 == 0 and turn < options.asks:
                fault = trial.fault(next(kinds), stage, 0.3)
            if fault and fault.kind == "kept process killed":
                _kill_one(trial, fault)
                fault = None
            trial.counts["proofs that went on"] += "went on from" in ask(trial, turn, fault)
    if options.asks > 1 and not trial.counts["proofs that went on"]:
        trial.complain("at the end", ["no proof went on from a kept run"])
    trial.command(["cache", "prune", "--kernels"])
    trial.complain("at the end", (f"process {pid} is still kept" for pid in processes.kept()))
    trial.command(["replay", NOTEBOOK])


def _kill_one(trial, fault):
    with contextlib.suppress(psutil.NoSuchProcess, IndexError):
        kept = processes.kept()
        psutil.Process(kept[int(fault.share**2 * len(kept))]).kill()
        trial.counts[f"fault: {fault.kind}"] += 1
