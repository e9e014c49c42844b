"""File access that is safe against crashes, and against what sandboxed code leaves behind."""

import contextlib
import errno
import hashlib
import io
import json
import os
import stat
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import IO, Any, BinaryIO

from modelnb.errors import InputError

Stamp = tuple[int, ...]


def write_atomically(path: Path, content: bytes, mode: int = 0o666) -> None:
    """Write a file so that a crash leaves the old content or the new. An existing file keeps its permissions."""
    with folder_beneath(path.parent, PurePath()) as folder, replacing(folder, path.name, mode) as file:
        with contextlib.suppress(FileNotFoundError):
            os.fchmod(file.fileno(), stat.S_IMODE(path.stat().st_mode))
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


@contextlib.contextmanager
def replacing(folder: int, name: str, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Open a file that takes `name` if the block ends well. On Linux it has none before, so a kill leaves nothing."""
    draft, unnamed = f".{os.urandom(4).hex()}.tmp", _open_unnamed(folder, mode)
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder) if unnamed < 0 else unnamed
    try:
        with open(descriptor, "wb") as file:
            yield file
            file.flush()
            if unnamed >= 0:
                with contextlib.suppress(FileExistsError):
                    os.link(f"/proc/self/fd/{unnamed}", name, dst_dir_fd=folder)
                    return
                os.link(f"/proc/self/fd/{unnamed}", draft, dst_dir_fd=folder)
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    except BaseException as error:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=folder)
        if isinstance(error, OSError) and error.filename2:
            raise OSError(error.errno, error.strerror, name) from None
        raise


def _open_unnamed(folder: int, mode: int) -> int:
    """Open a file without a name, or return -1 where the system or the file system can't."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            return os.open(".", os.O_WRONLY | os.O_TMPFILE, mode, dir_fd=folder)
    return -1


def read_cached(path: Path) -> Any:
    """Return the JSON in a cache file, or None if it is missing or damaged."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None


def write_cached(path: Path, value: object) -> None:
    """Write JSON to a cache file. A failure is ignored, since it only costs time."""
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        write_atomically(path, json.dumps(value).encode())


def digest(value: object) -> str:
    """Return the SHA-256 of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


@contextlib.contextmanager
def folder_beneath(root: Path, relative: PurePath, *, create: bool = False) -> Iterator[int]:
    """Provide a descriptor of the folder `root/relative`, reached without following a link below `root`."""
    if relative.is_absolute() or ".." in relative.parts:
        raise OSError(errno.EINVAL, "the path leads out of its folder", str(relative))
    folder = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for part in relative.parts:
            if create:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(part, dir_fd=folder)
            inner = os.open(part, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
            os.close(folder)
            folder = inner
        yield folder
    finally:
        os.close(folder)


def open_beneath(root: Path, relative: PurePath) -> BinaryIO:
    """Open a regular file for reading. A link in any part of `relative`, or a FIFO, raises OSError."""
    with folder_beneath(root, relative.parent) as folder:
        descriptor = os.open(relative.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "not a regular file", str(root / relative))
    return open(descriptor, "rb")


def open_regular(path: Path) -> BinaryIO:
    """Open a file as `open_beneath` does, where only the last part of the path is not trusted."""
    return open_beneath(path.parent, PurePath(path.name))


def start_of(root: Path, relative: PurePath, size: int) -> str:
    """Return the first bytes of a file as text, or nothing if `open_beneath` refuses it."""
    with contextlib.suppress(OSError), open_beneath(root, relative) as file:
        return file.read(size).decode("utf-8-sig", "replace")
    return ""


def require_folder_for(path: Path) -> None:
    """Refuse, before any work is done, a file that could not be saved."""
    folder = path.resolve().parent
    if not folder.is_dir():
        raise InputError("usage", f"The folder {folder} does not exist. Create it first.")
    if not os.access(folder, os.W_OK):
        raise InputError("cannot-write", f"Can't save {path}: no permission. Choose another place.")


def copy_beneath(source: BinaryIO, root: Path, relative: PurePath, mode: int = 0o666) -> None:
    """Create or replace a file. A link that was planted at its place is replaced, never followed.

    Others get no more access to it than `mode` gives, than they have to `source`, or than they had to the old file.
    """
    import shutil

    with folder_beneath(root, relative.parent, create=True) as folder:
        with contextlib.suppress(io.UnsupportedOperation):
            mode &= access_to(os.fstat(source.fileno())) | stat.S_IRWXU
        with contextlib.suppress(FileNotFoundError):
            mode &= os.lstat(relative.name, dir_fd=folder).st_mode | stat.S_IRWXU
        with replacing(folder, relative.name, mode) as target:
            shutil.copyfileobj(source, target)


def access_to(status: os.stat_result) -> int:
    """Return a file's permissions as a copy of ours may have them. Our group gets none that are another group's."""
    is_for_other_group = status.st_gid != os.getegid() and not status.st_mode & stat.S_IROTH
    return status.st_mode & (0o700 if is_for_other_group else 0o777)


def mode_of_copy(*sources: Path) -> int:
    """Return the mode for a new file that holds the content of these, and is no more open than any of them."""
    mode = 0o666
    for source in sources:
        mode &= access_to(source.stat())
    return mode | 0o600


def stamp(status: os.stat_result) -> Stamp:
    """Return what changes with a file. Code can set the time of modification back, but not the time of change."""
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def starts_with(file: BinaryIO, start: BinaryIO) -> bool:
    """Return whether `file` begins with all of `start`. If so, it is left at the first byte after that."""
    file.seek(0)
    start.seek(0)
    return all(file.read(len(block)) == block for block in iter(lambda: start.read(1 << 20), b""))


def copy_verified(source: IO[bytes], target: IO[bytes], sha256: str, limit: int) -> int | None:
    """Copy at most `limit` bytes and return their number, or None if `source` is longer or has another hash."""
    found, size = hashlib.sha256(), 0
    while size < limit and (block := source.read(min(limit - size, 1 << 20))):
        found.update(block)
        target.write(block)
        size += len(block)
    return size if not source.read(1) and found.hexdigest() == sha256 else None


def format_size(size: float) -> str:
    for unit in ("bytes", "KB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} TB"
