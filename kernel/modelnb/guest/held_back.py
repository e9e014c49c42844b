"""Keeps the swept names from the cells that a sweep's runs share, and notices any attempt to get at them."""

from __future__ import annotations

import builtins as python_builtins
import gc
import sys
from typing import Any, Callable


class _Trap(str):
    """Stands in the namespace as both the key and the value of a name.

    It has the name's hash, so the dict compares it on each read, test, assignment or deletion of that name, whoever
    makes it and whatever becomes of the NameError. Code that goes through the whole namespace uses it in other ways.
    """

    def __getattribute__(self, attribute: str) -> Any:
        _touched.append(str.__str__(self))
        return str.__getattribute__(self, attribute)

    def __eq__(self, other: object) -> bool:
        _touched.append(str.__str__(self))
        return False


def _noting(method: str) -> Callable[..., object]:
    def noting(trap: _Trap, *arguments: object) -> object:
        _touched.append(str.__str__(trap))
        return getattr(str, method)(trap, *arguments)

    return noting


for _name in ("hash", "ne", "lt", "gt", "repr", "str", "format", "len", "getitem", "iter", "contains", "add"):
    setattr(_Trap, f"__{_name}__", _noting(f"__{_name}__"))

_touched: list[str] = []


class HeldBack:
    """The cells that each run does for itself, although shared cells stand below them."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._traps: dict[str, _Trap] = {}
        self._values: dict[str, object] = {}
        self._builtins: set[str] = set()
        self._original_builtins = dict(vars(python_builtins))
        self._references: dict[str, int] = {}

    def add(self, sets: list[str], builtins: list[str]) -> None:
        """Hide the names that a cell `sets`. The `builtins` that it calls must stay as they are."""
        namespace = self._shell.user_ns
        self._uncover()
        for name in sets:
            namespace.setdefault(name, None)
            self._traps[name] = _Trap(name)
        self._builtins.update(builtins)
        self._values = {name: namespace[name] for name in self._traps}
        self._fill([(self._traps.get(key, key), self._traps.get(key, value)) for key, value in namespace.items()])
        self._references = self._count_references()
        _touched.clear()

    def touched(self) -> str | None:
        """Return a hidden name that code has used, or has kept a copy of."""
        if self._count_references() != self._references:
            gc.collect()
        kept = [name for name, count in self._count_references().items() if count != self._references[name]]
        replaced = [name for name in sorted(self._builtins) if self._is_replaced(name)]
        return next(iter([*_touched, *kept, *replaced]), None)

    def release(self) -> None:
        """Put the names back, in their places in the namespace's order."""
        self._uncover()
        self._traps, self._values, self._references = {}, {}, {}

    def fill_in(self, count: int, source: str) -> None:
        """Put a run's own source in the history, at the number that was kept for it."""
        history, namespace = self._shell.history_manager, self._shell.user_ns
        history.input_hist_raw[count] = history.input_hist_parsed[count] = namespace[f"_i{count}"] = source.rstrip("\n")
        history._iii, history._ii, history._i, history._i00 = ["", "", "", *history.input_hist_raw][-4:]

    def _is_replaced(self, builtin: str) -> bool:
        return (
            builtin in self._shell.user_ns or vars(python_builtins).get(builtin) is not self._original_builtins[builtin]
        )

    def _uncover(self) -> None:
        names = {id(trap): name for name, trap in self._traps.items()}
        items = self._shell.user_ns.items()
        self._fill([(names[id(k)], self._values[names[id(k)]]) if id(k) in names else (k, v) for k, v in items])

    def _fill(self, items: list[tuple[Any, Any]]) -> None:
        self._shell.user_ns.clear()
        self._shell.user_ns.update(items)

    def _count_references(self) -> dict[str, int]:
        return {name: sys.getrefcount(trap) for name, trap in self._traps.items()}
