"""The tier `container`: Podman or Docker builds the namespaces, from an empty root and the policy's paths."""

import functools
import io
import os
import re
import resource
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from modelnb.errors import InputError
from modelnb.files import digest
from modelnb.sandbox.files import overlay
from modelnb.sandbox.paths import find_program, real, within
from modelnb.sandbox.policy import Access, Policy, Rules, inherited
from modelnb.sandbox.supervisor.plan import Container, Launch
from modelnb.sandbox.tier import Tier, Unusable

from . import filters, landlock, mounts

INSTALL = "sudo apt install podman (or your system's equivalent)"
_SECONDS_TO_ANSWER = 30
_OWN_VARIABLES = ("HOME", "PATH", "USER", "DBUS_SESSION_BUS_ADDRESS")
_OWN_PREFIXES = ("XDG_", "DOCKER_", "CONTAINERS_")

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


@dataclass(frozen=True)
class Engine:
    """A `rootless` engine shows the user to code as user 0. Without an `image`, it takes a folder as the root."""

    name: str
    command: tuple[str, ...]
    options: tuple[str, ...]
    rootless: bool
    image: str | None = None


def find_engine() -> Engine:
    if program := find_program("podman"):
        return _podman(program)
    if program := find_program("docker"):
        return _docker(program)
    raise Unusable("neither Podman nor Docker is installed", INSTALL)


def _engine_variables() -> dict[str, str]:
    """Return only the variables that locate an engine's settings. It would pass others, such as proxies, inside."""
    return {k: v for k, v in os.environ.items() if k in _OWN_VARIABLES or k.startswith(_OWN_PREFIXES)}


def _empty_root(engine: Engine, folder: Path) -> list[str]:
    """Return the arguments for a root that holds only this machine's top-level links, which no mount can add."""
    if engine.image:
        return [engine.image]
    folder.mkdir()
    for name, target in _top_links().items():
        (folder / name).symlink_to(target)
    return ["--rootfs", str(folder)]


def _top_links() -> dict[str, str]:
    return {entry.name: os.readlink(entry) for entry in Path("/").iterdir() if entry.is_symlink()}


def _podman(program: str) -> Engine:
    # Some distributions mount their subscription keys into every container.
    command = [program, "--default-mounts-file", os.devnull]
    # crun, the usual runtime, refuses a machine that has both versions of cgroups.
    if os.path.isdir("/sys/fs/cgroup/unified") and (runc := find_program("runc")):
        command += ["--runtime", runc]
    options = ("--read-only-tmpfs=false", "--no-hosts", "--passwd=false", "--pid=private", "--userns=host")
    return Engine("Podman", tuple(command), options, rootless=os.getuid() != 0)


def _docker(program: str) -> Engine:
    rootless = b"rootless" in _ask(program, "info", "--format", "{{json .SecurityOptions}}")
    # Under the daemon's own remapping of users, code could not write to outputs/.
    return Engine("Docker", (program,), ("--userns=host",), rootless, _image(program))


def _image(program: str) -> str:
    """Return the name of our empty image. It is made here, once; nothing is pulled."""
    links = _top_links()
    name = f"localhost/modelnb-root:{digest(links)[:12]}"
    if not _ask(program, "images", "--quiet", name).strip():
        _ask(program, "import", "-", name, given=_archive(links))
    return name


def _archive(links: dict[str, str]) -> bytes:
    import tarfile

    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for name, target in links.items():
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = tarfile.SYMTYPE, target
            archive.addfile(entry)
    return content.getvalue()


def _ask(*argv: str, given: bytes = b"") -> bytes:
    fix = "start Docker and let your user use it, or install Podman"
    try:
        done = subprocess.run(
            argv, input=given, capture_output=True, env=_engine_variables(), timeout=_SECONDS_TO_ANSWER
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Unusable(f"Docker does not answer ({error})", fix) from None
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise Unusable(f"`docker {argv[1]}` failed ({reason})", fix)
    return done.stdout


class Mount(NamedTuple):
    source: Path
    writable: bool = False


def tier() -> Tier:
    filters.require_known_machine()
    engine = find_engine()
    gaps = [
        *mounts.GAPS,
        *landlock.inner_gaps(),
        "Code can read /sys, the libraries of the Python that runs modelnb, and what the engine's own settings"
        " mount into every container.",
    ]
    if engine.rootless or os.getuid() == 0:
        gaps.append("Code runs as user 0 without capabilities, and can fill the engine's in-memory folders.")
    return Tier(
        "container",
        tuple(gaps),
        functools.partial(launch, engine),
        program=engine.command[0],
        needs=mounts.supervisor_paths(),
        monitored=True,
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
        *_empty_root(engine, folder / "root"),
        *(
            str(real(sys.executable)),
            "-I",
            "-S",
            "-c",
            _RUN_SUPERVISOR,
            str(real(overlay.SUPERVISOR_PARENT)),
            str(_SOCKET),
        ),
    ]
    remove = [*engine.command, "rm", "--force", name]
    return Launch(
        list(argv),
        dict(policy.env),
        str(policy.cwd),
        confinement=landlock.inner_layer(policy, filters.inside_container()),
        monitoring=policy.monitoring,
        container=Container(run, remove, _engine_variables(), str(folder), str(socket)),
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
    inner = [path for path in overlay.mount_points() if path not in rules and inherited(rules, path) is Access.READ]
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
