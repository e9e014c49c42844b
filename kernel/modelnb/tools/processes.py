"""The processes of one source. Tools run apart from the host, so that one that hangs or dies can be replaced."""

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
# Whether whoever asked has stopped waiting.
Gone = Callable[[], bool]


def never_gone() -> bool:
    return False


class Abandoned(ToolError):
    def __init__(self) -> None:
        super().__init__("The call was interrupted.")


class Source:
    """At most `width` processes, each started when it is first needed."""

    def __init__(self, module: str, config: object, limits: Limits, width: int) -> None:
        self.spec = module, config, limits
        self._tools: dict[str, ToolInfo] | None = None
        self._slots = threading.Semaphore(width)
        self._idle: list[_Process] = []
        self._started: list[_Process] = []
        self._closed = False

    def tools(self, gone: Gone) -> dict[str, ToolInfo]:
        if self._tools is None:
            with self._process(gone):
                pass
        return self._tools or {}

    def ask(self, request: Mapping[str, object], seconds: float, gone: Gone) -> bytes:
        with self._process(gone) as process:
            return process.ask(request, seconds, gone)

    def close(self) -> None:
        self._closed = True
        for process in list(self._started):
            process.end()

    @contextlib.contextmanager
    def _process(self, gone: Gone) -> Iterator["_Process"]:
        with held(self._slots, gone):
            process = self._take_idle() or self._start(gone)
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

    def _start(self, gone: Gone) -> "_Process":
        module, config, limits = self.spec
        self._started.append(process := _Process())
        try:
            if self._closed:
                raise Abandoned
            load = {"do": "load", "module": module, "config": config, "limits": asdict(limits)}
            found = json.loads(process.ask(load, max(START_SECONDS, limits.seconds), gone))
        except BaseException:
            process.end()
            self._started.remove(process)
            raise
        self._tools = {each["name"]: ToolInfo(**each) for each in found}
        return process


@contextlib.contextmanager
def held(lock: Any, gone: Gone) -> Iterator[None]:
    while not lock.acquire(timeout=POLL_SECONDS):
        if gone():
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
        """Between requests it says nothing, so anything to read is the end of the line."""
        return self._child.returncode is None and not self._line.poll()

    def ask(self, request: Mapping[str, object], seconds: float, gone: Gone) -> bytes:
        try:
            self._line.send_bytes(json.dumps(request, default=str).encode())
            self._wait(seconds, gone)
            status, content = self._line.recv_bytes(), self._line.recv_bytes()
        except (EOFError, OSError):
            code = self.end()
            how = f"signal {-code}" if code < 0 else f"exit code {code}"
            raise ToolError(f"Its process died ({how}). The next call starts a new one.") from None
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

    def _wait(self, seconds: float, gone: Gone) -> None:
        deadline = time.monotonic() + seconds
        while not self._line.poll(POLL_SECONDS):
            if gone():
                raise Abandoned
            if time.monotonic() > deadline:
                raise ToolError(
                    f"It took more than {seconds:g} s, and was stopped. Ask for less, or raise its timeout or the "
                    "setting tools.timeout."
                )
