"""The keeper itself. It has one request at a time, as the command that sent it, and ends when it keeps nothing."""

import asyncio
import contextlib
import itertools
import os
import signal
import socket
import time
import traceback
from collections.abc import Coroutine, Iterator
from pathlib import Path
from typing import Any

from modelnb import file_door, holders
from modelnb.errors import Error, as_parts, refused_by_system
from modelnb.events import Notice
from modelnb.holders import Connection, Json
from modelnb.holding import Holder
from modelnb.kept_kernels import KeptKernels
from modelnb.sandbox.supervisor import tree
from modelnb.turn.events import Approval, Decision, Event

from .values import decode, encode

# Once its work is over, the process ends after so long even if it is stuck. The sandboxes end with it.
_SECONDS_TO_END = 30
_LONGEST_ALARM = 2**31 - 1


def main(descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    os.chdir("/")
    asyncio.run(Keeper().run(Connection(socket.socket(fileno=descriptor))))


class Keeper:
    def __init__(self) -> None:
        self._kept = KeptKernels()
        self._busy = asyncio.Lock()
        self._holder = Holder("keeper", self._release, self._serve, self._busy.locked)
        self._ended = asyncio.Event()
        self._build: str | None = None

    async def run(self, first: Connection) -> None:
        try:
            with contextlib.closing(first):
                if (request := await first.receive()) is None:
                    return
                await self._serve(first, request)
            await self._ended.wait()
        finally:
            await self._end()

    async def _release(self) -> None:
        """End, unless a turn is using the kernels."""
        if not self._busy.locked():
            async with self._busy:
                await self._end()

    async def _end(self) -> None:
        signal.alarm(_SECONDS_TO_END)
        self._holder.withdraw()
        await self._kept.close()
        self._ended.set()

    async def _serve(self, connection: Connection, request: Json) -> None:
        arguments, caller = decode(request["arguments"]), _Caller(connection)
        if self._busy.locked():
            caller.show(Notice(file_door.WAITING.format(arguments["path"])))
        async with self._busy:
            if self._ended.is_set() or connection.has_ended():
                if self._build is None:
                    await self._end()
                return
            self._build = self._build or request["build"]
            if request["build"] != self._build:
                await self._end()
                connection.send({"unfit": True})
                return
            signal.alarm(0)
            is_listed = False
            try:
                with _as_caller(request):
                    connection.send({"begun": True})
                    reply = await caller.follow(self._ask(arguments, caller))
                    is_listed = self._announce()
            finally:
                if not is_listed:
                    await self._end()
            connection.send(reply)

    async def _ask(self, arguments: dict[str, Any], caller: "_Caller") -> Json:
        try:
            result = await file_door.ask(**arguments, show=caller.show, approve=caller.approve, kept=self._kept)
        except Error as error:
            return {"error": as_parts(error)}
        except OSError as error:
            return {"error": as_parts(refused_by_system(error))}
        except Exception:
            await self._kept.close()
            return {"fault": traceback.format_exc()}
        return {"result": encode(result)}

    def _announce(self) -> bool:
        """List this keeper in place of any other for its notebook. Return False if it is to keep nothing."""
        setup = self._kept.run.setup
        size = self._kept.size() + tree.memory_of([os.getpid()])
        if setup is None or setup.notebook is None or size > setup.settings.keep_memory:
            return False
        for other in holders.listed():
            if (other.kind, Path(other.notebook)) == ("keeper", setup.notebook) and other.pid != os.getpid():
                other.release(wait=False)
        signal.alarm(min(int(setup.settings.keep_time) + _SECONDS_TO_END, _LONGEST_ALARM))
        return self._holder.announce(setup.notebook, size, setup.settings)


@contextlib.contextmanager
def _as_caller(request: Json) -> Iterator[None]:
    """Take on a command's variables, folder and umask. An idle keeper holds no folder, which could not be unmounted."""
    own = dict(os.environ)
    os.umask(request["umask"])
    os.chdir(request["folder"])
    _set_environment(request["environment"])
    try:
        yield
    finally:
        _set_environment(own)
        os.chdir("/")


def _set_environment(variables: dict[str, str]) -> None:
    os.environ.clear()
    os.environ.update(variables)
    time.tzset()


class _Caller:
    """The command at the other end of a connection."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._numbers = itertools.count()
        self._decisions: dict[int, asyncio.Future[Decision | None]] = {}

    def show(self, event: Event) -> None:
        # A cell can nest an output too deeply. It is still in the notebook.
        with contextlib.suppress(RecursionError):
            self._connection.send({"event": encode(event)})

    async def approve(self, approval: Approval) -> Decision | None:
        number = next(self._numbers)
        decision: asyncio.Future[Decision | None] = asyncio.get_running_loop().create_future()
        self._decisions[number] = decision
        self._connection.send({"approval": encode(approval), "number": number})
        try:
            return await decision
        finally:
            del self._decisions[number]
            self._connection.send({"withdrawn": number})

    async def follow(self, work: Coroutine[Any, Any, Json]) -> Json:
        """Return the reply that `work` gives. Cancel it if the command asks for that, or has gone."""
        task = asyncio.create_task(work)
        listening = asyncio.create_task(self._listen(task))
        try:
            return await task
        except asyncio.CancelledError:
            return {"cancelled": True}
        finally:
            listening.cancel()
            await asyncio.wait([listening])

    async def _listen(self, task: asyncio.Task[Json]) -> None:
        while (message := await self._connection.receive()) is not None:
            if "cancel" in message:
                task.cancel()
            elif (decision := self._decisions.get(message["number"])) and not decision.done():
                decision.set_result(decode(message["decision"]))
        signal.alarm(_SECONDS_TO_END)
        task.cancel()
