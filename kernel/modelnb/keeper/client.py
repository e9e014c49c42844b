"""Asks a question through the notebook's keeper. This imports little, so that the keeper can start early."""

import asyncio
import contextlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from modelnb import __version__, holders
from modelnb.config import Settings
from modelnb.errors import UnavailableError, from_parts
from modelnb.events import Notice
from modelnb.files import digest
from modelnb.holders import Connection, Json

from .values import decode, encode

if TYPE_CHECKING:
    from modelnb.ask_result import AskResult
    from modelnb.file_door import Approve, Show

# What Python needs to start. Keys come with each request, so that they don't stay with the process.
_AT_START = ("PYTHON", "LD_LIBRARY_PATH", "LANG", "LC_", "HOME", "XDG_", "TMPDIR")
# A keeper that is running says at once that it has begun, or that it is busy.
_SECONDS_TO_ANSWER = 10.0


class Question:
    """A question that is on its way. Where no keeper can be had, `result` answers it in this process."""

    def __init__(
        self,
        text: str,
        data: Sequence[Path],
        path: Path | None,
        settings: Settings,
        *,
        install: Sequence[str] = (),
        fresh: bool = False,
    ) -> None:
        self._arguments: dict[str, Any] = {"question": text, "data": list(data), "path": path, "settings": settings}
        self._arguments |= {"install": list(install), "fresh": fresh}
        self._connection: Connection | None = None
        self._has_started = False
        self._may_start = settings.proof != "never"
        # Such a path, as /dev/stdin is, leads elsewhere in another process.
        is_personal = any(os.path.abspath(each).startswith(("/dev/", "/proc/")) for each in data)
        if settings.keep_kernels and sys.platform == "linux" and not is_personal:
            with contextlib.suppress(OSError):
                self._request = {"do": "ask", "arguments": encode(self._arguments), **_surroundings()}
                self._connection = (path and holders.reach("keeper", path, self._request)) or self._start()

    async def result(self, show: "Show" = lambda event: None, approve: "Approve | None" = None) -> "AskResult":
        """Do as `file_door.ask` does."""
        from modelnb import file_door

        while (connection := self._connection) is not None:
            with contextlib.closing(connection):
                if not self._has_started and not await _answers(connection):
                    show(Notice("The earlier cells run again, since the process that keeps them does not answer."))
                elif (result := await _Conversation(connection, show, approve).follow()) is not None:
                    return result
            self._connection = self._start()
        return await file_door.ask(**self._arguments, show=show, approve=approve)

    def _start(self) -> Connection | None:
        """Start a keeper, once."""
        if self._has_started or not self._may_start:
            return None
        self._has_started = True
        environment = {name: value for name, value in os.environ.items() if name.startswith(_AT_START)}
        return holders.start(__package__, environment, self._request)


async def _answers(connection: Connection) -> bool:
    try:
        await asyncio.wait_for(connection.readable(), _SECONDS_TO_ANSWER)
    except TimeoutError:
        return False
    return True


def _surroundings() -> Json:
    """Return what a keeper takes over for a request, and as `build`, a digest of what it can't take over."""
    package = Path(holders.__file__).parent
    newest = max(each.stat().st_ctime_ns for each in package.rglob("*.py"))
    places = [os.readlink(f"/proc/self/ns/{name}") for name in ("mnt", "net", "user")]
    rights = [os.getgid(), os.getgroups(), sorted(os.sched_getaffinity(0))]
    status = Path("/proc/self/status").read_text(errors="replace")
    return {
        "build": digest([__version__, sys.executable, str(package), newest, places, rights]),
        "environment": dict(os.environ),
        "folder": os.getcwd(),
        "umask": int(status.partition("\nUmask:")[2].partition("\n")[0] or "22", 8),
    }


class _Conversation:
    """Passes on one request's events, approvals and cancellation."""

    def __init__(self, connection: Connection, show: "Show", approve: "Approve | None") -> None:
        self._connection = connection
        self._show = show
        self._approve = approve
        self._approvals: dict[int, asyncio.Task[None]] = {}
        self._has_begun = False
        # What `approve` has raised. It is raised again once the keeper has saved the work.
        self._failure: Exception | None = None

    async def follow(self) -> "AskResult | None":
        """Return the result, or None if the keeper has gone before it began."""
        try:
            while (message := await self._receive()) is not None:
                if self._failure is not None and message.keys() & {"result", "error"}:
                    raise self._failure
                if "result" in message:
                    result: AskResult = decode(message["result"])
                    return result
                self._handle(message)
        finally:
            for task in self._approvals.values():
                task.cancel()
        if self._has_begun:
            raise UnavailableError(
                "keeper-ended",
                "The background process that ran the turn has ended. The finished steps are saved. Ask again.",
            )
        return None

    async def _receive(self) -> Json | None:
        try:
            return await self._connection.receive()
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if not self._has_begun or task is None:
                raise
            task.uncancel()
            self._connection.send({"cancel": True})
            return await self._connection.receive()

    def _handle(self, message: Json) -> None:
        match message:
            case {"begun": True}:
                self._has_begun = True
            case {"event": event}:
                self._show(decode(event))
            case {"unfit": True}:
                self._show(Notice("The earlier cells run again, since modelnb or its surroundings have changed."))
            case {"approval": approval, "number": number}:
                self._approvals[number] = asyncio.create_task(self._decide(approval, number))
            case {"withdrawn": number}:
                self._approvals.pop(number).cancel()
            case {"cancelled": True}:
                raise asyncio.CancelledError
            case {"error": parts}:
                raise from_parts(parts)
            case {"fault": trace}:
                raise RuntimeError(f"The turn failed in its background process:\n{trace}")

    async def _decide(self, approval: object, number: int) -> None:
        try:
            decision = await self._approve(decode(approval)) if self._approve else None
        except Exception as error:
            self._failure = error
            self._connection.send({"cancel": True})
        else:
            self._connection.send({"decision": encode(decision), "number": number})
