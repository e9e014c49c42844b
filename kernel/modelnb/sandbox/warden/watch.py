"""The warden's life: start the program, watch it and the host, end everything, report.

Standard input carries the plan and then commands; its end means that the host is gone.
Standard output gets one report, when nothing is left running.
"""

import os
import select
import signal
import time

from . import kernel, tree
from .child import spawn
from .plan import INTERRUPT, STOP, Plan, receive
from .remove import remove_tree

_LIFELINE, _REPORT = 0, 1
_LOG_TAIL = 8192
_SECONDS_BETWEEN_COUNTS = 0.25


class Warden:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.tail = b""
        self.host_is_gone = False
        self.signals = _signal_pipe()
        self.log, log = os.pipe()
        os.set_blocking(self.log, False)
        self.child = spawn(plan, log)
        for descriptor in (log, *set(plan.pass_fds)):
            os.close(descriptor)
        # Landlock's rule for /proc/self holds only while the kernel keeps this entry.
        os.open(f"/proc/{self.child}", os.O_PATH)

    def watch(self) -> tuple[str, int]:
        """Returns the reason and the code of the ending."""
        poll = select.poll()
        handlers = {_LIFELINE: self._obey, self.signals: self._on_signal, self.log: self._on_log}
        for descriptor in handlers:
            poll.register(descriptor, select.POLLIN)
        while True:
            next_count = time.monotonic() + _SECONDS_BETWEEN_COUNTS
            while (wait := next_count - time.monotonic()) > 0:
                for descriptor, events in poll.poll(wait * 1000):
                    if descriptor == self.log and not events & select.POLLIN:
                        poll.unregister(descriptor)
                    elif ending := handlers[descriptor]():
                        return ending
            if reason := self._reason_to_end():
                return reason, signal.SIGKILL

    def read_log(self) -> bool:
        try:
            chunk = os.read(self.log, 1 << 16)
        except BlockingIOError:
            return False
        self.tail = (self.tail + chunk)[-_LOG_TAIL:]
        return bool(chunk)

    def _on_log(self) -> tuple[str, int] | None:
        self.read_log()
        return None

    def _obey(self) -> tuple[str, int] | None:
        command = os.read(_LIFELINE, 1)
        if command == INTERRUPT:
            self._interrupt()
            return None
        self.host_is_gone = command != STOP
        return self._reap() or ("stopped", signal.SIGKILL)

    def _on_signal(self) -> tuple[str, int] | None:
        asked_to_end = set(os.read(self.signals, 4096)) - {signal.SIGCHLD}
        return self._reap() or (("stopped", signal.SIGKILL) if asked_to_end else None)

    def _interrupt(self) -> None:
        for generation in tree.generations()[self.plan.launch.wrappers :][:1]:
            program = generation[0] if self.plan.launch.wrappers else self.child
            try:
                if (group := os.getpgid(program)) != os.getpgrp():
                    os.killpg(group, signal.SIGINT)
            except ProcessLookupError:
                pass

    def _reap(self) -> tuple[str, int] | None:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == self.child:
                code = os.waitstatus_to_exitcode(ended[1])
                # A wrapper reports a signal as a shell does.
                if self.plan.launch.wrappers and 128 < code < 128 + signal.NSIG:
                    return "signal", code - 128
                return ("signal", -code) if code < 0 else ("exit", code)
        return None

    def _reason_to_end(self) -> str | None:
        # A fork of the host may hold the lifeline open.
        if os.getppid() != self.plan.host:
            self.host_is_gone = True
            return "stopped"
        pids = tree.descendants()[self.plan.launch.wrappers :]
        if len(pids) > self.plan.limits.processes:
            return "processes"
        return "memory" if tree.uses_more_memory(pids, self.plan.limits.memory) else None


def main() -> None:
    kernel.adopt_orphans()
    warden = Warden(receive(_LIFELINE))
    try:
        reason, code = warden.watch()
    finally:
        _kill_descendants()
    while warden.read_log():
        pass
    if warden.host_is_gone:
        remove_tree(warden.plan.folder)
    else:
        os.write(_REPORT, b"%s %d\n%s" % (reason.encode(), code, warden.tail))
    os._exit(0)


def _signal_pipe() -> int:
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    return reader


def _kill_descendants() -> None:
    """Orphans come to us, so once we have no child, nothing is left."""
    while True:
        for pid in tree.descendants():
            _kill(pid)
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return
        time.sleep(0.001)


def _kill(pid: int) -> None:
    """Its whole group goes at once, since a process may fork faster than we can list."""
    try:
        if (group := os.getpgid(pid)) != os.getpgrp():
            os.killpg(group, signal.SIGKILL)
        os.kill(pid, signal.SIGKILL)
    except OSError:
        pass
