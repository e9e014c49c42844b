"""Naming the rows and columns that have changed in a table. This only words the diff: the text decides the status."""

from collections.abc import Iterator, Sequence
from itertools import islice

from . import table_shapes
from .result import MAX_LINES
from .table_changes import change_of
from .table_shapes import Table
from .text import line_diff, really_differ


def explain_html(old: str, new: str) -> list[str]:
    return _explain(table_shapes.in_html(old), table_shapes.in_html(new))


def explain_csv(old: str, new: str, delimiter: str) -> list[str]:
    before, after = table_shapes.in_csv(old, delimiter), table_shapes.in_csv(new, delimiter)
    return _explain([before], [after]) if before and after else []


def explain_text(old: str, new: str) -> list[str]:
    """Explain the tables that pandas has printed, and then the lines around them."""
    (before, old_rest), (after, new_rest) = table_shapes.in_text(old), table_shapes.in_text(new)
    lines = _explain(before, after)
    if lines and really_differ(old_rest, new_rest):
        return [
            *lines[: MAX_LINES // 2],
            *(["…"] if len(lines) > MAX_LINES // 2 else []),
            *line_diff(old_rest, new_rest),
        ]
    return lines


def _explain(old: Sequence[Table], new: Sequence[Table]) -> list[str]:
    return list(islice(_each_change(old, new), MAX_LINES + 1)) if len(old) == len(new) else []


def _each_change(old: Sequence[Table], new: Sequence[Table]) -> Iterator[str]:
    for number, (before, after) in enumerate(zip(old, new, strict=True), 1):
        if before != after:
            where = f" (table {number})" if len(new) > 1 else ""
            yield from (line + where for line in change_of(before, after).lines())
