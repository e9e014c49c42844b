"""The soak's checks must be able to fail."""

import subprocess
from pathlib import Path

import nbformat

from modelnb.notebook.cells import new_cell
from soak import checks, processes
from soak.batch import Ledger
from support import write_notebook


def printed(text):
    return [nbformat.v4.new_output("stream", text=text)]


def test_a_cut_notebook_is_damaged(tmp_path):
    path = write_notebook(tmp_path / "a.ipynb", "1")
    assert not list(checks.damage(path))
    path.write_text(path.read_text()[:-9])
    assert list(checks.damage(path)) and list(checks.damage(tmp_path / "missing.ipynb"))


def test_a_step_that_is_missing_or_lacks_its_output_is_lost():
    steps = [new_cell("step", 1, f'print("finished", "1.{step}")') for step in (1, 2)]
    steps[0]["outputs"] = printed("finished 1.1")
    found = checks.lost_steps(nbformat.from_dict({"cells": steps}), {(1, 1), (1, 2), (2, 1)})
    assert list(found) == ["step 2 of turn 1 is lost", "step 1 of turn 2 is lost"]


def test_drafts_and_temporary_folders_are_leftovers(tmp_path):
    (tmp_path / "tmp/modelnb-0").mkdir(parents=True)
    assert not list(checks.leftovers(tmp_path))
    for name in ("tmp/modelnb-0/a", "tmp/b", "cache/.draft-c", "project/.d.tmp"):
        (tmp_path / name).mkdir(parents=True)
    assert len(list(checks.leftovers(tmp_path))) == 4


def test_a_process_that_still_runs_is_left():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        assert process.pid in [each.pid for each in processes.left(seconds=0)]


def test_steady_growth_is_found_and_warming_up_is_not():
    assert list(checks.growth("it", range(100, 130))) and not list(checks.growth("it", [50, 80] + [100] * 28))


def test_a_run_that_goes_loses_its_file_or_is_made_again_is_found(project):
    def finish(stamp):
        write_notebook("out/1/report.ipynb", nbformat.v4.new_code_cell(outputs=printed(f"run 1 at {stamp}")))

    ledger = Ledger()
    Path("out/1/outputs").mkdir(parents=True)
    finish(5)
    assert list(ledger.update(may_redo=0)) == ["run 1 lacks its file"]
    Path("out/1/outputs/result.txt").write_text("data " * 2000 + "1")
    finish(6)
    assert list(ledger.update(may_redo=0)) == ["finished runs were made again: 1"]
    Path("out/1/report.ipynb").unlink()
    assert list(ledger.update(may_redo=0)) == ["run 1 is lost"]
