"""Noting which files a run reads and writes. It uses inotify, which also sees C libraries and subprocesses."""

import asyncio
import contextlib
import ctypes
import errno
import itertools
import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from modelnb.files import folder_beneath
from modelnb.sandbox import Workspace

_ACCESS, _MODIFY, _CLOSED_UNWRITTEN, _OPEN, _MOVED_FROM, _MOVED_TO, _CREATE = 0x1, 0x2, 0x10, 0x20, 0x40, 0x80, 0x100
_OVERFLOW, _DONT_FOLLOW, _IS_FOLDER = 0x4000, 0x2000000, 0x40000000
# A mapped file is read with no event but its closing, and one that is renamed is read under its new name.
_USES_CONTENT = _ACCESS | _CLOSED_UNWRITTEN | _MOVED_FROM
_READS = _USES_CONTENT | _OPEN
_WRITES = _MODIFY | _MOVED_TO | _CREATE
_EVENT = struct.Struct("iIII")
MAX_FOLDERS = 100_000
MAX_GRANTED_FOLDERS = 5000


@dataclass
class Use:
    """The first cell that opened, read and wrote a file. `read` is set only for what was there before a write."""

    opened: int | None = None
    read: int | None = None
    written: int | None = None
    at_original: bool = False


class FileWatch:
    """Watches a scratch workspace. Paths in `uses` are those of the originals.

    At the originals, other programs' reads show too. So they are watched only where the view links to them,
    or if the code may reach them by `absolute` paths.
    """

    def __init__(self, workspace: Workspace, *, absolute: bool) -> None:
        self._absolute = absolute
        self.uses: dict[Path, Use] = {}
        self.listed: set[Path] = set()
        self.gap: str | None = None
        self._cell = 0
        self._workspace = workspace
        self._folders: dict[int, tuple[Path, bool]] = {}
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._descriptor = -1
        if not hasattr(self._libc, "inotify_init1"):
            self.gap = "this system has no inotify, so none was noted"
            return
        self._descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._descriptor < 0:
            self.gap = "the system allows no more inotify instances (fs.inotify.max_user_instances)"
            return
        self._copies: set[str] = set()
        self._watch_view(workspace.root)
        for path in _granted(workspace):
            self._watch(path, path, _READS, in_view=False)
        asyncio.get_running_loop().add_reader(self._descriptor, self._drain)

    def begin_cell(self, index: int) -> None:
        self._drain()
        self._cell = index

    def forget_listings(self) -> None:
        self._drain()
        self.listed.clear()

    def close(self) -> None:
        if self._descriptor >= 0:
            self._drain()
            asyncio.get_running_loop().remove_reader(self._descriptor)
            # Closing waits for the kernel to retire each watch, which takes tens of milliseconds.
            asyncio.get_running_loop().run_in_executor(None, os.close, self._descriptor)
            self._descriptor = -1

    def _watch_view(self, top: Path) -> None:
        waiting = [top]
        while waiting:
            folder = waiting.pop()
            original = self._workspace.project.root / folder.relative_to(self._workspace.root)
            self._watch(folder, original, _READS | _WRITES | _DONT_FOLLOW, in_view=True)
            with os.scandir(folder) as listing:
                entries = list(listing)
            waiting += [Path(entry.path) for entry in entries if entry.is_dir(follow_symlinks=False)]
            if self._absolute or any(entry.is_symlink() for entry in entries):
                self._watch(original, original, _READS, in_view=False)
            self._copies.update(f"{original}/{each.name}" for each in entries if each.is_file(follow_symlinks=False))

    def _watch(self, path: Path, original: Path, mask: int, *, in_view: bool) -> None:
        watch = self._libc.inotify_add_watch(self._descriptor, os.fsencode(path), mask)
        if watch >= 0:
            self._folders[watch] = (original, in_view)
        elif ctypes.get_errno() == errno.ENOSPC:
            self.gap = "the system allows no more inotify watches (fs.inotify.max_user_watches)"

    def _drain(self) -> None:
        for watch, mask, name in self._events():
            if mask & _OVERFLOW:
                self.gap = "the run used files faster than they could be noted"
            elif mask & _IS_FOLDER and mask & _ACCESS and not name and watch in self._folders:
                folder, in_view = self._folders[watch]
                # Other programs list the project too.
                if in_view or self._absolute or not folder.is_relative_to(self._workspace.project.root):
                    self.listed.add(folder)
            elif (mask & _WRITES or not mask & _IS_FOLDER) and watch in self._folders:
                folder, in_view = self._folders[watch]
                if in_view or self._absolute or f"{folder}/{name}" not in self._copies:
                    self._note(folder / name, mask, in_view)
                if in_view and mask & _IS_FOLDER and name != "__pycache__":
                    self._watch_new(folder / name)

    def _watch_new(self, original: Path) -> None:
        """Watch a folder that the code has made. What it holds already was written before the watch began."""
        root, view = self._workspace.project.root, self._workspace.root
        relative = original.relative_to(root)
        with contextlib.suppress(OSError), folder_beneath(view, relative) as top:
            for folder, _, names, descriptor in os.fwalk(dir_fd=top):
                if len(self._folders) < MAX_FOLDERS:
                    self._watch(Path(f"/proc/self/fd/{descriptor}"), original / folder, _WRITES, in_view=True)
                for name in names:
                    self._note(original / folder / name, _CREATE, in_view=True)

    def _events(self) -> Iterator[tuple[int, int, str]]:
        while self._descriptor >= 0:
            try:
                block = os.read(self._descriptor, 1 << 16)
            except BlockingIOError:
                return
            offset = 0
            while offset < len(block):
                watch, mask, _, length = _EVENT.unpack_from(block, offset)
                offset += _EVENT.size + length
                yield watch, mask, os.fsdecode(block[offset - length : offset].rstrip(b"\0"))

    def _note(self, path: Path, mask: int, in_view: bool) -> None:
        if "__pycache__" in path.parts:
            return
        use = self.uses.setdefault(path, Use())
        use.at_original |= not in_view
        if mask & _WRITES:
            use.written = self._cell if use.written is None else use.written
        elif use.written is None:
            use.opened = self._cell if use.opened is None else use.opened
            if mask & _USES_CONTENT and use.read is None:
                use.read = self._cell


def _granted(workspace: Workspace) -> Iterator[Path]:
    for top in (path.resolve() for path in workspace.reads):
        if top.is_file():
            yield top
        for folder, inner, _ in itertools.islice(os.walk(top), MAX_GRANTED_FOLDERS):
            inner[:] = [name for name in inner if not name.startswith(".")]
            yield Path(folder)
