"""What the kinds share for reading DataFrames. No library is imported here: the notebook has done so, or has none."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterable, Iterator
from typing import Any

SAMPLE_SIZE = 10_000
_BLOCK = 16_384
_CELLS_TRIED = 100


def is_frame(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("pandas"), "DataFrame", ()))


def is_series(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("pandas"), "Series", ()))


def is_text(values: Any) -> bool:
    return values.dtype.kind in "OU" and not str(values.dtype).startswith(("period", "interval"))


def is_number(values: Any) -> bool:
    return values.dtype.kind in "iuf"


def is_nested(values: Any) -> bool:
    """Return whether a column holds such as lists, which can't be counted or compared."""
    if not is_text(values):
        return False
    return not all(map(sys.modules["pandas"].api.types.is_hashable, sample(values, _CELLS_TRIED).tolist()))


def plain(values: Any) -> Any:
    """Return a column in a type that pandas can make an index of."""
    name = str(values.dtype)
    if name == "float16":
        return values.astype(float)
    return values.astype(object) if name.startswith("dictionary<") else values


def summed_columns(groups: Any, sums: Any) -> list[Any]:
    """Return the columns that a grouping has made its `sums` of."""
    table = groups.obj
    columns = [table] if table.ndim == 1 else [table[each] for each in sums if each in table]
    keys = [key for key in listed(groups.keys) if isinstance(key, str)]
    return [each for each in columns if each.ndim == 1 and each.name not in keys]


def columns_of(frame: Any) -> Iterator[tuple[Any, Any]]:
    """Yield the name and the values of each column. Where names repeat, a finding could not say which it means."""
    if frame.columns.is_unique:
        yield from frame.items()


def with_column(frame: Any, name: Any, values: Any) -> Any:
    """Return a copy of a DataFrame with other values in one column. Unlike `assign`, it takes any name."""
    frame = frame.copy()
    frame[name] = values
    return frame


def rows_of(table: Any, chosen: Any) -> Any:
    """Return the rows where `chosen` is true. pandas doesn't warn of a write to them, as it may after `table[...]`."""
    return table.take(sys.modules["numpy"].flatnonzero(chosen))


def without_rows(frame: Any, places: Any) -> Any:
    """Return a loaded table as if its file lacked some rows, so that rows that were numbered still are."""
    numpy = sys.modules["numpy"]
    rest = frame.take(numpy.delete(numpy.arange(len(frame)), places))
    return rest.reset_index(drop=True) if isinstance(frame.index, sys.modules["pandas"].RangeIndex) else rest


def listed(keys: Any) -> list[Any]:
    if keys is None:
        return []
    return keys if isinstance(keys, list) else [keys]


def key_values(table: Any, key: Any) -> Any:
    """Return each row's value of a key, which is a column, a level of the index or an array. Return None for others."""
    values = _key_values(table, key)
    return None if values is None or is_nested(values) else plain(values)


def _key_values(table: Any, key: Any) -> Any:
    pandas = sys.modules["pandas"]
    if is_series(key):
        if key.index.equals(table.index):
            return key
        return key.reindex(table.index) if key.index.is_unique else None
    if isinstance(key, (pandas.Index, pandas.Categorical, sys.modules["numpy"].ndarray)):
        is_column = key.shape == (len(table),) and not isinstance(key, pandas.MultiIndex)
        return pandas.Series(key, index=table.index) if is_column else None
    if not isinstance(key, (str, int, tuple)):
        return None
    if table.ndim == 2 and key in table.columns:
        return table[key] if table[key].ndim == 1 else None
    return table.index.get_level_values(key).to_series(index=table.index) if key in table.index.names else None


@functools.lru_cache(maxsize=8)
def sample_places(length: int, size: int = SAMPLE_SIZE) -> Any:
    """Return about `size` scattered places, the same in every run. They draw from no random stream."""
    numpy = sys.modules["numpy"]
    if length <= size:
        return numpy.arange(length)
    return numpy.unique(_mixed(numpy.arange(size, dtype="uint64")) % numpy.uint64(length)).astype("int64")


def sample(table: Any, size: int = SAMPLE_SIZE) -> Any:
    return table if len(table) <= size else table.take(sample_places(len(table), size))


def row_hashes(columns: Iterable[Any], length: int) -> Any:
    """Return a number for each row, which is the same where the values are, whatever their types of number."""
    numpy = sys.modules["numpy"]
    hashes = numpy.zeros(length, "uint64")
    for column in columns:
        values = numpy.asarray(column)
        # A block fits in the processor's cache.
        for start in range(0, length, _BLOCK):
            block = hashes[start : start + _BLOCK]
            block ^= _bits(values[start : start + _BLOCK])
            _mixed(block)
    return hashes


def _bits(values: Any) -> Any:
    numpy = sys.modules["numpy"]
    if values.dtype.kind not in "biufmM":
        return numpy.fromiter((hash(str(each)) for each in values), "int64", len(values)).view("uint64")
    # Adding zero makes the two zeros one.
    numbers = values.astype(float) + 0.0
    numbers[numpy.isnan(numbers)] = numpy.nan
    return numbers.view("uint64")


def _mixed(numbers: Any) -> Any:
    """Scramble an array of unsigned integers in place."""
    unsigned = sys.modules["numpy"].uint64
    for _ in range(2):
        numbers *= unsigned(0x9E3779B97F4A7C15)
        numbers ^= numbers >> unsigned(32)
    return numbers
