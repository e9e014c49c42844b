"""The system calls that the monitor handles, and the seccomp interface by which it receives and answers them."""

import errno
import fcntl
import os
import struct

from .. import linux

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

HERE = -100
NO_FOLLOW, REMOVE_FOLDER, EMPTY_PATH = 0x100, 0x200, 0x1000
_CREATE = os.O_WRONLY | os.O_CREAT | os.O_TRUNC

# Each call's operation, and its arguments in that operation's order. The first two are a folder and a path in it.
OPERATIONS: "dict[str, tuple[str, Callable[[Sequence[int]], Sequence[int]]]]" = {
    "open": ("open", lambda a: (HERE, a[0], a[1], a[2])),
    "openat": ("open", lambda a: a),
    "creat": ("open", lambda a: (HERE, a[0], _CREATE, a[1])),
    "stat": ("stat", lambda a: (HERE, a[0], 0, a[1])),
    "lstat": ("stat", lambda a: (HERE, a[0], NO_FOLLOW, a[1])),
    "newfstatat": ("stat", lambda a: (a[0], a[1], a[3], a[2])),
    "statx": ("statx", lambda a: (a[0], a[1], a[2], a[4])),
    "access": ("access", lambda a: (HERE, a[0])),
    "faccessat": ("access", lambda a: a),
    "faccessat2": ("access", lambda a: a),
    "chdir": ("chdir", lambda a: (HERE, a[0])),
    "readlink": ("readlink", lambda a: (HERE, a[0])),
    "readlinkat": ("readlink", lambda a: a),
    "getdents64": ("list", lambda a: (a[0], 0, a[1], a[2])),
    "execve": ("execute", lambda a: (HERE, a[0])),
    "execveat": ("execute", lambda a: a),
    "mkdir": ("mkdir", lambda a: (HERE, a[0])),
    "mkdirat": ("mkdir", lambda a: a),
    "unlink": ("remove", lambda a: (HERE, a[0], 0)),
    "rmdir": ("remove", lambda a: (HERE, a[0], REMOVE_FOLDER)),
    "unlinkat": ("remove", lambda a: a),
    "rename": ("rename", lambda a: (HERE, a[0], HERE, a[1])),
    "renameat": ("rename", lambda a: a),
    "renameat2": ("rename", lambda a: a),
    "link": ("link", lambda a: (HERE, a[0], HERE, a[1])),
    "linkat": ("link", lambda a: a),
    "symlink": ("make", lambda a: (HERE, a[1])),
    "symlinkat": ("make", lambda a: (a[1], a[2])),
    "mknodat": ("make", lambda a: a),
    "truncate": ("truncate", lambda a: (HERE, a[0], a[1])),
    **{name: ("attribute", lambda a: (HERE, a[0])) for name in ("chmod", "chown", "lchown", "setxattr", "lsetxattr")},
    **{name: ("attribute", lambda a: a) for name in ("fchmodat", "fchmodat2", "fchownat", "utimensat")},
    # These have an address, or a pointer to one, in the place of a path.
    "connect": ("send", lambda a: (a[0], a[1])),
    "sendto": ("send", lambda a: (a[0], a[4])),
    "sendmsg": ("send_message", lambda a: (a[0], a[1])),
}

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
