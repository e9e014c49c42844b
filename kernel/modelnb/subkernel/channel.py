"""A ZMQ socket on the asyncio loop, with a callback for each message and no task in between."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from typing import cast

import zmq

from .wire import BadMessage, Codec, Message

_BATCH = 100
# A frame of this size is used where ZMQ has put it, without a copy.
_LARGE = 1_000_000
_EVENTS, _READABLE, _NOW, _MORE = int(zmq.EVENTS), int(zmq.POLLIN), int(zmq.NOBLOCK), int(zmq.SNDMORE)


class Channel:
    def __init__(
        self,
        socket: "zmq.Socket[bytes]",
        codec: Codec,
        receive: Callable[[Message], None],
        reject: Callable[[BadMessage], None],
    ) -> None:
        self._socket = socket
        self._codec = codec
        self._receive = receive
        self._reject = reject
        self._loop = asyncio.get_running_loop()
        self._descriptor = socket.fileno()
        self._loop.add_reader(self._descriptor, self.drain)
        self._loop.call_soon(self.drain)

    def send(self, message: Message, identities: Sequence[bytes] = ()) -> None:
        if self._socket.closed:
            return
        *frames, last = [*identities, *self._codec.encode(message)]
        # Again: the peer is gone, and its death is reported by other means.
        with contextlib.suppress(zmq.Again):
            for frame in frames:
                self._socket.send(frame, _NOW | _MORE, copy=False)
            self._socket.send(last, _NOW, copy=False)
        # ZMQ's descriptor is edge-triggered, and a send can swallow the edge of a waiting message.
        if self._waiting():
            self._loop.call_soon(self.drain)

    def drain(self) -> None:
        """Handle what has arrived. A flood is taken in batches, so that timers and signals get their turn."""
        try:
            for _ in range(_BATCH):
                if not self._waiting():
                    return
                try:
                    message = self._codec.decode(self._frames())
                except BadMessage as error:
                    self._reject(error)
                else:
                    self._receive(message)
        finally:
            if self._waiting():
                self._loop.call_soon(self.drain)

    def close(self, linger: int = 0) -> None:
        if not self._socket.closed:
            self._loop.remove_reader(self._descriptor)
            self._socket.close(linger)

    def _waiting(self) -> bool:
        return not self._socket.closed and bool(self._socket.get(_EVENTS) & _READABLE)  # type: ignore[operator]

    def _frames(self) -> list[bytes]:
        frames = []
        while True:
            frame = self._socket.recv(_NOW, copy=False)
            frames.append(frame.bytes if len(frame) < _LARGE else cast(bytes, frame.buffer))
            if not frame.more:
                return frames


async def readable(descriptor: int) -> None:
    """Wait until the descriptor can be read."""
    loop = asyncio.get_running_loop()
    ready = asyncio.Event()
    loop.add_reader(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)
