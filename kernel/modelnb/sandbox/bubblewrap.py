"""The tier `bubblewrap`: namespaces in which only the policy's paths exist. Needs bwrap 0.6 or later."""

import os
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from modelnb.errors import InputError

from . import filters
from .paths import real
from .policy import Access, Policy, Rules, inherited
from .survey import is_hidden_name
from .tier import Tier, Unusable
from .warden.plan import Launch

INSTALL = "sudo apt install bubblewrap (or your system's equivalent)"
# bwrap takes 9,000 arguments, and its time grows with the square of the mounts.
MOST_MOUNTS = 1_500
_CROWDED = 32
_SECONDS_OF_A_SAVE = 0.5
_ISOLATION = ("--unshare-all", "--cap-drop", "ALL", "--new-session", "--die-with-parent")


def tier() -> Tier:
    filters.require_known_machine()
    program()
    gaps = [
        "A dot-file or socket that is made or replaced while code runs is visible until the next restart.",
        "Hidden entries keep their names in listings.",
        "With the network granted, code also reaches this machine's abstract unix sockets.",
    ]
    if os.getuid() == 0:
        gaps.append("As root, code can change the mode and times of /dev/null and the other basic devices.")
    return Tier("bubblewrap", tuple(gaps), launch)


def program() -> str:
    """The system's copy comes first: PATH may lead into a project."""
    for folder in ("/usr/bin", "/usr/local/bin", *os.get_exec_path()):
        path = os.path.join(folder, "bwrap")
        if os.path.isabs(path) and os.path.isfile(path) and os.access(path, os.X_OK):
            return path
    raise Unusable("bwrap is not installed", INSTALL)


def launch(policy: Policy, argv: Sequence[str]) -> Launch:
    """Variables are options, not bwrap's own environment: LD_PRELOAD would act outside the sandbox."""
    options = [*_ISOLATION, *(["--share-net"] if policy.network else []), *_file_system(policy)]
    for name, value in policy.env.items():
        options += ["--setenv", name, value]
    options += ["--chdir", str(policy.cwd)]
    return Launch(
        [program(), "--", *argv],
        env={},
        cwd="/",
        option_files={
            "--args": b"".join(os.fsencode(option) + b"\0" for option in options),
            "--seccomp": filters.inside_namespaces(),
        },
        wrappers=2,
    )


def _file_system(policy: Policy) -> list[str]:
    rules, links = _with_fewer_mounts(policy)
    rules = _without_passing_drafts(rules) | _anchors(rules)
    if len(rules) + len(links) > MOST_MOUNTS:
        raise InputError(
            "project-too-large",
            f"bubblewrap can't show or hide {len(rules):,} entries one by one. Keep the notebook in a smaller"
            " folder, with an empty pyproject.toml beside it, or run: modelnb config sandbox.tier landlock",
        )
    mounts = {path: _mount(path, access) for path, access in rules.items()}
    sealed = [path for path, options in mounts.items() if options[0] == "--tmpfs"]
    mounts[Path("/proc")] = ["--proc", "/proc"]
    mounts[Path("/dev")] = ["--dev", "/dev"]
    mounts.setdefault(Path("/dev/shm"), ["--bind", str(policy.shm), "/dev/shm"])
    mounts.setdefault(policy.cwd, ["--dir", str(policy.cwd)])
    for link in links:
        if inherited(rules, link) is Access.HIDDEN and not link.is_relative_to("/proc"):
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


def _without_passing_drafts(rules: Rules) -> Rules:
    """bwrap fails if an entry vanishes before it is masked, as the draft of an atomic save soon will."""
    deadline = time.monotonic() + _SECONDS_OF_A_SAVE
    drafts = {path for path in rules if path.name.startswith(".~") or path.match(".*.tmp")}
    while any(map(_is_being_saved, drafts)) and time.monotonic() < deadline:
        time.sleep(0.005)
    return {path: access for path, access in rules.items() if path not in drafts or os.path.lexists(path)}


def _is_being_saved(draft: Path) -> bool:
    try:
        return time.time() - draft.lstat().st_ctime < _SECONDS_OF_A_SAVE
    except OSError:
        return False


def _anchors(rules: Rules) -> Rules:
    """Mount points can't be renamed. Otherwise code could move what is guarded by path out of its rule."""
    guarded = [path for path in rules if rules[path] <= Access.READ and not is_hidden_name(path.name)]
    above = {parent: inherited(rules, parent) for path in guarded for parent in path.parents}
    return {path: access for path, access in above.items() if access > Access.READ and path not in rules}


def _with_fewer_mounts(policy: Policy) -> tuple[Rules, list[Path]]:
    """A read-only folder that is mostly hidden is hidden whole, and the rest is shown entry by entry."""
    rules, links = dict(policy.rules), list(policy.links)
    masks = Counter(path.parent for path, access in rules.items() if access is Access.HIDDEN)
    for folder, count in masks.items():
        if count < _CROWDED or rules.get(folder, inherited(rules, folder)) is not Access.READ:
            continue
        entries = list(folder.iterdir())
        if len(entries) < 2 * count:
            rules[folder] = Access.HIDDEN
            for entry in entries:
                if entry.is_symlink():
                    links.append(entry)
                elif rules.setdefault(entry, Access.READ) is Access.HIDDEN:
                    del rules[entry]
    return rules, links
