"""Letting go of the copies that cells have opened while their writes were kept from a granted folder."""

from __future__ import annotations

import contextlib
import fcntl
import gc
import io
import os


def release(folder: str) -> list[str]:
    """Keep later writes from ending in a copy below `folder`. Return the originals that must be opened anew.

    A file that is open for appending goes on in its original. Any other can only be read from now on.
    """
    copies = {}
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            path, flags = os.readlink(f"/proc/self/fd/{name}"), fcntl.fcntl(int(name), fcntl.F_GETFL)
            if path.startswith(f"{folder}/") and flags & os.O_ACCMODE != os.O_RDONLY:
                copies[int(name)] = path, flags
    if not copies:
        return []
    files = [each for each in gc.get_objects() if isinstance(each, io.IOBase) and _descriptor_of(each) in copies]
    for file in files:
        file.flush()
    stale = set()
    for descriptor, (path, flags) in copies.items():
        original = path[len(folder) :]
        if flags & os.O_APPEND and os.path.isfile(original):
            replacement = os.open(original, flags & os.O_ACCMODE | os.O_APPEND)
        else:
            replacement = os.open(path if os.path.exists(path) else os.devnull, os.O_RDONLY)
            stale.add(descriptor)
        os.dup2(replacement, descriptor, inheritable=False)
        os.close(replacement)
    # Their buffers would take a write, and lose it later.
    for file in [each for each in files if _descriptor_of(each) in stale]:
        with contextlib.suppress(OSError, ValueError):
            file.close()
    return sorted({copies[descriptor][0][len(folder) :] for descriptor in stale})


def _descriptor_of(file: io.IOBase) -> int | None:
    try:
        return file.fileno()
    except Exception:
        return None
