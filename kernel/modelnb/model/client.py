"""A model that replies: one stream of items, across retries."""

import asyncio
import itertools
import threading
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import TYPE_CHECKING

from modelnb.config import Settings

from . import failures, retry
from .endpoint import Endpoint
from .items import Item, Message, Notice, Reply, Restart, Token, Usage

if TYPE_CHECKING:
    from .connection import Connection
    from .embedded.server import Server

MOST_CHARACTERS = 200_000


class Model:
    """Makes one reply at a time, on one event loop."""

    def __init__(self, endpoint: Endpoint, settings: Settings) -> None:
        self.endpoint = endpoint
        self.usage = Usage()
        self._timeout = settings.model_timeout
        self._connection: Connection | None = None
        self._server: Server | None = None
        self._preparing = threading.Lock()

    def prepare(self) -> None:
        """Do the slow imports ahead of the first reply. Any thread may call it; it makes no request."""
        with self._preparing:
            from .connection import Connection

            if not self._connection and not self.endpoint.embedded:
                self._connection = Connection(self.endpoint, self._timeout, {})

    async def reply(self, messages: Sequence[Message], *, prefill: str = "") -> AsyncGenerator[Item, None]:
        """Iterate under `contextlib.aclosing`, so that leaving the loop closes the request at once.

        A hosted server reports usage last: a stream that is closed early counts as a call with no tokens.
        Only the embedded model continues a `prefill`, and then the tokens and the reply begin with it.
        """
        for tries in itertools.count(1):
            started = False
            try:
                async with aclosing(self._try(messages, prefill if self.endpoint.embedded else "")) as items:
                    async for item in items:
                        started = started or isinstance(item, Token)
                        yield item
                return
            except failures.Failure as failure:
                wait, cause = retry.wait_after(failure, tries), failure.cause
            if started:
                yield Restart()
            yield Notice(f"{cause}. Trying again in {round(wait, 1):g} s.")
            await asyncio.sleep(wait)

    async def aclose(self) -> None:
        connection, self._connection = self._connection, None
        if self._server:
            await self._server.stop()
        if connection:
            await connection.aclose()

    async def _try(self, messages: Sequence[Message], prefill: str) -> AsyncGenerator[Item, None]:
        if self.endpoint.embedded and not (self._connection and self._server and self._server.running):
            async with aclosing(self._start_embedded()) as items:
                async for item in items:
                    yield item
        if not self._connection:
            await asyncio.to_thread(self.prepare)
        async with aclosing(self._request(messages, prefill)) as items:
            async for item in items:
                yield item

    async def _start_embedded(self) -> AsyncGenerator[Item, None]:
        from .embedded import server

        await self.aclose()
        self._server = server.Server(self.endpoint)
        async with aclosing(self._server.start()) as items:
            async for item in items:
                yield item
        await asyncio.to_thread(self.prepare)
        from .connection import Connection

        self._connection = Connection(self._server.endpoint, max(self._timeout, server.TIMEOUT), server.OPTIONS)

    async def _request(self, messages: Sequence[Message], prefill: str) -> AsyncGenerator[Item, None]:
        assert self._connection
        text, reason = "", None
        self.usage = before = self.usage + Usage(calls=1)
        turns = [*messages, Message("assistant", prefill)] if prefill else messages
        async with aclosing(self._connection.complete(turns)) as chunks:
            async for chunk in chunks:
                if chunk.usage:
                    self.usage = before + chunk.usage
                if chunk.error:
                    raise failures.reported(self.endpoint, chunk.error)
                if piece := (("" if text else prefill) + chunk.text)[: MOST_CHARACTERS - len(text)]:
                    text += piece
                    yield Token(piece)
                if len(text) >= MOST_CHARACTERS:
                    reason = "length"
                    break
                reason = chunk.finish_reason or reason
        if reason is None:
            raise failures.cut_short(self.endpoint)
        yield Reply(text, reason)
