"""The tier `landlock`: Landlock for files, seccomp for the rest, and no capabilities. Needs Linux 5.13."""

import enum
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from modelnb.sandbox.files.names import is_hidden_name
from modelnb.sandbox.policy import Access, Policy
from modelnb.sandbox.supervisor.plan import Confinement, Launch, Zone
from modelnb.sandbox.tier import Tier, Unusable

from . import filters


class Right(enum.IntFlag):
    EXECUTE = 1 << 0
    WRITE_FILE = 1 << 1
    READ_FILE = 1 << 2
    READ_DIR = 1 << 3
    REMOVE_DIR = 1 << 4
    REMOVE_FILE = 1 << 5
    MAKE_CHAR = 1 << 6
    MAKE_DIR = 1 << 7
    MAKE_REG = 1 << 8
    MAKE_SOCK = 1 << 9
    MAKE_FIFO = 1 << 10
    MAKE_BLOCK = 1 << 11
    MAKE_SYM = 1 << 12
    REFER = 1 << 13
    TRUNCATE = 1 << 14
    IOCTL_DEV = 1 << 15
    RESOLVE_UNIX = 1 << 16


# The ABI that brought each ability.
_REFER, _TRUNCATE, _IOCTL, _SCOPES, _UNIX = 2, 3, 5, 6, 9
_SINCE = {Right.REFER: _REFER, Right.TRUNCATE: _TRUNCATE, Right.IOCTL_DEV: _IOCTL, Right.RESOLVE_UNIX: _UNIX}
_ABSTRACT_SOCKETS_AND_SIGNALS, _SIGNALS = 0b11, 0b10

_READ = Right.EXECUTE | Right.READ_FILE | Right.READ_DIR
_EDIT = Right.READ_FILE | Right.WRITE_FILE | Right.TRUNCATE
_FILES = _EDIT | Right.MAKE_REG | Right.REMOVE_FILE
_OUTPUT = _READ | _FILES | Right.MAKE_DIR | Right.REMOVE_DIR | Right.REFER
# RESOLVE_UNIX is never granted: it only governs sockets that were made outside.
_RIGHTS = {
    Access.HIDDEN: Right.READ_DIR,
    Access.READ: _READ,
    Access.OUTPUT: _OUTPUT,
    Access.WRITE: _OUTPUT | Right.MAKE_SYM | Right.MAKE_FIFO | Right.MAKE_SOCK,
}
_DEVICES = ("null", "zero", "full", "random", "urandom")
# All of /proc would show the command line of every process.
_PROC = ("cpuinfo", "filesystems", "loadavg", "meminfo", "stat", "sys/vm", "uptime", "version", "vmstat")
_SHM = Path("/dev/shm")

_GAPS = (
    "Code can learn the size, times and attributes of any file whose path it knows, and list hidden folders"
    " of the project.",
    "Under a write grant, code can create no file directly in a folder that has hidden entries.",
    "Code can open and remove your files in /dev/shm if it guesses their names.",
    "chown and setting extended attributes have no effect; the home folder can't be listed; only the main"
    " process can read /proc/self, which DuckDB needs to open a connection.",
)
_GAPS_BEFORE = {
    _UNIX: "Unix sockets are refused altogether, so multiprocessing's forkserver and Manager fail.",
    _SCOPES: "Code can send signals to your other processes, and to the supervisor that enforces its limits.",
    _TRUNCATE: "A file can be truncated only once it is open.",
    _REFER: "A file can't be renamed from one folder to another.",
}


def abi() -> int:
    """Return the version of this kernel's Landlock, or 0 without it."""
    from modelnb.sandbox.supervisor.linux import landlock_abi

    return landlock_abi()


def tier() -> Tier:
    filters.require_known_machine()
    version = abi()
    if version < 1:
        raise Unusable("this kernel has no Landlock", "use Linux 5.13 or later, with landlock in its lsm= list")
    gaps = _GAPS + tuple(gap for since, gap in _GAPS_BEFORE.items() if version < since)
    return Tier("landlock", gaps, launch, monitored=True)


def launch(policy: Policy, argv: Sequence[str]) -> Launch:
    version = abi()
    confinement = Confinement(
        handled=sum(right.value for right in Right if _SINCE.get(right, 1) <= version),
        scopes=_ABSTRACT_SOCKETS_AND_SIGNALS if version >= _SCOPES else 0,
        rules=[(path, int(rights)) for path, rights in (*_system_grants(policy), *_policy_grants(policy))],
        seccomp=filters.beside_landlock(
            network=policy.network,
            unix_sockets=version >= _UNIX,
            truncation=version >= _TRUNCATE,
            monitored=policy.monitoring is not None,
        ),
    )
    return Launch(
        list(argv),
        dict(policy.env),
        str(policy.cwd),
        confinement=confinement,
        terminal=True,
        monitoring=policy.monitoring,
    )


def has_inner_layer() -> bool:
    return abi() >= _REFER


def inner_layer(policy: Policy, seccomp: bytes) -> Confinement:
    """Return the layer for a tier of mounts that lets code read a served folder only through the monitor."""
    version = abi()
    if policy.monitoring is None or not has_inner_layer():
        return Confinement(handled=0, scopes=0, rules=[], seccomp=seccomp)
    served = _served(policy)
    readable = [path for path, access in policy.all_rules.items() if access is not Access.HIDDEN and path not in served]
    places = [*map(str, readable), *policy.programs, "/dev", "/proc", "/sys"]
    # A layer refuses to move a file to another folder unless it grants that.
    rules = [("/", int(Right.REFER)), *((place, int(Right.READ_FILE)) for place in places)]
    handled = sum(
        right for right in (Right.READ_FILE, Right.REFER, Right.RESOLVE_UNIX) if _SINCE.get(right, 1) <= version
    )
    return Confinement(handled, _SIGNALS if version >= _SCOPES else 0, rules, seccomp)


def inner_gaps() -> list[str]:
    """Return what a tier of mounts can't enforce on this machine, for lack of the inner layer."""
    gaps = []
    if not has_inner_layer():
        gaps.append(
            "Without Landlock, code that sets out to trick the monitor can read a secret that is saved while it runs."
        )
    if abi() < _UNIX:
        gaps.append("A socket that is made in the project while code runs can be reached until the next restart.")
    return gaps


def fork_layer() -> dict[str, object] | None:
    """Return what a fork needs to shut itself off from its parent, in any tier, or None if this kernel can't."""
    version = abi()
    scopes = _ABSTRACT_SOCKETS_AND_SIGNALS if version >= _SCOPES else 0
    return {"scopes": scopes, "seccomp": filters.between_forks().hex()} if version >= _REFER else None


def _system_grants(policy: Policy) -> Iterator[tuple[str, Right]]:
    yield from ((f"/dev/{name}", _EDIT) for name in _DEVICES)
    yield from ((f"/proc/{name}", _READ) for name in (*_PROC, "self/."))
    # multiprocessing keeps its locks there, but the grant would also open a project that lies there.
    if not any(path.is_relative_to(_SHM) for path in policy.rules):
        yield str(_SHM), _FILES


def _served(policy: Policy) -> set[Path]:
    return {path for path, zone in policy.zones.items() if zone & Zone.SERVED and path.is_dir()}


def _policy_grants(policy: Policy) -> Iterator[tuple[str, Right]]:
    if policy.monitoring is None:
        yield from _grants(policy.rules)
        return
    served = _served(policy)
    yield from _grants({path: Access.HIDDEN if path in served else access for path, access in policy.all_rules.items()})
    yield from ((str(path), Right.READ_DIR) for path in served)
    yield from ((program, _READ) for program in policy.programs)


def _grants(rules: Mapping[Path, Access]) -> Iterator[tuple[str, Right]]:
    """Turn rules into grants. Landlock only adds rights on the way down, so a folder gets the least of its paths."""
    least: dict[str, Access] = {}
    for path, access in rules.items():
        for parent in map(str, path.parents):
            least[parent] = min(access, least.get(parent, access))
    named = {str(path) for path in rules}
    pending = [(str(path), access) for path, access in rules.items() if access is not Access.HIDDEN]
    while pending:
        place, access = pending.pop()
        granted = min(access, least.get(place, access))
        yield place, _RIGHTS[granted]
        if granted < access:
            pending += [(entry, access) for entry in _entries(place) if entry not in named]


def _entries(folder: str) -> list[str]:
    try:
        return [os.path.join(folder, name) for name in os.listdir(folder) if not is_hidden_name(name)]
    except OSError:
        return []
