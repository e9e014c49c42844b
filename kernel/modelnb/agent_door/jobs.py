"""A command that is being carried out. It goes on when its caller has gone, and another caller can join it."""

import asyncio
import itertools
from collections.abc import Callable, Coroutine
from dataclasses import asdict
from typing import Any

from modelnb.holders import Connection, Json
from modelnb.turn.events import MAX_REMARK_CHARACTERS, Approval, Decision


class Job:
    """`work` gets the job, and returns the reply. `key` is the same for the same command."""

    def __init__(self, key: str, command: str, work: Callable[["Job"], Coroutine[Any, Any, Json]]) -> None:
        self.key = key
        self.command = command
        self.has_approver = False
        # With whether each can ask the user.
        self._callers: dict[Connection, bool] = {}
        self._left = asyncio.Event()
        self._numbers = itertools.count()
        self._approvals: dict[int, tuple[Approval, asyncio.Future[Decision | None]]] = {}
        self._is_cancelled = False
        self.task = asyncio.create_task(work(self))

    @property
    def has_callers(self) -> bool:
        return bool(self._callers)

    @property
    def waits_for_user(self) -> bool:
        return bool(self._approvals)

    def cancel(self) -> None:
        # A second time would interrupt the undoing.
        if not self._is_cancelled:
            self._is_cancelled = True
            # A task that has not started would end without its reply.
            asyncio.get_running_loop().call_soon(self.task.cancel)

    def report(self, text: str) -> None:
        for connection in list(self._callers):
            connection.send({"progress": text})

    async def approve(self, approval: Approval) -> Decision | None:
        """Ask through the callers. If the one that could ask has gone, wait for the next."""
        if not self.has_approver:
            return None
        number = next(self._numbers)
        decision: asyncio.Future[Decision | None] = asyncio.get_running_loop().create_future()
        self._approvals[number] = approval, decision
        for connection in [each for each, can_approve in self._callers.items() if can_approve]:
            connection.send({"approval": asdict(approval), "number": number})
        try:
            return await decision
        finally:
            del self._approvals[number]

    async def follow(self, connection: Connection, seconds: float | None, *, can_approve: bool) -> Json | None:
        """Return the reply, or None if the time is over or the caller has gone before it."""
        self._callers[connection] = can_approve
        self.has_approver = any(self._callers.values())
        # An undo that stops the command must not be asked to approve it.
        pending = {} if self._is_cancelled else self._approvals
        for number, (approval, _) in pending.items():
            if can_approve:
                connection.send({"approval": asdict(approval), "number": number})
            elif not self.has_approver:
                self._decide(number, None)
        listening = asyncio.create_task(self._listen(connection))
        try:
            await asyncio.wait([self.task, listening], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        finally:
            listening.cancel()
            await asyncio.wait([listening])
            del self._callers[connection]
            self._left.set()
            self._left = asyncio.Event()
        return self.task.result() if self.task.done() else None

    async def a_caller_leaves(self, deadline: float | None) -> bool:
        """Wait for that. Return False if the event loop's clock reaches `deadline` first."""
        try:
            async with asyncio.timeout_at(deadline):
                return await self._left.wait()
        except TimeoutError:
            return False

    async def _listen(self, connection: Connection) -> None:
        while (message := await connection.receive()) is not None:
            if "cancel" in message:
                self.cancel()
            elif self._callers[connection]:
                self._decide(message["number"], message["decision"])

    def _decide(self, number: int, given: Json | None) -> None:
        if number not in self._approvals or (future := self._approvals[number][1]).done():
            return
        if given is None:
            future.set_result(None)
        else:
            remark = str(given.get("remark") or "")[:MAX_REMARK_CHARACTERS]
            future.set_result(Decision(given["run"] is True, given.get("code"), remark))
