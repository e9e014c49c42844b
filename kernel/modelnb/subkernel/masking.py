"""Replacing granted secrets by their names in all that leaves the subkernel.

This keeps a value from reaching notebooks and prompts by accident; code that encodes it first is not stopped.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from modelnb.tools.secrets import spellings

from .wire import Message, new_message

# A shorter value, such as "1", would blot out ordinary text.
MIN_LENGTH = 4
# Descriptions of variables cut a value at these lengths.
_CUT_AT = (40, 199, 300)
_PROTOCOL = frozenset({"status", "comm_id", "execution_state"})
_IMAGES = frozenset({"image/png", "image/jpeg", "image/gif"})


class Masker:
    def __init__(self, secrets: Mapping[str, str]) -> None:
        self._masks = {
            spelling: f"[masked {name}]"
            for name, value in secrets.items()
            if len(value) >= MIN_LENGTH
            for spelling in (*spellings(value), *(value[:length] for length in _CUT_AT))
        }
        self._pattern = re.compile("|".join(map(re.escape, sorted(self._masks, key=len, reverse=True))))
        self._held: Message | None = None

    def text(self, text: str) -> str:
        return self._pattern.sub(lambda match: self._masks[match[0]], text) if self._masks else text

    def messages(self, message: Message) -> Iterator[Message]:
        """Yield the masked messages. A stream's tail that could start a secret is held until the rest has come."""
        if not self._masks:
            yield message
        elif message.type == "stream":
            yield from self._stream(message)
        else:
            if message.type == "status" and self._held and self._held.parent_id == message.parent_id:
                yield from self._release()
            content = message.content
            message.content = {key: each if key in _PROTOCOL else self._value(each) for key, each in content.items()}
            yield message

    def _stream(self, message: Message) -> Iterator[Message]:
        held, name, text = self._held, message.content["name"], message.content["text"]
        if held and held.content["name"] == name and held.parent_id == message.parent_id:
            self._held, text = None, held.content["text"] + text
        yield from self._release()
        text = self.text(text)
        cut = self._start_of_secret(text)
        if cut < len(text):
            self._held = new_message("stream", {"name": name, "text": text[cut:]}, message.parent)
        if cut:
            message.content = {"name": name, "text": text[:cut]}
            yield message

    def _release(self) -> Iterator[Message]:
        held, self._held = self._held, None
        if held:
            yield held

    def _start_of_secret(self, text: str) -> int:
        for start in range(max(0, len(text) - max(map(len, self._masks))), len(text)):
            if any(secret.startswith(text[start:]) for secret in self._masks):
                return start
        return len(text)

    def _value(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list):
            return [self._value(item) for item in value]
        if isinstance(value, dict):
            return {key: item if key in _IMAGES else self._value(item) for key, item in value.items()}
        return value
