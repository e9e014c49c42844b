"""Copy on write for granted folders: while it is on, code's changes go to copies, and the originals stay as they are.

Code can reach the folder of the copies, so no link is followed in it.
"""

import errno
import os
import stat
import struct

from .. import linux
from .calls import Call
from .operations import REMOVE_FOLDER, UNMONITORED

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC
_FOLDER = os.O_PATH | os.O_DIRECTORY
_ENTRY = struct.Struct("=QqHB")


def _error(code: int) -> OSError:
    return OSError(code, os.strerror(code))


class Copies:
    """The copy of a file lies at its absolute path below `folder`. The host makes that folder to turn copying on."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._generation: int | None = None
        self._removed: set[str] = set()
        self._listings: dict[tuple[str, str], list[bytes]] = {}

    def is_on(self) -> bool:
        try:
            generation = os.lstat(self.folder).st_ino
        except OSError:
            return False
        if generation != self._generation:
            self._generation, self._removed = generation, set()
        return True

    def locate(self, path: str) -> str | None:
        """Return the file that stands for `path`: its copy, itself, or None if there is none."""
        has_original = path not in self._removed and os.path.lexists(path)
        if os.path.lexists(self.folder + path) and not (has_original and os.path.isdir(path)):
            return self.folder + path
        return path if has_original else None

    def carry_out(self, call: Call, path: str) -> None:
        """Answer a call on `path`, unless it only looks at an original. Raise OSError for one that fails."""
        place, operation = self.locate(path), call.operation
        if operation == "open":
            self._open(call, path, place)
        elif operation in ("mkdir", "make"):
            self._make(call, path, place)
        elif place is None:
            raise _error(errno.ENOENT)
        elif operation == "list":
            self._list(call, path)
        elif operation == "remove":
            self._remove(path, place, is_folder=bool(call.arguments[2] & REMOVE_FOLDER))
            call.succeed()
        elif operation == "truncate":
            descriptor = self._open_copy(path, place, os.O_WRONLY)
            os.ftruncate(descriptor, call.arguments[2])
            os.close(descriptor)
            call.succeed()
        elif operation in ("access", "attribute", "chmod", "utime", "list_attributes"):
            call.succeed()
        elif place != path and operation == "get_attribute":
            raise _error(errno.ENODATA)
        elif place != path and operation == "readlink":
            raise _error(errno.EINVAL)
        elif place != path and operation in ("stat", "statx"):
            call.write(call.arguments[3], linux.status(place, extended=operation == "statx"))
            call.succeed()

    def show_stored(self, call: Call, path: str) -> None:
        """Answer a call that reads `path` with the copy that the host has put there. The original is never opened."""
        if call.operation == "open" and not call.arguments[2] & _WRITING:
            call.give(linux.open_without_links(self.folder + path, os.O_RDONLY | os.O_NONBLOCK), call.arguments[2])
        elif call.operation in ("stat", "statx"):
            call.write(call.arguments[3], linux.status(self.folder + path, extended=call.operation == "statx"))
            call.succeed()
        elif call.operation == "access":
            call.succeed()

    def rename(self, old: str, new: str, *, replaces: bool) -> None:
        place, taken = self.locate(old), self.locate(new)
        if place is None:
            raise _error(errno.ENOENT)
        if taken is not None and not replaces:
            raise _error(errno.EEXIST)
        if taken is not None and os.path.isdir(taken) and (not os.path.isdir(place) or self._names_in(new)):
            raise _error(errno.ENOTEMPTY if os.path.isdir(place) else errno.EISDIR)
        # Callers take this error to mean that they must copy.
        if place == old and not stat.S_ISREG(os.lstat(old).st_mode):
            raise _error(errno.EXDEV)
        if place == old:
            os.close(self._open_copy(old, old, os.O_RDONLY))
        with _Parent(self, old) as source, _Parent(self, new) as target:
            os.rename(os.path.basename(old), os.path.basename(new), src_dir_fd=source, dst_dir_fd=target)
        self._removed.add(old)

    def _open(self, call: Call, path: str, place: str | None) -> None:
        flags = call.arguments[2] & ~UNMONITORED
        if place is None and not flags & os.O_CREAT:
            raise _error(errno.ENOENT)
        if place is not None and flags & os.O_CREAT and flags & os.O_EXCL:
            raise _error(errno.EEXIST)
        # A listing that was given up must not go on in the descriptor that this call may get.
        self._listings = {key: rest for key, rest in self._listings.items() if self._is_open(*key)}
        if flags & os.O_PATH:
            flags = flags & (os.O_DIRECTORY | os.O_CLOEXEC)
        if place != path or (flags & _WRITING and os.path.isfile(path)):
            call.give(self._open_copy(path, place, flags & ~os.O_EXCL), flags)

    def _is_open(self, descriptor: str, path: str) -> bool:
        return os.path.realpath(descriptor).removeprefix(self.folder) == path

    def _open_copy(self, path: str, place: str | None, flags: int) -> int:
        with _Parent(self, path):
            if place == path:
                copy_file(path, self.folder + path, is_empty=bool(flags & os.O_TRUNC))
        # Without O_NONBLOCK, a FIFO that code has planted would stop the monitor.
        return linux.open_without_links(self.folder + path, flags | os.O_NONBLOCK)

    def _make(self, call: Call, path: str, place: str | None) -> None:
        if place is not None:
            raise _error(errno.EEXIST)
        if call.operation != "mkdir":
            raise _error(errno.EPERM)
        with _Parent(self, path) as parent:
            os.mkdir(os.path.basename(path), dir_fd=parent)
        call.succeed()

    def _remove(self, path: str, place: str, *, is_folder: bool) -> None:
        if stat.S_ISDIR(os.lstat(place).st_mode) != is_folder:
            raise _error(errno.ENOTDIR if is_folder else errno.EISDIR)
        if is_folder and self._names_in(path):
            raise _error(errno.ENOTEMPTY)
        if os.path.lexists(self.folder + path):
            with _Parent(self, path) as parent:
                (os.rmdir if is_folder else os.unlink)(os.path.basename(path), dir_fd=parent)
        self._removed.add(path)

    def _names_in(self, path: str) -> list[str]:
        names = []
        for folder in (path, self.folder + path):
            if os.path.isdir(folder):
                descriptor = linux.open_without_links(folder, os.O_RDONLY | os.O_DIRECTORY)
                names += os.listdir(descriptor)
                os.close(descriptor)
        return [name for name in dict.fromkeys(names) if self.locate(f"{path}/{name}")]

    def _list(self, call: Call, path: str) -> None:
        """Give the next entries of a folder: the original's, together with those of its copy."""
        descriptor, _, address, room = call.arguments
        key = f"/proc/{call.pid}/fd/{descriptor}", path
        if key not in self._listings:
            self._listings[key] = [_entry(name) for name in reversed(self._names_in(path))]
        rest, block = self._listings[key], b""
        while rest and len(block) + len(rest[-1]) <= room:
            block += rest.pop()
        if not block:
            del self._listings[key]
        call.write(address, block)
        call.succeed(len(block))


class _Parent:
    """Provides a descriptor of the folder that holds the copy of a path, and makes that folder if need be."""

    def __init__(self, copies: Copies, path: str) -> None:
        folder = os.path.dirname(path)
        if copies.locate(folder) is None:
            raise _error(errno.ENOENT)
        self._descriptor = linux.open_without_links(copies.folder, _FOLDER)
        for name in filter(None, folder.split("/")):
            outer = self._descriptor
            try:
                if not os.access(name, os.F_OK, dir_fd=outer):
                    os.mkdir(name, dir_fd=outer)
                self._descriptor = os.open(name, _FOLDER | os.O_NOFOLLOW, dir_fd=outer)
            finally:
                os.close(outer)

    def __enter__(self) -> int:
        return self._descriptor

    def __exit__(self, *exception: object) -> None:
        os.close(self._descriptor)


def copy_file(original: str, copy: str, *, is_empty: bool = False) -> None:
    with open(linux.open_without_links(copy, os.O_WRONLY | os.O_CREAT | os.O_EXCL), "wb") as target:
        if not is_empty:
            with open(linux.open_without_links(original, os.O_RDONLY | os.O_NONBLOCK), "rb") as source:
                while os.sendfile(target.fileno(), source.fileno(), None, 1 << 30):
                    pass
                status = os.fstat(source.fileno())
            os.utime(target.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))


def _entry(name: str) -> bytes:
    """Return a `linux_dirent64` of unknown type, so that the caller asks for the type itself."""
    text = os.fsencode(name)
    size = (_ENTRY.size + len(text) + 8) // 8 * 8
    return (_ENTRY.pack(1, 0, size, 0) + text).ljust(size, b"\0")
