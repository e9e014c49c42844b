"""The processes that hold kernels for later questions: listing them, reaching them, and keeping them within limits.

Each listens on a socket in a private folder, and names that in a file in the cache. Messages are lines of JSON.
"""

import asyncio
import contextlib
import hmac
import json
import os
import socket
import stat
import threading
import time
from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from modelnb.config import Settings, cache_folder
from modelnb.errors import Error
from modelnb.files import read_cached, write_atomically

Json = dict[str, Any]
# A `keeper` is the command line's background process, and a `jupyter` one is our Jupyter kernel.
Kind = Literal["keeper", "jupyter"]
_POLL_SECONDS, _RELEASE_SECONDS = 2.0, 30.0


class Connection:
    """Lines of JSON over a socket. Any thread may send."""

    def __init__(self, stream: socket.socket) -> None:
        self.stream = stream
        self._sending = threading.Lock()
        self._received = bytearray()

    def send(self, message: Json) -> None:
        """Send a message. If the other side has gone, `receive` says so."""
        line = f"{json.dumps(message)}\n".encode()
        with self._sending, contextlib.suppress(OSError):
            self.stream.sendall(line)

    async def receive(self) -> Json | None:
        """Return the next message, or None once the other side has gone."""
        searched = 0
        while (end := self._received.find(b"\n", searched)) < 0:
            searched = len(self._received)
            await self.readable()
            try:
                more = self.stream.recv(1 << 20)
            except OSError:
                return None
            if not more:
                return None
            self._received += more
        message: Json = json.loads(self._received[:end])
        del self._received[: end + 1]
        return message

    async def readable(self) -> None:
        """Wait until the other side sends something, or goes."""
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


@dataclass(frozen=True)
class Entry:
    """What a holder says of itself. `size` is its memory and its temporary files, and times are the clock's."""

    kind: Kind
    notebook: str
    pid: int
    size: int
    used: float
    expires: float
    socket: str
    token: str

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


def _is_running(pid: int) -> bool:
    return os.path.exists(f"/proc/{pid}")


def _connect(address: str) -> socket.socket | None:
    stream = socket.socket(socket.AF_UNIX)
    with contextlib.suppress(OSError):
        # A request holds keys, and after a restart another user could have made folders of these names.
        if all(map(_is_private, Path(address).parents[:2])):
            stream.settimeout(_POLL_SECONDS)
            stream.connect(address)
            stream.settimeout(None)
            return stream
    stream.close()
    return None


def _is_private(path: Path) -> bool:
    status = path.lstat()
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not status.st_mode & 0o077


class Holder:
    """This process as a holder. `release` ends what it keeps, and `serve` answers any other request."""

    def __init__(
        self,
        kind: Kind,
        release: Callable[[], Awaitable[None]],
        serve: Callable[[Connection, Json], Awaitable[None]] | None = None,
    ) -> None:
        self._kind = kind
        self._release = release
        self._serve = serve
        self._token = os.urandom(16).hex()
        self._listening = contextlib.ExitStack()
        self._address = ""
        self._expires = 0.0
        self._tasks: set[asyncio.Task[None]] = set()

    def announce(self, notebook: Path, size: int, settings: Settings) -> bool:
        """List this holder until `keep_time` is over, and end the oldest others that the limits leave no room for.

        Return False if it can't be listed. Nothing may be kept then.
        """
        now = time.time()
        self._expires = now + settings.keep_time
        try:
            if not self._address:
                self._listen()
            entry = Entry(self._kind, str(notebook), os.getpid(), size, now, self._expires, self._address, self._token)
            write_atomically(self._file, json.dumps(asdict(entry)).encode(), mode=0o600)
        except (OSError, Error):
            self.withdraw()
            return False
        for count, other in enumerate((each for each in listed() if each.socket != self._address), 2):
            size += other.size
            if count > settings.keep_kernels or size > settings.keep_memory:
                other.release(wait=False)
        return True

    def withdraw(self) -> None:
        """Take this holder off the list."""
        self._address = ""
        self._listening.close()

    def _listen(self) -> None:
        from modelnb.sandbox.private import private_folder

        stack, loop = self._listening, asyncio.get_running_loop()
        own = stack.enter_context(private_folder())
        listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(str(own / "socket"))
        listener.listen()
        listener.setblocking(False)
        loop.add_reader(listener, self._accept, listener)
        stack.callback(loop.remove_reader, listener)
        folder().mkdir(parents=True, exist_ok=True, mode=0o700)
        self._address, self._file = str(own / "socket"), folder() / f"{own.name}.json"
        stack.callback(self._file.unlink, missing_ok=True)
        stack.callback(loop.create_task(self._expire()).cancel)

    async def _expire(self) -> None:
        # By the clock, since a timer stands still while the machine sleeps.
        while (left := self._expires - time.time()) > 0 and self._file.exists():
            await asyncio.sleep(min(left, _POLL_SECONDS))
        self._start(self._end())

    def _accept(self, listener: socket.socket) -> None:
        with contextlib.suppress(OSError):
            stream = listener.accept()[0]
            stream.setblocking(True)
            self._start(self._answer(Connection(stream)))

    def _start(self, work: Awaitable[None]) -> None:
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _answer(self, connection: Connection) -> None:
        with contextlib.closing(connection):
            request = await connection.receive()
            if request is None or not hmac.compare_digest(str(request.get("token")).encode(), self._token.encode()):
                return
            if request["do"] == "release":
                await self._end()
            elif self._serve is not None:
                await self._serve(connection, request)

    async def _end(self) -> None:
        self.withdraw()
        await self._release()
