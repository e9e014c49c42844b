"""Finding the tables in JSON and JSON Lines."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from . import streams
from .columns import Column, tagged
from .inference import convert_typed
from .reading import FRAME, PATH, Part, Table, empty, first_tables, invalid, python, quote_names
from .scanning import MAX_COLUMNS
from .streams import Text

_GROWTH = 10
_DEPTH = 4
_Record = dict[str, Any]


def is_json(text: Text) -> bool:
    named_so = re.search(r"(?i)\.(json|jsonl|ndjson)(\.gz|'\))?$", text.stream.label)
    return bool(named_so or re.match(r'\s*(\{\s*"|\[\s*[\[{])', text.start))


def part(text: Text) -> Part:
    try:
        found = Part([_lines(text)]) if _is_lines(text) else _document(text)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}: {error.msg}"
        raise invalid(f"{text.stream.label} is not valid JSON ({where}). Repair it, or export it again.") from None
    except (RecursionError, ValueError):
        raise invalid(f"{text.stream.label} is nested too deeply, or has a huge number. Export it as CSV.") from None
    for table in found.tables:
        table.imports = ("import json", *(text.stream.imports or ["from pathlib import Path"]))
        table.memory = text.stream.size * _GROWTH
    found.notes += text.notes
    return found


def _is_lines(text: Text) -> bool:
    lines = list(itertools.islice(filter(str.strip, text.lines()), 2))
    try:
        several = len(lines) > 1 or bool(re.search(r"(?i)\.(jsonl|ndjson)", text.stream.label))
        return bool(lines) and several and isinstance(json.loads(lines[0]), dict)
    except json.JSONDecodeError:
        return False


def _text_code(text: Text) -> str:
    if text.stream.code == PATH:
        return f"Path({PATH}).read_text(encoding={python(text.encoding)})"
    return f"{text.stream.code}.read().decode({python(text.encoding)})"


def _view(text: Text, format: str) -> str:
    if text.encoding != "utf-8" or "zipfile" in text.stream.code:
        return ""
    compression = "uncompressed" if text.stream.code == PATH else "gzip"
    return f'duckdb.read_json(str({PATH}), format="{format}", compression="{compression}", sample_size=-1)'


def _lines(text: Text) -> Table:
    def records() -> Iterator[_Record]:
        for number, line in enumerate(text.lines(), 1):
            try:
                record = json.loads(line) if line.strip() else {}
            except json.JSONDecodeError as error:
                error.lineno = number
                raise
            if not isinstance(record, dict):
                raise invalid(f"{text.stream.label}, line {number}: it is not a JSON object. Remove the line.")
            yield _flatten(record)

    code = f'pd.json_normalize([json.loads(line) for line in {_text_code(text)}.split("\\n") if line.strip()])'
    table = _table(code, records(), text)
    table.view = _view(text, "newline_delimited")
    return table if text.whole else _unexamined(code, table.view)


def _unexamined(code: str, view: str) -> Table:
    return Table([f"{FRAME} = {code}"], ["The file is too large to examine: dates may be left as text."], view=view)


def _document(text: Text) -> Part:
    code = f"json.loads({_text_code(text)})"
    data = text.stream.head(streams.MAX_BYTES // 2 + 1)
    if len(data) > streams.MAX_BYTES // 2:
        if not re.match(r"\s*\[\s*\{", text.start):
            raise invalid(f"{text.stream.label} is too large to search for its table. Save it as JSON Lines.")
        return Part([_unexamined(f"pd.json_normalize({code})", _view(text, "array"))])
    document = json.loads(data.decode(text.encoding))
    places = {".".join(keys): (keys, value) for keys, value in _tables_in(document, ())}
    if not places and isinstance(document, dict) and document:
        return Part([_table(f"pd.json_normalize({code})", [_flatten(document)], text)])
    if not places:
        raise empty(text.stream.label, "has no records")
    found = Part()
    # The largest first: it becomes `df`.
    for name in first_tables(sorted(places, key=lambda name: -len(places[name][1])), found.notes):
        keys, value = places[name]
        table = _from_value(value, code + "".join(f"[{python(key)}]" for key in keys), text)
        if keys:
            table.name, table.origin = keys[-1], f"key {quote_names(name)}"
        elif isinstance(value, list) and isinstance(value[0], dict):
            table.view = _view(text, "array")
        found.tables.append(table)
    return found


def _tables_in(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yield the tables in a document, each with the keys that lead to it."""
    if isinstance(value, list):
        if value and (not keys or _all(value, dict) or _all(value, list)):
            yield keys, value
    elif isinstance(value, dict) and value:
        if _is_split(value) or _is_columns(value) or _is_keyed(value):
            yield keys, value
        elif len(keys) < _DEPTH:
            for key, inner in value.items():
                if not (key == "schema" and "data" in value):
                    yield from _tables_in(inner, (*keys, key))


def _all(values: Iterable[Any], kind: type) -> bool:
    return all(isinstance(each, kind) for each in values)


def _is_split(value: _Record) -> bool:
    """Return whether `value` is like {"columns": ["a", "b"], "data": [[1, 2]]}."""
    names, rows = value.get("columns"), value.get("data")
    return isinstance(names, list) and isinstance(rows, list) and _all(names, str) and _all(rows, list)


def _is_columns(value: _Record) -> bool:
    """Return whether `value` is like {"a": [1, 2], "b": [3, 4]}."""
    lists = list(value.values())
    even = _all(lists, list) and len(set(map(len, lists))) == 1 and bool(lists[0])
    return even and not any(isinstance(item, dict | list) for each in lists for item in each)


def _is_keyed(value: _Record) -> bool:
    """Return whether `value` is like {"ann": {"n": 1}, "bo": {"n": 2}}."""
    inner = list(value.values())
    if not _all(inner, dict) or not all(inner) or not all(inner[0].keys() & each.keys() for each in inner):
        return False
    return len(inner) > 1 or not any(isinstance(item, dict | list) for item in inner[0].values())


def _from_value(value: Any, code: str, text: Text) -> Table:
    if isinstance(value, list):
        return _from_list(value, code, text)
    if _is_split(value):
        rows = (dict(zip(value["columns"], row, strict=False)) for row in value["data"])
        return _table(f'pd.DataFrame({code}["data"], columns={code}["columns"])', rows, text)
    if _is_columns(value):
        rows = (dict(zip(value, row, strict=True)) for row in zip(*value.values(), strict=True))
        return _table(f"pd.DataFrame({code})", rows, text)
    if all(key.isdigit() for inner in value.values() for key in inner):
        rows = ({name: item} for name, inner in value.items() for item in inner.values())
        index = list(next(iter(value.values())))
        counting = index == list(map(str, range(len(index))))
        return _table(f"pd.DataFrame({code}).reset_index({'drop=True' if counting else ''})", rows, text)
    table = _table(f"pd.json_normalize(list({code}.values()))", map(_flatten, value.values()), text)
    label = "key"
    while any(label in inner for inner in value.values()):
        label += "_"
    table.code.insert(1, f"{FRAME}.insert(0, {python(label)}, list({code}))")
    table.notes.append(f"Ambiguous: each outer key is read as a row, named in {label!r}, but could be a column.")
    return table


def _from_list(value: list[Any], code: str, text: Text) -> Table:
    if _all(value, dict):
        return _table(f"pd.json_normalize({code})", map(_flatten, value), text)
    if not _all(value, list):
        return _table(f'pd.DataFrame({{"value": {code}}})', ({"value": each} for each in value), text)
    names = value[0]
    if len(value) > 1 and _all(names, str) and len(set(names)) == max(map(len, value)):
        rows = (dict(zip(names, row, strict=False)) for row in value[1:])
        table = _table(f"pd.DataFrame({code}[1:], columns={code}[0])", rows, text)
        table.notes.append("The first list is read as the column names.")
        return table
    rows = ({f"column_{index}": item for index, item in enumerate(row, 1)} for row in value)
    return _table(f'pd.DataFrame({code}).rename(columns=lambda index: f"column_{{index + 1}}")', rows, text)


def _flatten(record: _Record, prefix: str = "") -> _Record:
    """Give nested values names such as `a.b`, as `pd.json_normalize` does."""
    flat: _Record = {}
    for key, value in record.items():
        flat |= _flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def _table(code: str, records: Iterable[_Record], text: Text) -> Table:
    columns: dict[str, Column] = {}
    records = iter(records)
    while batch := list(itertools.islice(records, 5000)):
        cells: dict[str, list[str]] = {}
        for record in batch:
            for name, value in record.items():
                cells.setdefault(name, []).append(tagged(value))
        for name, values in cells.items():
            columns.setdefault(name, Column(name)).add(values if len(values) == len(batch) else [*values, ""])
        if len(columns) > MAX_COLUMNS:
            raise invalid(f"{text.stream.label} has more than {MAX_COLUMNS:,} keys. Save it as a list of records.")
    if not columns:
        raise empty(text.stream.label, "has no records")
    statements, notes = convert_typed(list(columns.values()))
    return Table([f"{FRAME} = {code}", *statements], notes, width=len(columns))
