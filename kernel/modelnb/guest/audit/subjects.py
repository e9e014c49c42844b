"""What a check is given, and what it yields."""

from __future__ import annotations

import contextlib
import dis
import functools
import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from types import FrameType
from typing import Any, Callable

from . import frames
from .interception import Interception

_STATEMENT_ENDS = ("STORE_", "POP_TOP", "RETURN_", "PRINT_EXPR")
_MOST_TEXTS = 5000


@dataclass(frozen=True)
class Found:
    """`subject` tells it from others of its kind in the cell. `columns` has the names of those concerned.

    `other_result` gives what the call would return under the other `reading`, whose words fit before a comma. It is
    called at once or never, so a check leaves to it all the work that only the reading needs.
    """

    kind: str
    subject: str
    columns: Sequence[Any]
    message: str
    counts: dict[str, int]
    example: str
    reading: str = ""
    other_result: Callable[[], Any] | None = None
    # The faulty values, where code can name them.
    values: Sequence[str] = ()


@dataclass
class Call:
    """A call that has returned."""

    function: Interception
    _arguments: tuple[Any, ...]
    _keywords: dict[str, Any]
    caller: FrameType
    result: Any

    @functools.cached_property
    def given(self) -> dict[str, Any]:
        """The arguments that the caller gave, by name."""
        return dict(self._bound().arguments)

    @functools.cached_property
    def following(self) -> list[str]:
        """The names and texts in the rest of the caller's statement: `fillna` and `x` after `a.map(b).fillna("x")`."""
        words = []
        for step in dis.get_instructions(self.caller.f_code):
            if step.offset > self.caller.f_lasti:
                if step.opname.startswith(_STATEMENT_ENDS):
                    break
                words += _texts_in(step.argval)
        return words

    def again(self, /, **changes: Any) -> Any:
        """Make the call with some arguments changed."""
        bound = self._bound()
        bound.arguments.update(changes)
        return self.function.original(*bound.args, **bound.kwargs)

    def _bound(self) -> inspect.BoundArguments:
        return self.function.signature.bind(*self._arguments, **self._keywords)


@dataclass
class Table:
    """A DataFrame as it was loaded. `name` is its variable or its file."""

    name: str
    result: Any

    @functools.cached_property
    def texts(self) -> dict[Any, Any]:
        """For each column of text that has not too many values, how often each occurs, the most frequent first."""
        found = {}
        for name, values in frames.columns_of(self.result):
            # Cells that hold lists can't be counted.
            with contextlib.suppress(TypeError, NotImplementedError):
                if frames.is_text(values) and frames.sample(values).nunique() <= _MOST_TEXTS:
                    counts = values.value_counts()
                    pairs = zip(counts.index.tolist(), counts.tolist())
                    found[name] = {text: count for text, count in pairs if isinstance(text, str) and count}
        return found


def _texts_in(value: object) -> list[str]:
    if isinstance(value, tuple):
        return [text for each in value for text in _texts_in(each)]
    return [value] if isinstance(value, str) else []
