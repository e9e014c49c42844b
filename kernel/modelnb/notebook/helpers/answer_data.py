"""The values that an answer rests on: their digests, and the names in them.

A digest is the same in every process. It ignores a float's last digits, and the order of rows that have labels.
"""

import datetime
import hashlib
import numbers
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Optional

from .answer_values import is_instance, is_missing

DIGEST_MARK, FILE_MARK = "#", "file:"
MAX_REPR, MAX_NESTING, MAX_FILE_BYTES = 200, 6, 100_000_000
MAX_SEARCHED_ROWS, MAX_SEARCHED_NAMES = 1_000_000, 50_000
# Data may have these as values, but a sentence that has them means the plain word.
COMMON_WORDS = "a i an as at be by in is it no of on or so to the and for all yes none other total true false with"


def has_changed(expression: str, old: str, variables: dict[str, Any]) -> bool:
    """Return whether a value is not the one whose digest, or for a parameter whose repr, is `old`."""
    try:
        if expression.startswith(FILE_MARK):
            return file_digest(expression[len(FILE_MARK) :], variables) != old
        value = eval(expression, variables)
        return old != (digest(value) if old.startswith(DIGEST_MARK) else repr(value)[:MAX_REPR])
    except Exception:
        return True


def file_digest(name: str, variables: dict[str, Any]) -> str:
    """`name` is a path, or a parameter that holds one. Line ends don't count, since git may change them."""
    path = os.fspath(variables.get(name, name))
    with open(path, "rb") as file:
        start = file.read(MAX_FILE_BYTES)
    return digest([os.path.getsize(path) - len(start), start.replace(b"\r\n", b"\n")]) or ""


def parameter_text(value: Any) -> Optional[str]:
    """Return a parameter's repr, or its digest if that is long. Return None for an object that is not data."""
    text = repr(value)
    return text if len(text) <= MAX_REPR and " at 0x" not in text else digest(value)


def digest(value: Any) -> Optional[str]:
    """Return None for what is not data, such as a model, a figure or a connection."""
    text = canonical(value, 0)
    if text is None:
        return None
    return DIGEST_MARK + hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


def canonical(value: Any, depth: int) -> Optional[str]:
    if is_missing(value):
        return "missing"
    if is_instance(value, "pandas", "DataFrame"):
        return table_text(value)
    if is_instance(value, "pandas", "Series"):
        return table_text(value.to_frame(0))
    if is_instance(value, "pandas.io.formats.style", "Styler"):
        return table_text(value.data)
    if is_instance(value, "polars", "DataFrame"):
        return canonical(value.to_dict(as_series=False), depth)
    if is_instance(value, "polars", "Series"):
        return canonical(value.to_list(), depth)
    if is_instance(value, "numpy", "ndarray") and value.dtype.kind in "iufb":
        return f"{value.shape}{hashlib.sha256(rounded(value.astype('float64')).tobytes()).hexdigest()}"
    if is_instance(value, "numpy", "ndarray") and value.dtype.kind in "mM":
        # The unit of times differs between versions of pandas.
        value = value.astype(f"{value.dtype.kind}8[us]")
    if is_instance(value, "numpy", "ndarray") or is_instance(value, "numpy", "bool_") or is_pandas_list(value):
        return canonical(value.tolist(), depth + 1)
    if isinstance(value, bytes):
        return hashlib.sha256(value).hexdigest()
    if isinstance(value, (str, numbers.Integral, datetime.date, datetime.time, datetime.timedelta)):
        return str(value)
    if isinstance(value, numbers.Number) or is_instance(value, "pandas", "Period"):
        return f"{float(value):.9g}" if isinstance(value, numbers.Real) else str(value)
    if depth >= MAX_NESTING or not isinstance(value, (Mapping, list, tuple, set, frozenset)):
        return None
    items = [str(canonical(each, depth + 1)) for each in (value.items() if isinstance(value, Mapping) else value)]
    # A list of names may come from a set, whose order differs between processes.
    is_ordered = isinstance(value, tuple) or (isinstance(value, list) and not all(isinstance(e, str) for e in value))
    return repr(items if is_ordered else sorted(items))


def is_pandas_list(value: Any) -> bool:
    return is_instance(value, "pandas", "Index") or is_instance(value, "pandas.api.extensions", "ExtensionArray")


def rounded(floats: Any) -> Any:
    numpy = sys.modules["numpy"]
    fraction, exponent = numpy.frexp(numpy.where(numpy.isnan(floats), -1e300, floats))
    # Adding zero makes -0.0 into 0.0.
    return numpy.ldexp(numpy.round(fraction * 2.0**32), exponent - 32) + 0.0


def columns_of(frame: Any) -> list[Any]:
    """Return a table's columns, after the levels of its index unless that only numbers the rows."""
    index = frame.index
    is_numbered = index.names == [None] and index.dtype.kind in "iu"
    levels = [] if is_numbered else [index.get_level_values(level) for level in range(index.nlevels)]
    return [*levels, frame] if frame.ndim == 1 else [*levels, *(column for _, column in frame.items())]


def table_text(frame: Any) -> str:
    numpy, columns = sys.modules["numpy"], columns_of(frame)
    rows = numpy.zeros(len(frame), "uint64")
    for column in columns:
        rows = sys.modules["pandas"].util.hash_array(rows ^ hashes_of(column), categorize=False)
    if len(columns) > 1 and any(column.dtype.kind not in "iufb" for column in columns):
        rows.sort()
    return f"{[str(name) for name in frame.columns]}{hashlib.sha256(rows.tobytes()).hexdigest()}"


def hashes_of(column: Any) -> Any:
    """Return a number for each value. It does not depend on how this version of pandas stores text or times."""
    numpy, pandas = sys.modules["numpy"], sys.modules["pandas"]
    if column.dtype.kind in "iufb":
        return rounded(column.to_numpy(dtype="float64", na_value=numpy.nan)).view("uint64")
    if column.dtype.kind == "M":
        return pandas.DatetimeIndex(column).as_unit("us").asi8.view("uint64")
    try:
        codes, distinct = pandas.factorize(column)
    except (TypeError, NotImplementedError):
        codes, distinct = numpy.arange(len(column)), column
    texts = [each if type(each) is str else str(canonical(each, 1)) for each in distinct.tolist()]
    # A missing value has the code -1.
    sums = [hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest() for text in [*texts, "\0"]]
    return numpy.frombuffer(b"".join(sums), "<u8")[codes]


def names_among(values: Iterable[Any], wording: str) -> list[str]:
    """Return the words of `wording` that are text values in the data, as they are typed there."""
    lower, common, found = wording.lower(), COMMON_WORDS.split(), set()
    texts = {text.strip() for value in values for text in texts_in(value, 0)}
    # A sentence has "paid social" for "paid_social", and "Laptops" for "Laptop".
    for text in texts | {text.replace("_", " ") for text in texts if "_" in text}:
        if text.lower() in lower and any(map(str.isalpha, text)):
            if text.lower() not in common:
                name = f"(?i:{re.escape(text)}(?:e?s)?)" if len(text) > 3 else re.escape(text)
                found.update(re.findall(rf"(?<![\w'’]){name}(?!\w)", wording))
            elif text.isupper():
                # "Group A" and "IT" are names, and the "A" that starts a sentence is none.
                found.update(re.findall(rf"(?<=\w ){text}\b" if len(text) == 1 else rf"\b{text}\b", wording))
    return sorted(found)


def texts_in(value: Any, depth: int) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif is_instance(value, "pandas", "Series") or is_instance(value, "pandas", "DataFrame"):
        labels = [value.columns] if value.ndim == 2 and value.columns.name else []
        for column in [*columns_of(value), *labels]:
            if column.dtype.kind in "OU":
                if len(column) > MAX_SEARCHED_NAMES:
                    column = getattr(column, "iloc", column)[:MAX_SEARCHED_ROWS].astype(str).unique()
                yield from (each for each in column.tolist()[:MAX_SEARCHED_NAMES] if isinstance(each, str))
    elif is_instance(value, "polars", "DataFrame"):
        for column in value.head(MAX_SEARCHED_NAMES).get_columns():
            yield from texts_in(column.to_list(), depth)
    elif is_pandas_list(value) or (is_instance(value, "numpy", "ndarray") and value.ndim and value.dtype.kind in "OU"):
        yield from texts_in(value[:MAX_SEARCHED_NAMES].tolist(), depth)
    elif isinstance(value, (Mapping, list, tuple, set, frozenset)) and depth < 3:
        items = [*value, *value.values()] if isinstance(value, Mapping) else list(value)
        for each in items[:MAX_SEARCHED_NAMES]:
            yield from texts_in(each, depth + 1)


def column_names(values: Iterable[Any]) -> set[str]:
    """Return the names of the tables' columns in lower case, also with spaces for underscores."""
    frames = (each for each in values if is_instance(each, "pandas", "DataFrame") and not each.columns.name)
    names = {name.lower() for frame in frames for name in frame.columns if isinstance(name, str)}
    return names | {name.replace("_", " ") for name in names}
