"""What a cell read and changed."""

from dataclasses import dataclass

# What is no variable has a key with a colon. A key that ends in `*` stands for all that start like it.
ANY_FILE = "file:*"
ANY_RANDOM = "random:*"
TOOLS = "state:the tools"
DUCKDB = "state:DuckDB's tables"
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


def shared(first: frozenset[str], second: frozenset[str]) -> set[str]:
    """Return the keys that both sets cover."""
    found = set(first & second)
    for wide, other in ((first, second), (second, first)):
        for pattern in (ANY_FILE, ANY_RANDOM):
            if pattern in wide:
                found.update(key for key in other if key.startswith(pattern[:-1]))
    return found


def describe(key: str) -> str:
    """Return a key in words."""
    kind, colon, name = key.partition(":")
    if not colon:
        return f"`{key}`"
    if kind == "file":
        return "files" if key == ANY_FILE else f"the file {name}"
    return "the random state" if kind == "random" else name
