"""Watches a sweep's run for what it depends on besides the content of its files."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import os
import sys
from typing import Any, Callable

MAX_PATHS = 10_000
_paths: set[str] = set()
_roots: list[str] = []


@functools.cache
def install() -> None:
    """Put the hooks in place. A fork server does so before its imports, which keep references to what is hooked."""
    # The live kernel imports this module too, and needs none of these.
    from . import clocks, file_facts, hooks, sql_clocks

    sys.meta_path.insert(0, hooks.Finder())
    for each in (clocks, sql_clocks, file_facts):
        each.install()


def watch(roots: list[str]) -> None:
    """Start watching a run. `roots` are the project and the granted paths."""
    from . import clocks, file_facts, preloads

    install()
    _roots.extend(roots)
    # Imports list the working folder once. Done now, that is not taken for the notebook's own listing.
    importlib.util.find_spec("_modelnb_nothing")
    sys.addaudithook(_audit)
    for name in ("stat", "lstat", "access"):
        original = getattr(os, name)
        setattr(os, name, _noting(original))
        for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks, os.supports_effective_ids):
            if original in able:
                able.add(getattr(os, name))
    from . import hooks

    hooks.listen(os.DirEntry, "stat", lambda frame, arguments, keywords: _note(arguments[0].path))
    clocks.begin()
    file_facts.begin(roots)
    preloads.begin()


def found() -> dict[str, object]:
    """Return what the run has done so far."""
    from . import clocks, file_facts, hooks

    return {
        "paths": None if len(_paths) > MAX_PATHS else sorted(_paths),
        "unrepeatable": clocks.reason(),
        "excused_program": clocks.seen.excused_program,
        "file_times": sorted(file_facts.times),
        "knows_place": bool(file_facts.asked_place),
        "missing_modules": sorted(hooks.wanted_modules - sys.modules.keys()),
    }


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in ("open", "os.listdir", "os.scandir", "os.chdir"):
        _note(arguments[0])


def _noting(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def noted(path: Any, *arguments: Any, **options: Any) -> Any:
        _note(path)
        return function(path, *arguments, **options)

    return noted


_getcwd = os.getcwd


def _note(path: Any) -> None:
    with contextlib.suppress(TypeError, ValueError, OSError):
        absolute = os.path.normpath(os.path.join(getattr(_getcwd, "__wrapped__", _getcwd)(), os.fsdecode(path)))
        if len(_paths) <= MAX_PATHS and absolute.startswith(tuple(_roots)):
            _paths.add(absolute)
