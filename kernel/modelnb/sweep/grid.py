"""The runs of a sweep, from a file, rows, a cross product or a DataFrame. All are checked before any starts."""

from __future__ import annotations

import difflib
import functools
import itertools
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from modelnb.errors import InputError
from modelnb.tabular import text as tabular

from .values import MAX_DEPTH, Parameter, Spelled, Spelling, fitted, named, spelling_of, unique

if TYPE_CHECKING:
    from pandas import DataFrame

MAX_RUNS = 100_000
MAX_BYTES = 20_000_000
_HEADER_WITHIN = 30
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
_YAML_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_JSON_NUMBER = re.compile(r"-?(0|[1-9]\d{0,999})(\.\d+)?([eE][-+]?\d+)?", re.ASCII)

Declared = Mapping[str, Parameter]
Run = dict[str, object]
# Values as they were given, and the words that say where.
Given = tuple[str, Mapping[Any, object]]


def runs(
    grid: Path | Sequence[Mapping[str, object]] | Mapping[str, Sequence[object]] | DataFrame | None,
    declared: Declared,
    crossed: Mapping[str, Sequence[object]] = {},
) -> list[Run]:
    """The typed values of each run. The grid's rows vary slowest, and the last name in `crossed` fastest."""
    if grid is None and not crossed:
        raise InputError("grid-empty", "There is nothing to run. Give a grid, or values with -p NAME VALUE...")
    axes = _axes(crossed, declared, "-p")
    times = math.prod(map(len, axes.values()))
    if grid is None:
        rows: list[Run] = [{}]
    elif isinstance(grid, Path | str):
        rows = _from_file(Path(grid), declared, times)
    else:
        rows = _from_data(grid, declared, "The grid", times)
    for name in axes:
        if any(name in row for row in rows):
            raise _invalid("The grid", f"{name!r} is also given with -p. Remove one of the two")
    combinations = _product(axes)
    return [row | combination for row in rows for combination in combinations]


def _from_file(path: Path, declared: Declared, times: int) -> list[Run]:
    encoding, text = _read(path)
    suffix, source = path.suffix.lower(), str(path)
    if not text.strip():
        raise _empty(source)
    if suffix in (".yaml", ".yml"):
        return _from_data(_yaml(text, source), declared, source, times)
    if suffix == ".json" or re.match(r'\s*(\[\s*\{|\{\s*")', text):
        return _from_data(_json(text, source), declared, source, times)
    separator, given = _table(text, declared, source)
    _require_size(len(given) * times, source)
    # These are the files that a spreadsheet saves where the comma is the decimal mark.
    doubtful = separator == ";" or (separator == "\t" and not encoding.startswith("utf-8"))
    rows = _typed(given, declared, point_by_default=not doubtful)
    if _ends_in_totals(rows):
        raise _invalid(given[-1][0], "it is a row of totals, not a run. Delete that row")
    return rows


def _ends_in_totals(rows: list[dict[str, Any]]) -> bool:
    """The word alone proves nothing, since Total may be the name of a region."""
    *above, last = rows
    if len(above) < 2 or not any(_TOTAL.fullmatch(value) for value in last.values() if isinstance(value, str)):
        return False
    amounts = {name: value for name, value in last.items() if type(value) in (int, float)}
    with suppress(TypeError, OverflowError):
        return any(math.isclose(value, sum(row.get(name, 0) for row in above)) for name, value in amounts.items())
    return False


def _read(path: Path) -> tuple[str, str]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise _invalid(str(path), f"it can't be read ({error.strerror}). Name a CSV, JSON or YAML file") from None
    if len(data) > MAX_BYTES:
        raise InputError("grid-too-large", f"{path} is over {MAX_BYTES // 10**6} MB. Split it into several grids.")
    decoded = tabular.decode(data)
    # Western words have few accents in a row. A long run of them is another alphabet, misread.
    if not decoded or (decoded[0] == "cp1252" and re.search(r"[^\0-\x7f\xa0]{4}", decoded[1])):
        raise _invalid(str(path), "it is not text in a known encoding. Save it as CSV (UTF-8), JSON or YAML")
    return decoded[0], decoded[1].lstrip("\ufeff").rstrip("\x1a")


def _from_data(data: Any, declared: Declared, source: str, times: int) -> list[Run]:
    if isinstance(data, Mapping):
        if not data:
            raise _empty(source)
        return _product(_axes(data, declared, source, times))
    if hasattr(data, "columns") and hasattr(data, "itertuples"):
        _require_size(len(data) * times, source)
        data = _records(data, declared, source)
    if data is None:
        raise _empty(source)
    if not isinstance(data, Sequence) or isinstance(data, str | bytes):
        raise _invalid(source, "it is not a grid. Give a list of runs, or a mapping from names to lists of values")
    _require_size(len(data) * times, source)
    given = [(f"{source}, item {number}", row) for number, row in enumerate(data, 1)]
    for where, row in given:
        if not isinstance(row, Mapping):
            raise _invalid(where, 'it is not a mapping from names to values. Write it like {"region": "EMEA"}')
    return _typed(given, declared)


def _records(frame: Any, declared: Declared, source: str) -> list[Run]:
    names = list(frame.columns)
    _require_names(names, declared, source)
    return [
        {name: value for name, value, missing in zip(names, row, gaps, strict=True) if not missing}
        for row, gaps in zip(frame.itertuples(index=False, name=None), frame.isna().to_numpy(), strict=True)
    ]


def _typed(given: list[Given], declared: Declared, *, point_by_default: bool = True) -> list[Run]:
    columns: dict[str, list[object]] = {}
    for where, row in given:
        for name, value in row.items():
            columns.setdefault(named(name, declared, where).name, []).append(value)
    own = {name: spelling_of(column, declared[name]) for name, column in columns.items()}
    marks = frozenset(mark for spelling in own.values() for mark in spelling.marks)
    spellings = {name: Spelling(each.marks or marks, each.orders, point_by_default) for name, each in own.items()}
    return [
        {name: fitted(value, declared[name], where, spellings[name]) for name, value in row.items()}
        for where, row in given
    ]


def _axes(lists: Mapping[str, Any], declared: Declared, source: str, times: int = 1) -> dict[str, list[object]]:
    columns = {named(name, declared, source).name: _listed(values) for name, values in lists.items()}
    for name, column in columns.items():
        if not len(column):
            raise InputError("grid-empty", f"{source}: {name!r} has no values. Give it at least one, or remove it.")
    _require_size(math.prod(map(len, columns.values())) * times, source)
    return {name: _axis(column, declared[name], source) for name, column in columns.items()}


def _axis(column: Iterable[object], parameter: Parameter, source: str) -> list[object]:
    spelling = spelling_of(column, parameter)
    return [fitted(value, parameter, f"{source}, item {number}", spelling) for number, value in enumerate(column, 1)]


def _listed(values: Any) -> Any:
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable) or getattr(values, "ndim", 1) == 0:
        return [values]
    if isinstance(values, set | frozenset):
        # A set's order changes from one process to the next.
        return sorted(values, key=repr)
    if isinstance(values, range):
        return values[: MAX_RUNS + 1]
    return values if isinstance(values, Sized) else list(itertools.islice(values, MAX_RUNS + 1))


def _product(axes: Mapping[str, list[object]]) -> list[Run]:
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def _table(text: str, declared: Declared, source: str) -> tuple[str | None, list[Given]]:
    separator, text = tabular.announced(text)
    separator = separator or _separator(text, declared)
    try:
        rows = list(itertools.islice(tabular.rows(text, separator), MAX_RUNS + _HEADER_WITHIN + 1))
    except tabular.QuoteError as error:
        raise _invalid(f"{source}, row {error.row}", f'{error}. Quote the whole cell, and write " as ""') from None
    if not rows:
        raise _empty(source)
    (number, header), *body = rows[_header_place(rows[:_HEADER_WITHIN], declared) :]
    names = [name.strip() for name in header]
    while names and not names[-1]:
        names.pop()
    _require_names([name for name in names if name], declared, f"{source}, row {number}")
    return separator, [_record(names, cells, f"{source}, row {number}") for number, cells in body]


def _separator(text: str, declared: Declared) -> str | None:
    """The one that brings out the most parameter names in a row. None for a single column."""

    def score(separator: str | None) -> tuple[int, int]:
        rows: list[tabular.Row] = []
        with suppress(tabular.QuoteError):
            rows.extend(itertools.islice(tabular.rows(text[:100_000], separator), _HEADER_WITHIN))
        header = rows[_header_place(rows, declared)][1] if rows else []
        return sum(name.strip() in declared for name in header), len(header)

    return max([None, *tabular.SEPARATORS], key=score)


def _header_place(rows: list[tabular.Row], declared: Declared) -> int:
    """Titles are passed over, but never a misspelt header: values below it could be taken for names."""
    filled = [[cell.strip() for cell in cells if cell] for _, cells in rows]
    for place, cells in enumerate(filled):
        if any(cell in declared for cell in cells) and (len(cells) > 1 or _is_one_column(filled[place:])):
            return next((above for above in range(place) if _resembles(filled[above], cells, declared)), place)
    return next((place for place, cells in enumerate(filled) if _resembles(cells, cells[:1], declared)), 0)


def _is_one_column(filled: list[list[str]]) -> bool:
    return all(len(cells) == 1 for cells in filled)


def _resembles(cells: list[str], header: list[str], declared: Declared) -> bool:
    near = any(difflib.get_close_matches(cell[:100].lower(), declared, 1, 0.8) for cell in cells[:100])
    return near and len(cells) >= len(header)


def _record(names: list[str], cells: list[str], where: str) -> Given:
    if len(cells) < len(names) or any(cells[len(names) :]):
        why = f"it has {len(cells)} cells, and the header has {len(names)}"
        raise _invalid(where, f"{why}. Give each column one cell, and quote any value that holds the separator")
    row = {name: cell for name, cell in zip(names, cells, strict=False) if cell}
    if "" in row:
        raise _invalid(where, "it has a value in a column with no name. Name that column, or delete it")
    if cells[: len(names)] == names:
        raise _invalid(where, "it repeats the header. Delete that row")
    return where, row


def _json(text: str, source: str) -> object:
    number = functools.lru_cache(1024)(_spelled)
    try:
        return json.loads(text, object_pairs_hook=unique, parse_int=number, parse_float=number)
    except json.JSONDecodeError as error:
        why = f"it is not valid JSON ({error.msg}). Use double quotes, and no comments or trailing commas"
        raise _invalid(f"{source}, line {error.lineno}", why) from None
    except KeyError as error:
        raise _invalid(source, f"an object has the key {error} twice. Remove one") from None
    except RecursionError:
        raise _too_deep(source) from None


def _spelled(text: str) -> Spelled:
    """Only JSON's spellings have a type. YAML 1.1 would make NO false, 010 eight and 1:30 ninety."""
    if match := _JSON_NUMBER.fullmatch(text):
        return Spelled(text, float(text) if match[2] or match[3] else int(text))
    return Spelled(text, _YAML_WORDS.get(text.lower(), text))


def _yaml(text: str, source: str) -> object:
    import yaml

    try:
        return _Yaml(yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)), source).document()
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{source}, line {mark.line + 1}" if mark else source
        why = getattr(error, "problem", None) or getattr(error, "reason", "")
        raise _invalid(where, f"it is not valid YAML ({why}). Mend it, and quote text that has punctuation") from None


class _Yaml:
    """Builds values from the parser's events, so that limits apply while reading and no tag makes an object."""

    def __init__(self, events: Iterator[Any], source: str) -> None:
        self._events, self._source = events, source
        self._anchors: dict[str, tuple[object, int]] = {}
        self._size = self._repeated = 0

    def document(self) -> object:
        starts = (event for event in self._events if type(event).__name__ == "DocumentStartEvent")
        value = self._value(next(self._events), 0) if next(starts, None) else None
        if second := next(starts, None):
            raise self._fault(second, "a second document begins here. Put all runs in one list")
        return None if isinstance(value, Spelled) and value.value is None else value

    def _value(self, event: Any, depth: int) -> object:
        if depth > MAX_DEPTH:
            raise _too_deep(self._source)
        if type(event).__name__ == "AliasEvent":
            return self._alias(event)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self._fault(event, f"the tag {event.tag} is not supported. Remove it, or quote the text")
        before = self._size
        # A node costs more to check than its characters do.
        self._size += 10 + len(getattr(event, "value", ""))
        value = self._node(event, depth)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - before
        return value

    def _node(self, event: Any, depth: int) -> object:
        if type(event).__name__ == "ScalarEvent":
            return Spelled(event.value, event.value) if event.style or event.tag else _spelled(event.value)
        items = []
        while not type(inner := next(self._events)).__name__.endswith("EndEvent"):
            items.append(self._value(inner, depth + 1))
            if depth <= 1:
                _require_size(len(items), self._source)
        return items if type(event).__name__ == "SequenceStartEvent" else self._mapping(event, items)

    def _mapping(self, event: Any, items: list[Any]) -> dict[object, object]:
        if not all(isinstance(key, Spelled) for key in items[::2]):
            raise self._fault(event, "a key is a list or a mapping. Quote text that begins with { or [")
        keys = [key.value if type(key.value) is int else key.text for key in items[::2]]
        try:
            own = unique(list(zip(keys, items[1::2], strict=True)))
        except KeyError as error:
            raise self._fault(event, f"a mapping has the key {error} twice. Remove one") from None
        merged = own.pop("<<", [])
        parents = merged if isinstance(merged, list) else [merged]
        if not all(isinstance(parent, dict) for parent in parents):
            raise self._fault(event, "<< is not followed by a mapping. Give it one, such as *defaults")
        return {key: value for mapping in [*reversed(parents), own] for key, value in mapping.items()}

    def _alias(self, event: Any) -> object:
        if event.anchor not in self._anchors:
            raise self._fault(event, f"*{event.anchor} names nothing above it. Quote text that begins with *")
        value, size = self._anchors[event.anchor]
        self._size += size
        self._repeated += size
        if self._repeated > MAX_BYTES:
            raise InputError("grid-too-large", f"{self._source}: its aliases repeat too much. Write the values out.")
        return value

    def _fault(self, event: Any, why: str) -> InputError:
        return _invalid(f"{self._source}, line {event.start_mark.line + 1}", why)


def _require_names(names: list[str], declared: Declared, where: str) -> None:
    for place, name in enumerate(names):
        named(name, declared, where)
        if name in names[:place]:
            raise _invalid(where, f"it has the column {name!r} twice. Remove one")


def _require_size(count: int, source: str) -> None:
    if not count:
        raise _empty(source)
    if count > MAX_RUNS:
        raise InputError("grid-too-large", f"{source} gives more than {MAX_RUNS:,} runs. Split it into several sweeps.")


def _empty(source: str) -> InputError:
    return InputError("grid-empty", f"{source} has no runs. Give at least one row of values.")


def _too_deep(source: str) -> InputError:
    return _invalid(source, f"it is nested more than {MAX_DEPTH} deep. Put such data in a file, and pass its path")


def _invalid(where: str, why: str) -> InputError:
    return InputError("grid-invalid", f"{where}: {why}.")
