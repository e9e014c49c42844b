"""Letting go of the copies that cells have opened while their writes were kept from a granted folder."""

from __future__ import annotations

import contextlib
import fcntl
import gc
import io
import os
import sys


def release(folder: str) -> list[str]:
    """Keep later writes from ending in a copy below `folder`. Return the originals that must be opened anew.

    A plain file that is open for appending goes on in its original. Any other can only be read from now on.
    """
    copies = {}
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            path, flags = os.readlink(f"/proc/self/fd/{name}"), fcntl.fcntl(int(name), fcntl.F_GETFL)
            if path.startswith(f"{folder}/") and flags & os.O_ACCMODE != os.O_RDONLY:
                copies[int(name)] = path, flags
    mapped = _freeze_maps(folder)
    if not copies:
        return mapped
    files = [each for each in gc.get_objects() if isinstance(each, io.IOBase) and _descriptor_of(each) in copies]
    for file in files:
        file.flush()
    stale = set()
    for descriptor, (path, flags) in copies.items():
        original = path[len(folder) :]
        # A compressed stream has its start in the copy.
        is_plain = all(type(each).__module__ == "_io" for each in files if _descriptor_of(each) == descriptor)
        if flags & os.O_APPEND and is_plain and os.path.isfile(original):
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
    return sorted({copies[descriptor][0][len(folder) :] for descriptor in stale}.union(mapped))


def _freeze_maps(folder: str) -> list[str]:
    """Make the arrays read-only that are mapped to copies below `folder`, and return their originals."""
    kind = getattr(sys.modules.get("numpy"), "memmap", None)
    frozen = set()
    for array in [each for each in gc.get_objects() if isinstance(each, kind)] if kind else []:
        path = os.path.realpath(array.filename or "")
        if array.flags.writeable and array.mode != "c" and os.path.isfile(folder + path):
            array.flags.writeable = False
            frozen.add(path)
    return sorted(frozen)


def _descriptor_of(file: io.IOBase) -> int | None:
    try:
        return file.fileno()
    except Exception:
        return None
