"""Jupyter's wire format, on bare hmac and json.

We measured jupyter_client's Session at three times as long to relay a message (100 against 31 microseconds), and at 90
ms to import at each start.
"""

import hmac
import itertools
import json
import os
from collections import OrderedDict
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

MAX_MESSAGE_BYTES = 256_000_000
_DELIMITER = b"<IDS|MSG>"
_REMEMBERED_SIGNATURES = 1000
_numbers = itertools.count()

Json = dict[str, Any]
SESSION = os.urandom(16).hex()


class BadMessage(ValueError):
    """Malformed, or not signed with the key."""


class Message:
    __slots__ = ("_content", "_packed", "buffers", "header", "identities", "metadata", "parent")

    def __init__(
        self,
        header: Json,
        parent: Json,
        content: Json,
        metadata: Json | None = None,
        buffers: Sequence[bytes] = (),
        identities: Sequence[bytes] = (),
    ) -> None:
        self.header = header
        self.parent = parent
        self.metadata = metadata or {}
        self.buffers = buffers
        self.identities = identities
        self._content = content
        self._packed: bytes | None = None

    @property
    def type(self) -> str:
        return self.header["msg_type"]  # type: ignore[no-any-return]

    @property
    def id(self) -> str:
        return self.header["msg_id"]  # type: ignore[no-any-return]

    @property
    def parent_id(self) -> str:
        return self.parent.get("msg_id", "")  # type: ignore[no-any-return]

    @property
    def content(self) -> Json:
        """The content. Assign to it, never change it in place: unchanged content is sent on as it came."""
        return self._content

    @content.setter
    def content(self, content: Json) -> None:
        if content is not self._content:
            self._content, self._packed = content, None

    @property
    def size(self) -> int:
        return len(self.packed_content()) + sum(map(len, self.buffers))

    def packed_content(self) -> bytes:
        if self._packed is None:
            self._packed = _pack(self._content)
        return self._packed


def new_message(type: str, content: Json, parent: Json | None = None) -> Message:
    header = {
        "msg_id": f"{SESSION}_{next(_numbers)}",
        "msg_type": type,
        "session": SESSION,
        "username": "modelnb",
        "date": datetime.now(UTC).isoformat().replace("+00:00", "Z"),
        "version": "5.3",
    }
    return Message(header, parent or {}, content)


class Codec:
    """Signs and checks messages. Towards the guest, which holds the key anyway, only the header is signed."""

    def __init__(self, key: bytes, algorithm: str = "sha256", *, header_only: bool = False) -> None:
        self._mac = hmac.new(key, digestmod=algorithm) if key else None
        self._signed_parts = 1 if header_only else 4
        self._seen: OrderedDict[bytes, None] | None = OrderedDict() if key and not header_only else None

    def encode(self, message: Message) -> list[bytes]:
        parts = [_pack(message.header), _pack(message.parent), _pack(message.metadata)]
        parts.append(message.packed_content())
        return [_DELIMITER, self._sign(parts), *parts, *message.buffers]

    def decode(self, frames: list[bytes]) -> Message:
        try:
            start = frames.index(_DELIMITER)
            signature, parts = frames[start + 1], frames[start + 2 : start + 6]
            if self._mac is not None and not hmac.compare_digest(signature, self._sign(parts)):
                raise BadMessage("its signature is wrong")
            self._refuse_replay(signature)
            if sum(map(len, frames)) > MAX_MESSAGE_BYTES:
                raise TooLarge(_envelope(parts[:2], frames[:start]))
            message = _envelope(parts[:2], frames[:start])
            message.metadata, message.content = _unpack(parts[2]), _unpack(parts[3])
        except BadMessage:
            raise
        except (ValueError, IndexError, RecursionError) as error:
            raise BadMessage(f"it is malformed ({type(error).__name__})") from None
        message.buffers, message._packed = frames[start + 6 :], parts[3]
        return message

    def _refuse_replay(self, signature: bytes) -> None:
        if self._seen is not None:
            if signature in self._seen:
                raise BadMessage("it has been received before")
            self._seen[signature] = None
            if len(self._seen) > _REMEMBERED_SIGNATURES:
                self._seen.popitem(last=False)

    def _sign(self, parts: Sequence[bytes]) -> bytes:
        if self._mac is None:
            return b""
        mac = self._mac.copy()
        for part in parts[: self._signed_parts]:
            mac.update(part)
        return mac.hexdigest().encode()


class TooLarge(BadMessage):
    """A message was too large. `envelope` has its headers, so that its sender or its cell can be told."""

    def __init__(self, envelope: Message) -> None:
        super().__init__(f"it is larger than {MAX_MESSAGE_BYTES // 10**6} MB")
        self.envelope = envelope


def _envelope(parts: Sequence[bytes], identities: Sequence[bytes]) -> Message:
    header, parent = map(_unpack, parts)
    names = (header.get("msg_id"), header.get("msg_type"), parent.get("msg_id", ""), header.get("subshell_id") or "")
    if not all(isinstance(name, str) for name in names):
        raise BadMessage("its header has a bad id or type")
    return Message(header, parent, {}, identities=identities)


_encode = json.JSONEncoder(separators=(",", ":")).encode


def _pack(value: Json) -> bytes:
    return _encode(value).encode() if value else b"{}"


def _unpack(part: bytes) -> Json:
    if part == b"{}":
        return {}
    value = json.loads(str(part, "utf-8", "replace"))
    if not isinstance(value, dict):
        raise ValueError("not an object")
    return value
