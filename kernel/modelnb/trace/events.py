"""Writes and reads events as JSON lines. A message or tool is written once, and later requests give its number."""

import json
from collections.abc import Collection, Iterable, Iterator
from typing import Any

Event = dict[str, Any]
_SHARED = ("messages", "tools")


class Packer:
    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def line(self, event: Event) -> bytes:
        if event["kind"] == "call" and (request := event.get("request")):
            shared = {key: [self._once(part) for part in request[key]] for key in _SHARED if key in request}
            event = event | {"request": request | shared}
        return json.dumps(event, default=str).encode() + b"\n"

    def _once(self, part: object) -> object:
        text = json.dumps(part, default=str)
        if text in self._numbers:
            return self._numbers[text]
        self._numbers[text] = len(self._numbers)
        return part


def unpack(lines: Iterable[bytes]) -> Iterator[Event]:
    """Yield events up to a damaged line, such as a crash leaves: later numbers could name the wrong message."""
    parts: list[object] = []
    for line in lines:
        try:
            yield _event(json.loads(line), parts)
        except (ValueError, LookupError, TypeError):
            return


def _event(event: Event, parts: list[object]) -> Event:
    if not (isinstance(event["outcome"], str) and isinstance(event["seconds"], int | float)):
        raise TypeError("not an event")
    if event["kind"] == "call" and (request := event.get("request")):
        request |= {key: [_part(each, parts) for each in request[key]] for key in _SHARED if key in request}
    return event


def _part(stored: object, parts: list[object]) -> object:
    if isinstance(stored, int):
        return parts[stored]
    parts.append(stored)
    return stored


def masked(value: Any, secrets: Collection[str]) -> Any:
    if isinstance(value, dict):
        return {key: masked(each, secrets) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [masked(each, secrets) for each in value]
    if isinstance(value, str):
        for secret in secrets:
            value = value.replace(secret, "***")
    return value
