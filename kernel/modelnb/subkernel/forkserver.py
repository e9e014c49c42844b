"""The host's side of the fork server: one sandbox that has done the imports, and forks a kernel for each run."""

import asyncio
import contextlib
import json
import os
import socket
import weakref
import zlib
from collections.abc import Sequence
from multiprocessing.connection import wait

from modelnb.sandbox import Ending, Process, Workspace
from modelnb.sandbox.tiers import landlock

from . import library_caches
from .channel import readable
from .kernel import START_SECONDS
from .launch import Launched, launch, start_guest
from .setup import Setup

_SECONDS_TO_STOP = 10
_SECONDS_TO_TAKE_OVER = 30
_MAX_MESSAGE_BYTES = 150_000
# As in guest/preloads.py.
_NEEDS_COLD_START = 86


class Unforkable(Exception):
    """Runs must start cold. The message says why."""


def gave_up(fork: Launched) -> bool:
    """Return whether a fork has ended because its code changed how a library that it had already would load."""
    ending = fork.process.ending()
    return (ending.reason, ending.code) == ("exit", _NEEDS_COLD_START)


class ForkServer:
    """Runs one fork at a time. It belongs to no event loop, and its process ends with its workspace."""

    def __init__(self, setup: Setup, workspace: Workspace, control: socket.socket, process: Process) -> None:
        self.usable = True
        self._setup = setup
        self._workspace = workspace
        self._control = control
        self._process = process
        # For a server that has run shared cells: the server that forked it, and itself as that one's fork.
        self._parent: ForkServer | None = None
        self._as_fork: _Fork | None = None
        # Whether it has threads that we can't be sure a fork does without.
        self.has_threads = False

    @classmethod
    async def start(
        cls,
        setup: Setup,
        workspace: Workspace,
        seeding: str,
        libraries: Sequence[str],
        *,
        guarded: bool,
        header: str = "",
    ) -> "ForkServer":
        """Start a server. If `guarded`, a fork ends itself once it would differ from a cold start; see `gave_up`.

        It compiles the source `header` ahead, unless that is too long for one message.
        """
        layer = landlock.fork_layer()
        if layer is None:
            raise Unforkable("this system lacks the Landlock that keeps forks apart (Linux 5.19)")
        await library_caches.provide("matplotlib", setup, workspace)
        control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        workspace.before_close(control.close)
        message = zlib.compress(json.dumps(header).encode(), 1)
        control.send(message if len(message) <= _MAX_MESSAGE_BYTES else zlib.compress(b'""'))
        with theirs:
            job = {"job": "forkserver", "control": theirs.fileno(), "seeding": seeding, "libraries": libraries}
            job |= {"guarded": guarded, **layer}
            process = start_guest(setup, workspace, job, [theirs.fileno()])
        try:
            await asyncio.wait_for(readable(control.fileno()), START_SECONDS)
            problem = json.loads(control.recv(1000))
        except (OSError, ValueError):
            problem = "the libraries could not be loaded ahead"
        if problem is not None:
            raise Unforkable(str(problem))
        return cls(setup, workspace, control, process)

    def launch(self, leftovers: Sequence[str] = ()) -> Launched:
        """Fork a kernel. The server first removes the `leftovers`, which are paths in the sandbox."""
        return launch(self._setup, self._workspace, lambda key, sockets: self._fork(key, sockets, leftovers))

    def launch_server(self) -> "tuple[Launched, ForkServer]":
        """Fork a kernel that can become a server itself: see `take_over`. Until that is closed, launch no other."""
        control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        server = ForkServer(self._setup, self._workspace, control, self._process)
        server._parent = self
        self._workspace.before_close(control.close)

        def fork(key: str, sockets: dict[str, int]) -> _Fork:
            server._as_fork = self._fork(key, sockets | {"forks": theirs.fileno()}, ())
            return server._as_fork

        with theirs:
            return launch(self._setup, self._workspace, fork), server

    def outlive_kernel(self) -> None:
        """Keep the process when its `Subkernel` is closed."""
        assert self._as_fork is not None
        self._as_fork.is_kept = True

    async def take_over(self) -> None:
        """Have the process stop being a kernel, and wait for jobs. Raises Unforkable, with words that follow "it"."""
        self.command(b"t")
        try:
            await asyncio.wait_for(readable(self._control.fileno()), _SECONDS_TO_TAKE_OVER)
            threads = json.loads(self._control.recv(1000))
        except (OSError, ValueError):
            raise Unforkable("keeps the kernel from stopping for a fork") from None
        if threads is None:
            raise Unforkable("starts threads that a fork would lack, as polars and DuckDB do")
        self.has_threads = bool(threads)

    def close(self) -> None:
        """End a server from `launch_server`."""
        assert self._as_fork is not None
        self.usable = self._as_fork.is_kept = False
        self._as_fork.stop()
        self._control.close()

    def command(self, letter: bytes) -> None:
        with contextlib.suppress(OSError):
            self._control.send(letter, socket.MSG_DONTWAIT)

    def retire(self) -> Ending:
        self.usable = False
        if self._parent:
            self._parent.usable = False
        self._process.stop()
        return self._process.ending()

    def _fork(self, key: str, sockets: dict[str, int], leftovers: Sequence[str]) -> "_Fork":
        report, theirs = os.pipe()
        fork = _Fork(self, self._process, report)
        job = {"key": key, "channels": list(sockets), "folder": str(self._workspace.cwd), "leftovers": leftovers}
        try:
            socket.send_fds(self._control, [json.dumps(job).encode()], [theirs, *sockets.values()])
        finally:
            os.close(theirs)
        return fork


class _Fork:
    def __init__(self, forkserver: ForkServer, parent: Process, report: int) -> None:
        self._forkserver = forkserver
        self._parent = parent
        self._report = report
        self._ending: Ending | None = None
        self.is_kept = False
        weakref.finalize(self, os.close, report)

    def fileno(self) -> int:
        return self._report

    def interrupt(self) -> None:
        self._forkserver.command(b"i")

    def stop(self) -> None:
        if self.is_kept:
            return
        if self._ending is None:
            self._forkserver.command(b"s")
        self.ending()

    def ending(self) -> Ending:
        """Wait for the end. If the server can't confirm that no process of the run is left, end the whole sandbox."""
        if self._ending is None:
            words = os.read(self._report, 100).decode().split() if wait([self._report], _SECONDS_TO_STOP) else []
            if words[2:] != ["clean"]:
                self._ending = self._forkserver.retire()
            if words:
                self._ending = Ending(words[0], int(words[1]), "", self._parent.limits)
        assert self._ending is not None
        return self._ending
