"""The seccomp interface by which the monitor receives a system call and answers it."""

import errno
import fcntl
import os
import struct

from .. import linux
from .operations import HERE, OPERATIONS

_RECEIVE, _SEND, _ADD_DESCRIPTOR, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40182103, 0x40082104
_CONTINUE, _AND_ANSWER, _WAKE_ON_THIS_CPU = 1, 2, 1
_NOTIFICATION, _ANSWER, _DESCRIPTOR = struct.Struct("=QIIiIQ6Q"), struct.Struct("=QqiI"), struct.Struct("=QIIII")
_LONGEST_PATH = 4096


class Call:
    """A system call that waits for its answer. An answer to a caller that has died meanwhile is dropped."""

    def __init__(self, listener: int, names: dict[int, str]) -> None:
        """Wait for the next call."""
        self._listener = listener
        notification = bytearray(_NOTIFICATION.size)
        fcntl.ioctl(listener, _RECEIVE, notification)
        self._id, self.pid, _, number, _, _, *arguments = _NOTIFICATION.unpack(notification)
        self.operation, arrange = OPERATIONS[names[number]]
        self.arguments = arrange(arguments)
        self.is_answered = False

    def read(self, address: int, size: int) -> bytes:
        return linux.read_memory(self.pid, address, size)

    def write(self, address: int, content: bytes) -> None:
        linux.write_memory(self.pid, address, content)

    def path(self, first: int = 0) -> str:
        """Return the absolute path that the arguments from `first` on name, with its links unresolved."""
        folder, address = self.arguments[first] & 0xFFFFFFFF, self.arguments[first + 1]
        name = os.fsdecode(self.read(address, _LONGEST_PATH).partition(b"\0")[0]) if address else ""
        if address and not name:
            raise FileNotFoundError("the path is empty")
        if name == "/dev/stdin":
            name = "/dev/fd/0"
        if not name.startswith("/"):
            base = os.readlink(f"/proc/{self.pid}/" + ("cwd" if folder == HERE & 0xFFFFFFFF else f"fd/{folder}"))
            return f"{base}/{name}" if name else base
        if name.startswith("/proc/self/"):
            return f"/proc/{self.pid}/{name.removeprefix('/proc/self/')}"
        if name.startswith("/dev/fd/"):
            return f"/proc/{self.pid}/fd/{name.removeprefix('/dev/fd/')}"
        return name

    def proceed(self) -> None:
        """Let Linux carry out the call. Its arguments may have changed by then, so this must grant nothing."""
        self._answer(_SEND, _ANSWER.pack(self._id, 0, 0, _CONTINUE))

    def succeed(self, value: int = 0) -> None:
        self._answer(_SEND, _ANSWER.pack(self._id, value, 0, 0))

    def fail(self, code: int) -> None:
        self._answer(_SEND, _ANSWER.pack(self._id, 0, -code, 0))

    def give(self, descriptor: int, flags: int) -> None:
        """Answer an `open` with our own descriptor, and close that here."""
        try:
            self._answer(_ADD_DESCRIPTOR, _DESCRIPTOR.pack(self._id, _AND_ANSWER, descriptor, 0, flags & os.O_CLOEXEC))
        finally:
            os.close(descriptor)

    def _answer(self, request: int, content: bytes) -> None:
        try:
            fcntl.ioctl(self._listener, request, content)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ESRCH):
                raise
        self.is_answered = True


def make_quick(listener: int) -> None:
    """Let caller and monitor take turns on one CPU, which saves waking another. This needs Linux 6.6."""
    try:
        fcntl.ioctl(listener, _SET_FLAGS, _WAKE_ON_THIS_CPU)
    except OSError:
        return
