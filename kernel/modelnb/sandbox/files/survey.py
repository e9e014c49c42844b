"""A walk over a folder that sorts its entries into those that code sees and those that are hidden."""

import itertools
import os
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from modelnb.errors import InputError

BYTECODE = "__pycache__"
ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


@dataclass
class Survey:
    """A folder's entries by kind. They are absolute paths as text, since a Path for each costs more than the walk."""

    root: Path
    files: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    links: list[str] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)


def is_hidden_name(name: str) -> bool:
    return name.startswith(".") or name == "node_modules"


def survey(root: Path, skip: Collection[Path], *, limit: int, fix: str) -> Survey:
    """Walk `root` without following links. `skip` names entries that other rules govern.

    More than `limit` entries raise an error with the message `fix`.
    """
    if not root.is_dir():
        return Survey(root, files=[str(root)] if root.is_file() else [])
    found, skipped = Survey(root), {str(path) for path in skip}
    pending = [str(root)]
    while pending:
        folder = pending.pop()
        entries = _entries(folder, limit)
        if entries is None or (folder != str(root) and any(e.name in ENVIRONMENT_MARKS for e in entries)):
            found.hidden.append(folder)
            continue
        limit -= len(entries)
        if limit < 0:
            raise InputError("project-too-large", fix)
        found.folders.append(folder)
        pending += _classify([entry for entry in entries if entry.path not in skipped], found)
    return found


def survey_plain_files(root: Path, skip: Collection[Path], *, limit: int) -> Survey:
    """List only the files directly in `root`."""
    entries = _entries(str(root), limit) or []
    plain = [e.path for e in entries if e.is_file(follow_symlinks=False) and not is_hidden_name(e.name)]
    return Survey(root, files=[path for path in plain if Path(path) not in skip])


def _entries(folder: str, limit: int) -> list[os.DirEntry[str]] | None:
    """Return a folder's entries, at most one more than `limit`, or None if it can't be listed."""
    try:
        with os.scandir(folder) as entries:
            return list(itertools.islice(entries, limit + 1))
    except OSError:
        return None


def _classify(entries: list[os.DirEntry[str]], found: Survey) -> list[str]:
    """Add the entries to `found`, and return the folders to descend into."""
    folders = []
    for entry in entries:
        if is_hidden_name(entry.name):
            found.hidden.append(entry.path)
        elif entry.is_file(follow_symlinks=False):
            found.files.append(entry.path)
        elif entry.is_dir(follow_symlinks=False):
            folders.append(entry.path)
        elif entry.is_symlink():
            found.links.append(entry.path)
        else:
            found.hidden.append(entry.path)
    return folders
