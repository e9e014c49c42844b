"""Reading a chat completion's chunks without trusting their shape, and putting a bounded reply together from them."""

import json
from dataclasses import dataclass, replace
from typing import Any

from .items import Reply, ToolCall, Usage

MOST_CHARACTERS = 200_000
MOST_CALLS = 32
_LONGEST_NAME = 2000


@dataclass(frozen=True)
class CallPiece:
    """One streamed piece of a tool call."""

    index: int | None
    id: str
    name: str
    arguments: str


@dataclass(frozen=True)
class Chunk:
    text: str
    finish_reason: str | None
    # The total for the request so far, never an increment.
    usage: Usage | None
    error: object
    calls: tuple[CallPiece, ...]


def read_chunk(data: object) -> Chunk:
    body = _table(data)
    choices = body.get("choices")
    choice = _table(choices[0] if isinstance(choices, list) and choices else None)
    message = _table(choice.get("delta") or choice.get("message"))
    calls = message.get("tool_calls")
    reason = choice.get("finish_reason")
    return Chunk(
        _text(message.get("content")),
        reason if reason and isinstance(reason, str) else None,
        _usage(_table(body.get("usage"))) or _timings(_table(body.get("timings"))),
        body.get("error") or choice.get("error") or ("the reply failed" if reason == "error" else None),
        tuple(_call_piece(_table(call)) for call in calls) if isinstance(calls, list) else (),
    )


def encodable(text: str) -> str:
    """Replace any half of a surrogate pair, which JSON can carry but no file, terminal or request can."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _text(content: object) -> str:
    if isinstance(content, list):
        parts = [part.get("text") for part in map(_table, content) if part.get("type") == "text"]
        content = "".join(part for part in parts if isinstance(part, str))
    return encodable(content) if isinstance(content, str) else ""


def _call_piece(call: dict[str, Any]) -> CallPiece:
    index, function = call.get("index"), _table(call.get("function"))
    arguments = "" if function.get("arguments") is None else function["arguments"]
    return CallPiece(
        index if type(index) is int else None,
        _text(call.get("id"))[:_LONGEST_NAME],
        _text(function.get("name"))[:_LONGEST_NAME],
        # Some servers send an object in place of its JSON.
        arguments if isinstance(arguments, str) else json.dumps(arguments),
    )


def _usage(usage: dict[str, Any]) -> Usage | None:
    prompt, completion = _count(usage, "prompt_tokens"), _count(usage, "completion_tokens")
    total = max(_count(usage, "total_tokens"), prompt + completion)
    return Usage(prompt, completion, total) if total else None


def _timings(timings: dict[str, Any]) -> Usage | None:
    """Read llama.cpp's counts. They come with every chunk, so a stream that is closed early is counted too."""
    prompt = _count(timings, "prompt_n") + _count(timings, "cache_n")
    return _usage({"prompt_tokens": prompt, "completion_tokens": timings.get("predicted_n")})


def _count(table: dict[str, Any], key: str) -> int:
    value = table.get(key)
    return value if type(value) is int and 0 <= value < 2**40 else 0


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


class Draft:
    """A reply so far. `reason` is its finish_reason, and `full` says that it has reached a limit."""

    def __init__(self, prefill: str) -> None:
        self.text = ""
        self.reason: str | None = None
        self.full = False
        self.usage = Usage()
        self._prefill = prefill
        self._room = MOST_CHARACTERS
        self._calls: list[ToolCall] = []
        self._places: dict[int | None, int] = {}

    def add(self, chunk: Chunk) -> str:
        """Add a chunk, and return the new text."""
        piece = self._fitting(("" if self.text else self._prefill) + chunk.text)
        self.text += piece
        for each in chunk.calls:
            self._add_to_call(each)
        self.reason = "length" if self.full else chunk.finish_reason or self.reason
        return piece

    def reply(self) -> Reply:
        """Return the reply so far. A call without an id is given one, since its result must name it."""
        calls = (
            ToolCall(call.id or f"call_{number}", call.name, encodable(call.arguments))
            for number, call in enumerate(self._calls)
        )
        return Reply(self.text, self.reason or "", tuple(call for call in calls if call.name))

    def _add_to_call(self, piece: CallPiece) -> None:
        if self._starts_a_call(piece):
            if len(self._calls) >= MOST_CALLS:
                self.full = True
                return
            self._places[piece.index] = len(self._calls)
            self._calls.append(ToolCall("", "", ""))
        call = self._calls[place := self._places[piece.index]]
        arguments = call.arguments + self._fitting(piece.arguments)
        self._calls[place] = replace(call, id=call.id or piece.id, name=call.name or piece.name, arguments=arguments)

    def _starts_a_call(self, piece: CallPiece) -> bool:
        """Return whether this piece begins a new call. Some servers leave the index out, or give all the same one."""
        if piece.index not in self._places:
            return True
        known = self._calls[self._places[piece.index]]
        if piece.id and known.id:
            return bool(piece.name) and piece.id != known.id
        return piece.index is None and bool(piece.name and known.name)

    def _fitting(self, text: str) -> str:
        """Return as much of `text` as there is room for, and use that room up."""
        text = text[: self._room]
        self._room -= len(text)
        self.full = self.full or not self._room
        return text
