"""Podman and Docker: finding one, and the options in which they differ."""

import io
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from modelnb.files import digest
from modelnb.sandbox.paths import find_program
from modelnb.sandbox.tier import Unusable

INSTALL = "sudo apt install podman (or your system's equivalent)"
_SECONDS_TO_ANSWER = 30
_OWN_VARIABLES = ("HOME", "PATH", "USER", "DBUS_SESSION_BUS_ADDRESS")
_OWN_PREFIXES = ("XDG_", "DOCKER_", "CONTAINERS_")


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


def variables() -> dict[str, str]:
    """Return only the variables that locate an engine's settings. It would pass others, such as proxies, inside."""
    return {k: v for k, v in os.environ.items() if k in _OWN_VARIABLES or k.startswith(_OWN_PREFIXES)}


def empty_root(engine: Engine, folder: Path) -> list[str]:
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
        done = subprocess.run(argv, input=given, capture_output=True, env=variables(), timeout=_SECONDS_TO_ANSWER)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Unusable(f"Docker does not answer ({error})", fix) from None
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise Unusable(f"`docker {argv[1]}` failed ({reason})", fix)
    return done.stdout
