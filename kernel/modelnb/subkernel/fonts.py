"""matplotlib's list of fonts. Each sandbox has a new home folder, and would spend seconds rebuilding it.

The list that is kept comes from a sandbox of its own, in which no notebook's code runs, so that one
notebook can't pass anything to another through it.
"""

import contextlib
import os
from pathlib import Path, PurePath

from modelnb.config import cache_folder
from modelnb.errors import Error
from modelnb.files import folder_beneath, open_beneath, read_cached, write_cached
from modelnb.sandbox import Workspace

from .channel import readable
from .launch import start_guest
from .setup import Setup

_FOLDER = PurePath(".cache/matplotlib")
_MAX_SIZE = 20_000_000


async def provide(setup: Setup, workspace: Workspace) -> None:
    """Copy the list into the workspace, or else build it for the next start."""
    if not setup.environment.provides("matplotlib"):
        return
    cache = cache_folder() / "fonts" / f"{setup.environment.key}.json"
    lists = read_cached(cache)
    with contextlib.suppress(OSError, Error):
        if lists is None:
            await _build(setup, cache)
            return
        with folder_beneath(workspace.tmp, _FOLDER, create=True) as folder:
            for name, text in lists.items():
                with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, dir_fd=folder), "w") as file:
                    file.write(text)


async def _build(setup: Setup, cache: Path) -> None:
    with Workspace.live(setup.project, setup.settings) as workspace:
        process = start_guest(setup, workspace, {"job": "fonts"})
        try:
            await readable(process.fileno())
        finally:
            process.stop()
        lists = {}
        for path in (workspace.tmp / _FOLDER).glob("fontlist-*.json"):
            with open_beneath(workspace.tmp, _FOLDER / path.name) as file:
                lists[path.name] = file.read(_MAX_SIZE).decode(errors="replace")
        write_cached(cache, lists)
