"""Runs a server, and ends all that it started when either the server or the tool process ends.

The tool process may be killed with no warning, and the SDK starts a server in a session that such a kill misses.
"""

import contextlib
import os
import signal
import subprocess
import sys
import time

from modelnb.sandbox.supervisor import linux, tree

_SECONDS_BETWEEN_LOOKS = 0.05


def main(parent: str, *command: str) -> None:
    """Supervise `command` for as long as the process with the id `parent` lives."""
    linux.adopt_orphans()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    try:
        server = subprocess.Popen(command)
        # The ends of the two pipes must mean the server's end, so it alone holds them.
        for pipe in (0, 1):
            os.dup2(os.open(os.devnull, os.O_RDWR), pipe)
        while os.getppid() == int(parent) and not _has_ended(server.pid):
            time.sleep(_SECONDS_BETWEEN_LOOKS)
    except OSError as error:
        print(f"Can't run {command[0]}: {error.strerror}.", file=sys.stderr, flush=True)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        _end_all()


def _has_ended(server: int) -> bool:
    """Return whether the server has ended, and reap adopted orphans on the way."""
    while pid := os.waitpid(-1, os.WNOHANG)[0]:
        if pid == server:
            return True
    return False


def _end_all() -> None:
    """Kill all descendants. Some, such as a browser, leave the process group, which is all there is without /proc."""
    for _ in range(100):
        if sys.platform != "linux" or not (left := tree.descendants()):
            break
        for pid in left:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.01)
        with contextlib.suppress(ChildProcessError):
            _has_ended(0)
    if os.getpgrp() == os.getpid():
        os.killpg(os.getpid(), signal.SIGKILL)
