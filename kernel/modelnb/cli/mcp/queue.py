"""Which calls may run at the same time."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path

from modelnb.sandbox import OUTPUTS

from .requests import ToolRequest

MOST_AT_ONCE = 4


@dataclass(frozen=True, eq=False)
class _Claim:
    written: Path | None
    # Another call's code could swap a path under outputs/ for a link, after it was checked.
    alone: bool

    def excludes(self, other: "_Claim") -> bool:
        return self.alone or other.alone or (self.written is not None and self.written == other.written)


class RequestQueue:
    """Calls that write to the same place run in the order in which they came."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._queue: list[_Claim] = []
        self._changed = asyncio.Event()

    def is_claimed(self, path: Path) -> bool:
        return any(each.written == self._root / path for each in self._queue)

    @contextlib.asynccontextmanager
    async def held(self, call: ToolRequest, on_wait: Callable[[], None]) -> AsyncIterator[None]:
        """The call's paths must have been admitted."""
        places = ((self._root / each).relative_to(self._root) for each in call.paths())
        written = None if call.written is None else self._root / call.written
        claim = _Claim(written, any(OUTPUTS in place.parts for place in places))
        self._queue.append(claim)
        try:
            while self._must_wait(claim):
                on_wait()
                await self._changed.wait()
            yield
        finally:
            self._queue.remove(claim)
            self._changed.set()
            self._changed = asyncio.Event()

    def _must_wait(self, claim: _Claim) -> bool:
        earlier = self._queue[: self._queue.index(claim)]
        return len(earlier) >= MOST_AT_ONCE or any(map(claim.excludes, earlier))
