"""Replies on the shell channel that carry something to show."""

from collections.abc import Collection
from typing import Any

from .bundle import clean_bundle, clean_output


def clean_reply(msg_type: str, content: dict[str, Any], allowed: Collection[str] = ()) -> dict[str, Any]:
    """The content to send: `content` itself if it needs no change."""
    if "all" in allowed:
        return content
    # Front ends match a reply to its request by id, whatever type it claims, so the keys decide.
    kept = clean_output(content, allowed) if msg_type == "inspect_reply" or "data" in content else {**content}
    if "payload" in content:
        payloads = content["payload"] if isinstance(content["payload"], list) else []
        kept["payload"] = [clean for payload in payloads if (clean := _clean_payload(payload, allowed))]
    if "user_expressions" in content:
        results = content["user_expressions"] if isinstance(content["user_expressions"], dict) else {}
        kept["user_expressions"] = {
            name: clean_output(result, allowed) for name, result in results.items() if isinstance(result, dict)
        }
    return content if kept == content else kept


def _clean_payload(payload: object, allowed: Collection[str]) -> dict[str, Any] | None:
    """Each is built anew from its documented keys: some front ends know others, which run the text."""
    match payload:
        case {"source": "page", "data": data, **rest}:
            start = rest.get("start")
            page = {"source": "page", "data": clean_bundle(data, allowed)}
            return {**page, "start": start} if isinstance(start, int) else page
        case {"source": "set_next_input", "text": str(text), **rest}:
            return {"source": "set_next_input", "text": text, "replace": rest.get("replace") is True}
        case {"source": "ask_exit", **rest}:
            return {"source": "ask_exit", "keepkernel": rest.get("keepkernel") is True}
    return None
