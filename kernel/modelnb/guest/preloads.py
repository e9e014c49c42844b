"""Ends a fork whose code imports a library after changing how it would load: the fork has loaded it already."""

from __future__ import annotations

import functools
import os
import sys
import warnings
from collections.abc import Collection, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import FrameType
from typing import Any, ClassVar

from . import hooks

# The host knows this exit code, and does the run again from a cold start.
NEEDS_COLD_START = 86
# The top-level packages that were imported ahead.
_packages: dict[str, Any] = {}
_libraries: list[str] = []
# Bound before the hooks are in place, so that our calls are not taken for the notebook's.
_getcwd = functools.partial(os.getcwd)


class _Run:
    guarded = False
    # The import path and the working folder, as last checked. None until the run begins.
    places: list[str] | None = None
    steered = False
    # The modules that the run has imported, and the libraries that they belong to.
    modules: ClassVar[set[str]] = set()
    libraries: ClassVar[set[str]] = set()


class _WatchedSpec(ModuleSpec):
    """Each import of a module that is loaded already asks its spec whether it is still being loaded."""

    @property
    def _initializing(self) -> bool:
        if _Run.places is not None and self.name not in _Run.modules:
            _Run.modules.add(self.name)
            _check(self.name)
        return False

    @_initializing.setter
    def _initializing(self, value: bool) -> None:
        pass


def register(modules: Collection[str], libraries: Sequence[str]) -> str | None:
    """Note the modules that importing the libraries has loaded. Return one that the working folder has too."""
    _libraries[:] = sorted(libraries, key=len, reverse=True)
    for name in modules:
        spec = getattr(sys.modules[name], "__spec__", None)
        if type(spec) is ModuleSpec and spec.has_location and not hooks.is_standard(str(spec.origin)):
            spec.__class__ = _WatchedSpec
            if "." not in name and spec.name == name:
                _packages[name] = sys.modules[name]
    return _shadowed([_getcwd()])


def guard(*, set_filters: bool) -> None:
    """Watch the imports of each fork. `set_filters` tells whether the libraries added warning filters."""
    _Run.guarded = True
    for name in ("filterwarnings", "simplefilter", "resetwarnings") if set_filters else ():
        hooks.listen(warnings, name, _note_filter)
    hooks.on_audit(["open", "os.putenv", "os.unsetenv"], _audit)


def begin() -> None:
    if _Run.guarded:
        _Run.places, _Run.steered = [_getcwd(), *sys.path], False


def _shadowed(path: list[str] | None = None) -> str | None:
    """Return a package that was imported ahead, if an import would now find another of its name."""
    for name, module in _packages.items():
        found = PathFinder.find_spec(name, path)
        if found and found.origin and os.path.realpath(found.origin) != os.path.realpath(module.__spec__.origin):
            return name
    return None


def _check(module: str) -> None:
    library = next((each for each in _libraries if f"{module}.".startswith(f"{each}.")), module.partition(".")[0])
    if library in _Run.libraries:
        return
    _Run.libraries.add(library)
    before, _Run.places = _Run.places, [_getcwd(), *sys.path]
    if (
        _Run.steered
        or any(sys.modules.get(name) is not package for name, package in _packages.items())
        or (before != _Run.places and _shadowed())
        or (library.startswith(("matplotlib", "seaborn")) and os.path.exists("matplotlibrc"))
    ):
        os._exit(NEEDS_COLD_START)


def _note_filter(frame: FrameType | None, *_: object) -> None:
    frame = hooks.past_helpers(frame)
    _Run.steered |= frame is not None and not hooks.is_known(frame)


def _audit(event: str, arguments: tuple[Any, ...], frame: FrameType | None) -> None:
    if event in ("os.putenv", "os.unsetenv"):
        _Run.steered |= hooks.caller(frame, ("ipykernel.", "matplotlib_inline.")) is not None
    elif event == "open" and arguments[2] & os.O_CREAT and isinstance(arguments[0], (str, os.PathLike)):
        name = os.path.basename(os.fsdecode(arguments[0]).removesuffix("/__init__.py"))
        _Run.steered |= name == "matplotlibrc" or name.removesuffix(".py") in _packages
