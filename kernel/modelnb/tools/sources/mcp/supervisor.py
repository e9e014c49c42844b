"""Runs a server, and ends it and all that it started when it ends, or when the process that uses it does.

That process may be killed with no warning, and the SDK starts a server in a session that such a kill misses.
"""

import contextlib
import os
import signal
import subprocess
import sys
import time

from modelnb.sandbox.supervisor import tree

_SECONDS_BETWEEN_LOOKS = 0.05


def main(user: str, *command: str) -> None:
    """`user` is the id of that process."""
    if sys.platform == "linux":
        from modelnb.sandbox.supervisor.linux import adopt_orphans

        adopt_orphans()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    try:
        server = subprocess.Popen(command)
        # The ends of the two pipes must mean the server's end, so it alone holds them.
        for pipe in (0, 1):
            os.dup2(os.open(os.devnull, os.O_RDWR), pipe)
        while os.getppid() == int(user) and not _has_ended(server.pid):
            time.sleep(_SECONDS_BETWEEN_LOOKS)
    except OSError as error:
        print(f"Can't run {command[0]}: {error.strerror}.", file=sys.stderr, flush=True)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        _end_all()


def _has_ended(server: int) -> bool:
    """Adopted orphans are reaped on the way."""
    while pid := os.waitpid(-1, os.WNOHANG)[0]:
        if pid == server:
            return True
    return False


def _end_all() -> None:
    """A browser, for one, leaves the process group. Without /proc, the group is all that can be found."""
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
