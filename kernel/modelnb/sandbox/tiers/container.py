"""The tier `container`: Podman or Docker builds the namespaces, from an empty root and the policy's paths."""

import functools
import os
import re
import resource
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from modelnb.errors import InputError
from modelnb.sandbox import process
from modelnb.sandbox.paths import real, within
from modelnb.sandbox.policy import Access, Policy, Rules, inherited
from modelnb.sandbox.supervisor.plan import Confinement, Container, Launch
from modelnb.sandbox.tier import Tier

from . import engines, filters, mounts
from .engines import Engine

_ISOLATION = (
    *("--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--ipc=private", "--uts=host"),
    # SELinux would demand that the user's files be labelled anew.
    "--security-opt=label=disable",
    # The supervisor must be the first process. It counts processes, where the engine would count threads.
    *("--init=false", "--pids-limit=-1"),
    *("--rm", "--pull=never", "--log-driver=none", "--stop-timeout=0", "--workdir=/"),
)
_FROM_THE_ENGINE = (Path("/proc"), Path("/sys"))
_SOCKET = Path("/.supervisor")
_RUN_SUPERVISOR = "import sys; sys.path.append(sys.argv[1]); from supervisor.main import inside; inside(sys.argv[2])"


class Mount(NamedTuple):
    source: Path
    writable: bool = False


def tier() -> Tier:
    filters.require_known_machine()
    engine = engines.find_engine()
    gaps = [
        *mounts.GAPS,
        "Code can read /sys, the libraries of the Python that runs modelnb, and what the engine's own settings"
        " mount into every container.",
    ]
    if engine.rootless or os.getuid() == 0:
        gaps.append("Code runs as user 0 without capabilities, and can fill the engine's in-memory folders.")
    libraries = [Path(sys.base_prefix, name) for name in ("lib", sys.platlibdir)]
    return Tier(
        "container",
        tuple(gaps),
        functools.partial(launch, engine),
        program=engine.command[0],
        needs=(real(sys.executable), *libraries, process.SUPERVISOR_PARENT / "supervisor"),
        untested="Docker" if engine.name == "Docker" else None,
    )


def launch(engine: Engine, policy: Policy, argv: Sequence[str]) -> Launch:
    """Build the engine's command. The program and its variables go over a socket, so the engine learns neither."""
    token = os.urandom(6).hex()
    name, folder = f"modelnb-{token}", policy.own / token
    skeleton, socket = folder / "skeleton", folder / "sock"
    places = _file_system(policy, skeleton)
    places = _top_folders(skeleton) | places | {_SOCKET: Mount(socket)}
    run = [
        *(*engine.command, "run", f"--name={name}", *_ISOLATION, *engine.options),
        f"--network={'host' if policy.network else 'none'}",
        *_identity(engine),
        *_inherited_limits(),
        *(_mount_option(path, places[path]) for path in sorted(places)),
        *engines.empty_root(engine, folder / "root"),
        *(
            str(real(sys.executable)),
            "-I",
            "-S",
            "-c",
            _RUN_SUPERVISOR,
            str(real(process.SUPERVISOR_PARENT)),
            str(_SOCKET),
        ),
    ]
    remove = [*engine.command, "rm", "--force", name]
    return Launch(
        list(argv),
        dict(policy.env),
        str(policy.cwd),
        confinement=Confinement(handled=0, scopes=0, rules=[], seccomp=filters.inside_container()),
        container=Container(run, remove, engines.variables(), str(folder), str(socket)),
    )


def _identity(engine: Engine) -> list[str]:
    """Return the options that make code run as the user outside, so that files in outputs/ are theirs."""
    if engine.rootless:
        return ["--user=0:0"]
    return [f"--user={os.getuid()}:{os.getgid()}", *(f"--group-add={group}" for group in os.getgroups())]


def _inherited_limits() -> Iterator[str]:
    """Pass our own limits on. An engine's may be more than it is allowed to set, or below a descriptor's number."""
    yield "--ulimit=nofile={}:{}".format(*resource.getrlimit(resource.RLIMIT_NOFILE))
    # Podman lowers its own limit to the number of process ids.
    bounds = (int(Path("/proc/sys/kernel/pid_max").read_text()), resource.getrlimit(resource.RLIMIT_NPROC)[1])
    yield f"--ulimit=nproc={min(bound for bound in bounds if bound != resource.RLIM_INFINITY)}"


def _file_system(policy: Policy, skeleton: Path) -> dict[Path, Mount]:
    """Return the mounts, and fill `skeleton` with mount points and links. Its folders also cover the hidden ones.

    It must not be the container's root: by the time that a cover was mounted, the original would lie on it.
    """
    rules, links = mounts.plan_mounts(policy, "container")
    rules = {path: access for path, access in rules.items() if not within(path, _FROM_THE_ENGINE)}
    rules |= _inner_mounts(rules)
    _place(skeleton, policy.cwd).mkdir(parents=True)
    closed = skeleton.parent / "closed"
    closed.touch(mode=0)
    places = {Path("/dev/shm"): Mount(policy.shm, writable=True)}
    for path, access in rules.items():
        is_folder = path.is_dir()
        _make(_place(skeleton, path), is_folder)
        cover = _place(skeleton, path) if is_folder else closed
        places[path] = Mount(cover if access is Access.HIDDEN else path, writable=access > Access.READ)
    for link in links:
        _place(skeleton, link).parent.mkdir(parents=True, exist_ok=True)
        _place(skeleton, link).symlink_to(real(link))
    return places


def _inner_mounts(rules: Rules) -> Rules:
    """Return rules for the file systems mounted below a read-only path. An engine makes only the top read-only."""
    fields = [line.split(b" ")[4] for line in Path("/proc/self/mountinfo").read_bytes().split(b"\n") if line]
    points = [Path(os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda m: bytes([int(m[1], 8)]), each))) for each in fields]
    inner = [path for path in points if path not in rules and inherited(rules, path) is Access.READ]
    return dict.fromkeys(filter(os.path.exists, inner), Access.READ)


def _top_folders(skeleton: Path) -> dict[Path, Mount]:
    """Mount the skeleton's top folders, which are read-only, with the engine's own mount points in them."""
    for name in ("etc/hostname", "etc/hosts", "etc/resolv.conf", "run/.containerenv"):
        if not os.path.lexists(skeleton / name):
            _make(skeleton / name, is_folder=False)
    tops = [entry for entry in skeleton.iterdir() if entry.name not in ("dev", "proc", "sys")]
    return {Path("/", entry.name): Mount(entry) for entry in tops if not entry.is_symlink()}


def _place(skeleton: Path, path: Path) -> Path:
    return skeleton / path.relative_to("/")


def _make(place: Path, is_folder: bool) -> None:
    (place if is_folder else place.parent).mkdir(parents=True, exist_ok=True)
    if not is_folder:
        place.touch()


def _mount_option(path: Path, mount: Mount) -> str:
    """Write a --mount option. Both engines read it as CSV, which drops a carriage return, and store it as UTF-8."""
    fields = [f"source={mount.source}", f"target={path}"]
    if re.search("[\r\ud800-\udfff]", "".join(fields)):
        raise InputError(
            "no-sandbox", f"A container can't show or hide {str(path)!r}, because of a character in it. Rename it."
        )
    quoted = ['"' + field.replace('"', '""') + '"' for field in fields]
    return ",".join(["--mount=type=bind", *quoted, *([] if mount.writable else ["readonly"])])
