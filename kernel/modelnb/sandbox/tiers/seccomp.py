"""An assembler for seccomp filters, with the numbers of the system calls that ours name.

A rule is a piece of BPF that returns a verdict or falls through.
"""

import errno
import os
import struct
from collections.abc import Iterable

# Each machine's AUDIT_ARCH, in the order of the columns below.
MACHINES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
# file_setattr. From here on a call could do what we have not weighed.
FIRST_UNKNOWN = 469

NUMBERS: dict[str, tuple[int | None, int | None]] = {
    "access": (21, None),
    "add_key": (248, 217),
    "bpf": (321, 280),
    "chdir": (80, 49),
    "chmod": (90, None),
    "chown": (92, None),
    "clone": (56, 220),
    "clone3": (435, 435),
    "connect": (42, 203),
    "creat": (85, None),
    "execve": (59, 221),
    "execveat": (322, 281),
    "faccessat": (269, 48),
    "faccessat2": (439, 439),
    "fanotify_mark": (301, 263),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "fchown": (93, 55),
    "fchownat": (260, 54),
    "fremovexattr": (199, 16),
    "fsetxattr": (190, 7),
    "futimesat": (261, None),
    "getdents64": (217, 61),
    "getxattr": (191, 8),
    "inotify_add_watch": (254, 27),
    "io_uring_enter": (426, 426),
    "io_uring_register": (427, 427),
    "io_uring_setup": (425, 425),
    "ioctl": (16, 29),
    "ioprio_set": (251, 30),
    "keyctl": (250, 219),
    "kill": (62, 129),
    "lchown": (94, None),
    "lgetxattr": (192, 9),
    "link": (86, None),
    "linkat": (265, 37),
    "listxattr": (194, 11),
    "llistxattr": (195, 12),
    "lremovexattr": (198, 15),
    "lsetxattr": (189, 6),
    "lstat": (6, None),
    "mkdir": (83, None),
    "mkdirat": (258, 34),
    "mknodat": (259, 33),
    "mq_open": (240, 180),
    "mq_unlink": (241, 181),
    "msgctl": (71, 187),
    "msgget": (68, 186),
    "msgrcv": (70, 188),
    "msgsnd": (69, 189),
    "newfstatat": (262, 79),
    "open": (2, None),
    "open_by_handle_at": (304, 265),
    "openat": (257, 56),
    "openat2": (437, 437),
    "perf_event_open": (298, 241),
    "pidfd_getfd": (438, 438),
    "prlimit64": (302, 261),
    "process_vm_readv": (310, 270),
    "process_vm_writev": (311, 271),
    "ptrace": (101, 117),
    "readlink": (89, None),
    "readlinkat": (267, 78),
    "removexattr": (197, 14),
    "removexattrat": (466, 466),
    "rename": (82, None),
    "renameat": (264, 38),
    "renameat2": (316, 276),
    "request_key": (249, 218),
    "rmdir": (84, None),
    "sched_setaffinity": (203, 122),
    "sched_setattr": (314, 274),
    "sched_setparam": (142, 118),
    "sched_setscheduler": (144, 119),
    "seccomp": (317, 277),
    "semctl": (66, 191),
    "semget": (64, 190),
    "semop": (65, 193),
    "semtimedop": (220, 192),
    "sendmsg": (46, 211),
    "sendto": (44, 206),
    "setns": (308, 268),
    "setpriority": (141, 140),
    "setxattr": (188, 5),
    "setxattrat": (463, 463),
    "shmat": (30, 196),
    "shmctl": (31, 195),
    "shmget": (29, 194),
    "socket": (41, 198),
    "socketpair": (53, 199),
    "stat": (4, None),
    "statx": (332, 291),
    "symlink": (88, None),
    "symlinkat": (266, 36),
    "syslog": (103, 116),
    "truncate": (76, 45),
    "unlink": (87, None),
    "unlinkat": (263, 35),
    "unshare": (272, 97),
    "userfaultfd": (323, 282),
    "utime": (132, None),
    "utimensat": (280, 88),
    "utimes": (235, None),
}

_LOAD, _AND, _JUMP_EQUAL, _JUMP_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER_AT, _MACHINE_AT, _ARGUMENTS_AT = 0, 4, 16
_STEP = struct.Struct("=HBBI")


def number_of(name: str) -> int | None:
    return NUMBERS[name][list(MACHINES).index(os.uname().machine)]


def _step(code: int, value: int, if_true: int = 0, if_false: int = 0) -> bytes:
    return _STEP.pack(code, if_true, if_false, value)


ALLOW = _step(_RETURN, 0x7FFF0000)
REPORT = _step(_RETURN, 0x7FC00000)


def fail(code: int) -> bytes:
    """Make the call fail with this errno. With 0, it reports success and does nothing."""
    return _step(_RETURN, 0x00050000 | code)


def on_calls(names: Iterable[str], *body: bytes) -> bytes:
    """Apply `body` to these system calls. Those that this machine lacks are left out."""
    numbers = [number for name in names if (number := number_of(name)) is not None]
    return _step(_LOAD, _NUMBER_AT) + _if_among(numbers, b"".join(body)) if numbers else b""


def on_argument(index: int, values: Iterable[int], *body: bytes, mask: int = 0xFFFFFFFF) -> bytes:
    """Apply `body` if an argument has one of `values`. Its low 32 bits count, as in the kernel for all we test."""
    load = _step(_LOAD, _ARGUMENTS_AT + 8 * index) + _step(_AND, mask)
    return load + _if_among(list(values), b"".join(body))


def assemble(*rules: bytes) -> bytes:
    """Join rules into a filter that allows the rest, but no foreign ABI, such as x32, and no call newer than ours."""
    native = _step(_LOAD, _MACHINE_AT) + _step(_JUMP_EQUAL, MACHINES[os.uname().machine], if_true=1)
    known = _step(_LOAD, _NUMBER_AT) + _step(_JUMP_AT_LEAST, FIRST_UNKNOWN, if_false=1)
    return b"".join((native, fail(errno.ENOSYS), known, fail(errno.ENOSYS), *rules, ALLOW))


def _if_among(values: list[int], body: bytes) -> bytes:
    if not values:
        return b""
    *others, last = values
    tests = [_step(_JUMP_EQUAL, value, if_true=len(others) - i) for i, value in enumerate(others)]
    return b"".join((*tests, _step(_JUMP_EQUAL, last, if_false=len(body) // _STEP.size), body))
