"""The tier `bubblewrap`: namespaces in which only the policy's paths exist. Needs bwrap 0.6 or later."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from modelnb.sandbox.files import overlay
from modelnb.sandbox.paths import find_program, real
from modelnb.sandbox.policy import Access, Policy
from modelnb.sandbox.supervisor.plan import Launch
from modelnb.sandbox.tier import Tier, Unusable

from . import filters, landlock
from .mounts import GAPS, plan_mounts, supervisor_paths

INSTALL = "sudo apt install bubblewrap (or your system's equivalent)"
_ISOLATION = ("--unshare-all", "--cap-drop", "ALL", "--new-session", "--die-with-parent")
_RUN_INSIDE = (
    "import sys; sys.path.append(sys.argv[1]); from supervisor.confined import inside; inside(int(sys.argv[2]))"
)


def tier() -> Tier:
    filters.require_known_machine()
    gaps = [*GAPS, *landlock.inner_gaps()]
    if os.getuid() == 0:
        gaps.append("As root, code can change the mode and times of /dev/null and the other basic devices.")
    return Tier(
        "bubblewrap", tuple(gaps), launch, program=program(), needs=supervisor_paths(), monitored=True, overlays=True
    )


def program() -> str:
    if path := find_program("bwrap"):
        return path
    raise Unusable("bwrap is not installed", INSTALL)


def launch(policy: Policy, argv: Sequence[str]) -> Launch:
    """Build bwrap's command. Variables go as options, since LD_PRELOAD in its environment would act outside."""
    options = [*_ISOLATION, *(["--share-net"] if policy.network else []), *_file_system(policy)]
    variables, inner = dict(policy.env), None
    if policy.monitoring:
        confinement = landlock.inner_layer(policy, filters.below_monitor())
        inner = Launch(list(argv), variables, str(policy.cwd), confinement=confinement, monitoring=policy.monitoring)
        argv = [str(real(sys.executable)), "-I", "-S", "-c", _RUN_INSIDE, str(real(overlay.SUPERVISOR_PARENT))]
        variables = {name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"}
    for name, value in variables.items():
        options += ["--setenv", name, value]
    options += ["--chdir", str(policy.cwd)]
    option_files = {"--args": b"".join(os.fsencode(option) + b"\0" for option in options)}
    if inner is None:
        option_files["--seccomp"] = filters.inside_namespaces()
    return Launch(
        [program(), "--", *argv],
        env={},
        cwd="/",
        option_files=option_files,
        wrappers=2,
        overlay=policy.overlay,
        inner=inner,
    )


def _file_system(policy: Policy) -> list[str]:
    rules, links = plan_mounts(policy, "bubblewrap")
    mounts = {path: _mount(path, access) for path, access in rules.items()}
    sealed = [path for path, options in mounts.items() if options[0] == "--tmpfs"]
    mounts[Path("/proc")] = ["--proc", "/proc"]
    mounts[Path("/dev")] = ["--dev", "/dev"]
    mounts.setdefault(Path("/dev/shm"), ["--bind", str(policy.shm), "/dev/shm"])
    mounts.setdefault(policy.cwd, ["--dir", str(policy.cwd)])
    for link in links:
        mounts[link] = ["--symlink", str(real(link)), str(link)]
    options = [option for path in sorted(mounts) for option in mounts[path]]
    # The folders that bwrap makes live in memory, and would take files without limit.
    for path in (*sealed, Path("/proc"), Path("/dev"), Path("/")):
        options += ["--remount-ro", str(path)]
    return options


def _mount(path: Path, access: Access) -> list[str]:
    if access is not Access.HIDDEN:
        return ["--ro-bind-try" if access is Access.READ else "--bind-try", str(path), str(path)]
    # A device that is bound like a file can't be opened.
    return ["--tmpfs", str(path)] if path.is_dir() else ["--ro-bind", os.devnull, str(path)]
