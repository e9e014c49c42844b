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
        self._lock = threading.RLock()
        self._is_reading = False
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        # The pipe behind the descriptor, if it is redirected.
        self._pipes: tuple[int, ...] = ()
        self._pipe_poll = select.poll()
        self._in_line = self._is_forked = False
        os.register_at_fork(after_in_child=lambda: setattr(self, "_is_forked", True))
        super().__init__(*arguments, **options)  # type: ignore[no-untyped-call]

    def write(self, string: str) -> int | None:  # type: ignore[override]
        # `print` writes its line's end by itself, and looking for nothing there would slow it by a third.
        if string == "\n" and self._in_line:
            self._in_line = False
            if self._end_buffered_line():
                return 1
        elif isinstance(string, str):
            self._in_line = string[-1:] != "\n"
            try:
                # In this order, text that the thread has taken out of the pipe and not yet written can't be missed.
                is_waiting = self._pipe_poll.poll(0) or self._is_reading
            except RuntimeError:  # Another thread is looking too.
                is_waiting = True
            if is_waiting:
                self._read_pipe()
            output_notes.before_write(self.name, string)
        return OutStream.write(self, string)

    def _end_buffered_line(self) -> bool:
        """Add a line's end to the text that waits to be sent, if that is all for one cell. This saves a whole write."""
        # An older ipykernel has no such dict.
        if self._is_forked or not hasattr(self, "_buffers"):
            return False
        with self._buffer_lock:
            if len(self._buffers) != 1:
                return False
            (buffer,) = self._buffers.values()
            buffer.write("\n")
        return True

    def _is_master_process(self) -> bool:
        """Answer without a system call, which makes up for ours in `write`."""
        return not self._is_forked

    def flush(self) -> None:
        self._read_pipe()
        super().flush()  # type: ignore[no-untyped-call]

    def suspend(self) -> None:
        """End the thread, and give the descriptor back. `__init__` may follow, as code keeps references to us."""
        if self._should_watch:
            self._should_watch = False
            os.write(self._original_stdstream_fd, b"\0")
            self.watch_fd_thread.join()
            os.dup2(self._original_stdstream_copy, self._original_stdstream_fd)

    def _setup_stream_redirects(self, name: str) -> None:
        super()._setup_stream_redirects(name)  # type: ignore[no-untyped-call]
        self._pipes = (self._fid,)  # type: ignore[assignment]
        self._pipe_poll.register(self._pipes[0], select.POLLIN)

    def _watch_pipe_fd(self) -> None:
        with contextlib.suppress(OSError, ValueError):
            while self._should_watch:
                select.select([self._fid], (), ())  # type: ignore[type-var]
                self._read_pipe()

    def _read_pipe(self) -> None:
        # A forked child shares the pipe, and may have inherited the lock while it was held.
        if not self._should_watch or self._is_forked:
            return
        with self._lock:
            if not select.select(self._pipes, (), (), 0)[0]:
                return
            self._is_reading = True
            try:
                data = os.read(self._pipes[0], _READ_SIZE)
                text = self._decoder.decode(data)
                output_notes.before_write(self.name, text)
                OutStream.write(self, text)
            finally:
                self._is_reading = False
            if not data:
                # Notebook code has closed the descriptor.
                self._pipes, self._should_watch = (), False
            # The host shows the end of this log if the kernel dies.
            with contextlib.suppress(OSError):
                os.write(self._original_stdstream_copy, data)
