"""Ends the threads of native libraries before a fork. In the fork they would be gone, and a library would wait."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
import time
from collections.abc import Iterator
from typing import Any

_OPENMP = (b"libgomp", b"libomp", b"libiomp")
_SOFT_PAUSE = 1
# One in each of Arrow's two pools, one for its signals and one for its allocator. Arrow starts them anew in a fork.
_KEPT_BY_ARROW = 4
_WITH_OWN_POOLS = ("polars", "duckdb", "torch", "numba")
_RESIZABLE_POOLS = (
    ("pyarrow", "cpu_count", "set_cpu_count"),
    ("pyarrow", "io_thread_count", "set_io_thread_count"),
    ("numexpr", "get_num_threads", "set_num_threads"),
)
_SECONDS_TO_END = 1.0


def count() -> int:
    """Return the number of this process's threads. The landlock tier can't list the folder, but can count its links."""
    return os.stat("/proc/self/task").st_nlink - 2


def end() -> int | None:
    """End the threads that can be ended. Return how many are left that may be Arrow's, or None if others are."""
    is_paused = all([_pause(file) for file in _libraries() if os.path.basename(file).startswith(_OPENMP)])  # noqa: C419
    # OpenBLAS ends its threads at a fork.
    if (child := os.fork()) == 0:
        os._exit(0)
    os.waitpid(child, 0)
    may_be_arrows = "pyarrow" in sys.modules and is_paused and not any(name in sys.modules for name in _WITH_OWN_POOLS)
    allowed = _KEPT_BY_ARROW if may_be_arrows else 0
    with _small_pools():
        deadline = time.monotonic() + _SECONDS_TO_END
        while (left := count() - 1) > allowed and time.monotonic() < deadline:
            time.sleep(0.005)
    return left if left <= allowed else None


def _pause(file: bytes) -> bool:
    pause = getattr(ctypes.CDLL(os.fsdecode(file)), "omp_pause_resource_all", None)
    return pause is not None and pause(_SOFT_PAUSE) == 0


@contextlib.contextmanager
def _small_pools() -> Iterator[None]:
    """Shrink the pools that start anew in a fork by themselves, so that their threads hide no others."""
    with contextlib.ExitStack() as stack:
        for name, get, put in _RESIZABLE_POOLS:
            if library := sys.modules.get(name):
                stack.callback(getattr(library, put), getattr(library, get)())
                getattr(library, put)(1)
        yield


def _libraries() -> list[bytes]:
    """Return the files of the shared libraries that are loaded."""
    files: list[bytes] = []

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_char_p), ctypes.c_size_t, ctypes.c_void_p)  # type: ignore[untyped-decorator]
    def visit(info: Any, size: int, data: object) -> int:
        # The name is the second word of a `dl_phdr_info`.
        files.append(info[1] or b"")
        return 0

    ctypes.CDLL(None).dl_iterate_phdr(visit, None)
    return files
