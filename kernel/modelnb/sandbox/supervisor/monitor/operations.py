"""The system calls that the monitor handles, each as one of a few operations."""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

HERE = -100
NO_FOLLOW, REMOVE_FOLDER, EMPTY_PATH = 0x100, 0x200, 0x1000
# A flag of `openat` that Linux ignores. Where that is safe, a read with it is not reported.
UNMONITORED = 1 << 30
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
    "rename": ("rename", lambda a: (HERE, a[0], HERE, a[1], 0)),
    "renameat": ("rename", lambda a: (*a[:4], 0)),
    "renameat2": ("rename", lambda a: a),
    "link": ("link", lambda a: (HERE, a[0], HERE, a[1])),
    "linkat": ("link", lambda a: a),
    "symlink": ("make", lambda a: (HERE, a[1])),
    "symlinkat": ("make", lambda a: (a[1], a[2])),
    "mknodat": ("make", lambda a: a),
    "truncate": ("truncate", lambda a: (HERE, a[0], a[1])),
    **{name: ("attribute", lambda a: (HERE, a[0])) for name in ("chown", "lchown", "setxattr", "lsetxattr")},
    **{name: ("list_attributes", lambda a: (HERE, a[0])) for name in ("listxattr", "llistxattr")},
    **{name: ("get_attribute", lambda a: (HERE, a[0])) for name in ("getxattr", "lgetxattr")},
    "fchownat": ("attribute", lambda a: a),
    "chmod": ("chmod", lambda a: (HERE, a[0], a[1])),
    "fchmod": ("chmod", lambda a: (a[0], 0, a[1])),
    "fchmodat": ("chmod", lambda a: a),
    "fchmodat2": ("chmod", lambda a: a),
    "utimensat": ("utime", lambda a: a),
    # These have an address, or a pointer to one, in the place of a path.
    "connect": ("send", lambda a: (a[0], a[1])),
    "sendto": ("send", lambda a: (a[0], a[4])),
    "sendmsg": ("send_message", lambda a: (a[0], a[1])),
}
