"""Supervising a container, whose processes are not our descendants.

A second supervisor is the container's first process. It does the watching, and when it ends, or loses its connection to
us, Linux ends everything in the container. We pass on commands, fetch its report, and remove the container.
"""

import fcntl
import os
import select
import signal
import socket
import time

from .child import signal_pipe, spawn
from .plan import INTERRUPT, LIFELINE, LOG_TAIL, STOP, Container, Launch, Plan, encode, receive

_SECONDS_TO_END = 15
_SECONDS_BETWEEN_LOOKS = 0.25


class ContainerRunner:
    def __init__(self, plan: Plan, container: Container) -> None:
        self.plan, self.container = plan, container
        self.host_is_gone = self.stopped = False
        self.report = self.log = b""
        self.deadline: float | None = None
        self.status: int | None = None
        self.connection: socket.socket | None = None
        # Reading it means setting it, which the host's threads could not bear.
        container.umask = os.umask(0)
        os.umask(container.umask)
        self.listener = socket.create_server(container.socket, family=socket.AF_UNIX)
        for descriptor in plan.pass_fds:
            os.set_inheritable(descriptor, False)
        self.signals = signal_pipe()
        self.output, self.engine_output = os.pipe()
        self.engine = self._start(container.run)
        self.handlers = {
            self.output: self._on_output,
            self.listener.fileno(): self._on_connect,
            LIFELINE: self._on_command,
            self.signals: self._on_signal,
        }

    def run(self) -> bytes:
        """Wait for the end and return the report. A stop does not kill the engine: half a container might remain."""
        self._wait()
        status = self.status
        if status != 0:
            self._remove()
        if self.report:
            return self.report
        if self.stopped or status is None:
            return b"stopped %d\n%s" % (signal.SIGKILL, self.log)
        return b"%s %d\n%s" % (b"signal" if status < 0 else b"exit", abs(status), self.log)

    def _start(self, command: list[str]) -> int:
        return spawn(Launch(command, self.container.env, "/"), None, self.engine_output, [])

    def _wait(self) -> None:
        while self.deadline is None or time.monotonic() < self.deadline:
            poll = select.poll()
            for descriptor in self.handlers:
                poll.register(descriptor, select.POLLIN)
            ready = poll.poll(0 if self.status is not None else _SECONDS_BETWEEN_LOOKS * 1000)
            if not ready and self.status is not None:
                return
            for descriptor, _ in ready:
                self.handlers[descriptor]()
            # A fork of the host may hold the lifeline open.
            if os.getppid() != self.plan.host:
                self.host_is_gone = True
                self._stop()

    def _remove(self) -> None:
        if self.status is None:
            self._kill_engine()
        log, self.status, self.deadline = self.log, None, time.monotonic() + _SECONDS_TO_END
        self.engine = self._start(self.container.remove)
        self._wait()
        self.log = log
        if self.status is None:
            self._kill_engine()

    def _kill_engine(self) -> None:
        os.killpg(self.engine, signal.SIGKILL)
        os.waitpid(self.engine, 0)

    def _on_output(self) -> None:
        self.log = (self.log + os.read(self.output, 1 << 16))[-LOG_TAIL:]

    def _on_connect(self) -> None:
        """Give the plan and its descriptors to the first caller only, which calls before any code runs."""
        del self.handlers[self.listener.fileno()]
        try:
            with self.listener:
                if self.deadline is not None:
                    return
                connection = self.listener.accept()[0]
            connection.sendall(encode(self.plan))
            for descriptor in self.plan.pass_fds:
                socket.send_fds(connection, [b"d"], [descriptor])
        except ConnectionError:
            return
        self.connection = connection
        self.handlers[self.connection.fileno()] = self._on_report
        for descriptor in set(self.plan.pass_fds):
            os.close(descriptor)

    def _on_report(self) -> None:
        assert self.connection is not None
        try:
            chunk = self.connection.recv(1 << 16)
        except ConnectionError:
            chunk = b""
        self.report = (self.report + chunk)[: 2 * LOG_TAIL]
        if not chunk:
            del self.handlers[self.connection.fileno()]
            self._stop_waiting_soon()

    def _on_command(self) -> None:
        command = os.read(LIFELINE, 1)
        if command == INTERRUPT:
            self._tell(INTERRUPT)
            return
        if not command:
            self.host_is_gone = True
            del self.handlers[LIFELINE]
        self._stop()

    def _on_signal(self) -> None:
        if set(os.read(self.signals, 4096)) - {signal.SIGCHLD}:
            self._stop()
        if self.status is None and (ended := os.waitpid(self.engine, os.WNOHANG))[0]:
            self.status = os.waitstatus_to_exitcode(ended[1])

    def _stop(self) -> None:
        if not self.stopped:
            self._tell(STOP)
        self.stopped = True
        self._stop_waiting_soon()

    def _stop_waiting_soon(self) -> None:
        self.deadline = self.deadline or time.monotonic() + _SECONDS_TO_END

    def _tell(self, command: bytes) -> None:
        try:
            if self.connection:
                self.connection.send(command, socket.MSG_DONTWAIT)
        except OSError:
            pass


def fetch_plan(path: str) -> Plan:
    """Get the plan from inside the container, which can inherit no descriptor.

    The connection becomes standard input and output, and each descriptor gets the number that it had outside.
    """
    parked = {}
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(path)
        plan = receive(connection.fileno())
        for number in plan.pass_fds:
            [arrived] = socket.recv_fds(connection, 1, 1)[1]
            # First above all the wanted numbers, so that none is overwritten.
            parked[fcntl.fcntl(arrived, fcntl.F_DUPFD, max(2, *plan.pass_fds) + 1)] = number
            os.close(arrived)
        os.dup2(connection.fileno(), 0)
        os.dup2(connection.fileno(), 1)
    for descriptor, number in parked.items():
        os.dup2(descriptor, number)
        os.close(descriptor)
    return plan
