"""Revisions, sweeps and follow-ups against cold runs, at length. No fault is injected."""

import contextlib
import tempfile

from differential.revisions import random_moves, try_moves

CASES_OF_A_NOTEBOOK = 10


def soak(trial, options):
    for first in range(0, options.cases, CASES_OF_A_NOTEBOOK):
        with tempfile.TemporaryDirectory(dir=".") as folder, contextlib.chdir(folder):
            # The first turn is a case too.
            seed, count = f"{options.seed}-{first}", min(CASES_OF_A_NOTEBOOK, options.cases - first) - 1
            trial.complain("a wrong result", try_moves(seed, random_moves(seed, count), trial.counts))
    trial.check_left("at the end", files=False)
