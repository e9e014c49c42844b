"""Records what a run learnt from files, so that a change invalidates only the runs that it could affect."""

import contextlib
import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from modelnb.files import digest
from modelnb.notebook.cells import Notebook, all_code
from modelnb.proof import chained, provenance
from modelnb.proof.forks.inputs import is_older, log_of, own_modules
from modelnb.proof.observed import Observed
from modelnb.proof.runner import CleanRun
from modelnb.sandbox.files.names import is_hidden_name
from modelnb.sandbox.files.project import BYTECODE
from modelnb.sandbox.paths import real, within
from modelnb.subkernel.setup import Setup


@dataclass(frozen=True)
class Dependencies:
    """What a run's result depends on. Paths are relative to the notebook's folder."""

    # The hash of each file that was read.
    files: dict[str, str]
    # A digest of the names in each folder that was listed.
    listings: dict[str, str] = field(default_factory=dict)
    # What was found at each path that was asked about.
    probes: dict[str, str] = field(default_factory=dict)
    packages: dict[str, str] = field(default_factory=dict)
    # The user's modules that were imported from outside the project, by absolute path.
    modules: dict[str, str] = field(default_factory=dict)
    # The notebook's folder, if the code names it or asks for it.
    place: str | None = None
    # The times of each file whose time the code has read.
    times: dict[str, list[int]] = field(default_factory=dict)
    # The hash of the write-ahead log of each database that was read, or None where there was none.
    logs: dict[str, str | None] = field(default_factory=dict)
    # The modules that the code looked for in vain.
    missing_modules: list[str] = field(default_factory=list)
    # For a run whose dependencies are not all known: the state of the whole project before the sweep.
    project: str | None = None
    # For each path in outputs/ that was listed or asked about, a digest of the others' files at or below it.
    in_outputs: dict[str, str] = field(default_factory=dict)


def of_run(
    run: CleanRun, seen: Observed, notebook: Notebook, packages: dict[str, str], since_ns: int
) -> Dependencies | None:
    """Return a run's dependencies, or None if they are not all known, or one changed after `since_ns`."""
    if run.probed is None or run.gaps:
        return None
    setup, code = run.setup, all_code(notebook)
    files_now, folder = CurrentFiles(setup), setup.project.folder
    made = set(map(setup.project.place, provenance.written(run.files)))
    writable = setup.project.grants(setup.settings).write

    def is_own_work(path: Path) -> bool:
        return path.is_relative_to(setup.project.outputs) or (within(path, writable) and not is_older(path, since_ns))

    def named(paths: Iterable[Path]) -> list[str]:
        shown = (path for path in paths if not is_own_work(path) and files_now.shows(path))
        return sorted({os.path.relpath(path, folder) for path in shown} - files.keys())

    inputs = provenance.inputs(run.files).values()
    files = {
        each.path: each.sha256
        for each in inputs
        if (path := setup.project.place(each.path)) in run.workspace.chained or not (writable and is_own_work(path))
    }
    outputs = setup.project.outputs
    in_outputs = [path for path in (*(run.probed - {outputs}), *run.listed) if path.is_relative_to(outputs)]
    looked_at = [*files, *named([*run.probed, *run.listed])] if seen.file_times else []

    found = Dependencies(
        files,
        {name: files_now.listing(name) for name in named(run.listed)},
        {name: files_now.probe(name) for name in named(run.probed - (made & run.workspace.hide))},
        packages,
        {file: files_now.module(file) for file in (*own_modules(run), *sorted(run.of_packages))},
        str(folder) if str(setup.project.root) in code or seen.knows_place else None,
        {name: times for name in looked_at if seen.file_times.intersection(times := files_now.times(name))},
        {log: files_now.log(log) for name in files if (log := log_of(name, folder))},
        sorted(set(seen.missing_modules) - files_now.module_names),
        in_outputs={name: files_now.of_others(name) for name in sorted(os.path.relpath(p, folder) for p in in_outputs)},
    )
    touched = [*files, *found.listings, *found.modules, *found.times, *(log for log, was in found.logs.items() if was)]
    touched += (name for name, was in found.probes.items() if was != "folder")
    touched += (os.path.relpath(path, folder) for name in found.in_outputs for path in files_now.others_at(name))
    steady = all(is_older(folder / name, since_ns) for name in touched)
    return found if steady else None


def why_times_are_unknown(seen: Observed, found: Dependencies | None) -> str:
    """Return why a run can't be cached if it has read a time that none of its inputs has, or else nothing."""
    if found and not seen.file_times <= {time for times in found.times.values() for time in times}:
        return "the code reads the time of a file that it has made, or that can't be checked"
    return ""


class CurrentFiles:
    """The files as they are now. Each is hashed at most once."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._folder = setup.project.folder
        self._hashes: dict[str, str | None] = {}

    def match(self, then: Dependencies) -> bool:
        installed = self._setup.environment.distributions
        return (
            then.place in (None, str(self._folder))
            and all(name in installed and installed[name].version == was for name, was in then.packages.items())
            and all(self.probe(name) == was for name, was in then.probes.items())
            and all(self.listing(name) == was for name, was in then.listings.items())
            and all(self._hash(name) == was for name, was in then.files.items())
            and all(self.module(name) == was for name, was in then.modules.items())
            and all(self.times(name) == was for name, was in then.times.items())
            and all(self.log(name) == was for name, was in then.logs.items())
            and all(self.of_others(name) == was for name, was in then.in_outputs.items())
            and self.module_names.isdisjoint(then.missing_modules)
            and (then.project is None or then.project == self.project)
        )

    def shows(self, path: Path) -> bool:
        return not within(path, self._setup.hidden) and provenance.in_reach(path, self._setup)

    def probe(self, name: str) -> str:
        path = self._setup.project.place(name)
        with contextlib.suppress(OSError):
            status, target = os.stat(path), real(path)
            found = "folder" if stat.S_ISDIR(status.st_mode) else f"{status.st_size} bytes, mode {status.st_mode:o}"
            return found if target == path else f"{found} at {os.path.relpath(target, self._folder)}"
        return "missing"

    def listing(self, name: str) -> str:
        folder = self._setup.project.place(name)
        unseen = {self._setup.project.outputs, folder / BYTECODE, *self._setup.hidden}
        with contextlib.suppress(OSError):
            return digest(sorted(e.name for e in folder.iterdir() if e not in unseen and not is_hidden_name(e.name)))
        return "missing"

    def others_at(self, name: str) -> dict[Path, chained.Found]:
        """Return the files in outputs/ that are not the notebook's own, at or below a path."""
        place = self._setup.project.place(name)
        return {path: found for path, found in self._others.items() if path.is_relative_to(place)}

    def of_others(self, name: str) -> str:
        files = self.others_at(name).items()
        return digest(
            sorted((os.path.relpath(path, self._folder), each.size, bool(each.author)) for path, each in files)
        )

    @cached_property
    def _others(self) -> dict[Path, chained.Found]:
        return chained.others_files(self._setup)

    @cached_property
    def module_names(self) -> frozenset[str]:
        """The modules and packages beside the notebook."""
        names = (os.path.splitext(name) for name in os.listdir(self._folder))
        return frozenset(stem.partition(".")[0] for stem, suffix in names if suffix in ("", ".py", ".pyc", ".so"))

    @cached_property
    def project(self) -> str:
        """A digest that changes with any file of the project, apart from those that the notebook may have written."""
        project = self._setup.project
        found, writable = project.survey(), project.grants(self._setup.settings).write
        paths = sorted(path for path in (*found.files, *found.links) if not within(Path(path), writable))
        paths += sorted(map(str, self._others))
        return digest([(path, self.module(path)) for path in paths])

    def times(self, name: str) -> list[int]:
        path = self._setup.project.place(name)
        with contextlib.suppress(OSError):
            return [time for each in (os.stat(path), os.lstat(path)) for time in (each.st_mtime_ns, each.st_ctime_ns)]
        return []

    def log(self, name: str) -> str | None:
        """Return the hash of a write-ahead log. An empty one, as a reader makes it, is as good as none."""
        return None if self.probe(name) in ("missing", "0 bytes") else self._hash(name) or "unreadable"

    def module(self, file: str) -> str:
        with contextlib.suppress(OSError):
            status = os.stat(file)
            return f"{status.st_size} {status.st_ctime_ns}"
        return "missing"

    def _hash(self, name: str) -> str | None:
        if name not in self._hashes:
            self._hashes[name] = provenance.current_hash(self._setup.project.place(name), self._setup)
        return self._hashes[name]
