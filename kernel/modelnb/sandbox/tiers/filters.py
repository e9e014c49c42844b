"""The seccomp filters: the system calls that each tier refuses."""

import os
import sys
from collections.abc import Collection
from errno import EACCES, ENOSYS, EOPNOTSUPP, EPERM

from modelnb.sandbox.supervisor.monitor.operations import EMPTY_PATH, OPERATIONS, UNMONITORED
from modelnb.sandbox.tier import Unusable

from .seccomp import ALLOW, MACHINES, REPORT, assemble, fail, on_argument, on_calls

_UNIX, _INET, _INET6, _NETLINK = 1, 2, 10, 16
_STREAM, _SEQPACKET, _TYPE_MASK = 1, 5, 0xF
_ROUTING = 0
_NEW_USER_NAMESPACE = 0x10000000
_TYPE_INTO_TERMINAL = (0x5412, 0x541C)  # TIOCSTI, TIOCLINUX
# FS_IOC_SETFLAGS, FS_IOC_FSSETXATTR, FS_IOC_SETVERSION and FS_IOC_ENABLE_VERITY need no right to write.
_CHANGE_INODE = (0x40086602, 0x401C5820, 0x40087602, 0x40806685)

_KEYRINGS = ("add_key", "keyctl", "request_key")
_KERNEL = ("bpf", "open_by_handle_at", "perf_event_open", "setns", "syslog", "userfaultfd")
_DEBUGGING = ("pidfd_getfd", "process_vm_readv", "process_vm_writev", "ptrace")
# A filter can't see the arguments of these, and callers fall back to older calls on ENOSYS.
_OPAQUE = ("clone3", "io_uring_enter", "io_uring_register", "io_uring_setup")
_SHARED_IPC = (
    *("msgctl", "msgget", "msgrcv", "msgsnd", "semctl", "semget", "semop", "semtimedop"),
    *("shmat", "shmctl", "shmget", "mq_open", "mq_unlink"),
)
_WATCHING = ("fanotify_mark", "inotify_add_watch")
_METADATA = (
    *("chmod", "fchmod", "fchmodat", "fchmodat2", "chown", "fchown", "fchownat", "lchown"),
    *("futimesat", "utime", "utimensat", "utimes", "fsetxattr", "lsetxattr", "setxattr", "setxattrat"),
    *("fremovexattr", "lremovexattr", "removexattr", "removexattrat"),
)
_SCHEDULING = ("sched_setaffinity", "sched_setattr", "sched_setparam", "sched_setscheduler")


def is_known_machine() -> bool:
    return sys.platform == "linux" and os.uname().machine in MACHINES and sys.maxsize > 2**32


def require_known_machine() -> None:
    if not is_known_machine():
        machine = os.uname().machine
        raise Unusable(f"it needs 64-bit Linux on x86_64 or aarch64, and this is {sys.platform} on {machine}")


def inside_namespaces() -> bytes:
    return assemble(_always(), _sockets(unix=True, network=True))


def below_monitor() -> bytes:
    """Return `inside_namespaces`, and also keep code from lowering the limits or the priority of its monitor."""
    return assemble(_always(), _sockets(unix=True, network=True), _own_limits_only())


def inside_container() -> bytes:
    """Return the container's filter. It also keeps code from lowering the limits or priority of the supervisor."""
    return assemble(_always(), _sockets(unix=True, network=True), _only_on_itself())


def beside_landlock(*, network: bool, unix_sockets: bool, truncation: bool, monitored: bool = False) -> bytes:
    """Return the filter for what Landlock leaves open. `unix_sockets` and `truncation` say if it covers those."""
    by_monitor = [name for name, (kind, _) in OPERATIONS.items() if monitored and kind in ("chmod", "utime")]
    return assemble(
        _always(),
        _sockets(unix=unix_sockets, network=network),
        on_calls(_SHARED_IPC + _WATCHING, fail(EPERM)),
        # Landlock does not govern these, and refusing them would break shutil.copy.
        on_calls([name for name in _METADATA if name not in by_monitor], fail(0)),
        on_calls(["ioctl"], on_argument(1, _CHANGE_INODE, fail(EPERM))),
        _only_on_itself(),
        b"" if truncation else _no_truncation_by_name(),
    )


def between_forks() -> bytes:
    """Return the filter that refuses what would outlast a fork, or change its parent."""
    return assemble(on_calls(_SHARED_IPC, fail(EPERM)), _only_on_itself())


def for_monitor(calls: Collection[str], *, all_opens: bool, skippable: bool) -> bytes:
    """Return the filter that reports these calls to the monitor, but for those that reach no content or address.

    If it is `skippable`, it also lets through a plain read that has the flag UNMONITORED.
    """
    plain_read = os.O_RDONLY | os.O_CLOEXEC | UNMONITORED
    return assemble(
        on_calls(["openat"], on_argument(2, [plain_read], ALLOW)) if skippable else b"",
        # Its flags lie in memory. Callers fall back to `openat`.
        on_calls(["openat2"], fail(ENOSYS)),
        b"" if all_opens else on_calls(["openat"], on_argument(2, [os.O_PATH], ALLOW, mask=os.O_PATH)),
        on_calls(["newfstatat"], on_argument(3, [EMPTY_PATH], ALLOW, mask=EMPTY_PATH)),
        on_calls(["statx"], on_argument(2, [EMPTY_PATH], ALLOW, mask=EMPTY_PATH)),
        on_calls(["sendto"], on_argument(5, [0], ALLOW)),
        on_calls(calls, REPORT),
    )


def _always() -> bytes:
    new_user = on_argument(0, [_NEW_USER_NAMESPACE], fail(EPERM), mask=_NEW_USER_NAMESPACE)
    return (
        on_calls(_KEYRINGS + _KERNEL + _DEBUGGING, fail(EPERM))
        + on_calls(_OPAQUE, fail(ENOSYS))
        + on_calls(["clone", "unshare"], new_user)
        + on_calls(["ioctl"], on_argument(1, _TYPE_INTO_TERMINAL, fail(EPERM)))
    )


def _sockets(*, unix: bool, network: bool) -> bytes:
    """Allow only these kinds of socket. The error is EOPNOTSUPP, since libzmq aborts on any other."""
    families, interfaces = [_UNIX] if unix else [], b""
    if network:
        families += [_INET, _INET6]
        interfaces = on_argument(0, [_NETLINK], on_argument(2, [_ROUTING], ALLOW))
    # One end of a datagram pair can still send to any named socket.
    pairs = ALLOW if unix else on_argument(1, [_STREAM, _SEQPACKET], ALLOW, mask=_TYPE_MASK)
    sockets = on_calls(["socket"], on_argument(0, families, ALLOW), interfaces, fail(EOPNOTSUPP))
    return sockets + on_calls(["socketpair"], on_argument(0, [_UNIX], pairs), fail(EOPNOTSUPP))


def _only_on_itself() -> bytes:
    """Let a process change only itself (id 0). Thread libraries name threads by id, so scheduling must not fail."""
    return (
        _own_limits_only()
        + on_calls(_SCHEDULING, on_argument(0, [0], ALLOW), fail(0))
        + on_calls(["ioprio_set"], on_argument(0, [1], on_argument(1, [0], ALLOW)), fail(EPERM))
        + on_calls(["kill"], on_argument(0, [0xFFFFFFFF], fail(EPERM)))
    )


def _own_limits_only() -> bytes:
    limits = on_calls(["prlimit64"], on_argument(0, [0], ALLOW), fail(EPERM))
    return limits + on_calls(["setpriority"], on_argument(0, [0], on_argument(1, [0], ALLOW)), fail(EPERM))


def _no_truncation_by_name() -> bytes:
    """Refuse truncating a file by its name. Linux honours O_TRUNC even on an open that does not ask to write."""
    flags, mask = [os.O_TRUNC, os.O_TRUNC | 3], os.O_TRUNC | 3
    return (
        on_calls(["truncate"], fail(EACCES))
        + on_calls(["open"], on_argument(1, flags, fail(EACCES), mask=mask))
        + on_calls(["openat"], on_argument(2, flags, fail(EACCES), mask=mask))
        + on_calls(["openat2"], fail(ENOSYS))
    )
