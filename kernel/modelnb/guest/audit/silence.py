"""Hides the warnings of a check, and leaves those of the notebook as they would have been."""

from __future__ import annotations

import contextlib
import re
import sys
import threading
import warnings
from collections.abc import Iterator
from typing import Any, Callable

# Python's versions tell of a change to the filters through one of these.
_NOTIFIERS = [name for name in ("_filters_mutated", "_filters_mutated_lock_held") if hasattr(warnings, name)]


class _ThisThread:
    """Takes the place of a filter's pattern, and matches every message of the thread that made it."""

    # scikit-learn passes the filters on to its workers.
    pattern = ""

    def __reduce__(self) -> tuple[Any, ...]:
        return re.compile, (self.pattern,)

    def __init__(self) -> None:
        self._id = threading.get_ident()

    def match(self, message: str = "") -> bool:
        return threading.get_ident() == self._id

    def skipping(self, function: Callable[[], object]) -> Callable[[], object]:
        return lambda: self.match() or function()


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Ignore this thread's warnings.

    A change to the filters makes Python forget which warnings it has shown, and show them again. So it is not told of
    this one, nor of those that pandas makes and undoes meanwhile.
    """
    thread, numpy = _ThisThread(), sys.modules.get("numpy")
    module: Any = warnings
    filters, entry = module.filters, ("ignore", thread, Warning, None, 0)
    notifiers = {name: getattr(warnings, name) for name in _NOTIFIERS}
    filters.insert(0, entry)
    vars(warnings).update({name: thread.skipping(function) for name, function in notifiers.items()})
    try:
        with numpy.errstate(all="ignore") if numpy else contextlib.nullcontext():
            yield
    finally:
        vars(warnings).update(notifiers)
        for each in (filters, module.filters):
            if entry in each:
                each.remove(entry)
