"""The sockets to one guest. All that comes through is checked, masked and explained here, once."""

import asyncio
from collections.abc import Callable
from functools import partial

import zmq

from . import refusals
from .channel import Channel
from .launch import Launched
from .masking import Masker
from .shapes import well_formed
from .wire import SESSION, BadMessage, Codec, Message, TooLarge, new_message

# A front end shows a traceback's lines as they are; the mark lets the agent find ours again.
HINT_MARK = "modelnb: "


class Link:
    def __init__(self, launched: Launched, receive: Callable[[str, Message], None], ended: Callable[[], None]) -> None:
        self._launched = launched
        self._deliver = receive
        self._ended = ended
        self.masker = Masker(launched.workspace.secrets)
        codec = Codec(launched.key, header_only=True)
        self._channels = {
            name: Channel(_connect(name, address), codec, partial(self._receive, name), partial(self._reject, name))
            for name, address in launched.addresses.items()
        }
        self._loop = asyncio.get_running_loop()
        self._watched: int | None = launched.process.fileno()
        self._loop.add_reader(self._watched, self._process_ended)

    def send(self, channel: str, message: Message) -> None:
        if self._channels:
            self._channels[channel].send(message)

    def close(self) -> None:
        self._unwatch()
        for channel in self._channels.values():
            channel.close()
        # These form cycles, which would keep the process's descriptor open until the next full collection.
        self._channels, self._deliver, self._ended = {}, lambda channel, message: None, lambda: None

    def _unwatch(self) -> None:
        if self._watched is not None:
            self._loop.remove_reader(self._watched)
            self._watched = None

    def _process_ended(self) -> None:
        self._unwatch()
        for channel in self._channels.values():
            channel.drain()
        self._ended()

    def _receive(self, channel: str, message: Message) -> None:
        if not well_formed(channel, message):
            return
        if message.type == "error":
            hint = refusals.explain_error(message.content, self._launched.setup, self._launched.workspace)
            if hint:
                lines = [*message.content["traceback"], HINT_MARK + hint]
                message.content = {**message.content, "traceback": lines}
        for masked in self.masker.messages(message):
            self._deliver(channel, masked)

    def _reject(self, channel: str, error: BadMessage) -> None:
        if not isinstance(error, TooLarge):
            return
        if channel != "iopub":
            # Someone waits for this reply.
            content = {"status": "error", "ename": "MessageTooLarge", "evalue": str(error), "traceback": []}
            self._receive(channel, new_message(error.envelope.type, content, error.envelope.parent))
        else:
            note = {"name": "stderr", "text": f"{HINT_MARK}An output was dropped: {error}.\n"}
            self._deliver("iopub", new_message("stream", note, error.envelope.parent))


def _connect(channel: str, address: str) -> "zmq.Socket[bytes]":
    socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.SUB if channel == "iopub" else zmq.DEALER)
    if channel == "iopub":
        socket.subscribe(b"")
    else:
        # The kernel sends an input request to the identity that sent the cell.
        socket.identity = SESSION.encode()
        socket.sndhwm = 0
    socket.connect(address)
    return socket
