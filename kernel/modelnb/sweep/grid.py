"""The runs of a sweep, from a file, rows, a cross product or a DataFrame. All are checked before any starts."""

from __future__ import annotations

import difflib
import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence, Sized
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from modelnb.errors import InputError
from modelnb.loaders import text as tabular

from .grid_documents import from_json, from_yaml
from .grid_faults import MAX_BYTES, MAX_RUNS, empty, invalid, require_size
from .values import Parameter, Spelling, fitted, named, spelling_of

if TYPE_CHECKING:
    from pandas import DataFrame

_HEADER_WITHIN = 30
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)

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
            raise invalid("The grid", f"{name!r} is also given with -p. Remove one of the two")
    combinations = _product(axes)
    return [row | combination for row in rows for combination in combinations]


def _from_file(path: Path, declared: Declared, times: int) -> list[Run]:
    encoding, text = _read(path)
    suffix, source = path.suffix.lower(), str(path)
    if not text.strip():
        raise empty(source)
    if suffix in (".yaml", ".yml"):
        return _from_data(from_yaml(text, source), declared, source, times)
    if suffix == ".json" or re.match(r'\s*(\[\s*\{|\{\s*")', text):
        return _from_data(from_json(text, source), declared, source, times)
    separator, given = _table(text, declared, source)
    require_size(len(given) * times, source)
    # These are the files that a spreadsheet saves where the comma is the decimal mark.
    doubtful = separator == ";" or (separator == "\t" and not encoding.startswith("utf-8"))
    rows = _typed(given, declared, point_by_default=not doubtful)
    if _ends_in_totals(rows):
        raise invalid(given[-1][0], "it is a row of totals, not a run. Delete that row")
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
        raise invalid(str(path), f"it can't be read ({error.strerror}). Name a CSV, JSON or YAML file") from None
    if len(data) > MAX_BYTES:
        raise InputError("grid-too-large", f"{path} is over {MAX_BYTES // 10**6} MB. Split it into several grids.")
    decoded = tabular.decode(data)
    # Western words have few accents in a row. A long run of them is another alphabet, misread.
    if not decoded or (decoded[0] == "cp1252" and re.search(r"[^\0-\x7f\xa0]{4}", decoded[1])):
        raise invalid(str(path), "it is not text in a known encoding. Save it as CSV (UTF-8), JSON or YAML")
    return decoded[0], decoded[1].lstrip("\ufeff").rstrip("\x1a")


def _from_data(data: Any, declared: Declared, source: str, times: int) -> list[Run]:
    if isinstance(data, Mapping):
        if not data:
            raise empty(source)
        return _product(_axes(data, declared, source, times))
    if hasattr(data, "columns") and hasattr(data, "itertuples"):
        require_size(len(data) * times, source)
        data = _records(data, declared, source)
    if data is None:
        raise empty(source)
    if not isinstance(data, Sequence) or isinstance(data, str | bytes):
        raise invalid(source, "it is not a grid. Give a list of runs, or a mapping from names to lists of values")
    require_size(len(data) * times, source)
    given = [(f"{source}, item {number}", row) for number, row in enumerate(data, 1)]
    for where, row in given:
        if not isinstance(row, Mapping):
            raise invalid(where, 'it is not a mapping from names to values. Write it like {"region": "EMEA"}')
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
    require_size(math.prod(map(len, columns.values())) * times, source)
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
        raise invalid(f"{source}, row {error.row}", f'{error}. Quote the whole cell, and write " as ""') from None
    if not rows:
        raise empty(source)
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
        raise invalid(where, f"{why}. Give each column one cell, and quote any value that holds the separator")
    row = {name: cell for name, cell in zip(names, cells, strict=False) if cell}
    if "" in row:
        raise invalid(where, "it has a value in a column with no name. Name that column, or delete it")
    if cells[: len(names)] == names:
        raise invalid(where, "it repeats the header. Delete that row")
    return where, row


def _require_names(names: list[str], declared: Declared, where: str) -> None:
    for place, name in enumerate(names):
        named(name, declared, where)
        if name in names[:place]:
            raise invalid(where, f"it has the column {name!r} twice. Remove one")
