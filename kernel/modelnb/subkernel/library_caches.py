"""Keeping what libraries cache in the home folder, which each sandbox's new one would take seconds to rebuild.

The files that are kept come from a sandbox of their own, in which no notebook's code runs, so that one notebook can't
pass anything to another through them.
"""

import contextlib
import os
from pathlib import Path, PurePath
from typing import Literal

from modelnb.config import cache_folder
from modelnb.errors import Error
from modelnb.files import copy_beneath, open_beneath
from modelnb.sandbox import Workspace
from modelnb.sandbox.tempfolders import locked_folder

from .channel import readable
from .launch import start_guest
from .setup import Setup

# matplotlib lists the fonts; jedi parses the standard library's stubs for completion.
Library = Literal["matplotlib", "jedi"]
# Where each does so on Linux, and on macOS.
_FOLDERS = {"matplotlib": (".cache/matplotlib", ".matplotlib"), "jedi": (".cache/jedi", "Library/Caches/Jedi")}
_MAX_BYTES = 50_000_000


async def provide(library: Library, setup: Setup, workspace: Workspace) -> None:
    """Copy the library's files into the workspace. The first time, they are built."""
    if not setup.environment.provides(library):
        return
    kept = cache_folder() / "homes" / f"{library}-{setup.environment.key[:32]}"
    with contextlib.suppress(OSError, Error):
        if not kept.is_dir():
            await _build(library, setup, kept)
        _copy(kept, library, workspace.tmp)


async def _build(library: Library, setup: Setup, kept: Path) -> None:
    with Workspace.live(setup.project, setup.settings) as workspace:
        workspace.hide |= setup.hidden
        process = start_guest(setup, workspace, {"job": library})
        try:
            await readable(process.fileno())
        finally:
            process.stop()
        kept.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with locked_folder(kept.parent) as folder:
            (draft := folder / "home").mkdir()
            _copy(workspace.tmp, library, draft)
            draft.rename(kept)


def _copy(home: Path, library: Library, other_home: Path) -> None:
    room = _MAX_BYTES
    for folder, _, names in (found for place in _FOLDERS[library] for found in os.walk(home / place)):
        for name in names:
            relative = PurePath(folder, name).relative_to(home)
            if os.path.lexists(other_home / relative):
                continue
            with open_beneath(home, relative) as file:
                room -= os.fstat(file.fileno()).st_size
                if room >= 0:
                    copy_beneath(file, other_home, relative)
