"""Listing our descendants and their memory, from /proc or from macOS. Any of them may end while we look."""

import os

from .linux import IS_LINUX

if not IS_LINUX:
    from . import macos

_LISTS_CHILDREN = IS_LINUX and os.path.exists("/proc/thread-self/children")


def generations(top: int | None = None) -> list[list[int]]:
    """Return the children, the grandchildren and so on. On Linux, each has the oldest first."""
    children_of = (_listed_children if _LISTS_CHILDREN else _scan().get) if IS_LINUX else macos.children
    found = [[top or os.getpid()]]
    while younger := [child for parent in found[-1] for child in children_of(parent) or ()]:
        found.append(younger)
    return found[1:]


def descendants(top: int | None = None) -> list[int]:
    return [pid for generation in generations(top) for pid in generation]


def memory_of(pids: list[int]) -> int:
    return sum(map(_resident if IS_LINUX else macos.footprint, pids))


def uses_more_memory(pids: list[int], limit: int) -> bool:
    """Return whether these processes together use more than `limit`, not counting mapped files.

    The resident size is tried first: it counts shared pages many times, but is cheap to read.
    """
    if not IS_LINUX:
        return sum(map(macos.footprint, pids)) > limit
    return sum(map(_resident, pids)) > limit and sum(map(_share, pids)) > limit


def _resident(pid: int) -> int:
    return _size(f"/proc/{pid}/status", (b"RssAnon:", b"RssShmem:")) or 0


def _share(pid: int) -> int:
    share = _size(f"/proc/{pid}/smaps_rollup", (b"Pss_Anon:", b"Pss_Shmem:"))
    return _resident(pid) if share is None else share


def _size(path: str, keys: tuple[bytes, ...]) -> int | None:
    sizes = [int(line.split()[1]) for line in _read(path).split(b"\n") if line.startswith(keys)]
    return 1024 * sum(sizes) if sizes else None


def _listed_children(pid: int) -> list[int]:
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except OSError:
        return []
    return [int(child) for thread in threads for child in _read(f"/proc/{pid}/task/{thread}/children").split()]


def _scan() -> dict[int, list[int]]:
    children: dict[int, list[int]] = {}
    for pid, parent in _parents():
        children.setdefault(parent, []).append(pid)
    return children


def _parents() -> list[tuple[int, int]]:
    names = filter(str.isdigit, os.listdir("/proc"))
    found = {int(name): _read(f"/proc/{name}/stat").rpartition(b")")[2].split() for name in names}
    return [(pid, int(fields[1])) for pid, fields in found.items() if fields]


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""
