"""The note on cells that the audit could not look into."""

from collections.abc import Collection

from modelnb.notebook.cells import Notebook
from modelnb.text import list_and_count

from .reach import Reach
from .watched_run import WatchedRun

# The guest gives only one of these keys, so that the note holds nothing of the data.
_REASONS = {
    "large": "a table beyond its size limit",
    "view": "a view such as a large table's",
    "table": "a table that it can't read again",
    "statement": "a statement that it can't run again",
    "pandas": "a query without pandas",
    "execute": "DuckDB's `execute`",
    "database": "a database's own SQL",
    "polars": "polars",
}
_MOST_CELLS = 5


def notes(notebook: Notebook, first: WatchedRun, results: Collection[str], names: dict[str, str]) -> list[str]:
    """Return one line on those cells that these results need, or no line."""
    if not first.unwatched:
        return []
    needed = Reach(notebook, first, results).needed_by_any()
    numbers: dict[str, list[str]] = {}
    for id, reason in first.unwatched.items():
        if id in needed and id in names and reason in _REASONS:
            numbers.setdefault(_REASONS[reason], []).append(names[id].split()[1])
    parts = [
        f"{'cell' if len(each) == 1 else 'cells'} {list_and_count(each, _MOST_CELLS)} ({words})"
        for words, each in numbers.items()
    ]
    return [f"The audit could not look into {' and '.join(parts)}."] if parts else []
