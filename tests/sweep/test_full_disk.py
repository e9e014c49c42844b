"""A disk that fills while a sweep saves a run. The soak does this with a real one."""

import errno
import os
from pathlib import Path

import pytest

import modelnb
from modelnb.proof import saved_run
from sweeps import parameterised


def test_a_run_whose_files_have_no_room_stops_the_sweep_and_replaces_nothing(project, monkeypatch):
    def sweep():
        return modelnb.batch("report.ipynb", [{"n": 1}], output="out", jobs=1, cache=False)

    def full(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    parameterised("n = 0", "open('outputs/result.txt', 'w').write(str(n))")
    (run,) = sweep().runs
    before = run.notebook.read_bytes()
    monkeypatch.setattr(saved_run, "copy_beneath", full)
    with pytest.raises(modelnb.Error, match="No space left"):
        sweep()
    assert (run.notebook.read_bytes(), Path(run.notebook.parent, "outputs/result.txt").read_text()) == (before, "1")
