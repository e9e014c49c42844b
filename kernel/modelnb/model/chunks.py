"""Reading a chat completion, streamed or whole, without trusting its shape."""

import json
from dataclasses import dataclass
from typing import Any

from .items import Usage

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
