"""The soak's own descendants. It adopts their orphans, so none can slip out of sight, and signals no others."""

import contextlib
import ctypes
import os
import time

import psutil

from support import all_ended, descendants

_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans():
    assert ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0


def words_of(process):
    with contextlib.suppress(psutil.Error):
        return " ".join(process.cmdline())
    return ""


def sandboxed(pid):
    """The supervisors, wrappers, subkernels and forks below a host."""
    with contextlib.suppress(psutil.Error):
        return [each for each in descendants(pid) if any(word in words_of(each) for word in ("boot.py", "supervisor"))]
    return []


def left(but=(), seconds=30):
    """What still runs after time enough to notice that its host has gone."""
    deadline = time.monotonic() + seconds
    while (found := [each for each in descendants() if each.pid not in but and not all_ended([each])]) and (
        time.monotonic() < deadline
    ):
        time.sleep(0.05)
    return found


def end_all():
    for process in descendants():
        with contextlib.suppress(psutil.Error, ChildProcessError):
            process.kill()
            os.waitpid(process.pid, 0)
