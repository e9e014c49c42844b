"""What undoing and tracking both know about a notebook's objects."""

from __future__ import annotations

import datetime
import decimal
import pathlib
import re
import types
from collections.abc import Iterator

PLAIN: frozenset[type] = frozenset({int, float, str, bytes, bool, complex, type(None)})
# Objects that never change, and hold nothing that does.
VALUES: tuple[type, ...] = (
    *PLAIN,
    range,
    slice,
    re.Pattern,
    re.Match,
    pathlib.PurePath,
    decimal.Decimal,
    datetime.date,
    datetime.time,
    datetime.timedelta,
)


def library_of(value: object) -> str:
    return str(type(value).__module__).partition(".")[0]


def class_attributes(kind: type) -> dict[str, object]:
    return {name: value for name, value in vars(kind).items() if not name.startswith(("__", "_abc_"))}


def is_grouping(value: object) -> bool:
    """Return whether a pandas object only leads to its table `obj`. Using it fills its caches, and nothing else."""
    return type(value).__name__.endswith(("GroupBy", "Rolling", "Resampler"))


def code_within(code: types.CodeType) -> Iterator[types.CodeType]:
    """Yield some code, and that of each function, class and comprehension in it."""
    waiting = [code]
    while waiting:
        yield (code := waiting.pop())
        waiting += [each for each in code.co_consts if isinstance(each, types.CodeType)]
