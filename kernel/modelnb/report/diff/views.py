"""Chooses how a page shows old and new outputs: once, side by side, or as one table with its changes marked."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from modelnb.notebook import answer
from modelnb.notebook.cells import Output
from modelnb.notebook.helpers.notes import TITLES
from modelnb.proof.compare import compare_shown, table_shapes
from modelnb.proof.compare.noise import STANDARD
from modelnb.proof.compare.pairing import paired
from modelnb.proof.compare.result import MAX_LINES
from modelnb.proof.compare.table_changes import TableChange, change_of
from modelnb.proof.compare.table_shapes import Table
from modelnb.proof.compare.text import really_differ

from .answers import outputs_of
from .result import CellChange

# Of a longer table, only the rows that have changed are shown.
MAX_ROWS, MAX_COLUMNS, MAX_OUTPUTS = 60, 100, 50
_MAX_LISTED = 12
_TITLE = re.compile(r"(?:stdout|stderr|output \d+ \(.*\)):")
_PART = re.compile(rf"(?m)^(?={_TITLE.pattern}$|The file )")


@dataclass(frozen=True)
class Value:
    """A table's cell. `mark` is changed, new, lost or empty; a changed one also has its `old` text."""

    text: str
    mark: str = ""
    old: str = ""


@dataclass(frozen=True)
class Row:
    labels: Sequence[str]
    values: list[Value]
    note: str = ""


@dataclass(frozen=True)
class MarkedTable:
    lines: list[str]
    corner: Sequence[str]
    columns: list[Value]
    rows: list[Row]
    left_out: int
    _change: TableChange


@dataclass(frozen=True)
class View:
    """One output of both runs. With `is_all_in_tables`, its `tables` show all text that has changed."""

    old: Output | None
    new: Output | None
    is_same: bool = False
    tables: list[MarkedTable] = field(default_factory=list)
    is_all_in_tables: bool = False


def views_of(cell: CellChange) -> list[View]:
    old, new = _shown(outputs_of(cell._old)), _shown(outputs_of(cell._new))
    pairs = paired([_kind(each) for each in old], [_kind(each) for each in new])
    views = [_view(old[pairs[at]], each) if at in pairs else View(None, each) for at, each in enumerate(new)]
    return views + [View(each, None) for at, each in enumerate(old) if at not in pairs.values()]


def rest_of(detail: str, views: Sequence[View]) -> str:
    """Return a cell's diff without what its marked tables say."""
    said = {line for view in views for table in view.tables for line in islice(table._change.lines(), MAX_LINES)}
    kept: list[str] = []
    for part in _PART.split(detail):
        lines = part.splitlines()
        if said and lines and _TITLE.fullmatch(lines[0]):
            rest = [line for line in lines[1:] if line not in said and line != "…"]
            lines = [lines[0], *rest] if rest else []
        kept += lines
    return "\n".join(kept)


def _shown(outputs: Sequence[Output]) -> list[Output]:
    """Join each stream's chunks, and leave out the notes on the inputs, which the page has in one place."""
    shown: list[Output] = []
    for output in outputs:
        details = output.get("metadata", {}).get("modelnb")
        if output["output_type"] == "stream":
            name = output["name"]
            if not any(each.get("name") == name for each in shown):
                text = "".join(each["text"] for each in outputs if each.get("name") == name)
                shown.append({"output_type": "stream", "name": name, "text": text})
        elif not isinstance(details, dict) or "fields" in details or details.keys().isdisjoint(TITLES):
            shown.append(output)
    return shown[:MAX_OUTPUTS]


def _kind(output: Output) -> tuple[str | None, ...]:
    return (answer.field_of(output), output.get("name"), *sorted(output.get("data", {})))


def _view(old: Output, new: Output) -> View:
    if compare_shown([old], [new], STANDARD).status != "differs":
        return View(old, new, is_same=True)
    (before, old_rest), (after, new_rest) = _tables_in(old), _tables_in(new)
    changes = [change_of(*pair) for pair in zip(before, after, strict=True)] if len(before) == len(after) else []
    tables = [_marked(change) for change in changes if any(change.lines())]
    return View(old, new, False, tables, bool(tables) and not really_differ(old_rest, new_rest))


def _tables_in(output: Output) -> tuple[list[Table], str]:
    """Return an output's tables, and its text outside them."""
    data = output.get("data", {"text/plain": output.get("text", "")})
    if "text/html" in data:
        return table_shapes.in_html(str(data["text/html"])), ""
    return ([], "") if len(data) > 1 else table_shapes.in_text(str(data.get("text/plain", "")))


def _marked(change: TableChange) -> MarkedTable:
    old, new = change.old, change.new
    lines = list(islice(change.lines(brief=True), _MAX_LISTED + 1))
    if len(lines) > _MAX_LISTED:
        lines[-1] = "…"
    columns = [Value(", ".join(name), "" if at in change.columns else "new") for at, name in enumerate(new.columns)]
    columns += [Value(", ".join(old.columns[at]), "lost") for at in change.lost_columns]
    total = len(new.rows) + len(change.lost_rows)
    rows = list(islice(_rows(change, only_changed=total > MAX_ROWS), MAX_ROWS))
    levels = max((len(row.labels) for row in rows), default=0)
    corner = new.index_names if len(new.index_names) == levels else [""] * levels
    rows = [Row([*row.labels, *[""] * (levels - len(row.labels))], row.values[:MAX_COLUMNS], row.note) for row in rows]
    return MarkedTable(lines, corner, columns[:MAX_COLUMNS], rows, total - len(rows), change)


def _rows(change: TableChange, *, only_changed: bool) -> Iterator[Row]:
    """Yield the new table's rows, and then the lost ones. An index that only counts is left out beside a key."""
    old, new, changed = change.old, change.new, set(change.changed_cells())
    for row, texts in enumerate(new.rows):
        was = change.rows.get(row)
        values = [Value(text, "new") for text in texts]
        for at in () if was is None else change.columns:
            is_changed = (row, at) in changed
            values[at] = Value(texts[at], "changed", change.old_value(row, at)) if is_changed else Value(texts[at])
        values += [Value("" if was is None else old.rows[was][at], "lost") for at in change.lost_columns]
        note = "new" if was is None else "moved" if row in change.moved_rows else ""
        if note or not only_changed or any(value.mark for value in values):
            yield Row(() if change.key else new.labels[row], values, note)
    for was in change.lost_rows:
        places = [*(change.columns.get(at) for at in range(len(new.columns))), *change.lost_columns]
        values = [Value("" if at is None else old.rows[was][at], "lost") for at in places]
        note = "not shown now" if old.is_abbreviated or new.is_abbreviated else "gone"
        yield Row(() if change.key else old.labels[was], values, note)
