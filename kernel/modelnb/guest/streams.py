"""ipykernel's stdout and stderr, with what programs and C libraries write to the descriptors in its right place.

A stock kernel reads the descriptors in a thread alone, so under load their text comes late, or in the next cell.
"""

from __future__ import annotations

import codecs
import contextlib
import os
import select
import threading
from typing import Any

from ipykernel.iostream import OutStream

from . import output_notes

# More than a pipe holds, so that one read takes all that has been written.
_READ_SIZE = 2**20


class OrderedStream(OutStream):
    """Takes in what has been written to its descriptor before each write and each flush, such as a cell's last."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._reading = threading.RLock()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._waiting: Any = None
        super().__init__(*arguments, **options)  # type: ignore[no-untyped-call]

    def write(self, string: str) -> int | None:  # type: ignore[override]
        self._read_descriptor()
        return self._write(string)

    def flush(self) -> None:
        self._read_descriptor()
        super().flush()  # type: ignore[no-untyped-call]

    def _write(self, string: str) -> int | None:
        if isinstance(string, str):
            output_notes.before_write(self.name, string)
        return super().write(string)

    def _setup_stream_redirects(self, name: str) -> None:
        super()._setup_stream_redirects(name)  # type: ignore[no-untyped-call]
        self._waiting = self._poll()

    def _poll(self) -> Any:
        poll = select.poll()
        poll.register(self._fid, select.POLLIN)  # type: ignore[arg-type]
        return poll

    def _watch_pipe_fd(self) -> None:
        poll = self._poll()
        while self._should_watch and poll.poll()[0][1] & select.POLLIN:
            self._read_descriptor()

    def _read_descriptor(self) -> None:
        # A forked child shares the pipe, and may have inherited the lock while it was held.
        if self._waiting is None or not self._should_watch or os.getpid() != self._master_pid:
            return
        with self._reading:
            ready = self._waiting.poll(0)
            if ready and ready[0][1] & select.POLLIN:
                data = os.read(ready[0][0], _READ_SIZE)
                self._write(self._decoder.decode(data))
                # The host shows the end of this log if the kernel dies.
                with contextlib.suppress(OSError):
                    os.write(self._original_stdstream_copy, data)
