"""A digest of all of a table's values, which allows for rounding in its floats.

`exact` covers every value, and `rest` all but the floats. Each float becomes an integer on a scale where the
comparison's tolerance is at least 2**22 steps. `floats` has four sums of these integers, modulo 2**64, with
pseudo-random weights of at least 2**10. So rounding hardly moves a sum, and one value that changes by more than the
tolerance moves a sum by more than 2**32. The scale wraps round, so the last sum takes the floats' own bits instead.
Notebooks store these digests, so a change here is a change of format.
"""

from __future__ import annotations

import enum
import functools
import hashlib
import re
import sys
from typing import Any

# An element of a list or of a column of objects takes about this many times as long as a number in an array.
OBJECT_COST = 4
# And each array, and each object that has to be asked for its repr, this many times.
CALL_COST = 20
_PLAIN = {str, int, bool, type(None)}
# The repr of another package's object may leave out its value, hold an id, or have effects, such as running a query.
_KNOWN_PACKAGES = {"builtins", "datetime", "decimal", "fractions", "ipaddress", "numpy", "pandas", "pathlib", "uuid"}
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]{6,16}")
_CHUNK = 2**15


class TooLarge(Exception):
    pass


class TableDigest:
    """Reads tables of pandas, polars and NumPy, and Python's containers.

    Raises TooLarge beyond `budget` values, and TypeError for an object whose value can't be read.
    """

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self._np: Any = sys.modules.get("numpy")
        self._rest = hashlib.sha256()
        self._arrays: list[Any] = []
        self._single_floats: list[float] = []

    def of(self, table: Any) -> dict[str, str]:
        if self._np is None:
            raise ImportError("importing NumPy here would add it to the notebook's pins")
        self._add(table)
        np = self._np
        floats = np.concatenate([*self._arrays, np.array(self._single_floats, "<f8")])
        # NaN has many bit patterns, and zero has two.
        floats[floats != floats] = np.nan
        floats[floats == 0] = 0
        # On the scale, infinity is next to the largest float, and subnormal floats are next to each other.
        off_scale = np.flatnonzero(np.isinf(floats) | ((floats != 0) & (np.abs(floats) < sys.float_info.min)))
        self._rest.update(off_scale.astype("<i8").tobytes() + floats[off_scale].tobytes())
        exact = self._rest.copy()
        exact.update(floats.data)
        sums = "".join(f"{each:016x}" for each in _weighted_sums(np, floats))
        return {"exact": exact.hexdigest()[:32], "rest": self._rest.hexdigest()[:32], "floats": sums}

    def _add(self, value: Any) -> None:
        np, pandas, polars = self._np, sys.modules.get("pandas"), sys.modules.get("polars")
        if isinstance(value, float):
            self._single_floats.append(value)
            self._text("float")
        elif isinstance(value, np.generic) and value.dtype.kind in "biufU" and not isinstance(value, np.longdouble):
            self._add(value.item())
        elif isinstance(value, np.ndarray):
            # Not `np.ma`, which would import it.
            masked = sys.modules.get("numpy.ma")
            if masked and isinstance(value, masked.MaskedArray):
                self._require(value.size)
                self._array(masked.getmaskarray(value))
                value = value.compressed()
            self._array(value)
        elif isinstance(value, (list, tuple)):
            self._items(value)
        elif isinstance(value, dict):
            self._items([*value.keys(), *value.values()])
        elif isinstance(value, (set, frozenset)):
            # Sorting asks for reprs, so a first reading makes sure that it may.
            TableDigest(self.budget)._items(list(value))
            self._items(sorted(value, key=repr))
        elif pandas and isinstance(value, (pandas.DataFrame, pandas.Series)):
            self._require(value.size)
            for axis in value.axes:
                self._add(axis)
            for column in [value] if value.ndim == 1 else (column for _, column in value.items()):
                self._pandas_column(column)
        elif pandas and isinstance(value, pandas.Index):
            for level in range(value.nlevels):
                self._pandas_column(value.get_level_values(level))
        elif pandas and isinstance(value, pandas.api.extensions.ExtensionArray):
            self._pandas_column(pandas.Series(value))
        elif polars and isinstance(value, polars.DataFrame):
            self._require(value.height * value.width)
            self._items([value.columns, *value.get_columns()])
        elif polars and isinstance(value, polars.Series):
            self._polars_column(value)
        elif isinstance(value, (str, int, enum.Enum)) or type(value).__module__.partition(".")[0] in _KNOWN_PACKAGES:
            self._spend(CALL_COST)
            self._text(repr(value) if type(value) in _PLAIN else _ADDRESS.sub("", repr(value)))
        else:
            raise TypeError(f"can't read a {type(value).__name__}")

    def _pandas_column(self, column: Any) -> None:
        self._require(len(column))
        if isinstance(column.dtype, self._np.dtype) and column.dtype.kind != "O":
            self._array(column.to_numpy())
        elif hasattr(column.dtype, "tz"):
            self._text(str(column.dtype.tz))
            self._array(column.values)
        else:
            self._require(len(column) * OBJECT_COST)
            # A Series abbreviates its list of categories too, and some may be unused.
            if hasattr(column.dtype, "categories"):
                self._add(column.dtype.categories)
            # pandas 3 has NaN in a column of text where pandas 2 has None.
            values = column.to_numpy(dtype=object, copy=True)
            values[self._np.asarray(column.isna())] = None
            self._items(values.tolist())

    def _polars_column(self, column: Any) -> None:
        self._require(len(column))
        if column.dtype.is_temporal():
            self._text(str(column.dtype))
            column = column.to_physical()
        if column.dtype.is_integer() or column.dtype.is_float():
            if column.null_count():
                self._rest.update(column.is_null().to_numpy().tobytes())
            self._array(column.fill_null(0).to_numpy())
        else:
            self._require(len(column) * OBJECT_COST)
            self._items(column.to_list())

    def _array(self, array: Any) -> None:
        """Add an array's values. How wide its type is doesn't count."""
        kind = array.dtype.kind
        self._require(array.size)
        self._spend(CALL_COST)
        self._text(f"{kind}{array.shape}")
        array = self._np.asarray(array).ravel()
        if kind == "c":
            self._array(array.real)
            self._array(array.imag)
        elif kind == "f":
            self._spend(array.size)
            self._arrays.append(array.astype("<f8", copy=False))
        elif kind in "biuMm":
            self._spend(array.size)
            self._rest.update(array.astype(f"<{kind}8[ns]" if kind in "Mm" else "<i8").tobytes())
        else:
            self._require(array.size * OBJECT_COST)
            self._items(array.tolist())

    def _items(self, items: Any) -> None:
        self._spend(len(items) * OBJECT_COST)
        if set(map(type, items)) <= _PLAIN:
            self._text(repr(list(items)))
            return
        self._text(f"[{len(items)}")
        for item in items:
            if type(item) in _PLAIN:
                self._text(repr(item))
            else:
                self._add(item)

    def _text(self, text: str) -> None:
        self._rest.update(text.encode("utf-8", "backslashreplace") + b"\0")

    def _spend(self, values: int) -> None:
        self._require(values)
        self.budget -= values

    def _require(self, values: int) -> None:
        if values > self.budget:
            raise TooLarge


def _weighted_sums(np: Any, floats: Any) -> list[int]:
    starts, slopes = _scale(np)
    word = np.uint64
    sums = np.zeros(4, word)
    for first in range(0, len(floats), _CHUNK):
        chunk = floats[first : first + _CHUNK]
        size = np.abs(chunk)
        # What cancellation leaves of numbers near 1 counts as zero.
        size[(size >= 1e-18) & (size <= 1e-15)] = 0
        bits = size.view(word)
        exponent = (bits >> word(52)).astype(np.intp)
        steps = starts[exponent] + (bits & word(2**52 - 1)) * slopes[exponent]
        steps = np.where(chunk < 0, word(0) - steps, steps)
        # Bytes from a hash function leave the notebook's random state alone.
        drawn = np.frombuffer(hashlib.shake_128(b"%d" % first).digest(4 * len(chunk)), np.int8).reshape(-1, 4)
        weights = drawn.astype(np.int64) * 8 + np.where(drawn < 0, -1023, 1025)
        sums[:3] += steps @ weights.view(word)[:, :3]
        sums[3:] += np.where(chunk < 0, word(0) - bits, bits) @ weights.view(word)[:, 3:]
    return [int(each) for each in sums]


@functools.lru_cache(maxsize=1)
def _scale(np: Any) -> tuple[Any, Any]:
    """Return where each binary exponent starts on the scale, and the steps between two of its floats.

    The tolerance is 1e-9 of a value up to 2**20, then 0.001, and from 2**37 on 1e-14 of it.
    """
    # An odd slope keeps a doubling from wrapping round to no change.
    slopes = np.array([2 ** min(max(exponent - 1023 - 20, 0), 17) | 1 for exponent in range(2048)], np.uint64)
    lengths = slopes << np.uint64(52)
    return np.cumsum(lengths, dtype=np.uint64) - lengths, slopes
