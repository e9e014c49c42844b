"""What a cell read and changed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

# What is no variable has a key with a colon. A key that ends in `*` stands for all that start like it.
ANY_FILE = "file:*"
ANY_RANDOM = "random:*"
TOOLS = "state:the tools"
DUCKDB = "state:DuckDB's tables"
TABLE_NOTES = "state:the notes on the tables"
FIGURE = "state:the current figure"
# Such as options, `os.environ` and patched modules. Every cell reads them.
SETTINGS = "state:the settings of modules"


@dataclass(frozen=True)
class Effects:
    """Each set holds the names of variables, and keys such as `file:data/sales.csv` and `random:numpy`."""

    reads: frozenset[str] = frozenset()
    # What it changed, or may have. An object that is changed in place is listed under each variable that leads to it.
    changes: frozenset[str] = frozenset()
    # The variables among `changes` that keep nothing of their earlier values.
    replaces: frozenset[str] = frozenset()
    # Why the cell may read and change anything, as in "uses `eval`". Empty if the sets are complete.
    doubt: str = ""
    # The variables that were too large or too intricate for a run to tell whether they changed.
    unsure: frozenset[str] = frozenset()


def shared(first: frozenset[str], second: frozenset[str]) -> set[str]:
    """Return the keys that both sets cover."""
    found = set(first & second)
    for wide, other in ((first, second), (second, first)):
        for pattern in (ANY_FILE, ANY_RANDOM):
            if pattern in wide:
                found.update(key for key in other if key.startswith(pattern[:-1]))
    return found


def combined(parts: Iterable[Effects]) -> Effects:
    """Return the effects of pieces of code that run one after the other."""
    reads, changes, replaces, doubt = set[str](), set[str](), set[str](), ""
    for part in parts:
        reads |= part.reads - replaces
        changes |= part.changes
        replaces |= part.replaces
        doubt = doubt or part.doubt
    return Effects(frozenset(reads), frozenset(changes), frozenset(replaces), doubt)


def needed(run: Sequence[Effects], places: Iterable[int]) -> list[int]:
    """Return the places in `run` of the pieces of code that those at `places` need, directly or not."""
    chosen, found = set(places), []
    wanted, wants_all, is_below = frozenset[str](), False, False
    for place in range(max(chosen, default=-1), -1, -1):
        each = run[place]
        is_needed = wants_all or (is_below and bool(each.doubt or shared(wanted, each.changes)))
        wanted -= each.replaces
        if is_needed:
            found.append(place)
        if is_needed or place in chosen:
            wanted |= each.reads
            wants_all, is_below = wants_all or bool(each.doubt), True
    return found[::-1]


def describe(key: str) -> str:
    """Return a key in words."""
    kind, colon, name = key.partition(":")
    if not colon:
        return f"`{key}`"
    if kind == "file":
        return "files" if key == ANY_FILE else f"the file {name}"
    return "the random state" if kind == "random" else name
