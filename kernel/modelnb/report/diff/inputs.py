"""Compares what two runs were given and what they wrote: parameters, packages and files."""

import contextlib
import csv
import re
from collections.abc import Iterator, Mapping
from pathlib import PurePath

from modelnb.decoding import NotText, decode
from modelnb.files import format_size
from modelnb.notebook import header, parameters
from modelnb.notebook.cells import role_of
from modelnb.proof import provenance
from modelnb.proof.compare import compare_files, table_shapes
from modelnb.proof.compare.table_changes import change_of
from modelnb.proof.compare.table_shapes import Table
from modelnb.proof.provenance import FileRecord
from modelnb.proof.run_view import RunView
from modelnb.text import list_and_count, printable_line

from .result import FileChange, NamedChange

_ByPath = dict[str, FileRecord]
_MAX_TABLE_BYTES, _MAX_NAMED_COLUMNS = 20_000_000, 8
_SHAPE = re.compile(r"\((\d{1,15}), (\d{1,9})\)")


def compare_parameters(old: RunView, new: RunView) -> list[NamedChange]:
    was, now = (parameters.values_of(run.notebook) for run in (old, new))
    headers = header.find(old.notebook), header.find(new.notebook)
    if headers[0] and headers[1]:
        was["(seed)"], now["(seed)"] = headers[0].seed, headers[1].seed
    return _named(was, now)


def compare_packages(old: RunView, new: RunView) -> list[NamedChange]:
    return [] if old.packages is None or new.packages is None else _named(old.packages, new.packages)


def compare_used_files(old: RunView, new: RunView) -> list[FileChange]:
    if old.files is None or new.files is None:
        return []
    return [
        *_inputs(old, new, provenance.inputs(old.files), provenance.inputs(new.files)),
        *_written(old, new, provenance.written(old.files), provenance.written(new.files)),
    ]


def _named(old: Mapping[str, object], new: Mapping[str, object]) -> list[NamedChange]:
    def typed(values: Mapping[str, object], name: str) -> object:
        return name in values, type(values.get(name)), values.get(name)

    return [
        NamedChange(name, parameters.as_json(old.get(name)), parameters.as_json(new.get(name)))
        for name in {**new, **old}
        if typed(old, name) != typed(new, name)
    ]


def _inputs(old: RunView, new: RunView, was: _ByPath, now: _ByPath) -> Iterator[FileChange]:
    lost, added = sorted(was.keys() - now.keys()), sorted(now.keys() - was.keys())
    for path in sorted(was.keys() & now.keys()):
        if was[path].sha256 != now[path].sha256:
            detail = _on_input(old, new, was[path], now[path])
            yield FileChange(path, "read", "differs", was[path].sha256, now[path].sha256, detail)
    for path in lost:
        yield FileChange(path, "read", "lost", was[path].sha256, None)
    for path in added:
        detail = ""
        if len(lost) == len(added) == 1:
            detail = f"It takes the place of {lost[0]}. {_on_input(old, new, was[lost[0]], now[path])}"
        yield FileChange(path, "read", "new", None, now[path].sha256, detail)


def _written(old: RunView, new: RunView, was: _ByPath, now: _ByPath) -> Iterator[FileChange]:
    for path in sorted(was.keys() | now.keys()):
        if path not in was:
            yield FileChange(path, "written", "new", None, now[path].sha256)
        elif path not in now:
            yield FileChange(path, "written", "lost", was[path].sha256, None)
        elif was[path].sha256 != now[path].sha256:
            contents = (provenance.recorded_content(run.folder, side[path]) for run, side in ((old, was), (new, now)))
            found = compare_files(path, *contents)
            if found.status == "differs" or found.status == "unchecked":
                detail = found.diff or "Its hash differs. This machine lacks one of the two versions."
                yield FileChange(path, "written", found.status, was[path].sha256, now[path].sha256, detail)


def _on_input(old: RunView, new: RunView, was: FileRecord, now: FileRecord) -> str:
    """Say how an input has changed. It gives counts and no values, since the notebook may show none of the rows."""
    if was.sha256 == now.sha256:
        return "Its content is the same."
    if (before := _table_in(old, was)) and (after := _table_in(new, now)):
        return _on_rows(before, after)
    if (old_shape := _loaded_shape(old, was)) and (new_shape := _loaded_shape(new, now)):
        if old_shape == new_shape:
            return f"Its table still has {new_shape}."
        return f"Its table had {old_shape}, and has {new_shape}."
    if was.size == now.size:
        return f"It has other content of the same size, {format_size(now.size)}."
    return f"It had {was.size:,} bytes, and has {now.size:,}."


def _table_in(run: RunView, record: FileRecord) -> Table | None:
    if PurePath(record.path).suffix.lower() in (".csv", ".tsv") and record.size <= _MAX_TABLE_BYTES:
        with contextlib.suppress(NotText, csv.Error):
            text = decode(provenance.recorded_content(run.folder, record) or b"")
            dialect = csv.Sniffer().sniff(text[:2000].partition("\n")[0], ",;\t|")
            return table_shapes.in_csv(text, dialect.delimiter)
    return None


def _on_rows(old: Table, new: Table) -> str:
    change = change_of(old, new, any_order=True)
    cells = list(change.changed_cells())
    counts = len(old.rows), len(new.rows)
    said = [f"It had {_rows(counts[0])}, and has {counts[1]:,}." if counts[0] != counts[1] else ""]
    if cells:
        columns = _columns(new, sorted({column for _, column in cells}))
        said.append(f"Changed: {len({row for row, _ in cells}):,} of {_rows(counts[1])}, in {columns}.")
    for word, table, rows, places in (
        ("New", new, change.new_rows, change.new_columns),
        ("Gone", old, change.lost_rows, change.lost_columns),
    ):
        if parts := [*([_rows(len(rows))] if rows else []), *([_columns(table, places)] if places else [])]:
            said.append(f"{word}: {', and '.join(parts)}.")
    if not any(said):
        return f"Its {_rows(counts[1])} differ only in their order, or in how they are written."
    return " ".join(filter(None, said))


def _rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"


def _columns(table: Table, places: list[int]) -> str:
    names = [printable_line(", ".join(table.columns[place]))[:60] for place in places]
    return f"the column{'s' if len(names) > 1 else ''} {list_and_count(names, _MAX_NAMED_COLUMNS)}"


def _loaded_shape(run: RunView, record: FileRecord) -> str | None:
    """Return the size of the table, if the loader cell that reads the file shows it."""
    loaders = (cell for cell in run.notebook["cells"] if cell["id"] == record.cell and role_of(cell) == "loader")
    for output in (output for cell in loaders for output in cell.get("outputs", [])):
        if shape := _SHAPE.fullmatch(str(output.get("data", {}).get("text/plain"))):
            return f"{_rows(int(shape[1]))} and {shape[2]} columns"
    return None
