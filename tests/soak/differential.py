"""The differential test at length. No fault is injected: the inputs change."""

import contextlib
import tempfile

from differential.trial import try_notebook

CASES_OF_A_NOTEBOOK = 10


def soak(trial, options):
    for first in range(0, options.cases, CASES_OF_A_NOTEBOOK):
        with tempfile.TemporaryDirectory(dir=".") as folder, contextlib.chdir(folder):
            cases = min(CASES_OF_A_NOTEBOOK, options.cases - first)
            trial.complain("a false green", try_notebook(f"{options.seed}-{first}", cases, trial.counts))
