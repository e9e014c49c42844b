"""The scratch view: a stand-in for the project in which code can write without changing an original."""

import contextlib
import os
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from modelnb.files import copy_beneath, folder_beneath, open_beneath, stamp
from modelnb.sandbox.paths import real

from .names import is_hidden_name
from .project import BYTECODE, Project, Survey
from .reset import Stamps, stamps_of


class Budget(NamedTuple):
    """How much of a project is copied into a view. The other files become links."""

    files: int
    total_size: int
    file_size: int


NEAREST = Budget(files=1_000, total_size=32 * 10**6, file_size=4 * 10**6)
ALL_SMALL = Budget(files=50_000, total_size=10**9, file_size=32 * 10**6)


class StandIn:
    """The files that stand in for the project's in a clean run. Each lies at its absolute path below `mirror`."""

    def __init__(self, project: Project, mirror: Path) -> None:
        self.mirror = mirror
        self._project = project
        self._copies: dict[str, tuple[int, ...]] = {}
        # The originals whose change would outdate it, as they were.
        self.sources: Stamps = {}

    def place_of(self, original: Path | str) -> Path:
        return Path(f"{self.mirror}{original}")

    def substitute(self, original: Path, content: Path) -> None:
        """Show `content` in the place of `original`, which need not exist."""
        with content.open("rb") as source:
            copy_beneath(source, self.mirror, original.relative_to("/"))
        place = str(self.place_of(original))
        self._copies[place] = stamp(os.lstat(place))

    def show(self, files: Collection[Path]) -> set[Path]:
        """Copy files from outputs/, which the stand-in leaves out. Return those that it now holds."""
        self.sources |= stamps_of(map(str, files))
        for file in files:
            if os.path.isfile(file) and not os.path.lexists(self.place_of(file)):
                self.place_of(file).parent.mkdir(parents=True, exist_ok=True)
                self._copy(str(file))
        return {file for file in files if str(self.place_of(file)) in self._copies}

    def written(self) -> list[Path]:
        """Return the files that code has added or changed, relative to the project's root."""
        root = self.place_of(self._project.root)
        return sorted(
            Path(path).relative_to(root)
            for path, status in _regular_files(str(root))
            if self._copies.get(path) != stamp(status)
        )

    def _copy(self, file: str) -> bool:
        """Copy a file into the view, with its mode and times. Return False if it can't be read."""
        root, place = self._project.root, f"{self.mirror}{file}"
        try:
            source = open_beneath(root, Path(file).relative_to(root))
        except OSError:
            return False
        with source, open(place, "xb") as copy:
            status = os.fstat(source.fileno())
            shutil.copyfileobj(source, copy)
            copy.flush()
            os.fchmod(copy.fileno(), status.st_mode & 0o777 | 0o600)
            os.utime(copy.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))
            self._copies[place] = stamp(os.fstat(copy.fileno()))
        return True


class View(StandIn):
    """A folder of copies and links, in which code runs where no overlay can be had. `../x.csv` works in it too."""

    # The folders in which a file is only a link to its original.
    with_links: frozenset[str] = frozenset()

    def fill(
        self,
        surveys: Sequence[Survey],
        budget: Budget,
        *,
        hide: Collection[Path],
        overwrite: Collection[Path],
        first: Collection[Path],
    ) -> None:
        """Copy or link the surveyed files into the view. Those in the folders `first` get the budget first."""
        folders = {folder for found in surveys for folder in found.folders}
        files = _without({file for found in surveys for file in found.files}, hide)
        folders = _without(folders, hide) | {os.path.dirname(file) for file in files}
        for folder in sorted(folders | {str(self._project.outputs)}):
            os.makedirs(f"{self.mirror}{folder}", exist_ok=True)
        copies = {str(path) for path in overwrite}.union(_affordable(self._by_priority(files, first), budget))
        self.sources = stamps_of([*folders, *copies])
        linked = [file for file in sorted(files) if file not in copies or not self._copy(file)]
        for file in linked:
            os.symlink(file, f"{self.mirror}{file}")
        self.with_links = frozenset(map(os.path.dirname, linked))
        for link in _without({link for found in surveys for link in found.links}, hide):
            self.link(Path(link))
        for folder in folders:
            with contextlib.suppress(OSError):
                status = os.stat(folder)
                os.chmod(f"{self.mirror}{folder}", stat.S_IMODE(status.st_mode) | stat.S_IRWXU)
                os.utime(f"{self.mirror}{folder}", ns=(status.st_atime_ns, status.st_mtime_ns))

    def link(self, original: Path) -> None:
        """Make the view's place of `original` lead where the original leads. What is there already stays."""
        target = real(original)
        if self._project.root.is_relative_to(original):
            self._link_entries(original)
            return
        if target.is_relative_to(self._project.root):
            target = self.place_of(target)
        parent = original.parent.relative_to("/")
        # Following a link on the way would plant this one among the originals.
        with contextlib.suppress(OSError), folder_beneath(self.mirror, parent, create=True) as folder:
            os.symlink(target, original.name, dir_fd=folder)

    def _link_entries(self, folder: Path) -> None:
        if folder != self._project.root:
            with contextlib.suppress(OSError):
                for entry in folder.iterdir():
                    if not is_hidden_name(entry.name):
                        self.link(entry)

    def _by_priority(self, files: Iterable[str], first: Collection[Path]) -> list[str]:
        home, preferred = self._project.folder.parts, tuple(f"{folder}/" for folder in first)
        parents = {file: file.rpartition("/")[0] for file in files}
        ranks = {
            folder: (not f"{folder}/".startswith(preferred), _distance(home, Path(folder or "/").parts))
            for folder in set(parents.values())
        }
        return sorted(parents, key=lambda file: (ranks[parents[file]], file))


def _without(paths: set[str], hide: Collection[Path]) -> set[str]:
    hidden = tuple(f"{path}/" for path in hide)
    return {path for path in paths if not f"{path}/".startswith(hidden) and f"/{BYTECODE}/" not in f"{path}/"}


def _distance(one: Sequence[str], other: Sequence[str]) -> tuple[int, int]:
    """Return the steps up and then down, so that all below the notebook is nearer than its neighbours."""
    shared = 0
    while shared < min(len(one), len(other)) and one[shared] == other[shared]:
        shared += 1
    return len(one) - shared, len(other) - shared


def _affordable(files: Iterable[str], budget: Budget) -> Iterator[str]:
    count, room = budget.files, budget.total_size
    for file in files:
        if count == 0:
            return
        with contextlib.suppress(OSError):
            size = os.lstat(file).st_size
            if size <= min(room, budget.file_size):
                count, room = count - 1, room - size
                yield file


def _regular_files(root: str) -> Iterator[tuple[str, os.stat_result]]:
    pending = [root]
    while pending:
        with contextlib.suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False) and entry.name != BYTECODE:
                    pending.append(entry.path)
                elif entry.is_file(follow_symlinks=False):
                    with contextlib.suppress(OSError):
                        yield entry.path, entry.stat(follow_symlinks=False)
