"""Noting the paths that code asks about without reading them. The host sees no `stat` and no failed `open`."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import os
import sys
from typing import Any, Callable

MAX_PATHS = 10_000
_OTHER_PROGRAMS = frozenset({"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.fork", "os.forkpty"})
_paths: set[str] = set()
_roots: list[str] = []
_unseen = False


def watch(roots: list[str]) -> None:
    """Start noting the paths below `roots`."""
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


def found() -> list[str] | None:
    """Return the noted paths, or None if the list may be incomplete."""
    return None if _unseen or len(_paths) > MAX_PATHS else sorted(_paths)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    global _unseen
    if event in ("open", "os.listdir", "os.scandir", "os.chdir"):
        _note(arguments[0])
    elif event in _OTHER_PROGRAMS:
        _unseen = True


def _noting(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def noted(path: Any, *arguments: Any, **options: Any) -> Any:
        _note(path)
        return function(path, *arguments, **options)

    return noted


def _note(path: Any) -> None:
    with contextlib.suppress(TypeError, ValueError, OSError):
        absolute = os.path.abspath(os.fsdecode(path))
        if len(_paths) <= MAX_PATHS and absolute.startswith(tuple(_roots)):
            _paths.add(absolute)
