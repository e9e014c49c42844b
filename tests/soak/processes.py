"""The soak's own descendants. It adopts their orphans, so none can slip out of sight, and signals no others."""

import contextlib
import ctypes
import os
import time

import psutil

from modelnb import holders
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


def kept():
    """The ids of the keepers that `modelnb cache` lists, and of all below them."""
    found, own = [], {each.pid for each in descendants()}
    for keeper in (each.pid for each in holders.listed() if each.pid in own):
        with contextlib.suppress(psutil.Error):
            found += [keeper, *(each.pid for each in descendants(keeper))]
    return found


def left(but=(), seconds=30):
    """What still runs, and is not listed as kept, after time enough to notice that its host has gone."""
    deadline = time.monotonic() + seconds
    while True:
        spared = {*but, *kept()}
        found = [each for each in descendants() if each.pid not in spared and not all_ended([each])]
        if not found or time.monotonic() > deadline:
            return found
        time.sleep(0.05)


def end_all():
    for process in descendants():
        with contextlib.suppress(psutil.Error, ChildProcessError):
            process.kill()
            os.waitpid(process.pid, 0)
