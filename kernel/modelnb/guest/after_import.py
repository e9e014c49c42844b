"""Acts on a module as soon as it has been imported, without importing it."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import sys
from typing import Any, Callable

Action = Callable[[Any], object]
# The top-level modules that were looked for, whether or not they were found.
wanted: set[str] = set()
_waiting: dict[str, list[Action]] = {}


def register(name: str, action: Action) -> None:
    """Call `action` with a module, now or when it has been loaded."""
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    if name in sys.modules:
        action(sys.modules[name])
    else:
        _waiting.setdefault(name, []).append(action)


def missed() -> set[str]:
    """Return the modules that were loaded past our finder, so that their actions never ran."""
    return _waiting.keys() & sys.modules.keys()


class _Finder:
    """Leaves the finding to the other finders, and adds the actions to the loader."""

    def __init__(self) -> None:
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if path is None:
            wanted.add(name)
        if name not in _waiting or name in self._finding or name in sys.modules:
            return None
        self._finding.add(name)
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._finding.discard(name)
        if spec is not None and isinstance(spec.loader, importlib.machinery.SourceFileLoader):

            def exec_module(module: Any) -> None:
                del spec.loader.exec_module
                spec.loader.exec_module(module)
                for action in _waiting.pop(name, ()):
                    action(module)

            spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec


_finder = _Finder()
