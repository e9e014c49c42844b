"""All that a run learnt from files, so that a change invalidates just the runs that it could affect."""

import contextlib
import os
import re
import stat
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from modelnb.files import digest
from modelnb.notebook.cells import Notebook, all_code
from modelnb.proof import provenance
from modelnb.proof.runner import CleanRun
from modelnb.sandbox.files.survey import BYTECODE, is_hidden_name
from modelnb.sandbox.paths import links_along, real, within
from modelnb.subkernel.setup import Setup

# File times are coarse.
_TICK_NS = 20_000_000
# These look for files in native code, where a miss that the notebook catches goes unseen.
_NATIVE = re.compile(r"\b(duckdb|polars|pyarrow|sqlite3|h5py|ctypes)\b")
_CATCHES = re.compile(r"\b(except|suppress)\b")
# The loader of a SQLite file makes a URI only to open it.
_ASKS_WHERE = re.compile(r"\b(getcwd|abspath|realpath)\b|\.(cwd|resolve|absolute)\((?!\)\.as_uri)|[%!]pwd\b")
_INSTALLED = re.compile(r"/(site-packages|lib(64)?/python[\d.]+t?)/")


@dataclass(frozen=True)
class Needs:
    """Paths are relative to the notebook's folder. `tree` covers the project, where the run's probes are unknown."""

    files: dict[str, str]
    listings: dict[str, str] = field(default_factory=dict)
    probes: dict[str, str] = field(default_factory=dict)
    tree: str | None = None
    packages: dict[str, str] = field(default_factory=dict)
    # The user's modules that were imported from outside the view, by absolute path.
    modules: dict[str, str] = field(default_factory=dict)
    # The notebook's folder, if the code names it or asks for it.
    place: str | None = None


def of(run: CleanRun, notebook: Notebook, packages: dict[str, str], since_ns: int) -> Needs | None:
    """None if the run may have seen something else than is there now."""
    setup, code = run.setup, all_code(notebook)
    world, folder = World(setup), setup.project.folder
    made = {setup.project.place(each.path) for each in run.files if each.access == "written"}
    files = {each.path: each.sha256 for each in provenance.inputs(run.files).values()}

    def named(paths: Iterable[Path]) -> list[str]:
        seen = (path for path in paths if not path.is_relative_to(setup.project.outputs) and world.shows(path))
        return sorted({os.path.relpath(path, folder) for path in seen} - files.keys())

    blind = run.probed is None or bool(_NATIVE.search(code) and _CATCHES.search(code))
    links = _links_to(run, files) if run.probed is None or _NATIVE.search(code) else set()
    needs = Needs(
        files,
        {name: world.listing(name) for name in named(run.listed)},
        {name: world.probe(name) for name in named((run.probed or set()) - (made & run.workspace.hide) | links)},
        world.tree() if blind and run.options.probes else None,
        packages,
        {file: world.module(file) for file in _own_modules(run)},
        str(folder) if str(setup.project.root) in code or _ASKS_WHERE.search(code) else None,
    )
    touched = [
        *files,
        *needs.listings,
        *needs.modules,
        *(name for name, was in needs.probes.items() if was != "folder"),
    ]
    touched += ["."] * bool(needs.tree)
    steady = all(changed_at(folder / name) < since_ns - _TICK_NS for name in touched)
    # The `stat` of a listed entry is native, and goes unseen.
    return needs if steady and run.watched_all and not ("scandir" in code and ".stat(" in code) else None


def _links_to(run: CleanRun, files: Iterable[str]) -> set[Path]:
    """The watch sees only a link's target, so any link to what the run used may have been its way there."""
    project = run.setup.project
    used = [*(real(project.folder / name) for name in files), *run.listed]
    places = {place for path in used for place in (path, *path.parents)}
    granted = (link for path in run.workspace.reads for link in links_along(path))
    return {link for link in (*map(Path, project.survey().links), *granted) if real(link) in places}


def _own_modules(run: CleanRun) -> list[str]:
    """The view has no bytecode. Elsewhere an import may read only that, and its source then goes unseen."""
    setup, view = run.setup, f"{run.workspace.own}/"
    editable = tuple(f"{folder}/" for folder in setup.environment.sources)
    shown = tuple(f"{folder}/" for folder in (setup.project.root, *run.workspace.reads))
    return [
        file
        for file in run.modules.values()
        if file.startswith(editable)
        or (file.startswith(shown) and not file.startswith(view) and not _INSTALLED.search(file))
    ]


class World:
    """The files as they are now. Each is looked at once."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._folder = setup.project.folder
        self._hashes: dict[str, str | None] = {}
        self._tree: str | None = None

    def meets(self, needs: Needs) -> bool:
        installed = self._setup.environment.distributions
        return (
            needs.place in (None, str(self._folder))
            and all(
                name in installed and installed[name].version == version for name, version in needs.packages.items()
            )
            and all(self.probe(name) == was for name, was in needs.probes.items())
            and all(self.listing(name) == was for name, was in needs.listings.items())
            and all(self._hash(name) == was for name, was in needs.files.items())
            and all(self.module(name) == was for name, was in needs.modules.items())
            and needs.tree in (None, needs.tree and self.tree())
        )

    def shows(self, path: Path) -> bool:
        return not within(path, self._setup.hidden) and provenance.in_reach(path, self._setup)

    def probe(self, name: str) -> str:
        path = self._setup.project.place(name)
        with contextlib.suppress(OSError):
            status, target = os.stat(path), real(path)
            found = "folder" if stat.S_ISDIR(status.st_mode) else f"{status.st_size} bytes"
            return found if target == path else f"{found} at {os.path.relpath(target, self._folder)}"
        return "missing"

    def listing(self, name: str) -> str:
        folder = self._setup.project.place(name)
        unseen = {self._setup.project.outputs, folder / BYTECODE, *self._setup.hidden}
        with contextlib.suppress(OSError):
            return digest(sorted(e.name for e in folder.iterdir() if e not in unseen and not is_hidden_name(e.name)))
        return "missing"

    def tree(self) -> str:
        if self._tree is None:
            found = self._setup.project.survey()
            names = (os.path.relpath(path, self._folder) for path in (*found.files, *found.folders, *found.links))
            self._tree = digest(sorted(name for name in names if BYTECODE not in name))
        return self._tree

    def module(self, file: str) -> str:
        with contextlib.suppress(OSError):
            status = os.stat(file)
            return f"{status.st_size} {status.st_ctime_ns}"
        return "missing"

    def _hash(self, name: str) -> str | None:
        if name not in self._hashes:
            self._hashes[name] = provenance.current_hash(self._setup.project.place(name), self._setup)
        return self._hashes[name]


def changed_at(path: Path) -> int:
    """A missing file has been missing since its folder last changed."""
    for place in (path, *path.parents):
        with contextlib.suppress(OSError):
            return max(os.stat(place).st_ctime_ns, os.lstat(place).st_ctime_ns)
    return 0
