"""Runs the tools of one source in processes of their own, so that one that hangs or dies can be replaced."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from multiprocessing.connection import Connection
from typing import Any

from .tool import Limits, ToolError, ToolInfo

START_SECONDS = 60
POLL_SECONDS = 0.1
# Returns whether the caller has stopped waiting.
IsAbandoned = Callable[[], bool]


def never_abandoned() -> bool:
    return False


class Abandoned(ToolError):
    def __init__(self) -> None:
        super().__init__("The call was interrupted.")


class Unanswered(ToolError):
    """The tool's process died or was stopped, so it is unknown how far the call got."""


class ProcessPool:
    """At most `size` processes for one source, each started when it is first needed."""

    def __init__(self, module: str, config: object, limits: Limits, size: int) -> None:
        self.spec = module, config, limits
        self._tools: dict[str, ToolInfo] | None = None
        self._slots = threading.Semaphore(size)
        self._idle: list[_Process] = []
        self._started: list[_Process] = []
        self._closed = False

    def tools(self, is_abandoned: IsAbandoned) -> dict[str, ToolInfo]:
        if self._tools is None:
            with self._process(is_abandoned):
                pass
        return self._tools or {}

    def request(self, message: Mapping[str, object], seconds: float, is_abandoned: IsAbandoned) -> bytes:
        with self._process(is_abandoned) as process:
            return process.request(message, seconds, is_abandoned)

    def close(self) -> None:
        self._closed = True
        for process in list(self._started):
            process.end()

    @contextlib.contextmanager
    def _process(self, is_abandoned: IsAbandoned) -> Iterator["_Process"]:
        with acquired(self._slots, is_abandoned):
            process = self._take_idle() or self._start(is_abandoned)
            try:
                yield process
            finally:
                self._idle.append(process)

    def _take_idle(self) -> "_Process | None":
        with contextlib.suppress(IndexError):
            while not (process := self._idle.pop()).alive:
                process.end()
                self._started.remove(process)
            return process
        return None

    def _start(self, is_abandoned: IsAbandoned) -> "_Process":
        module, config, limits = self.spec
        self._started.append(process := _Process())
        try:
            if self._closed:
                raise Abandoned
            load = {"do": "load", "module": module, "config": config, "limits": asdict(limits)}
            found = json.loads(process.request(load, max(START_SECONDS, limits.seconds), is_abandoned))
        except BaseException:
            process.end()
            self._started.remove(process)
            raise
        self._tools = {each["name"]: ToolInfo(**each) for each in found}
        return process


@contextlib.contextmanager
def acquired(lock: Any, is_abandoned: IsAbandoned) -> Iterator[None]:
    """Hold a lock, unless the caller stops waiting for it."""
    while not lock.acquire(timeout=POLL_SECONDS):
        if is_abandoned():
            raise Abandoned
    try:
        yield
    finally:
        lock.release()


class _Process:
    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        watched, lifeline = os.pipe()
        self._lifeline = open(lifeline, "wb")  # noqa: SIM115
        self._line = Connection(ours.detach())
        self._lock = threading.Lock()
        try:
            # Away from the notebook's folder, whose files must not be imported out here.
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.server", str(theirs.fileno()), str(watched)],
                stdin=subprocess.DEVNULL,
                stdout=2,
                pass_fds=(theirs.fileno(), watched),
                cwd="/",
                start_new_session=True,
            )
        except OSError as error:
            raise ToolError(f"Its process can't start: {error.strerror}.") from None
        finally:
            theirs.close()
            os.close(watched)

    @property
    def alive(self) -> bool:
        """Whether it still runs. It sends nothing between requests, so anything to read means that it has ended."""
        return self._child.returncode is None and not self._line.poll()

    def request(self, message: Mapping[str, object], seconds: float, is_abandoned: IsAbandoned) -> bytes:
        try:
            self._line.send_bytes(json.dumps(message, default=str).encode())
            self._wait(seconds, is_abandoned)
            status, content = self._line.recv_bytes(), self._line.recv_bytes()
        except (EOFError, OSError):
            code = self.end()
            how = f"signal {-code}" if code < 0 else f"exit code {code}"
            raise Unanswered(f"Its process died ({how}). The next call starts a new one.") from None
        except BaseException:
            self.end()
            raise
        if status != b"ok":
            raise ToolError(content.decode())
        return content

    def end(self) -> int:
        with self._lock:
            # Until it is waited for, its id can't be another's.
            if self._child.returncode is None:
                with contextlib.suppress(OSError):
                    os.killpg(self._child.pid, signal.SIGKILL)
                self._lifeline.close()
            return self._child.wait()

    def _wait(self, seconds: float, is_abandoned: IsAbandoned) -> None:
        deadline = time.monotonic() + seconds
        while not self._line.poll(POLL_SECONDS):
            if is_abandoned():
                raise Abandoned
            if time.monotonic() > deadline:
                raise Unanswered(
                    f"It took more than {seconds:g} s, and was stopped. Ask for less, or raise its timeout or the "
                    "setting tools.timeout."
                )
