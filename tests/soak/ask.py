"""`modelnb ask`, again and again on one notebook, with a fault in each call but the first and the last."""

import contextlib
import json
from pathlib import Path

from support import read

from . import checks
from .model import STEPS, ModelProcess, question, right_answer
from .trial import SIGNALS

NOTEBOOK = Path("report.ipynb")


def soak(trial, options):
    kinds = trial.kinds(*SIGNALS, "subkernel killed", "model server killed", "full disk")
    with contextlib.closing(ModelProcess()) as trial.model:
        for turn in range(1, options.asks + 1):
            stage = trial.random.randint(0, STEPS + 1)
            # Stage 0 is the start, and the last one holds the proof.
            fault = trial.fault(next(kinds), stage, 0.3 if 0 < stage <= STEPS else 5)
            ask(trial, turn, fault if 1 < turn < options.asks else None)
    trial.counts["finished steps"] = len(trial.model.finished)
    trial.command(["replay", NOTEBOOK])


def ask(trial, turn, fault):
    model, before = trial.model, trial.model.requests
    words = ["ask", question(turn), "-o", NOTEBOOK, "--model", "scripted", "--base-url", model.url, "--json"]
    code, printed = trial.command([*words, "--proof", "always"], fault, lambda: model.requests - before)
    trial.counts["calls"] += 1
    if code == 0 and (answer := json.loads(printed)["answer"]) != right_answer(turn):
        trial.complain(fault, [f"turn {turn} answered {answer!r}"])
    trial.complain(fault, list(checks.damage(NOTEBOOK)) or checks.lost_steps(read(NOTEBOOK), model.finished))
    return printed
