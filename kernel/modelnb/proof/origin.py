"""Finds the folder in which a notebook ran, when it is saved somewhere else.

The notebook names that folder, but is untrusted: the name is followed only if that shows the code no new files.
"""

import contextlib
import os
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from modelnb.config import Settings, cache_folder, load_settings
from modelnb.errors import InputError
from modelnb.files import digest
from modelnb.notebook import edits
from modelnb.notebook.cells import Notebook, ours
from modelnb.sandbox import Project, find_project
from modelnb.sandbox.paths import real
from modelnb.subkernel.setup import Setup
from modelnb.text import clip


def mark(notebook: Notebook, saved_at: Path, folder: Path) -> None:
    """Name `folder` in the notebook's metadata, and remember on this machine that the name is true."""
    saved_at, folder = real(saved_at), real(folder)
    if saved_at.parent == folder:
        unmark(notebook)
        return
    edits.apply(notebook, [edits.SetMetadata({"folder": os.path.relpath(folder, saved_at.parent)})])
    # The entry is an empty file, so runs that save at the same time can't spoil one another's.
    entry = _entry(saved_at, folder)
    with contextlib.suppress(OSError):
        entry.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        entry.touch()


def unmark(notebook: Notebook) -> None:
    ours(notebook).pop("folder", None)


def folder_of(path: Path, notebook: Notebook, data: Sequence[Path] = ()) -> Path:
    """Return the folder that the notebook's relative paths start from."""
    path = real(path)
    named = _named(path, notebook)
    if named and (_entry(path, named.folder).exists() or _granted(named, data) or _in_own_project(named, path)):
        return named.folder
    return path.parent


def setup_for(path: Path, notebook: Notebook, settings: Settings, data: Sequence[Path] = ()) -> Setup:
    return replace(Setup.for_folder(folder_of(path, notebook, data), settings, data), notebook=real(path))


def notes(path: Path, notebook: Notebook, folder: Path, option: str = "--data") -> list[str]:
    """Return what to tell the user if `folder` is not the one that the notebook names."""
    if "folder" not in ours(notebook):
        return []
    named = _named(real(path), notebook)
    if named is None:
        return [f"The notebook says that it ran in {clip(ours(notebook)['folder'], 200)!r}, which is not there."]
    if named.folder == folder:
        return []
    place = named.root if option == "--data" else named.folder
    return [
        f"The notebook says that it ran in {named.folder}, but only you can open that folder to it. "
        f"To run it there, add `{option} {shlex.quote(str(place))}`."
    ]


def notes_on_saved(path: Path, notebook: Notebook, folder: Path) -> list[str]:
    """Return what to tell the user about a notebook that has run in `folder`, and is saved at `path`."""
    path = real(path)
    named = _named(path, notebook)
    if named is None:
        return []
    start = f"The notebook's paths are relative to {folder}"
    if _in_own_project(named, path):
        return [f"{start}, where `replay` runs it as long as it is not moved."]
    return [
        f"{start}, which is not open to the folder that it is saved in. On this machine `replay` runs it there "
        "as long as it is not moved. To replay it elsewhere, make a bundle with `modelnb export --bundle`."
    ]


def _named(path: Path, notebook: Notebook) -> Project | None:
    if name := ours(notebook).get("folder"):
        with contextlib.suppress(InputError, OSError):
            return find_project(path.parent / name)
    return None


def _entry(saved_at: Path, folder: Path) -> Path:
    return cache_folder() / "origins" / digest([str(saved_at), str(folder)])


def _granted(named: Project, data: Sequence[Path]) -> bool:
    """Return whether `data` grants the whole project around the named folder, since code can read all of that."""
    return any(
        named.root.is_relative_to(each) and Project(each, each, shallow=False).shows(named.folder)
        for each in map(real, data)
    )


def _in_own_project(named: Project, path: Path) -> bool:
    """Return whether the named folder is in the notebook's project, and has the same grants as its own folder."""
    own, settings = find_project(path.parent), load_settings()
    shown = own.shows(named.folder) and not named.folder.is_relative_to(own.outputs)
    return shown and named.root.is_relative_to(own.root) and named.grants(settings) == own.grants(settings)
