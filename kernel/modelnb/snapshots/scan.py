"""Lists the folders that a sandbox can write, and copies their files. No link is followed."""

import contextlib
import os
import shutil
import stat
import time
import weakref
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import BinaryIO

from modelnb import caching
from modelnb.config import cache_folder
from modelnb.files import digest, open_beneath, stamp
from modelnb.sandbox.files.names import is_hidden_name
from modelnb.sandbox.files.project import BYTECODE
from modelnb.sandbox.private import protected
from modelnb.sandbox.tempfolders import locked_folder

from . import rescue

MAX_ENTRIES = 20_000
MAX_COPIED_BYTES = 2_000_000_000
# The copy of a file of this size stays in the cache, for the next kernel.
_SHARED_FROM_BYTES = 1_000_000


@dataclass(eq=False)
class Entry:
    """A file, folder or link as it was. `copy` has a file's content, and is deleted with the entry."""

    status: os.stat_result
    is_own: bool = False
    link: str | None = None
    copy: Path | None = None

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.status.st_mode)

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.status.st_mode)

    def matches(self, status: os.stat_result) -> bool:
        return self.status.st_mode == status.st_mode and (self.is_folder or stamp(self.status) == stamp(status))


class Folders:
    """outputs/ and the paths that are granted for writing. All are real paths."""

    def __init__(self, outputs: Path | None, granted: Iterable[Path]) -> None:
        self.outputs = outputs
        self.granted = sorted({path for path in granted if not (outputs and path.is_relative_to(outputs))})
        # Those with too many entries. They are not listed again.
        self.too_large: list[Path] = []
        self._roots = sorted({*self.granted, *filter(None, [outputs])})
        self._skipped = {str(path) for path in (*self._roots, *protected())}
        self._anchors = [root if root.is_dir() or root == outputs else root.parent for root in self._roots]

    def in_outputs(self, path: str) -> bool:
        return self.outputs is not None and path.startswith(f"{self.outputs}/")

    def is_listed(self, path: str) -> bool:
        nearest = next((root for root in reversed(self._roots) if Path(path).is_relative_to(root)), None)
        return nearest not in self.too_large

    def split(self, path: str) -> tuple[Path, PurePath]:
        """Return the outermost folder around `path`, which code can't replace with a link, and the rest."""
        anchor = min((each for each in self._anchors if Path(path).is_relative_to(each)), key=lambda each: each.parts)
        return anchor, PurePath(path).relative_to(anchor)

    def open(self, path: str) -> BinaryIO:
        return open_beneath(*self.split(path))

    def list(self) -> dict[str, os.stat_result]:
        found: dict[str, os.stat_result] = {}
        for root in self._roots:
            if root not in self.too_large:
                found |= self._list(root)
        return found

    def _list(self, root: Path) -> dict[str, os.stat_result]:
        found, pending, hides = {}, [], root != self.outputs
        with contextlib.suppress(OSError):
            if stat.S_ISDIR((status := root.lstat()).st_mode):
                pending.append(str(root))
            else:
                found[str(root)] = status
        while pending:
            with contextlib.suppress(OSError), os.scandir(pending.pop()) as entries:
                for each in entries:
                    if each.name == BYTECODE or each.path in self._skipped or (hides and is_hidden_name(each.name)):
                        continue
                    with contextlib.suppress(OSError):
                        found[each.path] = each.stat(follow_symlinks=False)
                    if each.is_dir(follow_symlinks=False):
                        pending.append(each.path)
                    if len(found) > MAX_ENTRIES:
                        self.too_large.append(root)
                        return {}
        return found


class Copies:
    """Copies files into a folder of the cache that no sandbox shows, and that is not pruned while it is in use."""

    def __init__(self, folders: Folders, cache_size: int) -> None:
        self._folders = folders
        self._cache_size = cache_size
        self._folder: Path | None = None
        self._count = 0
        self._has_shared = False
        self._cleanup = contextlib.ExitStack()

    def fill(self, entries: Mapping[str, Entry], wanted: Collection[str]) -> None:
        """Give the `wanted` files their copies, as far as there is room: those in outputs/ first, and small ones."""
        with contextlib.suppress(OSError):
            if wanted:
                self._fill(entries, wanted, self._own_folder())
        self.mark(running=True)

    def mark(self, *, running: bool) -> None:
        if self._folder is not None:
            rescue.mark(self._folder, running=running)

    def close(self) -> None:
        self._cleanup.close()
        if self._has_shared:
            caching.prune(self._cache_size)

    def _fill(self, entries: Mapping[str, Entry], wanted: Collection[str], folder: Path) -> None:
        room = MAX_COPIED_BYTES - sum(each.status.st_size for each in entries.values() if each.copy)
        room = min(room, shutil.disk_usage(folder).free // 2)
        _wait_for_next_tick(entries[path].status for path in wanted)
        for path in sorted(wanted, key=lambda each: (not self._folders.in_outputs(each), entries[each].status.st_size)):
            if entries[path].status.st_size <= room and self._copy(path, entries[path], folder):
                room -= entries[path].status.st_size
        made = ((path, entries[path]) for path in wanted)
        rescue.note_copies(folder, [(path, e.copy, stamp(e.status), e.is_own) for path, e in made if e.copy])

    def _own_folder(self) -> Path:
        if self._folder is None:
            copies_folder().mkdir(parents=True, exist_ok=True, mode=0o700)
            self._folder = self._cleanup.enter_context(locked_folder(copies_folder()))
        return self._folder

    def _copy(self, path: str, entry: Entry, folder: Path) -> bool:
        self._count += 1
        copy = folder / str(self._count)
        try:
            if entry.status.st_size < _SHARED_FROM_BYTES:
                self._write(path, copy)
            else:
                self._share(path, entry, copy)
        except OSError:
            copy.unlink(missing_ok=True)
            return False
        entry.copy = copy
        weakref.finalize(entry, copy.unlink, missing_ok=True).atexit = False
        return True

    def _write(self, path: str, copy: Path) -> None:
        with self._folders.open(path) as source, open(copy, "xb", opener=_private) as target:
            shutil.copyfileobj(source, target)

    def _share(self, path: str, entry: Entry, copy: Path) -> None:
        """Take the copy that an earlier kernel made of this file, or make one. A path has one at most."""
        shared = cache_folder() / "snapshots" / digest(path)
        version = shared / digest(stamp(entry.status))
        with contextlib.suppress(OSError):
            os.utime(shared)
            os.link(version, copy)
            return
        self._write(path, copy)
        shutil.rmtree(shared, ignore_errors=True)
        with contextlib.suppress(OSError):
            if entry.matches(os.lstat(path)):
                shared.mkdir(parents=True, mode=0o700)
                os.link(copy, version)
                self._has_shared = True


def copies_folder() -> Path:
    return cache_folder() / "undo"


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _wait_for_next_tick(statuses: Iterable[os.stat_result]) -> None:
    """Wait until a further change would give these files another time. Some file systems count in seconds."""
    newest = max(each.st_ctime_ns for each in statuses)
    tick = 10**7 if newest % 10**9 else 2 * 10**9
    if 0 <= (age := time.time_ns() - newest) < tick:
        time.sleep((tick - age) / 10**9)
