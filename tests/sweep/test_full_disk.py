"""A disk that fills or fails while a sweep saves a run. The soak fills a real one."""

import errno
import os
from pathlib import Path

import pytest

import modelnb
from modelnb.proof import saved_run
from modelnb.sweep import destination
from sweeps import parameterised, sweep


def failing_with(number):
    def copy(*arguments):
        raise OSError(number, os.strerror(number))

    return copy


@pytest.mark.parametrize(("copier", "cache"), [(saved_run, False), (destination, True)])
def test_a_run_whose_files_have_no_room_stops_the_sweep_and_replaces_nothing(project, monkeypatch, copier, cache):
    parameterised("n = 0", "open('outputs/result.txt', 'w').write(str(n))")
    (run,) = sweep({"n": [1]}, cache=cache).runs
    before = run.notebook.read_bytes()
    monkeypatch.setattr(copier, "copy_beneath", failing_with(errno.ENOSPC))
    with pytest.raises(modelnb.Error, match="No space left"):
        sweep({"n": [1]}, cache=cache)
    assert (run.notebook.read_bytes(), Path(run.notebook.parent, "outputs/result.txt").read_text()) == (before, "1")
    assert not list(Path("out").rglob(".draft*"))


def test_a_run_whose_file_cannot_be_copied_has_failed(project, monkeypatch):
    parameterised("n = 0", "open('outputs/result.txt', 'w').write(str(n))")
    monkeypatch.setattr(saved_run, "copy_beneath", failing_with(errno.EIO))
    (run,) = sweep({"n": [1]}, cache=False).runs
    assert run.status == "failed" and os.strerror(errno.EIO) in run.error
