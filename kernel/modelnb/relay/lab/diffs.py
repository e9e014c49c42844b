"""The lines in which a page shows a change of code."""

import difflib

from modelnb.turn.events import visible


def diff_lines(old: str, new: str) -> list[str]:
    """Return all lines of both, each after a space, `-` or `+`. Characters that could hide text are spelt out."""
    before, after = (visible(text).splitlines() for text in (old, new))
    lines = list(difflib.unified_diff(before, after, n=len(before) + len(after)))
    # The first three are the names of the files and the range.
    return lines[3:] or [f" {line}" for line in after]
