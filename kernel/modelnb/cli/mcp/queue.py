"""Decides which requests may run at the same time."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path

from modelnb.sandbox import OUTPUTS

from .requests import ToolRequest

MOST_AT_ONCE = 4


@dataclass(frozen=True, eq=False)
class _Ticket:
    written: Path | None
    # Another request's code could swap a path under outputs/ for a link, after it was checked.
    alone: bool

    def excludes(self, other: "_Ticket") -> bool:
        return self.alone or other.alone or (self.written is not None and self.written == other.written)


class RequestQueue:
    """Requests that write to the same place run in the order in which they came."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._tickets: list[_Ticket] = []
        self._changed = asyncio.Event()

    def will_write(self, path: Path) -> bool:
        return any(each.written == self._root / path for each in self._tickets)

    @contextlib.asynccontextmanager
    async def turn_of(self, request: ToolRequest, on_wait: Callable[[], None]) -> AsyncIterator[None]:
        """Wait until `request` may run. Its paths must have been admitted."""
        places = ((self._root / each).relative_to(self._root) for each in request.paths())
        written = None if request.written is None else self._root / request.written
        ticket = _Ticket(written, any(OUTPUTS in place.parts for place in places))
        self._tickets.append(ticket)
        try:
            while self._must_wait(ticket):
                on_wait()
                await self._changed.wait()
            yield
        finally:
            self._tickets.remove(ticket)
            self._changed.set()
            self._changed = asyncio.Event()

    def _must_wait(self, ticket: _Ticket) -> bool:
        earlier = self._tickets[: self._tickets.index(ticket)]
        return len(earlier) >= MOST_AT_ONCE or any(map(ticket.excludes, earlier))
