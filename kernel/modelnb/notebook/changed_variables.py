"""The variables that each statement of some cells may change, also through aliases and functions."""

import threading
from collections.abc import Sequence

from . import helper_source
from .static_effects import Namespace

# By the source of each statement of one cell.
Changed = dict[str, set[str]]


class _Analysis:
    """Goes on from the cells that it was last asked about, since each answer asks about all those above it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._sources: list[str] = []
        self._changed: list[Changed] = []
        self._namespace = Namespace()

    def of(self, sources: Sequence[str]) -> list[Changed]:
        with self._lock:
            if not self._sources or any(old != new for old, new in zip(self._sources, sources, strict=False)):
                self._sources, self._changed = [], []
                self._namespace = Namespace(helper_source.names(), caches=False)
            for source in sources[len(self._sources) :]:
                self._add(source)
            return self._changed[: len(sources)]

    def _add(self, source: str) -> None:
        changed: Changed = {}
        for statement, effects in self._namespace.run_statements(source):
            if statement is not None:
                changed.setdefault(statement.source, set()).update(key for key in effects.changes if ":" not in key)
        self._sources.append(source)
        self._changed.append(changed)


_latest = _Analysis()


def changed_variables(sources: Sequence[str]) -> list[Changed]:
    """Return what the statements of each cell may change, if the cells run in this order."""
    return _latest.of(sources)
