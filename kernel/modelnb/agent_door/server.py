"""A notebook's background process. It carries out one command at a time, and ends when it is idle or holds nothing."""

import asyncio
import contextlib
import functools
import os
import signal
import socket
import time
from pathlib import Path

import filelock

from modelnb.config import load_settings
from modelnb.errors import Error, InputError, UnavailableError, as_parts, refused_by_system
from modelnb.files import digest, read_cached, stamp, write_cached
from modelnb.holders import Connection, Json
from modelnb.holding import Holder
from modelnb.sandbox.files.project import limit_projects_to

from . import places, replies
from .commands import Commands
from .jobs import Job

# Once it is to end, the process does so after this long even if it is stuck. The sandboxes end with it.
_SECONDS_TO_END = 60
_SAVED_SINCE = "The notebook was proved, but has been saved again since. `modelnb replay` checks it as it is."


def main(descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    # The command that started it may have been started with these ignored.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    connection = Connection(socket.socket(fileno=descriptor))
    if (request := connection.receive_blocking()) is None:
        return
    if request["root"]:
        limit_projects_to(Path(request["root"]))
    notebook = Path(request["notebook"])
    try:
        # The notebook's earlier process may still be saving.
        with filelock.FileLock(places.lock_of(notebook, "process"), timeout=_SECONDS_TO_END + 10):
            asyncio.run(Server(notebook, request).run(connection, request))
    except Error as error:
        connection.send({"error": as_parts(error)})
    except OSError as error:
        connection.send({"error": as_parts(refused_by_system(error))})


class Server:
    def __init__(self, notebook: Path, first: Json) -> None:
        self._notebook = notebook
        self._surroundings = first["surroundings"]
        self._settings = load_settings()
        self._commands = Commands(notebook, is_confined=bool(first["root"]))
        self._holder = Holder("agent", self._end, self._serve, self._is_busy)
        # The reply of a command that ended while nobody waited for it.
        self._unread = places.folder_of(notebook) / "unread.json"
        self._job: Job | None = None
        self._requests = 0
        self._left_at = time.time()
        self._ending = asyncio.Event()
        self._ended = asyncio.Event()

    async def run(self, connection: Connection, request: Json) -> None:
        if not self._announce():
            raise UnavailableError(
                "system", "The turn's process can't be listed. Check that the cache folder and TMPDIR can be written."
            )
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, self._begin_to_end)
        first = asyncio.create_task(self._serve(connection, request))
        first.add_done_callback(lambda _: connection.close())
        await self._ending.wait()
        try:
            if self._job is not None:
                self._job.cancel()
                await asyncio.wait([self._job.task])
            await self._commands.end()
        finally:
            self._ended.set()
            while self._requests:
                await asyncio.sleep(0.01)

    def _begin_to_end(self) -> None:
        if not self._ending.is_set():
            signal.alarm(_SECONDS_TO_END)
            self._holder.withdraw()
            self._ending.set()

    async def _end(self) -> None:
        self._begin_to_end()
        await self._ended.wait()

    def _is_busy(self) -> bool:
        """A command that waits for an approval which nobody comes to give is idle."""
        if self._requests:
            return True
        if self._job is None or self._job.task.done():
            return False
        return not self._job.waits_for_user or time.time() < self._left_at + self._settings.keep_time

    def _announce(self) -> bool:
        commands = self._commands
        return self._holder.announce(self._notebook, commands.size(), self._settings, is_open=commands.is_open)

    async def _serve(self, connection: Connection, request: Json) -> None:
        if self._ending.is_set():
            return
        self._requests += 1
        try:
            if request["command"] == "close":
                connection.send({"begun": True})
                await self._end()
                connection.send({"result": {"status": "closed", "notes": self._commands.take_notes()}})
            elif request["surroundings"] != self._surroundings:
                await self._make_way(connection)
            else:
                connection.send({"begun": True})
                await self._reply(connection, request)
        finally:
            self._requests -= 1
            self._left_at = time.time()
            self._rest()

    async def _make_way(self, connection: Connection) -> None:
        """End, so that a process with the caller's settings can take over."""
        if (job := self._job) is None or job.task.done():
            await self._end()
        else:
            error = InputError(
                "turn-busy",
                f"An earlier `{job.command}` is still running under other settings. Send this again once it has "
                "ended, or stop it with `close`.",
            )
            connection.send({"error": as_parts(error)})

    async def _reply(self, connection: Connection, request: Json) -> None:
        command = request["command"]
        key = digest([command, request["arguments"]])
        deadline = None if request["wait"] is None else asyncio.get_running_loop().time() + request["wait"]
        while (job := self._job) is not None and (job.has_callers or not job.task.done()):
            # Two undos are two commands, unless the first has lost its caller.
            if command == "wait" or (key == job.key and not (command == "undo" and job.has_callers)):
                return await self._follow(job, connection, request)
            if command == "undo" and job.command != "undo" and not job.task.done():
                job.cancel()
                return await self._follow(job, connection, request, as_undo=True)
            if not job.has_callers or not await job.a_caller_leaves(deadline):
                text = (
                    f"An earlier `{job.command}` is still running. Get its result with `wait`, or stop it with `undo`."
                )
                return connection.send({"error": as_parts(InputError("turn-busy", text))})
        if self._ending.is_set() or connection.has_ended():
            return None
        unread = self._take_unread()
        # The same `open` goes on with its turn in any case.
        if unread and (command == "wait" or (key == unread["key"] and command != "open")):
            return connection.send(unread["reply"])
        if command == "wait":
            error = InputError("usage", "No command is running, and each result has been given. Send the next one.")
            return connection.send({"error": as_parts(error)})
        notes = [replies.note_on_unread(unread["command"], unread["reply"])] if unread else []
        self._job = job = Job(key, command, functools.partial(self._work, request["arguments"], notes))
        job.task.add_done_callback(lambda _: self._rest())
        return await self._follow(job, connection, request)

    async def _work(self, arguments: Json, notes: list[str], job: Job) -> Json:
        reply = await self._commands.carry_out(job.command, arguments, notes, job.report, job.approve)
        if not job.has_callers:
            self._keep_unread(job, reply)
        return reply

    async def _follow(self, job: Job, connection: Connection, request: Json, *, as_undo: bool = False) -> None:
        reply = await job.follow(connection, request["wait"], can_approve=request["can_approve"])
        if reply is None:
            connection.send({"result": replies.running(job.command, self._notebook)})
        elif connection.has_ended():
            self._keep_unread(job, reply)
        else:
            self._unread.unlink(missing_ok=True)
            if self._requests == 1 and not self._commands.holds_kernels:
                # The caller's next command must not find a process that is about to end.
                self._begin_to_end()
            connection.send(replies.stopped(job.command, reply) if as_undo else reply)

    def _keep_unread(self, job: Job, reply: Json) -> None:
        unread = {"key": job.key, "command": job.command, "reply": reply, "surroundings": self._surroundings}
        write_cached(self._unread, unread | {"file": self._file_stamp()})

    def _file_stamp(self) -> list[int] | None:
        try:
            return list(stamp(self._notebook.stat()))
        except OSError:
            return None

    def _take_unread(self) -> Json | None:
        unread = read_cached(self._unread)
        if not isinstance(unread, dict):
            return None
        with contextlib.suppress(OSError):
            self._unread.unlink()
        if unread["surroundings"] != self._surroundings:
            # It may hold values that the present settings keep private.
            return unread | {"reply": replies.without_values(unread["command"], unread["reply"], self._notebook)}
        result = unread["reply"].get("result", {})
        if result.get("verdict") == "reproduced" and unread["file"] != self._file_stamp():
            result |= {"verdict": "unverified", "reason": _SAVED_SINCE}
        return unread

    def _rest(self) -> None:
        """Start the idle time anew, or end if there is nothing to keep."""
        if self._ending.is_set() or self._requests or (self._job is not None and not self._job.task.done()):
            return
        if not self._commands.holds_kernels or not self._announce():
            self._begin_to_end()
