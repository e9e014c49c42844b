"""The policy: which paths, variables and network a process gets, in terms that every tier can enforce."""

import contextlib
import enum
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from .files.project import OUTPUTS, Survey, is_above_limit, is_hidden_name
from .files.workspace import Workspace
from .paths import is_home_or_above, links_along, real, within
from .private import protected, protected_folders

# The parts of the operating system that programs need. /etc is named piece by piece: it holds secrets.
_PROGRAMS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/gnu/store")
_HARDWARE = ("/sys/devices/system/cpu", "/sys/devices/system/node", "/sys/fs/cgroup")
# Not all of /System: the user's files lie below /System/Volumes/Data.
_MACOS = (
    *("/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes", "/Library/Apple", "/Library/Fonts"),
    *("/var/db/dyld", "/var/db/timezone", "/var/select", "/etc/apache2/mime.types"),
    *("/opt/homebrew/Cellar", "/opt/homebrew/lib", "/opt/homebrew/opt", "/opt/local/lib"),
)
_ETC = (
    "alternatives",
    "crypto-policies",
    "fonts",
    "group",
    "hosts",
    "ld.so.cache",
    "locale.alias",
    "localtime",
    "matplotlibrc",
    "mime.types",
    "nsswitch.conf",
    "os-release",
    "passwd",
    "pki/tls/openssl.cnf",
    "ssl/openssl.cnf",
    "timezone",
    f"python3.{sys.version_info.minor}",
)
_ETC_FOR_NETWORK = (
    "ca-certificates",
    "gai.conf",
    "host.conf",
    "pki/ca-trust",
    "pki/tls/cert.pem",
    "pki/tls/certs",
    "protocols",
    "resolv.conf",
    "services",
    "ssl/ca-bundle.pem",
    "ssl/cert.pem",
    "ssl/certs",
)


class Access(enum.IntEnum):
    HIDDEN = 0
    READ = 1
    OUTPUT = 2  # writing, but no links or FIFOs where the tier can withhold them
    WRITE = 3


Rules = dict[Path, Access]


@dataclass(frozen=True)
class Policy:
    """What a process may use. The nearest rule above a path holds for it; without one the path is hidden.

    `rules` has only real paths that exist, parents first. Only a dot-entry's may repeat the rule above it. `links` are
    those through which the rules' paths were named. `own` is the workspace's hidden folder.
    """

    cwd: Path
    rules: Mapping[Path, Access]
    links: Sequence[Path]
    own: Path
    shm: Path
    env: Mapping[str, str]
    network: bool


def inherited(rules: Mapping[Path, Access], path: Path) -> Access:
    """Return the access that `path` gets from the nearest rule above it."""
    return next((rules[parent] for parent in path.parents if parent in rules), Access.HIDDEN)


def make_policy(
    workspace: Workspace, runtime: Sequence[Path], sources: Sequence[Path], env: Mapping[str, str]
) -> Policy:
    """Build the policy from the file system as it is now, so that a restart takes in what has changed."""
    workspace.refuse_planted_links()
    grants = workspace.grants
    runtime = [*_system_paths(grants.network), *(part for path in runtime for part in _runtime_parts(path))]
    sources = [path for path in sources if not is_home_or_above(real(path)) and not is_above_limit(real(path))]
    rules = _rules(workspace, {real(path) for path in runtime}, {real(path) for path in sources})
    named = (*runtime, *sources, *workspace.reads, *grants.write)
    links = sorted({link for path in named if os.path.exists(path) for link in links_along(path)})
    variables = _environment(workspace, env)
    return Policy(workspace.cwd, rules, links, workspace.own, workspace.shm, variables, grants.network)


def _runtime_parts(path: Path) -> list[Path]:
    """Return what to show of a runtime path. A Python installed straight into the home folder must not show it all."""
    return [path / name for name in ("bin", "lib", "lib64")] if is_home_or_above(real(path)) else [path]


def _environment(workspace: Workspace, env: Mapping[str, str]) -> dict[str, str]:
    locale = {k: v for k, v in os.environ.items() if k in ("LANG", "TZ") or k.startswith("LC_")}
    folders = {"HOME": str(workspace.tmp), "TMPDIR": str(workspace.tmp), "PWD": str(workspace.cwd)}
    return locale | workspace.secrets | dict(env) | folders


def _rules(workspace: Workspace, runtime: set[Path], sources: set[Path]) -> Rules:
    """Collect the rules from the weakest to the strongest: where two name the same path, the later one holds."""
    project = workspace.project
    granted = _granted(workspace)
    found = project.survey()
    others = (sources | set(granted)) - (set() if project.shallow else {project.root})
    defaults = [*map(Path, found.files)] if project.shallow else [project.root]
    writes = [path for path, access in granted.items() if access is Access.WRITE]
    rules: Rules = {}
    for each in (found, *map(workspace.survey_granted, others)):
        rules |= dict.fromkeys(_hidden(each, runtime), Access.HIDDEN)
    rules |= dict.fromkeys(runtime, Access.READ)
    for path in (*defaults, *sources):
        rules[path] = Access.WRITE if _stays_writable(workspace, path, writes) else Access.READ
    rules |= dict.fromkeys(protected() - runtime, Access.HIDDEN)
    rules |= _workspace_rules(workspace, writes) | granted
    _create_exposed_folders(rules)
    return _pruned(rules)


def _granted(workspace: Workspace) -> Rules:
    outputs = workspace.project.outputs
    writes = [real(path) for path in workspace.grants.write]
    rules = {
        path: Access.WRITE if _stays_writable(workspace, path, writes) else Access.READ
        for path in (*map(real, workspace.reads), *writes)
        if path not in workspace.hide
    }
    if workspace.view:
        return rules
    return {path: access for path, access in rules.items() if not path.is_relative_to(outputs)}


def _stays_writable(workspace: Workspace, path: Path, writes: Iterable[Path]) -> bool:
    is_original = workspace.view is not None and path.is_relative_to(workspace.project.root)
    return within(path, writes) and not is_original


def _hidden(found: Survey, runtime: set[Path]) -> list[Path]:
    """Return the hidden entries of a folder, except inside a Python environment, which is granted whole."""
    whole = tuple(f"{path}/" for path in runtime if found.root in path.parents)
    return [Path(path) for path in found.hidden if not path.startswith(whole)]


def _workspace_rules(workspace: Workspace, writes: Sequence[Path]) -> Rules:
    rules = {workspace.added_layers: Access.READ, workspace.tmp: Access.WRITE}
    rules |= dict.fromkeys(workspace.hide, Access.HIDDEN)
    if workspace.view:
        rules[workspace.project.outputs] = Access.HIDDEN
        rules[workspace.view.mirror] = Access.READ
        writes = workspace.view_writes
        rules |= dict.fromkeys(writes, Access.WRITE)
    outputs = workspace.cwd / OUTPUTS
    return rules | {outputs: Access.WRITE if within(outputs, writes) else Access.OUTPUT}


def _create_exposed_folders(rules: Rules) -> None:
    """Create our own folders where code could reach them. Only what exists can be hidden, or kept from being made."""
    for folder in protected_folders():
        if inherited(rules, folder) is not Access.HIDDEN:
            with contextlib.suppress(OSError):
                folder.mkdir(mode=0o700, parents=True)


def _pruned(rules: Rules) -> Rules:
    """Sort the rules, and drop those that change nothing or that name a link or a missing path."""
    kept: Rules = {}
    for path in sorted(rules, key=lambda path: path.parts):
        is_exception = rules[path] is not Access.HIDDEN and is_hidden_name(path.name)
        matters = is_exception or rules[path] != inherited(kept, path)
        if matters and os.path.exists(path) and not os.path.islink(path):
            kept[path] = rules[path]
    return kept


def _system_paths(network: bool) -> list[Path]:
    etc = _ETC + _ETC_FOR_NETWORK if network else _ETC
    own = _MACOS if sys.platform == "darwin" else _HARDWARE
    return [Path(path) for path in (*_PROGRAMS, *own, *(f"/etc/{name}" for name in etc))]
