"""A cause of a difference, with what shows it and what to do about it."""

from collections.abc import Sequence
from dataclasses import dataclass

from .result import Cause

MAX_LINES_A_CURE = 6
_USUAL_CURES: dict[Cause, str] = {
    "data": "If the new data is right, run `modelnb record`. `--recorded-data` replays on the old.",
    "parameters": "If the new values are right, run `modelnb record`; if not, put the old ones back.",
    "code": "If the change is meant, run `modelnb record`; if not, undo it.",
    "environment": "Run it on its pins, as `modelnb replay` does by default, or accept these with `modelnb record`.",
    "platform": "Replay on such a machine, show fewer digits, or accept this machine's results with `modelnb record`.",
    "nondeterminism": (
        "The header can't fix the clock, `uuid4`, `os.urandom`, or the order in which threads work and draw. "
        "Take that out of the result, give each draw its own seed, or tag the cell `unchecked`."
    ),
    "hidden-state": "Restart the kernel and run all cells, or store a clean run with `modelnb record`.",
    "unknown": (
        "See whether the cell uses today's date, or something else outside the project. "
        "If the new result is right, run `modelnb record`."
    ),
}


@dataclass(frozen=True)
class Evidence:
    cause: Cause
    text: str
    # Left out where the usual one for the cause holds.
    cure: str = ""


def describe(evidence: Sequence[Evidence]) -> list[str]:
    """Return lines for people. Evidence with the same cure stands together, and its last line ends with that cure."""
    by_cure: dict[str, list[str]] = {}
    for each in evidence:
        by_cure.setdefault(each.cure or _USUAL_CURES[each.cause], []).append(each.text)
    lines = []
    for cure, texts in by_cure.items():
        if len(texts) > MAX_LINES_A_CURE + 1:
            texts[MAX_LINES_A_CURE:] = [f"And {len(texts) - MAX_LINES_A_CURE} more."]
        lines += [*texts[:-1], f"{texts[-1]} {cure}"]
    return lines
