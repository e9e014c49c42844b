"""A call's progress notifications."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

_QUIET_SECONDS = 10
Send = Callable[[float, float | None, str], Awaitable[None]]


class Progress:
    """The protocol wants each number above the one before, also where the work has not moved on."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self._waiting: asyncio.Queue[tuple[float, float | None, str]] = asyncio.Queue()
        self._done, self._message = 0.0, "Starting."
        self._total: float | None = None

    def report(self, message: str, done: float = 0, total: float | None = None) -> None:
        self._done = max(done, round(self._done + 0.001, 3))
        self._total, self._message = total or self._total, message
        self._waiting.put_nowait((self._done, self._total and max(self._total, self._done), message))

    async def keep_sending(self) -> None:
        """Silence is filled, since a client may give up on a call that shows no sign of life."""
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_QUIET_SECONDS):
                    notification = await self._waiting.get()
                await self._send(*notification)
                self._waiting.task_done()
                continue
            self.report(self._message)

    async def sent(self) -> None:
        await self._waiting.join()
