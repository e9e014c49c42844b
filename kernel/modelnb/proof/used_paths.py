"""Tells whether the files that a paused clean run has used are still as it found them."""

import contextlib
import os
import stat
import time
from pathlib import Path

from modelnb.files import stamp
from modelnb.kept import Owner
from modelnb.sandbox.files.names import is_hidden_name
from modelnb.sandbox.files.overlay import UpperLayer
from modelnb.sandbox.files.project import BYTECODE, Survey
from modelnb.sandbox.paths import real
from modelnb.subkernel.file_watch import FileWatch
from modelnb.subkernel.setup import Setup

from . import provenance
from .runner import CleanRun

# A database keeps its latest rows in a log beside it. An empty log, as a reader makes it, is as good as none.
_LOGS = ("-wal", ".wal", "-journal")
_MODULES = (".py", ".pyc", ".so")
# Jupyter and Python make these as they work.
_HARMLESS = (".ipynb_checkpoints", BYTECODE)
# File times are coarse.
_TICK_NS = 20_000_000
_UNKNOWN = "unknown"


class UsedPaths:
    """Make it before the run's workspace. It goes by the stamps of files, so one that is only touched has changed."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._project = project = setup.project
        self._since = time.time_ns()
        # A change from now on gets a later time than any before.
        time.sleep(_TICK_NS / 10**9)
        self._survey = found = project.survey()
        paths = [*found.files, *found.links, *found.folders, str(project.outputs)]
        for top, folders, files in os.walk(project.outputs):
            paths += (os.path.join(top, name) for name in (*folders, *files))
        self._at_start = {path: _state(path) for path in paths}
        self._kinds = {path: _kind(path) for path in paths}
        # The state of each path that the run has named, and the entries of each folder that it has listed.
        self._states: dict[Path, object] = {}
        self._listings: dict[Path, object] = {}
        self._written: list[provenance.FileRecord] = []

    def take_in(self, run: CleanRun, watch: FileWatch, went_on_ns: int | None = None) -> None:
        """Note the paths that the run has used so far. `went_on_ns` is when it last went on after a pause."""
        project = self._project
        inputs = set(map(project.place, provenance.inputs(run.files)))
        self._written = list(provenance.written(run.files).values())
        own = {path for path, use in watch.uses.items() if use.written is not None and project.outputs in path.parents}
        own = own.union(project.place(each.path) for each in self._written) - inputs
        logs = {Path(f"{path}{ending}") for path in inputs for ending in _LOGS}
        used = {*watch.probed, *watch.uses, *watch.listed, *logs} - own - self._states.keys()
        shown = [path for path in used if path.is_symlink() or provenance.in_reach(path, self._setup)]
        shown = [path for path in shown if not path.name.endswith("-shm")]
        # The monitor doesn't log installed packages.
        logged = (f"{project.root}/", f"{run.workspace.own}/")
        installed = [file for file in run.modules.values() if file.startswith("/") and not file.startswith(logged)]
        for path in {*shown, *map(Path, (*installed, *watch.of_packages))} - self._states.keys():
            is_current = went_on_ns is not None and self._shows_current(run, path, went_on_ns)
            self._states[path] = _state(path) if is_current else self._state_at_start(path)
        for folder in watch.listed - self._listings.keys():
            self._listings[folder] = self._listing_at_start(folder)

    def change(self) -> str:
        """Return a clause on the first change that could make a new run differ, or nothing."""
        for path, then in self._states.items():
            if _state(path) != then:
                return f"{self._name(path)} has changed"
        for folder, names in self._listings.items():
            if self._listing(folder) != names:
                return f"the folder {self._name(folder)} has other files now"
        for record in self._written:
            if not self._is_as_written(record) and self._is_anothers(record):
                return f"{record.path} has changed"
        now = self._project.survey()
        # Python remembers which modules a folder has, and the sandbox's rules were made for the entries then.
        if modules := _modules(now) ^ _modules(self._survey):
            return f"the module {self._name(min(modules))} has come or gone"
        if hidden := [each for each in {*now.hidden} - {*self._survey.hidden} if not each.endswith(_HARMLESS)]:
            return f"{self._name(min(hidden))} is new, and must be hidden from the code"
        return ""

    def change_for_live_kernel(self, *, sees_new_files: bool) -> str:
        """Return a clause on a further change that matters to a kernel which works in the project itself."""
        for record in self._written:
            if not self._is_as_written(record):
                return f"{record.path} has changed"
        if not sees_new_files:
            now = self._project.survey()
            for path in (*now.files, *now.links):
                if not path.endswith(".ipynb") and _state(path) != self._at_start.get(path):
                    return f"{self._name(path)} has changed"
        return ""

    def _is_as_written(self, record: provenance.FileRecord) -> bool:
        return provenance.current_hash(self._project.place(record.path), self._setup) == record.sha256

    def _is_anothers(self, record: provenance.FileRecord) -> bool:
        path = self._project.place(record.path)
        return os.path.lexists(path) and not Owner(self._setup.notebook).owns(path, path.lstat())

    def _shows_current(self, run: CleanRun, path: Path, went_on_ns: int) -> bool:
        """Return whether an overlay has shown the file as it is now. It may remember what was there before."""
        view, root = run.workspace.view, self._project.root
        if not isinstance(view, UpperLayer) or view.merged is None or not self._is_surveyed(path):
            return False
        with contextlib.suppress(OSError):
            original, shown = path.lstat(), (view.merged / path.relative_to(root)).lstat()
            if stat.S_ISDIR(original.st_mode):
                return stat.S_ISDIR(shown.st_mode)
            is_settled = original.st_ctime_ns < went_on_ns - _TICK_NS
            return stat.S_ISREG(original.st_mode) and is_settled and stamp(original)[1:] == stamp(shown)[1:]
        return False

    def _is_surveyed(self, path: Path) -> bool:
        project = self._project
        return path.is_relative_to(project.root) and real(path.parent) == path.parent and project.shows(path)

    def _state_at_start(self, path: Path) -> object:
        if str(path) in self._at_start or self._is_surveyed(path):
            return self._at_start.get(str(path))
        return _state(path) if os.path.isdir(path) or self._is_older(path) else _UNKNOWN

    def _listing_at_start(self, folder: Path) -> object:
        if not self._is_surveyed(folder) or folder.is_symlink():
            return self._listing(folder) if self._is_older(folder) else _UNKNOWN
        entries = (os.path.split(path) for path, state in self._at_start.items() if state or path.endswith(_LOGS))
        names = self._shown(folder, [name for parent, name in entries if parent == str(folder)])
        return {name: self._kinds[str(folder / name)] for name in names}

    def _listing(self, folder: Path) -> object:
        try:
            return {name: _kind(folder / name) for name in self._shown(folder, os.listdir(folder))}
        except OSError:
            return {}

    def _shown(self, folder: Path, names: list[str]) -> list[str]:
        unseen = (self._project.outputs, folder / BYTECODE)
        return sorted(name for name in names if not is_hidden_name(name) and folder / name not in unseen)

    def _is_older(self, path: Path) -> bool:
        """Return whether a path last changed before the run. For a missing file, that is when its folder did."""
        for place in (path, *path.parents):
            with contextlib.suppress(OSError):
                return max(os.stat(place).st_ctime_ns, os.lstat(place).st_ctime_ns) < self._since
        return False

    def _name(self, path: Path | str) -> str:
        is_inside = Path(path).is_relative_to(self._project.root)
        return os.path.relpath(path, self._project.folder) if is_inside else str(path)


def _modules(found: Survey) -> set[str]:
    return {path for path in (*found.files, *found.links) if path.endswith(_MODULES) and f"/{BYTECODE}/" not in path}


def _kind(path: Path | str) -> int | None:
    """Return whether a path is a file, a folder or a link. A listing tells code that, with no further call."""
    try:
        return stat.S_IFMT(os.lstat(path).st_mode)
    except OSError:
        return None


def _state(path: Path | str) -> object:
    """Return a value that changes with what a path leads to, or None if that is nothing."""
    try:
        own, target = os.lstat(path), os.stat(path)
    except OSError:
        return None
    if stat.S_ISDIR(target.st_mode):
        return target.st_ino, target.st_mode
    if not target.st_size and str(path).endswith(_LOGS):
        return None
    return stamp(own), stamp(target)
