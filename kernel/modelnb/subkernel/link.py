"""The sockets to one guest. Each message from it is checked, has its secrets masked and its errors explained."""

import asyncio
from collections.abc import Callable
from functools import partial

import zmq

from . import refusals
from .channel import Channel
from .launch import Launched
from .masking import Masker
from .wire import SESSION, BadMessage, Codec, Message, TooLarge, new_message

# A front end shows a traceback's lines as they are; the mark lets the agent find ours again.
HINT_MARK = "modelnb: "
# The fields that each kind of message must have, and those that any may have.
_BUNDLE: dict[str, type] = {"data": dict}
_COMM: dict[str, type] = {"comm_id": str}
_PUBLISHED: dict[str, dict[str, type]] = {
    "status": {"execution_state": str},
    "execute_input": {"code": str, "execution_count": int},
    "stream": {"name": str, "text": str},
    "display_data": _BUNDLE,
    "update_display_data": _BUNDLE,
    "execute_result": _BUNDLE,
    "error": {"ename": str, "evalue": str, "traceback": list},
    "clear_output": {},
    "comm_open": {**_COMM, "target_name": str},
    "comm_msg": _COMM,
    "comm_close": _COMM,
}
_OPTIONAL = {"metadata": dict, "transient": dict, "execution_count": int, "data": dict}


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
        if not _is_well_formed(channel, message):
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


def _is_well_formed(channel: str, message: Message) -> bool:
    """Return whether a message from the guest has the fields and types that the rest of our code relies on."""
    content = message.content
    if not all(isinstance(content.get(key), kind | None) for key, kind in _OPTIONAL.items()):
        return False
    if channel == "stdin":
        return message.type == "input_request" and isinstance(content.get("prompt"), str)
    if channel != "iopub":
        return message.type.endswith("_reply")
    required = _PUBLISHED.get(message.type)
    if required is None or not all(isinstance(content.get(key), kind) for key, kind in required.items()):
        return False
    if message.type == "error":
        return all(isinstance(line, str) for line in content["traceback"])
    return message.type != "stream" or content["name"] in ("stdout", "stderr")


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
