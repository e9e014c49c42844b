"""Gaps that the code has made on purpose, and that stand for no unknown value."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator
from typing import Any

from . import frames
from .subjects import Call, Found
from .watcher import Watcher

_MOST_REMEMBERED, _MOST_COLUMNS = 200, 50


class MadeGaps:
    """A column is `in` this if such a step has made it, of a column that had no gaps."""

    def __init__(self, watcher: Watcher) -> None:
        self._digests: deque[int] = deque(maxlen=_MOST_REMEMBERED)
        # `where` and `mask` themselves count references to warn of a chained write, and watching would add some.
        watcher.on_call("pandas:Series._where", self._note_choice, indirect=True)
        for owner in ("pandas:Series", "pandas:DataFrame", "pandas.core.groupby.groupby:GroupBy"):
            for name in ("shift", "diff"):
                watcher.on_call(f"{owner}.{name}", self._note_step)
        for path in ("merge", "DataFrame.merge", "DataFrame.join"):
            watcher.on_call(f"pandas:{path}", self._note_join)

    def __contains__(self, values: Any) -> bool:
        return bool(self._digests) and _digest(values) in self._digests

    def _note_choice(self, call: Call) -> Iterator[Found]:
        if frames.is_series(call.result) and frames.is_number(call.result) and call.result.hasnans:
            hidden = call.given["self"][call.result.isna().to_numpy()]
            # One value throughout, such as -999, stood for an unknown one.
            if hidden.nunique() > 1 or not hidden.any():
                yield from self._note_step(call)

    def _note_step(self, call: Call) -> Iterator[Found]:
        source = call.given["self"]
        table = source if frames.is_frame(source) or frames.is_series(source) else source.obj
        whole = [each.name for each in _numbers_in(table) if not each.hasnans]
        self._digests.extend(_digest(each) for each in _numbers_in(call.result) if each.name in whole and each.hasnans)
        yield from ()

    def _note_join(self, call: Call) -> Iterator[Found]:
        if call.given.get("how") == "outer":
            # A column that has a value for each row of its own table has lost nothing.
            lengths = [len(each) for each in list(call.given.values())[:2]]
            self._digests.extend(_digest(each) for each in _numbers_in(call.result) if each.count() in lengths)
        yield from ()


def _numbers_in(table: Any) -> list[Any]:
    if frames.is_frame(table):
        columns = [each for _, each in table.iloc[:, :_MOST_COLUMNS].items()]
    else:
        columns = [table] if frames.is_series(table) else []
    return list(filter(frames.is_number, columns))


def _digest(values: Any) -> int:
    return hash(values.to_numpy(dtype=float, na_value=math.inf).tobytes())
