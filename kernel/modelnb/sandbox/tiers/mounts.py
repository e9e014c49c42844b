"""Turning a policy into mounts, for the tiers that build a file system in which only its paths exist."""

import os
import sys
import time
from collections import Counter
from pathlib import Path

from modelnb.errors import InputError
from modelnb.sandbox.files import overlay
from modelnb.sandbox.files.names import is_hidden_name
from modelnb.sandbox.paths import real
from modelnb.sandbox.policy import Access, Policy, Rules, inherited

# bwrap takes 9,000 arguments, and the time to start grows with the square of the mounts.
MOST_MOUNTS = 1_500
GAPS = (
    "Hidden entries keep their names in listings.",
    "With the network granted, code also reaches this machine's abstract unix sockets.",
)
_CROWDED = 32
_SECONDS_OF_A_SAVE = 0.5


def supervisor_paths() -> tuple[Path, ...]:
    """Return what our own program needs to run inside the sandbox, where it starts the monitor."""
    libraries = [Path(sys.base_prefix, name) for name in ("lib", sys.platlibdir)]
    return real(sys.executable), *libraries, overlay.SUPERVISOR_PARENT / "supervisor"


def plan_mounts(policy: Policy, tier: str) -> tuple[Rules, list[Path]]:
    """Return a rule for each mount, and the links that no mount brings along."""
    rules, links = _with_fewer_mounts(policy)
    rules = _without_passing_drafts(rules) | _anchors(rules)
    if len(rules) + len(links) > MOST_MOUNTS:
        raise InputError(
            "project-too-large",
            f"The tier {tier} can't show or hide {len(rules):,} entries one by one. Keep the notebook in a smaller"
            " folder, with an empty pyproject.toml beside it, or run: modelnb config sandbox.tier landlock",
        )
    missing = [link for link in links if inherited(rules, link) is Access.HIDDEN and not link.is_relative_to("/proc")]
    return rules, list(dict.fromkeys(missing))


def _without_passing_drafts(rules: Rules) -> Rules:
    """Wait for atomic saves, and drop their temporary files. A start fails if an entry vanishes before it is hidden."""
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
    """Mount the writable folders above a guarded path, so that code can't rename them to escape its rule."""
    guarded = [path for path in rules if rules[path] <= Access.READ and not is_hidden_name(path.name)]
    above = {parent: inherited(rules, parent) for path in guarded for parent in path.parents}
    return {path: access for path, access in above.items() if access > Access.READ and path not in rules}


def _with_fewer_mounts(policy: Policy) -> tuple[Rules, list[Path]]:
    """Hide a read-only folder whole if most of it is hidden, and show the rest entry by entry."""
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
