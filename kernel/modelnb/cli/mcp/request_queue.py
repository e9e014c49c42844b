"""Decides which requests run at once, and in what order the others follow."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path

from .folder import Folder
from .requests import ToolRequest, TurnRequest

MOST_WORKERS = 4


@dataclass(frozen=True, eq=False)
class _Ticket:
    written: Path | None
    # Another request's code could swap a path under outputs/ for a link, after it was checked.
    alone: bool
    has_worker: bool

    def excludes(self, other: "_Ticket") -> bool:
        if self.alone or other.alone:
            return True
        # A worker may be waiting for the notebook's lock, which a turn holds until its next request.
        return self.has_worker == other.has_worker and self.written is not None and self.written == other.written


class RequestQueue:
    """Requests that write to the same place run in the order in which they came."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._root = folder.root
        self._tickets: list[_Ticket] = []
        self._changed = asyncio.Event()

    def will_write(self, path: Path) -> bool:
        return any(each.written == self._root / path for each in self._tickets)

    @contextlib.asynccontextmanager
    async def turn_of(self, request: ToolRequest, on_wait: Callable[[], None]) -> AsyncIterator[bool]:
        """Wait until `request` may run, and give whether it runs alone. Its paths must have been admitted."""
        alone = any(map(self._folder.is_under_outputs, request.paths()))
        written = None if request.written is None else self._root / request.written
        ticket = _Ticket(written, alone, has_worker=not isinstance(request, TurnRequest))
        self._tickets.append(ticket)
        try:
            while self._must_wait(ticket):
                on_wait()
                await self._changed.wait()
            yield alone
        finally:
            self._tickets.remove(ticket)
            self._changed.set()
            self._changed = asyncio.Event()

    def _must_wait(self, ticket: _Ticket) -> bool:
        earlier = self._tickets[: self._tickets.index(ticket)]
        if ticket.has_worker and sum(each.has_worker for each in earlier) >= MOST_WORKERS:
            return True
        return any(map(ticket.excludes, earlier))
