"""The calls into Linux that the standard library lacks."""

import ctypes
import errno
import os
import stat
import struct
import sys

from .plan import Confinement

IS_LINUX = sys.platform == "linux"
_libc = ctypes.CDLL(None, use_errno=True)
_PAGE, _ZERO, _ONE = ctypes.create_string_buffer(4096), ctypes.c_long(0), ctypes.c_long(1)

_OPENAT2, _CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 437, 444, 445, 446
_NEW_MOUNTS, _NEW_USER = 0x20000, 0x10000000
_SET_FILTER, _NEW_LISTENER, _WAIT_UNINTERRUPTED = 1, 1 << 3, 1 << 5
_HERE, _NO_FOLLOW, _NO_LINKS, _BASIC_STATUS = -100, 0x100, 0x04, 0xFFF
# The numbers of newfstatat and statx, and the size of what the first one gives.
_STATUS_CALLS = {"x86_64": (262, 332, 144), "aarch64": (79, 291, 128)}
_PDEATHSIG, _DUMPABLE, _SECCOMP, _SUBREAPER, _NO_NEW_PRIVS = 1, 4, 22, 36, 38
_FILTER_MODE, _PATH_BENEATH, _ASK_VERSION = 2, 1, 1
_CAPABILITIES_V3 = 0x20080522
# EXECUTE, WRITE_FILE, READ_FILE and TRUNCATE: a rule for a file may hold no right of a folder.
_FILE_RIGHTS = 0b111 | 1 << 14


def landlock_abi() -> int:
    try:
        return _call("syscall", _CREATE_RULESET, 0, 0, _ASK_VERSION) if IS_LINUX else 0
    except OSError:
        return 0


def adopt_orphans() -> None:
    if IS_LINUX:
        _prctl(_SUBREAPER, 1)


def die_with_parent() -> None:
    if IS_LINUX:
        _prctl(_PDEATHSIG, 9)


def make_undumpable() -> None:
    """Close our memory, variables and descriptors to other processes of the same user."""
    _prctl(_DUMPABLE, 0)


def make_dumpable() -> None:
    """Let the monitor read our memory, which a fork of an undumpable process would not allow."""
    _prctl(_DUMPABLE, 1)


def memory_file() -> int:
    """Open a file in memory. A Python built for an old C library, as conda-forge's is, has no os.memfd_create."""
    return os.memfd_create("option", 0) if hasattr(os, "memfd_create") else _call("memfd_create", b"option", 0)


def enter_own_namespaces() -> None:
    _call("unshare", _NEW_USER | _NEW_MOUNTS)


def mount(source: str, target: str, kind: str, flags: int, options: str) -> None:
    _call("mount", os.fsencode(source), os.fsencode(target), kind.encode(), flags, options.encode())


def open_without_links(path: str, flags: int) -> int:
    """Open a path in which no part may be a link."""
    how = struct.pack("=QQQ", flags | os.O_CLOEXEC, 0o600 if flags & os.O_CREAT else 0, _NO_LINKS)
    return _call("syscall", _OPENAT2, _HERE, os.fsencode(path), how, len(how))


def status(path: str, *, extended: bool) -> bytes:
    """Return what `lstat` writes to memory for a path, or what `statx` does."""
    plain_call, extended_call, size = _STATUS_CALLS[os.uname().machine]
    result = ctypes.create_string_buffer(256 if extended else size)
    if extended:
        _call("syscall", extended_call, _HERE, os.fsencode(path), _NO_FOLLOW, _BASIC_STATUS, ctypes.addressof(result))
    else:
        _call("syscall", plain_call, _HERE, os.fsencode(path), ctypes.addressof(result), _NO_FOLLOW)
    return result.raw


def set_times(path: str, times: bytes | None) -> None:
    """Set a file's times to a pair of `timespec`, or to now."""
    _call("utimensat", _HERE, os.fsencode(path), times or 0, 0)


def read_memory(pid: int, address: int, size: int) -> bytes:
    """Return up to `size` bytes, at most a page, of another process's memory. Only one thread may call this."""
    ours, theirs = struct.pack("PN", ctypes.addressof(_PAGE), size), struct.pack("PN", address, size)
    # This runs for every file that code opens, so it does without the conversions of `_call`.
    count = _libc.process_vm_readv(pid, ours, _ONE, theirs, _ONE, _ZERO)
    if count < 0:
        raise OSError(ctypes.get_errno(), "the memory can't be read")
    return ctypes.string_at(_PAGE, count)


def write_memory(pid: int, address: int, content: bytes) -> None:
    block = ctypes.create_string_buffer(content)
    ours, theirs = struct.pack("PN", ctypes.addressof(block), len(content)), struct.pack("PN", address, len(content))
    _call("process_vm_writev", pid, ours, 1, theirs, 1, 0)


def listen_to(seccomp: bytes, seccomp_call: int) -> int:
    """Install a filter for this thread and its children, and return the descriptor to which it reports calls."""
    _prctl(_NO_NEW_PRIVS, 1)
    steps = ctypes.create_string_buffer(seccomp)
    program = struct.pack("HP", len(seccomp) // 8, ctypes.addressof(steps))
    try:
        return _call("syscall", seccomp_call, _SET_FILTER, _NEW_LISTENER | _WAIT_UNINTERRUPTED, program)
    except OSError as error:
        # The second flag came with Linux 5.19.
        if error.errno != errno.EINVAL:
            raise
    return _call("syscall", seccomp_call, _SET_FILTER, _NEW_LISTENER, program)


def drop_privileges() -> None:
    """Drop all capabilities. Not even root regains them by running a program."""
    _prctl(_NO_NEW_PRIVS, 1)
    _call("capset", struct.pack("=Ii", _CAPABILITIES_V3, 0), bytes(24))


def confine(confinement: Confinement) -> None:
    """Drop all capabilities, and apply Landlock and seccomp."""
    drop_privileges()
    if confinement.handled:
        _restrict_files(confinement)
    steps = ctypes.create_string_buffer(confinement.seccomp)
    _prctl(_SECCOMP, _FILTER_MODE, struct.pack("HP", len(confinement.seccomp) // 8, ctypes.addressof(steps)))


def _restrict_files(confinement: Confinement) -> None:
    attributes = struct.pack("=QQQ", confinement.handled, 0, confinement.scopes)
    ruleset = _call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    for path, rights in confinement.rules:
        _allow(ruleset, path, rights & confinement.handled)
    _call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _allow(ruleset: int, path: str, rights: int) -> None:
    try:
        target = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except OSError:
        return
    mode = os.fstat(target).st_mode
    if not stat.S_ISDIR(mode):
        rights &= _FILE_RIGHTS
    if rights and not stat.S_ISLNK(mode):
        _call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, target), 0)
    os.close(target)


def _prctl(option: int, first: int, second: int | bytes = 0) -> None:
    _call("prctl", option, first, second, 0, 0)


def _call(function: str, *arguments: int | bytes) -> int:
    result: int = getattr(_libc, function)(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{function} {arguments[0]!r}: {os.strerror(code)}")
    return result
