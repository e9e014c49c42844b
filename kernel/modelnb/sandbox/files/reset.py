"""Putting a used scratch folder back as it was, so that one run leaves nothing for the next."""

import contextlib
import os
import stat
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

from modelnb.files import folder_beneath, stamp
from modelnb.sandbox.supervisor.remove import remove_tree

Stamps = dict[str, tuple[int, ...] | None]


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
