"""Putting a used scratch folder back as it was, so that one run leaves nothing for the next."""

import contextlib
import hashlib
import mmap
import os
import stat
import tempfile
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

from modelnb.files import folder_beneath, open_beneath, stamp
from modelnb.sandbox.supervisor.remove import remove_tree

Stamps = dict[str, tuple[int, ...] | None]
_MAX_HASHED_BYTES = 1_000_000_000


class Baseline:
    """A record of a folder's entries, parents first. No process may run in the folder while it is restored."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._entries = {path: os.lstat(path) for path in _walk(str(root))}

    def additions(self) -> list[Path] | None:
        """Return what has been added, from the root, or None if anything else has changed. A process may run here."""
        added = []
        for path, then in self._entries.items():
            now = os.lstat(path)
            if stamp(now) == stamp(then):
                continue
            if not stat.S_ISDIR(then.st_mode) or (now.st_ino, now.st_mode) != (then.st_ino, then.st_mode):
                return None
            relative = Path(path).relative_to(self._root)
            with folder_beneath(self._root, relative) as folder:
                if any(name.startswith("user.") for name in os.listxattr(folder)):
                    return None
                added += [relative / name for name in os.listdir(folder) if f"{path}/{name}" not in self._entries]
        return added

    def restore(self) -> bool:
        """Remove what has been added. Return False if anything else has changed."""
        for path, then in self._entries.items():
            try:
                now = os.lstat(path)
            except OSError:
                return False
            if stamp(now) != stamp(then):
                if not (stat.S_ISDIR(then.st_mode) and stat.S_ISDIR(now.st_mode)):
                    return False
                clear(Path(path), stat.S_IMODE(then.st_mode), keep=self._entries)
                self._entries[path] = os.lstat(path)
        return True


class Contents:
    """The hashes of the files in some folders, where a write through a memory map changes no time, as on a tmpfs.

    On other file systems the files' stamps tell all, and nothing is read. `private` is a folder that no code can see.
    """

    def __init__(self, roots: Iterable[Path], private: Path) -> None:
        self._files: dict[tuple[Path, Path], int] = {}
        for root in roots if _hides_mapped_writes(private) else ():
            for path in map(Path, _walk(str(root))):
                if stat.S_ISREG((status := path.lstat()).st_mode):
                    self._files[root, path.relative_to(root)] = status.st_size
        self._hashes = self._hash_all()

    def are_unchanged(self) -> bool:
        """Return False also if the files can't be read, or are too large to be read for each run."""
        return self._hashes is not None and self._hashes == self._hash_all()

    def _hash_all(self) -> list[bytes] | None:
        if sum(self._files.values()) > _MAX_HASHED_BYTES:
            return None
        hashes = []
        try:
            for (root, path), size in self._files.items():
                with open_beneath(root, path) as file:
                    if os.fstat(file.fileno()).st_size != size:
                        return None
                    hashes.append(hashlib.file_digest(file, "sha256").digest())  # type: ignore[call-overload]
        except OSError:
            return None
        return hashes


def _hides_mapped_writes(folder: Path) -> bool:
    with contextlib.suppress(OSError), tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        file.write(b"a")
        os.utime(file.fileno(), ns=(0, 0))
        with mmap.mmap(file.fileno(), 1) as memory:
            # A page that is read first needs no second fault for the write.
            memory[0] += 1
        return os.fstat(file.fileno()).st_mtime_ns == 0
    return True


def clear(folder: Path, mode: int = 0o700, keep: Container[str] = ()) -> None:
    """Empty a folder, which itself stays since a sandbox's rules refer to it. Raises OSError if anything is left."""
    os.chmod(folder, mode)
    with contextlib.suppress(OSError, AttributeError):
        for name in os.listxattr(folder):
            os.removexattr(folder, name)
    for path in [os.path.join(folder, name) for name in os.listdir(folder)]:
        if path not in keep:
            if stat.S_ISDIR(os.lstat(path).st_mode):
                os.chmod(path, stat.S_IRWXU)
                remove_tree(path)
            if os.path.lexists(path):
                os.unlink(path)
    os.utime(folder)


def stamps_of(paths: Iterable[str]) -> Stamps:
    found: Stamps = dict.fromkeys(paths)
    for path in found:
        with contextlib.suppress(OSError):
            found[path] = stamp(os.lstat(path))
    return found


def _walk(folder: str) -> Iterator[str]:
    yield folder
    with os.scandir(folder) as listing:
        entries = list(listing)
    for entry in entries:
        yield from _walk(entry.path) if entry.is_dir(follow_symlinks=False) else [entry.path]
