"""A model that replies: one stream of items, across retries."""

import asyncio
import itertools
import threading
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import TYPE_CHECKING

from modelnb.config import Settings

from . import failures, retry
from .chunks import encodable
from .endpoint import Endpoint
from .items import Item, Message, Notice, Reply, Restart, Token, Usage

if TYPE_CHECKING:
    from .connection import Connection

MOST_CHARACTERS = 200_000


class Model:
    def __init__(self, endpoint: Endpoint, settings: Settings) -> None:
        self.endpoint = endpoint
        self.usage = Usage()
        self._timeout = settings.model_timeout
        self._connection: Connection | None = None
        self._preparing = threading.Lock()

    def prepare(self) -> None:
        """Do the slow imports ahead of the first reply. Any thread may call it; it makes no request."""
        self._connect()

    async def reply(self, messages: Sequence[Message], *, prefill: str = "") -> AsyncGenerator[Item, None]:
        """Iterate under `contextlib.aclosing`, so that leaving the loop closes the request at once.

        A hosted server reports usage last: a stream that is closed early counts as a call with no tokens.
        """
        for tries in itertools.count(1):
            started = False
            try:
                async with aclosing(self._try(messages)) as items:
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
        if connection:
            await connection.aclose()

    def _connect(self) -> "Connection":
        with self._preparing:
            from .connection import Connection

            self._connection = self._connection or Connection(self.endpoint, self._timeout)
            return self._connection

    async def _try(self, messages: Sequence[Message]) -> AsyncGenerator[Item, None]:
        connection = self._connection or await asyncio.to_thread(self._connect)
        turns = [{"role": message.role, "content": encodable(message.content)} for message in messages]
        text, reason, before = "", None, self.usage + Usage(calls=1)
        self.usage = before
        async with aclosing(connection.complete({"model": self.endpoint.name, "messages": turns})) as chunks:
            async for chunk in chunks:
                if chunk.usage:
                    self.usage = before + chunk.usage
                if chunk.error:
                    raise failures.reported(self.endpoint, chunk.error)
                if piece := chunk.text[: MOST_CHARACTERS - len(text)]:
                    text += piece
                    yield Token(piece)
                if len(text) >= MOST_CHARACTERS:
                    reason = "length"
                    break
                reason = chunk.finish_reason or reason
        if reason is None:
            raise failures.cut_short(self.endpoint)
        yield Reply(text, reason)
