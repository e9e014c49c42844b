"""Runs one notebook through a series of changes, and judges each of our results by a fresh run under papermill."""

import contextlib
import io
import os
import random
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import papermill

import modelnb
from support import read

from .projects import CHANCE, WRITTEN, Project

FAILED = "failed"


def result_of(notebook, folder):
    """Return what a run printed, and the files that it left in `folder` or in its outputs/."""
    printed = [output.text for cell in read(notebook).cells for output in cell.get("outputs", ()) if "text" in output]
    places = [place for name in WRITTEN for place in (Path(folder, name), Path(folder, "outputs", name))]
    return "".join(printed), {place.name: place.read_text() for place in places if place.exists()}


def tidy():
    shutil.rmtree("outputs", ignore_errors=True)
    for name in ("note.txt", "draft"):
        Path(name).unlink(missing_ok=True)


def under_papermill(n, **options):
    """Run a.ipynb in the project itself, and put back what the run has written or deleted there."""
    old = Path("data/old.txt")
    kept = old.read_text() if old.exists() else None
    quiet = contextlib.redirect_stderr(io.StringIO())
    with tempfile.TemporaryDirectory() as top, mock.patch.dict(os.environ, PYTHONDONTWRITEBYTECODE="1"), quiet:
        try:
            papermill.execute_notebook("a.ipynb", f"{top}/out.ipynb", {"n": n}, progress_bar=False, **options)
            return result_of(f"{top}/out.ipynb", ".")
        except papermill.PapermillExecutionError:
            return FAILED
        finally:
            tidy()
            if kept is not None and not old.exists():
                old.write_text(kept)


def swept(n):
    with tempfile.TemporaryDirectory() as top:
        (run,) = modelnb.batch("a.ipynb", {"n": [n]}, output=top, jobs=1).runs
        return (result_of(run.notebook, run.notebook.parent) if run.status == "ok" else FAILED), run.cached


def try_notebook(seed, cases, counts):
    """Make a project in the current folder, and yield a sentence for each false green. `counts` gets the rest."""
    chance = random.Random(seed)
    project = Project(chance)
    kinds = project.write_notebook()
    varies = not CHANCE.keys().isdisjoint(kinds)
    modelnb.record("a.ipynb", in_place=True)
    recorded = result_of("a.ipynb", ".")
    tidy()
    earlier = [recorded, swept(1)[0]]
    for case in range(cases):
        change, n = project.change(), chance.choices([1, 2], [3, 1])[0]
        # Ours come first: papermill's run may delete a file, and putting that back changes its times.
        replayed = modelnb.replay("a.ipynb") if n == 1 else None
        (batch, cached), engine = swept(n), under_papermill(n, engine_name="modelnb")
        fresh = under_papermill(n, kernel_name="python3", extra_arguments=["--log-level=CRITICAL"])
        counts.update({"cases": 1, "batch from the cache": cached})
        where = f"seed {seed}, case {case} ({', '.join(kinds)}; after {change})"
        if replayed is not None:
            counts.update({"replays": 1, "replays that were green": replayed.verdict == "reproduced"})
            if replayed.verdict == "reproduced" and fresh != recorded:
                yield f"{where}: replay is green, but {recorded} is now {fresh}"
            elif replayed.verdict != "reproduced" and fresh == recorded:
                is_data = replayed.causes == ["data"]
                counts["replays that differ only in their data" if is_data else f"false red of replay: {where}"] += 1
        for name, ours in (("batch", batch), ("the engine", engine)):
            if ours == FAILED and fresh != FAILED:
                counts[f"false red of {name}: {where}"] += 1
            elif ours != FAILED and is_wrong(ours, fresh, earlier if varies else None):
                yield f"{where}: {name} gives {ours}, and papermill {fresh}"
            earlier.append(ours)


def is_wrong(ours, fresh, earlier):
    """A result that varies can't equal papermill's. It is wrong if it is one of the `earlier` ones."""
    if earlier is None or fresh == FAILED:
        return ours != fresh
    # A later cell may overwrite the file that held the varying value.
    return ours != fresh and ours in earlier
