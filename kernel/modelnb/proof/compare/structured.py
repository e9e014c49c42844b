"""Comparing JSON values. Key order doesn't count, and a diff gives the path."""

import json
from collections.abc import Iterator
from typing import Any

from .result import SAME, Comparison, close, differs, worst
from .text import close_floats, compare_text, excerpts


def json_text(value: object) -> str:
    """Return one spelling for each value. 1.0 becomes 1, as it does when a browser saves it."""
    try:
        plain = json.loads(json.dumps(value), parse_float=_number)
        return json.dumps(plain, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    except (TypeError, ValueError, RecursionError):
        return f"(not JSON: {type(value).__name__})"


def compare_json(old: str, new: str) -> Comparison:
    """Compare two texts as JSON, or as text if one of them is not JSON."""
    if old == new:
        return SAME
    try:
        return compare_values(json.loads(old), json.loads(new))
    except (ValueError, RecursionError):
        return compare_text(old, new)


def compare_values(old: object, new: object) -> Comparison:
    return worst(_changes(old, new))


def _number(numeral: str) -> float:
    value = float(numeral)
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


def _changes(old: Any, new: Any) -> Iterator[Comparison]:
    pending = [("$", old, new)]
    noted = False
    while pending:
        path, old, new = pending.pop()
        path = path if len(path) < 100 else "…" + path[-80:]
        if isinstance(old, dict) and isinstance(new, dict):
            yield from (differs(f"{path}.{key} is gone") for key in old if key not in new)
            yield from (differs(f"{path}.{key} is new") for key in new if key not in old)
            pending += [(f"{path}.{key}", old[key], new[key]) for key in reversed(old) if key in new]
        elif isinstance(old, list) and isinstance(new, list):
            if len(old) != len(new):
                yield differs(f"{path}: {len(old)} → {len(new)} items")
            pending += [(f"{path}[{at}]", old[at], new[at]) for at in reversed(range(min(len(old), len(new))))]
        elif (old == new and isinstance(old, bool) == isinstance(new, bool)) or (old != old and new != new):
            continue
        elif not _close(old, new):
            yield differs(_change(path, old, new))
        elif not noted:
            noted = True
            yield close(_change(path, old, new))


def _close(old: Any, new: Any) -> bool:
    if {type(old), type(new)} not in ({float}, {float, int}):
        return False
    return max(abs(old), abs(new)) < 1e308 and close_floats(old, new)


def _change(path: str, old: object, new: object) -> str:
    was, now = excerpts(repr(old), repr(new))
    return f"{path}: {was[:80]} → {now[:80]}"
