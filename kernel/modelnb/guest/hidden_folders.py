"""Saying so when a cell searches a folder that the sandbox hides. Such a search finds nothing, and raises no error."""

from __future__ import annotations

import os
import re
import shlex
import sys
from typing import Any

_SEARCHING_MODULES = ("glob", "os", "pathlib")


def watch(shown: list[str], mirror: str, advice: str) -> None:
    """Watch the searches of cells. `advice` has `{}` where the hidden folder goes, and `mirror` is a view's prefix."""
    audit, told = sys.audit, set()
    places = tuple(os.path.join(path, "") for path in (*shown, sys.prefix, sys.base_prefix))

    # A real audit hook would slow down every `id()` and `open()`. These events come from Python code.
    def watching(event: str, *arguments: Any) -> None:
        audit(event, *arguments)
        folder = _searched(event, arguments) if _is_called_by_cell() else None
        if folder is None:
            return
        folder = folder[len(mirror) :] if mirror and folder.startswith(mirror) else folder
        if not os.path.join(folder, "").startswith(places) and folder not in told:
            told.add(folder)
            print(f"The sandbox hides {folder}.", advice.replace("{}", shlex.quote(folder), 1), file=sys.stderr)

    sys.audit = watching


def _searched(event: str, arguments: tuple[Any, ...]) -> str | None:
    """Return the absolute path of the folder in which a search begins, or None if the event is no search."""
    if event == "glob.glob/2" and arguments[3] is None:
        parts = [arguments[2] or "", arguments[0]]
    elif event in ("pathlib.Path.glob", "pathlib.Path.rglob"):
        parts = list(arguments)
    elif event == "os.walk":
        parts = [arguments[0], "*"]
    else:
        return None
    pattern = os.path.join(*map(os.fsdecode, parts))
    return os.path.realpath(os.path.dirname(re.split(r"[*?\[]", pattern)[0]))


def _is_called_by_cell() -> bool:
    frame: Any = sys._getframe(2)
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] in _SEARCHING_MODULES:
        frame = frame.f_back
    return frame is not None and frame.f_globals.get("__name__") == "__main__"
