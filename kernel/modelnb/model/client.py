"""A model that replies: one stream of items, across retries."""

import asyncio
import itertools
import threading
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import TYPE_CHECKING

from modelnb.config import Settings
from modelnb.trace import Trace

from . import failures, retry
from .cache import ReplyCache
from .call import Call
from .draft import Draft
from .endpoint import Endpoint
from .items import Item, Message, Notice, Options, Restart, Token, Usage
from .request import Body, body_of, prefill_of

if TYPE_CHECKING:
    from .connection import Connection
    from .embedded.server import Server

_PLAIN = Options()


class Model:
    """Makes one reply at a time, on one event loop."""

    def __init__(self, endpoint: Endpoint, settings: Settings) -> None:
        self.endpoint = endpoint
        self.usage = Usage()
        self._made_with = _own(settings)
        self._timeout = settings.model_timeout
        self._cache = ReplyCache(endpoint, settings)
        self._connection: Connection | None = None
        self._server: Server | None = None
        self._preparing = threading.Lock()

    def suits(self, endpoint: Endpoint, settings: Settings) -> bool:
        return (endpoint, _own(settings)) == (self.endpoint, self._made_with)

    def prepare(self) -> None:
        """Do the slow imports ahead of the first reply. Any thread may call it; it makes no request."""
        with self._preparing:
            from .connection import Connection

            if not self._connection and not self.endpoint.embedded:
                self._connection = Connection(self.endpoint, self._timeout)

    async def reply(
        self, messages: Sequence[Message], options: Options = _PLAIN, trace: Trace | None = None
    ) -> AsyncGenerator[Item, None]:
        """Iterate under `contextlib.aclosing`, so that leaving the loop closes the request at once.

        A hosted server reports usage last: a stream that is closed early counts as a call with no tokens.
        Only the embedded model continues a `prefill`, and then the tokens and the reply begin with it.
        """
        for note in trace.take_notes() if trace else ():
            yield Notice(note)
        body = body_of(self.endpoint, messages, options)
        if not options.fresh and (reply := self._cache.get(body, options.variant)):
            Call(self.endpoint, options, trace).record(body, reply)
            yield Token(reply.text)
            yield reply
            return
        for tries in itertools.count(1):
            started = False
            try:
                async with aclosing(self._try(body, options, trace)) as items:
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

    async def _try(self, body: Body, options: Options, trace: Trace | None) -> AsyncGenerator[Item, None]:
        if self.endpoint.embedded and not (self._connection and self._server and self._server.running):
            async with aclosing(self._start_embedded()) as items:
                async for item in items:
                    yield item
        if not self._connection:
            await asyncio.to_thread(self.prepare)
        async with aclosing(self._request(body, options, trace)) as items:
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

        self._connection = Connection(self._server.endpoint, max(self._timeout, server.TIMEOUT))

    async def _request(self, body: Body, options: Options, trace: Trace | None) -> AsyncGenerator[Item, None]:
        connection = self._connection
        assert connection
        draft, call = Draft(prefill_of(self.endpoint, options)), Call(self.endpoint, options, trace)
        self.usage = before = self.usage + Usage(calls=1)
        try:
            async with aclosing(connection.complete(body)) as chunks:
                async for chunk in chunks:
                    call.usage = chunk.usage or call.usage
                    self.usage = before + call.usage
                    if chunk.error:
                        raise failures.reported(self.endpoint, chunk.error)
                    if piece := draft.add(chunk):
                        yield Token(piece)
                    if draft.full:
                        break
            if draft.reason is None:
                raise failures.cut_short(self.endpoint)
        except BaseException as error:
            call.record(connection.sent, draft.reply(), error)
            raise
        # Before the last item, at which a reader may leave.
        call.record(connection.sent, reply := draft.reply())
        self._cache.put(body, options.variant, reply, prefill_of(self.endpoint, options))
        yield reply


def _own(settings: Settings) -> object:
    return settings.model_timeout, settings.reply_cache, settings.cache_size
