"""The part of the file system that a notebook's code can read by default, and the walk that finds what to hide."""

import itertools
import os
import stat
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from modelnb.config import Grants, Settings, grants_for
from modelnb.errors import InputError
from modelnb.sandbox.paths import is_home_or_above, real, within
from modelnb.sandbox.private import protected

from .names import is_hidden, is_hidden_name

BYTECODE = "__pycache__"
ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")

OUTPUTS = "outputs"
MOST_ENTRIES = 100_000
# No project of this process reaches above this folder.
_limit: Path | None = None


@dataclass
class Survey:
    """A folder's entries by kind. They are absolute paths as text, since a Path for each costs more than the walk."""

    root: Path
    files: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    links: list[str] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)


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
        pending += _classify(folder, [entry for entry in entries if entry.path not in skipped], found)
    return found


def _survey_plain_files(root: Path, skip: Collection[Path], *, limit: int) -> Survey:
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


def _classify(folder: str, entries: list[os.DirEntry[str]], found: Survey) -> list[str]:
    """Add the entries to `found`, and return the folders to descend into."""
    folders = []
    for entry in entries:
        if is_hidden(folder, entry.name):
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


@dataclass(frozen=True)
class Project:
    """A notebook's `folder` and the `root` around it. A `shallow` one, such as home, shows only its plain files."""

    root: Path
    folder: Path
    shallow: bool
    # Folders that are not walked. Whoever names one also hides it.
    apart: frozenset[Path] = frozenset()

    @property
    def outputs(self) -> Path:
        return self.folder / OUTPUTS

    def place(self, name: str) -> Path:
        """Return the absolute path that code means by `name`. Links are not followed."""
        return Path(os.path.normpath(self.folder / name))

    def grants(self, settings: Settings) -> Grants:
        return grants_for(settings, [self.root, *_steps(self.root, self.folder)])

    def shows(self, path: Path) -> bool:
        """Return whether the default rule shows `path`, which need not exist and may be relative to the folder."""
        target = real(self.folder / path)
        if target.is_relative_to(self.outputs):
            return True
        if not target.is_relative_to(self.root) or _is_special(target):
            return False
        if within(target, (place for place in protected() if place.is_relative_to(self.root))):
            return False
        if self.shallow and (target.parent != self.root or os.path.isdir(target)):
            return False
        return not any(_is_hidden(step) for step in _steps(self.root, target))

    def survey(self) -> Survey:
        skip = protected() | {self.outputs} | self.apart
        if self.shallow:
            return _survey_plain_files(self.root, skip, limit=MOST_ENTRIES)
        fix = (
            f"The project {self.root} has more than {MOST_ENTRIES:,} entries, too many to check for files to"
            " hide. Keep the notebook in a smaller folder, with an empty pyproject.toml beside it."
        )
        return survey(self.root, skip, limit=MOST_ENTRIES, fix=fix)


def find_project(folder: Path) -> Project:
    folder = real(folder)
    if not os.path.isdir(folder):
        raise InputError("folder-missing", f"There is no folder {folder}. Create it, or choose another.")
    if folder in protected():
        raise InputError(
            "folder-hidden", f"{folder} is hidden from notebook code. Keep the notebook in another folder."
        )
    if is_home_or_above(folder):
        return Project(folder, folder, shallow=True)
    root = _root_of(folder)
    if _limit and is_above_limit(root):
        root = _limit if folder.is_relative_to(_limit) else folder
    return Project(root, folder, shallow=False)


def limit_projects_to(folder: Path) -> None:
    """Keep every project from reaching above `folder`, for a server that offers one folder to someone else.

    This holds for the rest of the process, so it also covers a project that a notebook's metadata leads to.
    """
    global _limit
    _limit = real(folder)


def is_above_limit(path: Path) -> bool:
    return _limit is not None and path in _limit.parents


def _root_of(folder: Path) -> Path:
    for candidate in (folder, *folder.parents):
        # Anybody can plant a mark in a folder such as /tmp.
        if is_home_or_above(candidate) or candidate.stat().st_mode & stat.S_ISVTX:
            break
        if any(os.path.exists(candidate / mark) for mark in (".git", "pyproject.toml")):
            return candidate
        # A project above this one would not show the notebook's own folder.
        if _is_hidden(candidate):
            break
    return folder


def _steps(root: Path, path: Path) -> list[Path]:
    """Return each path on the way from just below `root` down to `path`."""
    parts = path.relative_to(root).parts
    return [root.joinpath(*parts[: depth + 1]) for depth in range(len(parts))]


def _is_hidden(path: Path) -> bool:
    return is_hidden(path.parent, path.name) or any(os.path.lexists(path / mark) for mark in ENVIRONMENT_MARKS)


def _is_special(path: Path) -> bool:
    return os.path.lexists(path) and not os.path.isfile(path) and not os.path.isdir(path)
