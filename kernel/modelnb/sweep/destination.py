"""Writes a sweep's folder: a folder for each run, the summary, and a journal for as long as it is unfinished."""

import contextlib
import fcntl
import io
import json
import os
import re
import shutil
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath

from modelnb import kept, store
from modelnb.errors import InputError
from modelnb.files import Stamp, access_to, copy_beneath, digest, folder_beneath, mode_of_copy, open_beneath
from modelnb.notebook import file, secret_values
from modelnb.notebook.cells import Notebook
from modelnb.proof import origin, provenance
from modelnb.proof.provenance import FileRecord
from modelnb.sandbox import OUTPUTS, Project

from .dependencies import Dependencies
from .journal import Journal
from .results import Outcome, RunResult, as_csv, values_in

SUMMARY, INDEX, _PAGE = "summary.csv", "index.html", "report.html"
_OWN, _JOURNAL = PurePath(".modelnb"), PurePath(".modelnb/unfinished")
_DRAFT, _INPUTS = _OWN / ".draft-run", _OWN / "inputs"


class Destination:
    """A sweep's folder. It may lie under outputs/, where notebook code can plant links, so none is followed."""

    def __init__(self, folder: Path, notebook: Path, project: Project) -> None:
        self.folder = folder
        self._name = notebook.name
        self._project = project
        absolute = Path(os.path.abspath(folder))
        self.real = absolute if absolute.is_relative_to(project.outputs) else folder.resolve()
        self._root = project.folder if self.real.is_relative_to(project.outputs) else self.real
        self._top = self.real.relative_to(self._root)
        self._copies: dict[tuple[str, str], PurePath] = {}
        # Whether a file beside a run is a sweep's copy of an input, by its inode, size and time.
        self._is_input: dict[Stamp, bool] = {}
        # The runs' notebooks and the summary show what the notebook does, so they are no more open than it is.
        self._mode = mode_of_copy(notebook)
        # The name under which this notebook's sweeps into this folder own their files.
        self.writer = self.real / digest(str(notebook.resolve()))
        self._owner = kept.Owner(self.writer)
        self._owner.note_source(notebook)
        if project.folder.is_relative_to(self.real):
            raise InputError("usage", f"{folder} holds the notebook itself. Give -o a folder of its own.")
        if os.path.lexists(self.real / SUMMARY) and not (self.real / _OWN).is_dir():
            raise InputError("usage", f"{folder / SUMMARY} was not written by a sweep. Give -o another folder.")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            try:
                self._root.mkdir(parents=True, exist_ok=True)
                own = stack.enter_context(folder_beneath(self._root, self._top / _OWN, create=True))
                fcntl.flock(own, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._remove(_DRAFT)
                self.journal = Journal(self._root, self._top / _JOURNAL)
            except BlockingIOError:
                raise InputError("usage", f"Another sweep is writing to {self.folder}. Wait for it to end.") from None
            except OSError as error:
                raise InputError(
                    "cannot-write", f"Can't use the folder {self.folder}: {error.strerror}. Give -o another."
                ) from None
            self._claims = stack.enter_context(self._owner.writing())
            yield

    def notes(self) -> list[str]:
        """Return the note on files in this folder that were replaced, although this notebook had not left them so."""
        return kept.notes(self._owner.displaced, self.real)

    def publish(self, values: dict[str, object], outcome: Outcome, written: Path, *, cached: bool) -> RunResult:
        """Write a run's folder: its notebook, its inputs, and the files in `written`."""
        run = PurePath(folder_name(values))
        with self._drafting(run):
            for folder, _, names in os.walk(written / OUTPUTS):
                for path in (Path(folder, name) for name in names):
                    with path.open("rb") as content:
                        copy_beneath(content, self._root, self._top / _DRAFT / path.relative_to(written))
            # Other code, run with the same values, shares this folder. Its entry must not outlive its files.
            self.journal.forget(run.name)
            self.remove_page(page_of(values))
            if not self._place_inputs(run, outcome):
                origin.mark(outcome.notebook, self.real / run / self._name, self._project.folder)
            self._write(_DRAFT / self._name, file.as_bytes(outcome.notebook))
        details = {"seconds": round(outcome.seconds, 3), **values_in(outcome.notebook)}
        return RunResult(
            values, outcome.status, cached, self.notebook_of(values), error=outcome.error or None, **details
        )

    def notebook_of(self, values: Mapping[str, object]) -> Path:
        return self.folder / folder_name(values) / self._name

    def read_notebook(self, values: Mapping[str, object]) -> Notebook:
        with open_beneath(self._root, self._top / folder_name(values) / self._name) as content:
            return file.parse(json.load(content), str(self.notebook_of(values)))

    def write_page(self, name: str, content: bytes) -> Path:
        with self._owner.replacing_all(self._root, [self._top / name], self._claims):
            self._write(PurePath(name), content)
        return self.folder / name

    def remove_page(self, name: str) -> None:
        """Remove a page that an earlier sweep wrote, which would show old results beside the new ones."""
        path = self._top / name
        with contextlib.suppress(FileNotFoundError), folder_beneath(self._root, path.parent) as parent:
            if self._owner.owns(self._root / path, os.lstat(path.name, dir_fd=parent)):
                os.unlink(path.name, dir_fd=parent)
                self._claims[str(self._root / path)] = None

    def write_summary(self, runs: list[RunResult]) -> Path:
        """Write the table of the runs, and end the sweep's journal if none is left to run."""
        with self._owner.replacing_all(self._root, [self._top / SUMMARY], self._claims):
            self._write(PurePath(SUMMARY), as_csv(runs, self.folder))
        if all(run.status != "not-run" for run in runs):
            is_finished = all(run.status == "ok" for run in runs)
            self.journal.close({folder_name(run.parameters) for run in runs if is_finished})
        return self.folder / SUMMARY

    @contextlib.contextmanager
    def _drafting(self, run: PurePath) -> Iterator[None]:
        """Write a run in a draft folder, and then move it into place, so a full disk can't cost the earlier one."""
        try:
            with folder_beneath(self._root, self._top / _DRAFT, create=True) as draft:
                yield
                replaced = [self._top / run / OUTPUTS, self._top / run / self._name]
                with (
                    folder_beneath(self._root, self._top / run, create=True) as final,
                    self._owner.replacing_all(self._root, replaced, self._claims),
                ):
                    with contextlib.suppress(FileNotFoundError):
                        os.rename(OUTPUTS, "old", src_dir_fd=final, dst_dir_fd=draft)
                    with contextlib.suppress(FileNotFoundError):
                        os.rename(OUTPUTS, OUTPUTS, src_dir_fd=draft, dst_dir_fd=final)
                    os.replace(self._name, self._name, src_dir_fd=draft, dst_dir_fd=final)
        finally:
            self._remove(_DRAFT)

    def _place_inputs(self, run: PurePath, outcome: Outcome) -> bool:
        """Put the inputs beside the run's notebook, so that it runs there on any kernel. Return whether it will."""
        files, dependencies = provenance.recorded(outcome.notebook), outcome.dependencies
        if dependencies is None or self._would_differ_beside_inputs(run, dependencies):
            return False
        inputs, folders = list(provenance.inputs(files).values()), _folders_found(files, dependencies)
        paths = (*folders, *(PurePath(each.path) for each in inputs))
        fitting = all(path.parts[0] not in ("..", OUTPUTS, _PAGE, self._name) for path in paths)
        if not fitting or sum(each.size for each in inputs) > store.MAX_BLOB_BYTES:
            return False
        try:
            for folder in folders:
                with folder_beneath(self._root, self._top / run / folder, create=True):
                    pass
            for record in inputs:
                self._link(self._copy_of(record), run / record.path)
        except OSError:
            return False
        return True

    def _would_differ_beside_inputs(self, run: PurePath, found: Dependencies) -> bool:
        """Return whether the code looks at more than its inputs, or would find one that an earlier sweep left."""
        if (
            found.listings
            or found.place
            or found.times
            or any(found.logs.values())
            or set(found.probes.values()) - {"missing", "folder"}
        ):
            return True
        return any(os.path.lexists(self.real / run / name) for name, was in found.probes.items() if was == "missing")

    def _copy_of(self, record: FileRecord) -> PurePath:
        """Return the one copy of an input that all runs link to. The original could change later."""
        if (record.path, record.sha256) not in self._copies:
            with open_beneath(self._project.folder, PurePath(record.path)) as content:
                mode = access_to(os.fstat(content.fileno())) & 0o444 | 0o400
                copy = _INPUTS / f"{record.sha256}-{mode:o}"
                copy_beneath(content, self._root, self._top / copy, mode)
            with open_beneath(self._root, self._top / copy) as content:
                if provenance.fingerprint(content)[1] != record.sha256:
                    raise OSError("the file has changed since the run read it")
            self._copies[record.path, record.sha256] = copy
        return self._copies[record.path, record.sha256]

    def _link(self, source: PurePath, target: PurePath) -> None:
        with (
            folder_beneath(self._root, self._top / source.parent) as here,
            folder_beneath(self._root, self._top / target.parent, create=True) as there,
        ):
            with contextlib.suppress(FileNotFoundError):
                if stat.S_ISREG(os.lstat(target.name, dir_fd=there).st_mode):
                    self._keep_unless_input(target, os.listdir(here))
                os.unlink(target.name, dir_fd=there)
            os.link(source.name, target.name, src_dir_fd=here, dst_dir_fd=there, follow_symlinks=False)

    def _keep_unless_input(self, path: PurePath, copies: list[str]) -> None:
        """Keep a file beside a run, unless one of our `copies` of inputs, which are named by their hash, holds it."""
        with open_beneath(self._root, self._top / path) as content:
            status = os.fstat(content.fileno())
            if (version := (status.st_ino, status.st_size, status.st_mtime_ns)) not in self._is_input:
                sha256 = provenance.fingerprint(content)[1]
                self._is_input[version] = any(name.startswith(sha256) for name in copies)
            if not self._is_input[version]:
                self._owner.displaced[self.real / path] = kept.keep(content, self.real / path)

    def _write(self, path: PurePath, content: bytes) -> None:
        copy_beneath(io.BytesIO(content), self._root, self._top / path, self._mode)

    def _remove(self, path: PurePath) -> None:
        with contextlib.suppress(FileNotFoundError), folder_beneath(self._root, self._top / path.parent) as parent:
            shutil.rmtree(path.name, dir_fd=parent)


def _folders_found(files: list[FileRecord], dependencies: Dependencies) -> set[PurePath]:
    """Return the project's folders that a run asked about or wrote in."""
    written = (PurePath(each.folder or each.path) for each in files if each.access == "written")
    asked = (PurePath(name) for name, was in dependencies.probes.items() if was == "folder")
    # Making a path absolute asks about each folder above it.
    folders = {path for path in asked if path.name != ".."}
    return (folders | {path.parent for path in written if path.parts[0] != OUTPUTS}) - {PurePath()}


def page_of(values: Mapping[str, object]) -> str:
    """Return the path of a run's report, from the sweep's folder."""
    return f"{folder_name(values)}/{_PAGE}"


def folder_name(values: Mapping[str, object]) -> str:
    """Return a name that is readable, safe on any file system, and the same for the same values in any grid."""
    pairs = sorted((name, repr(value)) for name, value in values.items())
    shown = (_public_part(str(value))[:60] for name, value in values.items() if not secret_values.is_secret(name))
    words = re.findall(r"[A-Za-z0-9]+(?:[.-][0-9]+)*", " ".join(shown))
    return f"{'_'.join(words)[:60] or 'run'}-{digest(pairs)[:8]}"


def _public_part(value: str) -> str:
    """Leave out what the sweep's index hides, since its links hold the folders' names."""
    return PurePath(value).name if value.startswith("/") else secret_values.removed_from(value)
