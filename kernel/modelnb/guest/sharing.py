"""Watches the cells that a sweep's runs share for what a fork would lose, or would have in common with the others."""

from __future__ import annotations

import contextlib
import contextvars
import fcntl
import functools
import gc
import os
import signal
import stat
import sys
import threading
from collections.abc import Iterator
from types import FrameType
from typing import Any

from . import clocks, hooks, native_threads, probes, random_state
from .held_back import HeldBack

# A new descriptor gets the lowest free number, so code that has a higher one has, or had, all of these too.
_DESCRIPTORS = range(1024)


class Sharing:
    """Made before the first shared cell. It lives on in each fork."""

    def __init__(self, shell: Any, tools: Any) -> None:
        self._held_back = HeldBack(shell)
        self.hold_back, self.fill_in = self._held_back.add, self._held_back.fill_in
        self._tools = tools
        self._threads = set(threading.enumerate())
        self._streams = sys.stdout, sys.stderr
        self._descriptors = {(number, status.st_ino) for number, status in _open_descriptors()}
        self._shared_maps = _shared_maps()
        self._maps_memory = False
        hooks.on_audit(["mmap.__new__"], self._note_map)
        _unfreeze_on_request()

    def check(self) -> dict[str, object]:
        """Return why the cells so far can't be shared, as words that follow "it", and the number of threads."""
        return {"obstacle": next(self._obstacles(), None), "threads": native_threads.count()}

    def save(self) -> None:
        """Note what a fork or the start of a kernel changes. Call this in a request, which has the cells' context."""
        self._held_back.release()
        self.context = contextvars.copy_context()
        self._put_back = [random_state.save(["random"]), probes.save()]
        self._offsets = {
            (number, status.st_dev, status.st_ino): os.lseek(number, 0, os.SEEK_CUR)
            for number, status in self._new_descriptors()
            if stat.S_ISREG(status.st_mode)
        }

    def resume(self) -> None:
        """Go on in a fork as if there had been none. Forks share each open file's offset, but run one at a time."""
        for (number, *file), offset in self._offsets.items():
            # A library may close its files in a fork, as matplotlib does its fonts.
            with contextlib.suppress(OSError):
                if [(status := os.fstat(number)).st_dev, status.st_ino] == file:
                    os.lseek(number, offset, os.SEEK_SET)
        for put_back in self._put_back:
            put_back()

    def _obstacles(self) -> Iterator[str]:
        if name := self._held_back.touched():
            yield f"touches `{name}`, which each run needs for itself"
        if self._tools.calls:
            yield "calls a tool"
        if reason := clocks.reason():
            yield f"could give another result each time: {reason}"
        if any(not type(each).__module__.startswith("zmq.") for each in set(threading.enumerate()) - self._threads):
            yield "leaves a thread running"
        if any(signal.getitimer(each)[0] for each in (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF)):
            yield "sets a timer"
        if sys.stdout is not self._streams[0] or sys.stderr is not self._streams[1]:
            yield "replaces sys.stdout or sys.stderr"
        for number, status in self._new_descriptors():
            if stat.S_ISREG(status.st_mode) and fcntl.fcntl(number, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY:
                yield "leaves a file or a database open for writing"
            elif stat.S_ISFIFO(status.st_mode) or stat.S_ISSOCK(status.st_mode) or stat.S_ISDIR(status.st_mode):
                yield "leaves a pipe, a socket or a folder open"
        if self._maps_memory or _shared_maps() - self._shared_maps:
            yield "makes shared memory"

    def _new_descriptors(self) -> list[tuple[int, os.stat_result]]:
        return [(n, status) for n, status in _open_descriptors() if (n, status.st_ino) not in self._descriptors]

    def _note_map(self, event: str, arguments: tuple[Any, ...], frame: FrameType | None) -> None:
        # The event does not tell whether the mapping is private, as that of polars is.
        self._maps_memory |= arguments[0] == -1 and not (frame and hooks.is_known(frame))


def _unfreeze_on_request() -> None:
    """Let `gc.collect()` free what the shared cells have made. The collector is told to skip it before a fork."""
    collect = gc.collect

    @functools.wraps(collect)
    def collect_all(generation: int = 2) -> int:
        if generation == 2:
            gc.unfreeze()
        return collect(generation)

    gc.collect = collect_all


def _open_descriptors() -> Iterator[tuple[int, os.stat_result]]:
    for number in _DESCRIPTORS:
        with contextlib.suppress(OSError):
            yield number, os.fstat(number)


def _shared_maps() -> set[str]:
    """Return the writable mappings that forks would have in common, where the tier lets us read them."""
    with contextlib.suppress(OSError), open("/proc/self/maps", errors="replace") as maps:
        return {line for line in maps if " rw-s " in line}
    return set()
