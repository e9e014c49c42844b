"""What code has changed in the folders that it can write: accepting those changes, or undoing them."""

import contextlib
import os
import shutil
import stat
import time
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO

from modelnb import kept
from modelnb.config import Settings
from modelnb.files import Stamp, folder_beneath, format_size, replacing, stamp, starts_with
from modelnb.kept import Owner
from modelnb.sandbox import Project, Workspace
from modelnb.sandbox.files.project import BYTECODE
from modelnb.sandbox.monitor import Monitor
from modelnb.sandbox.paths import real
from modelnb.sandbox.supervisor.plan import Event

from . import rescue, scan
from .scan import Copies, Entry, Folders

# For each path that has changed, what was there before, if anything.
Changes = dict[str, Entry | None]
_histories: weakref.WeakKeyDictionary[Workspace, "FileHistory"] = weakref.WeakKeyDictionary()


@dataclass(eq=False)
class Snapshot:
    """`written` has the paths that code has made, removed or opened for writing since, or is None if unknown."""

    entries: Mapping[str, Entry]
    taken_ns: int
    written: set[str] | None = None
    # Those that code has written before it read them, and so has not merely added to.
    rewritten: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Found:
    """Changes since a snapshot. Code is known to have made those in `certain`, and may not have made the `doubtful`."""

    changes: Changes
    certain: Collection[str] = ()
    doubtful: Collection[str] = ()

    def only(self, wanted: Callable[[str], bool]) -> "Found":
        return replace(self, changes={path: old for path, old in self.changes.items() if wanted(path)})

    def spare(self) -> dict[str, Stamp]:
        """Return the stamps of the files that hold nothing but what code wrote, so that an undo needn't keep them."""
        paths = (path for path, old in self.changes.items() if path in self.certain and (old is None or old.is_own))
        return {path: stamp(now) for path in paths if (now := _status(path))}


@dataclass
class Undone:
    """`notes` are for the user. `left` names what is not undone, and fits after "except for"."""

    notes: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)


class FileHistory:
    """The files that one notebook's code writes directly. A clean run has its own outputs/, so it leaves that out.

    Only the sandbox's monitor can tell the code's changes from the user's, so an undo keeps what may be the user's.
    """

    def __init__(self, project: Project, settings: Settings, notebook: Path | None, *, outputs: bool = True) -> None:
        self.notebook = notebook
        self._start = project.folder
        self._folders = Folders(project.outputs if outputs else None, map(real, project.grants(settings).write))
        self._copies = Copies(self._folders, settings.cache_size)
        self._latest: dict[str, Entry] = {}
        # What the next `accept` or `undo` also tells.
        self._notes: list[str] = []
        self._has_begun = False
        self.monitor: Monitor | None = None
        self._open: weakref.WeakSet[Snapshot] = weakref.WeakSet()
        # All that code has ever opened for writing, since it may still hold the file. None if that is unknown.
        self._ever_written: set[str] | None = set()

    def snapshot(self, *, for_undo: bool = True) -> Snapshot:
        """Note how all is now. Only files that have changed are copied, and the notebook's own only `for_undo`."""
        if not self._has_begun:
            self._has_begun, self._notes = True, rescue.rescue(scan.copies_folder(), self._start)
        self._read_monitor()
        taken_ns, listed, known = time.time_ns(), self._list(), self._latest
        new = {path: status for path, status in listed.items() if not (path in known and known[path].matches(status))}
        self._latest = entries = {path: known[path] for path in listed if path not in new}
        if new:
            owner = Owner(self.notebook)
            entries |= {
                path: Entry(status, owner.owns(path, status), _link(path, status)) for path, status in new.items()
            }
        lacking = (path for path, each in entries.items() if each.copy is None and each.is_file)
        self._copies.fill(entries, [path for path in lacking if for_undo or not entries[path].is_own])
        if self.monitor is not None:
            uncopied = (path for path, each in entries.items() if each.is_file and each.copy is None)
            self.monitor.protect([path for path in uncopied if not entries[path].is_own and self.in_outputs(path)])
        self._open.add(snapshot := Snapshot(entries, taken_ns))
        return snapshot

    def note_written(self, paths: Collection[Path] | None) -> None:
        """Note all that code has written since the last call, or with None, that this is unknown."""
        names = set(map(str, paths or ()))
        if paths is None:
            self._ever_written = None
        elif self._ever_written is not None:
            self._ever_written |= names
        for each in self._open:
            each.written = None if self._ever_written is None else names | (each.written or set())

    def changes_since(self, snapshot: Snapshot) -> Found:
        """Return what has changed, apart from what someone else is known to have done."""
        before, now = snapshot.entries, self._list()
        changed = [path for path, status in now.items() if path not in before or not before[path].matches(status)]
        changed += [path for path in before if path not in now and self._folders.is_listed(path)]
        if not changed:
            return Found({})
        self._read_monitor()
        certain = (snapshot.written or set()).intersection(changed)
        if unsure := [path for path in changed if path not in certain]:
            others = Owner(self.notebook).of_others(snapshot.taken_ns - 2 * 10**9)
            unsure = [path for path in unsure if path not in now or others.get(path) != list(stamp(now[path]))]
        if snapshot.written is not None:
            unsure = [path for path in unsure if self._may_be_codes(path, before.get(path), now.get(path))]
        changes = {path: before.get(path) for path in (*certain, *unsure)}
        return Found(changes, certain, () if snapshot.written is None else set(unsure))

    def accept(self, found: Found) -> list[str]:
        """Let changes stand, and keep each file that they displaced. Return the notes for the user."""
        copies, lost = {}, []
        claims: dict[str, Stamp | None] = {}
        for path, old in found.changes.items():
            now, is_ours = _status(path), True
            if old and old.is_file and not old.is_own:
                # A file that is only added to, or written again as it was, has lost nothing and stays another's.
                is_ours = not self._holds(path, old, at_start=True)
                if is_ours and (copy := _keep_copy(path, old)):
                    copies[Path(path)] = copy
                elif is_ours and old.status.st_size:
                    lost.append(Path(path))
            is_ours = is_ours and path not in found.doubtful
            claims[path] = None
            if now and stat.S_ISREG(now.st_mode):
                claims[path] = stamp(now) if is_ours else kept.TOUCHED
        if claims:
            Owner(self.notebook).claim(claims)
        notes = [*self._conclude(), *kept.notes(copies, self._start)]
        if lost:
            notes.append(f"This notebook changed {kept.names(lost, self._start)}, and no copy could be kept: {_LIMIT}.")
        return notes

    def undo(self, changes: Changes, by: str, spare: Mapping[str, Stamp]) -> Undone:
        """Put back what was there before. `by` names the code for the notes, as in "the failed step"."""
        undone, copies, failed = Undone(), {}, {}
        claims: dict[str, Stamp | None] = {}

        def attempt(action: Callable[[str, Entry | None], Path | None], path: str) -> None:
            try:
                if path not in failed and (copy := action(path, changes[path])):
                    copies[Path(path)] = copy
            except OSError as error:
                failed[path] = error.strerror or str(error)

        # Contents go before their folders do, and come back after them.
        for path in sorted(changes, reverse=True):
            attempt(lambda path, old: self._clear(path, old, spare.get(path)), path)
        for path in sorted(changes):
            attempt(self._put_back, path)
            if path not in failed:
                old, now = changes[path], _status(path)
                claims[path] = stamp(now) if old and old.is_own and now else None
        if claims:
            Owner(self.notebook).claim(claims)
        if copies:
            undone.notes.append(
                f"The changes of {by} to {kept.names(copies, self._start)} are undone. "
                f"What was there meanwhile is kept {kept.where(copies.values())}"
            )
        for why in dict.fromkeys(failed.values()):
            paths = [Path(path) for path in failed if failed[path] == why]
            undone.left.append(f"{kept.names(paths, self._start)} ({why})")
        # The copy would otherwise go with the snapshot.
        if rescued := [copy for path in failed if (old := changes[path]) and (copy := _keep_copy(path, old))]:
            undone.notes.append(f"What could not be put back is kept {kept.where(rescued)}")
        undone.left += self.unlisted()
        undone.notes += self._conclude()
        return undone

    def unlisted(self) -> list[str]:
        """Name the folders that are too large for a snapshot, in words that fit after "except for"."""
        roots = (kept.names([root], self._start) for root in self._folders.too_large)
        return [f"any change in {root}, which has more than {scan.MAX_ENTRIES:,} entries" for root in roots]

    def in_outputs(self, path: str) -> bool:
        return self._folders.in_outputs(path)

    def set_aside_own(self, snapshot: Snapshot) -> list[str]:
        """Remove the notebook's own files from outputs/, as a clean run has it. Return what `undo` must bring back."""
        removed: list[str] = []
        for path, each in sorted(snapshot.entries.items(), reverse=True):
            emptied = each.is_folder and removed and removed[-1].startswith(f"{path}/")
            if self.in_outputs(path) and (emptied or (each.is_own and each.copy)):
                with contextlib.suppress(OSError), self._parent(path) as (parent, name):
                    (os.rmdir if each.is_folder else os.unlink)(name, dir_fd=parent)
                    removed.append(path)
        return removed

    def added_to(self, found: Found, snapshot: Snapshot) -> Changes:
        """Return the changes in which code has only added to a file that is not the notebook's."""
        others = {path: old for path, old in found.changes.items() if old and not old.is_own}
        return {
            path: old
            for path, old in others.items()
            if path not in snapshot.rewritten and path not in found.doubtful and self._holds(path, old, at_start=True)
        }

    def close(self) -> None:
        self.monitor = None
        self._copies.close()

    def _read_monitor(self) -> None:
        """Take over what the live kernel's monitor has seen, and empty its log."""
        if self.monitor is not None:
            first: dict[str, str] = {}
            for kind, _, path in self.monitor.new_events():
                if kind in (Event.READ, Event.WRITE):
                    first.setdefault(path, kind)
            for each in self._open:
                each.rewritten |= {path for path, kind in first.items() if kind == Event.WRITE}
            written = self.monitor.written()
            self.monitor.clear()
            self.note_written(written)

    def _may_be_codes(self, path: str, old: Entry | None, now: os.stat_result | None) -> bool:
        """The monitor doesn't see writes to an open file or a hard link, a new mode, or what a renamed folder holds."""
        if self._ever_written is None or (old and now and (old.status.st_mode != now.st_mode or now.st_nlink > 1)):
            return True
        return not self._ever_written.isdisjoint((path, *map(str, Path(path).parents)))

    def _conclude(self) -> list[str]:
        self._copies.mark(running=False)
        notes, self._notes = self._notes, []
        return notes

    def _list(self) -> dict[str, os.stat_result]:
        known = len(self._folders.too_large)
        listed = self._folders.list()
        self._notes += [f"No file is kept after {each}." for each in self.unlisted()[known:]]
        if listed and self.notebook:
            # It may lie in a granted folder, and is saved while code runs.
            listed.pop(os.path.realpath(self.notebook), None)
        return listed

    @contextlib.contextmanager
    def _parent(self, path: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
        anchor, relative = self._folders.split(path)
        with folder_beneath(anchor, relative.parent, create=create) as parent:
            yield parent, relative.name

    def _holds(self, path: str, old: Entry, *, at_start: bool = False) -> bool:
        """Return whether the file at `path` has the old content, or with `at_start`, begins with it."""
        with contextlib.suppress(OSError):
            if old.copy is not None:
                with old.copy.open("rb") as before, self._folders.open(path) as now:
                    return starts_with(now, before) and (at_start or not now.read(1))
        return False

    def _clear(self, path: str, old: Entry | None, spare: Stamp | None) -> Path | None:
        """Keep the file that is at `path` now, and remove what can't become `old`. Return the kept copy."""
        if old and old.is_file and old.copy is None:
            raise OSError(_LIMIT)
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), self._parent(path) as (parent, name):
            now, copy = os.lstat(name, dir_fd=parent), None
            if stat.S_ISDIR(now.st_mode):
                if not (old and old.is_folder):
                    shutil.rmtree(f"{name}/{BYTECODE}", dir_fd=parent, ignore_errors=True)
                    os.rmdir(name, dir_fd=parent)
                return None
            is_spare = spare == stamp(now) or (old and self._holds(path, old))
            if stat.S_ISREG(now.st_mode) and now.st_size and not is_spare:
                with self._folders.open(path) as content:
                    copy = kept.keep(content, Path(path))
            if not (old and old.is_file):
                os.unlink(name, dir_fd=parent)
            return copy
        return None

    def _put_back(self, path: str, old: Entry | None) -> None:
        if old is None:
            return
        with self._parent(path, create=True) as (parent, name):
            if old.link is not None:
                os.symlink(old.link, name, dir_fd=parent)
            elif old.is_folder:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(name, 0o700, dir_fd=parent)
                with folder_beneath(*self._folders.split(path)) as folder:
                    os.fchmod(folder, stat.S_IMODE(old.status.st_mode))
            elif old.copy is not None:
                with old.copy.open("rb") as content, _rewriting(parent, name, old.status) as file:
                    shutil.copyfileobj(content, file)
                    file.truncate()
                    os.fchmod(file.fileno(), stat.S_IMODE(old.status.st_mode))
                    os.utime(file.fileno(), ns=(old.status.st_atime_ns, old.status.st_mtime_ns))


_LIMIT = f"copies are made of readable files only, up to {format_size(scan.MAX_COPIED_BYTES)} and half the free space"


def history_of(workspace: Workspace, settings: Settings, notebook: Path | None) -> FileHistory:
    """Return the history of a live workspace. It lasts as long as that does; `notebook` counts only the first time."""
    if workspace not in _histories:
        _histories[workspace] = history = FileHistory(workspace.project, settings, notebook)
        history.monitor = workspace.monitor
        workspace.before_close(history.close)
    return _histories[workspace]


def _rewriting(parent: int, name: str, old: os.stat_result) -> contextlib.AbstractContextManager[BinaryIO]:
    """Open the old file itself if it is still there, since an earlier cell may hold it open. Else open a new one."""
    with contextlib.suppress(OSError):
        descriptor = os.open(name, os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
        status = os.fstat(descriptor)
        if os.path.samestat(status, old) and stat.S_ISREG(status.st_mode):
            return open(descriptor, "wb")
        os.close(descriptor)
    return replacing(parent, name, 0o600)


def _keep_copy(path: str, old: Entry) -> Path | None:
    with contextlib.suppress(OSError):
        if old.copy is not None and old.status.st_size:
            with old.copy.open("rb") as content:
                return kept.keep(content, Path(path), old.status.st_mtime_ns)
    return None


def _status(path: str) -> os.stat_result | None:
    with contextlib.suppress(OSError):
        return os.lstat(path)
    return None


def _link(path: str, status: os.stat_result) -> str | None:
    with contextlib.suppress(OSError):
        return os.readlink(path) if stat.S_ISLNK(status.st_mode) else None
    return None
