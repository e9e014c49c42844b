"""Shortening and rewriting text for messages, pages and prompts."""

from collections.abc import Callable, Sequence
from typing import Any


def clip(text: str, limit: int) -> str:
    """Return at most `limit` characters: the start of `text`, with `…` in place of the rest."""
    if len(text) <= limit:
        return text
    return text[: limit - 1] + "…"


def clip_middle(text: str, limit: int) -> str:
    """Keep `limit` characters of the start and the end, where headings, totals and errors are, and say what is cut."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[… {len(text) - limit:,} characters left out …]\n{text[-(limit // 2) :]}"


def list_first(items: Sequence[object], count: int) -> str:
    """Join the first `count` items with commas, and end with `…` if there are more."""
    shown = [str(item) for item in items[:count]]
    if len(items) > count:
        shown.append("…")
    return ", ".join(shown)


def list_and_count(items: Sequence[object], count: int) -> str:
    """Join the first `count` items with commas, and say how many more there are."""
    shown = ", ".join(map(str, items[:count]))
    return f"{shown} and {len(items) - count} more" if len(items) > count else shown


def printable_line(text: str) -> str:
    """Return the start of untrusted `text` as one line, without control characters and with single spaces."""
    return " ".join("".join(each for each in text[:100_000] if each.isprintable() or each.isspace()).split())


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    """Return a copy of a JSON value with `change` applied to each string, other than the keys."""
    if isinstance(value, dict):
        return {key: map_strings(each, change) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [map_strings(each, change) for each in value]
    return change(value) if isinstance(value, str) else value
