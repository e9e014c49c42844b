"""The processes that hold kernels between commands: starting them, listing them, and reaching them.

Each listens on a socket in a private folder, and names that in a file in the cache. Messages are lines of JSON.
This imports little, since each of a coding agent's steps waits for it.
"""

import contextlib
import json
import os
import socket
import stat
import sys
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from modelnb.files import read_cached
from modelnb.user_folders import cache_folder

Json = dict[str, Any]
# A `keeper` is the background process of `ask`, an `agent` one that of `turn`, and a `jupyter` one our Jupyter kernel.
Kind = Literal["keeper", "agent", "jupyter"]
_CONNECT_SECONDS, _RELEASE_SECONDS = 2.0, 30.0


class Connection:
    """Lines of JSON over a socket. Any thread may send."""

    def __init__(self, stream: socket.socket) -> None:
        self.stream = stream
        self._sending = threading.Lock()
        self._received = bytearray()
        self._lines = 0

    def send(self, message: Json) -> None:
        """Send a message. If the other side has gone, `receive` says so."""
        line = f"{json.dumps(message)}\n".encode()
        with self._sending, contextlib.suppress(OSError):
            self.stream.sendall(line)

    async def receive(self) -> Json | None:
        """Return the next message, or None once the other side has gone."""
        while not self._lines:
            await self.readable()
            if not self._read():
                return None
        return self._next()

    def receive_blocking(self) -> Json | None:
        """Do as `receive` does, without an event loop."""
        while not self._lines:
            if not self._read():
                return None
        return self._next()

    def _read(self) -> bool:
        """Take in what has come. Return False if the other side has gone."""
        try:
            more = self.stream.recv(1 << 20)
        except OSError:
            return False
        self._received += more
        self._lines += more.count(b"\n")
        return bool(more)

    def _next(self) -> Json:
        line, _, self._received = self._received.partition(b"\n")
        self._lines -= 1
        message: Json = json.loads(line)
        return message

    async def readable(self) -> None:
        """Wait until the other side sends something, or goes."""
        import asyncio

        loop, ready = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self.stream, ready.set)
        try:
            await ready.wait()
        finally:
            loop.remove_reader(self.stream)

    def has_ended(self) -> bool:
        """Return whether the other side has gone, and left nothing to read."""
        try:
            return not self._received and not self.stream.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except OSError as error:
            return not isinstance(error, BlockingIOError)

    def close(self) -> None:
        self.stream.close()


class Entry(NamedTuple):
    """What a holder says of itself. `size` is its memory and its temporary files, and times are the clock's."""

    kind: Kind
    notebook: str
    pid: int
    size: int
    used: float
    expires: float
    socket: str
    token: str
    # Whether it has a turn that is still open, and not only kernels that may save time.
    is_open: bool = False

    def connect(self, request: Json) -> Connection | None:
        """Send the holder a request. Return None if it has gone."""
        if (stream := _connect(self.socket)) is None:
            return None
        connection = Connection(stream)
        connection.send(request | {"token": self.token})
        return connection

    def release(self, *, wait: bool) -> None:
        """Have the holder end its kept kernels."""
        if connection := self.connect({"do": "release"}):
            with contextlib.closing(connection), contextlib.suppress(OSError):
                if wait:
                    connection.stream.settimeout(_RELEASE_SECONDS)
                    connection.stream.recv(1)


def folder() -> Path:
    # Machines may share a home folder.
    return cache_folder() / "kernels" / socket.gethostname()


def listed() -> list[Entry]:
    """Return the holders that are alive, the most recently used first. The files of the others are removed."""
    found = []
    for path in folder().glob("*.json"):
        with contextlib.suppress(TypeError, OSError):
            entry = Entry(**read_cached(path))
            if stream := _connect(entry.socket):
                stream.close()
                found.append(entry)
            elif entry.expires < time.time() or not _is_running(entry.pid):
                path.unlink()
    return sorted(found, key=lambda entry: -entry.used)


def reach(kind: Kind, notebook: Path, request: Json) -> Connection | None:
    """Send a request to the notebook's holder of this kind. Return None if it has none."""
    path = os.path.realpath(notebook)
    found = (each for each in listed() if (each.kind, each.notebook) == (kind, path))
    return next(filter(None, (each.connect(request) for each in found)), None)


def start(package: str, environment: Mapping[str, str], request: Json) -> Connection:
    """Run a package of ours in the background, and send it a request. It gets the socket's descriptor as argument."""
    import subprocess

    ours, theirs = socket.socketpair()
    with theirs, contextlib.suppress(OSError):
        subprocess.run(
            [sys.executable, "-P", "-m", package, str(theirs.fileno())],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            env=environment,
            start_new_session=True,
        )
    connection = Connection(ours)
    connection.send(request)
    return connection


def _is_running(pid: int) -> bool:
    return os.path.exists(f"/proc/{pid}")


def _connect(address: str) -> socket.socket | None:
    stream = socket.socket(socket.AF_UNIX)
    with contextlib.suppress(OSError):
        # A request holds keys, and after a restart another user could have made folders of these names.
        if all(map(_is_private, Path(address).parents[:2])):
            stream.settimeout(_CONNECT_SECONDS)
            stream.connect(address)
            stream.settimeout(None)
            return stream
    stream.close()
    return None


def _is_private(path: Path) -> bool:
    status = path.lstat()
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not status.st_mode & 0o077
