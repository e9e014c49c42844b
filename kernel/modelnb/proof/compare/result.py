"""The result of a comparison, and how several are combined."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from modelnb.text import clip

MAX_LINES = 20
_MAX_WIDTH = 200


@dataclass(frozen=True)
class Comparison:
    status: Literal["same", "close", "unchecked", "differs"]
    diff: str = ""


SAME = Comparison("same")


def close(*lines: str) -> Comparison:
    return Comparison("close", _shown(list(lines)))


def unchecked(*lines: str) -> Comparison:
    """Say that a part could not be compared."""
    return Comparison("unchecked", _shown(list(lines)))


def differs(*lines: str) -> Comparison:
    return Comparison("differs", _shown(list(lines)))


def titled(title: str, found: Comparison) -> Comparison:
    if found.status == "same":
        return found
    return Comparison(found.status, _shown([f"{title}:", *found.diff.splitlines()]))


def worst(parts: Iterable[Comparison]) -> Comparison:
    """Return the worst status with its diffs. Stops reading once there are more than can be shown."""
    lines: dict[str, list[str]] = {"same": [], "close": [], "unchecked": [], "differs": []}
    for part in parts:
        lines[part.status] += part.diff.splitlines()
        if len(lines["differs"]) > MAX_LINES:
            break
    if lines["differs"]:
        return differs(*lines["differs"])
    if lines["unchecked"]:
        return unchecked(*lines["unchecked"])
    return close(*lines["close"]) if lines["close"] else SAME


def _shown(lines: list[str]) -> str:
    if len(lines) > MAX_LINES:
        lines = [*lines[: MAX_LINES - 1], "…"]
    return "\n".join(map(_printable, lines))


def _printable(line: str) -> str:
    """Escape invisible characters, since a diff goes to a terminal and one of them may be the whole difference."""
    line = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line[: _MAX_WIDTH + 1])
    return clip(line, _MAX_WIDTH)
