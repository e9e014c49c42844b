"""This process as a holder of kernels: listing itself, answering requests, and ending within the limits."""

import asyncio
import contextlib
import hmac
import json
import os
import socket
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from modelnb.config import Settings
from modelnb.errors import Error
from modelnb.files import write_atomically
from modelnb.holders import Connection, Entry, Json, Kind, folder, listed
from modelnb.sandbox.private import private_folder

MAX_OPEN_TURNS = 16
_POLL_SECONDS = 2.0


class Holder:
    """`release` ends what this process keeps, unless it `is_busy`. `serve` answers any other request."""

    def __init__(
        self,
        kind: Kind,
        release: Callable[[], Awaitable[None]],
        serve: Callable[[Connection, Json], Awaitable[None]] | None = None,
        is_busy: Callable[[], bool] = lambda: False,
    ) -> None:
        self._kind = kind
        self._release = release
        self._serve = serve
        self._is_busy = is_busy
        self._token = os.urandom(16).hex()
        self._listening = contextlib.ExitStack()
        self._address = ""
        self._expires = 0.0
        self._tasks: set[asyncio.Task[None]] = set()

    def announce(self, notebook: Path, size: int, settings: Settings, *, is_open: bool = False) -> bool:
        """List this holder until `keep_time` is over, and end the oldest others that the limits leave no room for.

        Return False if it can't be listed. Nothing may be kept then.
        """
        now = time.time()
        self._expires = now + settings.keep_time
        try:
            if not self._address:
                self._listen()
            times, access = (now, self._expires), (self._address, self._token)
            entry = Entry(self._kind, str(notebook), os.getpid(), size, *times, *access, is_open)
            write_atomically(self._file, json.dumps(entry._asdict()).encode(), mode=0o600)
        except (OSError, Error):
            self.withdraw()
            return False
        room = {True: MAX_OPEN_TURNS, False: settings.keep_kernels}
        room[is_open] -= 1
        for other in (each for each in listed() if each.socket != self._address):
            size += other.size
            room[other.is_open] -= 1
            if room[other.is_open] < 0 or size > settings.keep_memory:
                other.release(wait=False)
        return True

    def withdraw(self) -> None:
        """Take this holder off the list."""
        self._address = ""
        self._listening.close()

    def _listen(self) -> None:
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
        while self._is_busy() or (self._expires > time.time() and self._file.exists()):
            left = self._expires - time.time()
            await asyncio.sleep(left if 0 < left < _POLL_SECONDS else _POLL_SECONDS)
        self.withdraw()
        self._start(self._release())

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
            if request["do"] != "release":
                if self._serve is not None:
                    await self._serve(connection, request)
            elif not self._is_busy():
                self.withdraw()
                await self._release()
