"""The files that a run read and wrote, each with its hash and its cell."""

import contextlib
import hashlib
import os
import stat
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import BinaryIO, Literal

from modelnb import store
from modelnb.config import cache_folder
from modelnb.errors import UnavailableError
from modelnb.files import digest, open_beneath, read_cached, write_cached
from modelnb.notebook.cells import Notebook, code_cells, ours
from modelnb.notebook.record import entries
from modelnb.sandbox import OUTPUTS, Project, Workspace
from modelnb.sandbox.files import databases
from modelnb.sandbox.paths import real, within
from modelnb.sandbox.private import shown_by
from modelnb.subkernel.file_watch import Use
from modelnb.subkernel.setup import Setup

from .baseline import recorded_entries

# Smaller files are hashed faster than their entry in the cache is found.
_CACHED_FROM = 1_000_000
MAX_STORED_BYTES = 1_000_000_000


@dataclass(frozen=True)
class FileRecord:
    # Relative to the notebook's folder.
    path: str
    access: Literal["read", "written"]
    size: int
    sha256: str
    cell: str
    # The topmost folder around a written file that the run made itself.
    folder: str | None = None
    # The notebook that wrote an input, relative to this one's folder.
    author: str | None = None


def recorded(notebook: Notebook) -> list[FileRecord]:
    """Return the files of the recorded run. The `cell` of one whose cell is gone is empty."""
    listed = list(ours(notebook).get("files", []))
    if using := [entry for entry in entries(notebook) if "files" in entry]:
        ids = {id(entry): notebook["cells"][index]["id"] for index, entry in recorded_entries(notebook).items()}
        listed += [each | {"cell": ids.get(id(entry), "")} for entry in using for each in entry["files"]]
        listed.sort(key=lambda each: (each["access"], each["path"]))
    return [
        FileRecord(
            each["path"],
            each["access"],
            each["size"],
            each["sha256"],
            each.get("cell", ""),
            each.get("folder"),
            each.get("author"),
        )
        for each in listed
    ]


def inputs(files: Iterable[FileRecord]) -> dict[str, FileRecord]:
    return {record.path: record for record in files if record.access == "read"}


def written(files: Iterable[FileRecord]) -> dict[str, FileRecord]:
    return {record.path: record for record in files if record.access == "written"}


def in_reach(path: Path, setup: Setup) -> bool:
    """Return whether the sandbox lets code read `path`."""
    granted = (*setup.data, *setup.project.grants(setup.settings).read)
    return setup.project.shows(path) or shown_by(granted, path)


def current_hash(path: Path, setup: Setup) -> str | None:
    """Return the hash of a file that a notebook names, or None if its code could not read it."""
    with contextlib.suppress(UnavailableError):
        if in_reach(path, setup) and (file := _open_original(path.resolve(), setup.project)):
            with file:
                return fingerprint(file)[1]
    return None


def written_content(record: FileRecord, workspace: Workspace) -> bytes | None:
    """Return a written file's bytes, or None if it is so large that only its hash is compared."""
    with open_written(record, workspace) as file:
        return file.read() if record.size <= store.MAX_BLOB_BYTES else None


def recorded_content(folder: Path | None, record: FileRecord) -> bytes | None:
    """Return a file's recorded content, from the store or else from the notebook's `folder`."""
    if blob := store.find(record.sha256):
        return blob.read_bytes()
    if folder is not None:
        place = kept_at(record) if record.access == "written" else PurePath(record.path)
        with contextlib.suppress(OSError, ValueError), open_beneath(folder, place) as file:
            content = file.read(store.MAX_BLOB_BYTES)
            return content if hashlib.sha256(content).hexdigest() == record.sha256 else None
    return None


def kept_at(record: FileRecord) -> PurePath:
    """Return where the copy of a written file is usually kept, relative to the notebook."""
    parts = [part for part in PurePath(record.path).parts if part not in ("..", "/")]
    return PurePath(*parts) if PurePath(record.path).parts[:1] == (OUTPUTS,) else PurePath(OUTPUTS, *parts)


def open_written(record: FileRecord, workspace: Workspace) -> BinaryIO:
    return _open_written(workspace.project.place(record.path), workspace)


def _open_written(path: Path, workspace: Workspace) -> BinaryIO:
    root = workspace.project.root
    return open_beneath(root if workspace.writes_for_real(path) else workspace.root, path.relative_to(root))


def put_in_store(files: Sequence[FileRecord], workspace: Workspace) -> list[str]:
    """Store as many files as fit, inputs first. Return the paths of the inputs that were left out."""
    room, left, project = MAX_STORED_BYTES, [], workspace.project
    apart = _with_recorded_logs(files, project)
    for record in sorted(files, key=lambda record: (record.access != "read", record.size)):
        is_input, kept = record.access == "read", False
        if record.size <= min(room, store.MAX_BLOB_BYTES):
            room -= record.size
            path = project.place(record.path)
            file = _open_original(path, project, alone=path in apart) if is_input else open_written(record, workspace)
            with file or contextlib.nullcontext():
                kept = file is not None and store.put(file, record.sha256)
        if is_input and not kept:
            left.append(record.path)
    return left


def earlier_writes(notebook: Notebook, project: Project, edited: Collection[str]) -> tuple[set[Path], set[Path]]:
    """Return the paths that the notebook made, which a clean run must not find, and the inputs that it overwrites.

    What an `edited` cell wrote is left in place, since the notebook may now read it.
    """

    def places(names: Iterable[str | None]) -> set[Path]:
        paths = (project.place(name) for name in names if name)
        return {path for path in paths if path.is_relative_to(project.root) and not project.folder.is_relative_to(path)}

    records = recorded(notebook)
    writes = written(records).values()
    read = places(inputs(records))
    made = places(name for record in writes if record.cell not in edited for name in (record.path, record.folder))
    around_inputs = {folder for path in read for folder in path.parents}
    # A reader leaves an empty log, which another program may have filled since.
    logs = {log for path in _databases_of(made) & read if databases.log_stamps(path) for log in _logs_of(path)}
    return made - read - around_inputs - logs, places(written(records)) & read


def records(
    workspace: Workspace, uses: Mapping[Path, Use], notebook: Notebook, stored: Mapping[Path, Path]
) -> list[FileRecord]:
    """Hash the files that a run used. Call this when the sandbox has ended, so that nothing changes meanwhile."""
    project = workspace.project
    last = max((index for index, _ in code_cells(notebook)), default=0)

    def record(path: Path, access: Literal["read", "written"], file: BinaryIO, index: int | None) -> FileRecord:
        cell = notebook["cells"][last if index is None else index]["id"]
        return FileRecord(os.path.relpath(path, project.folder), access, *fingerprint(file), cell)

    changed = _changed(workspace, uses)
    # Each real run changes such a file anew, so neither its old nor its new content belongs to the notebook.
    shared = {path for path in changed if _is_updated_in_granted_folder(path, uses.get(path), workspace)}
    if not workspace.is_real:
        shared -= {project.place(each.path) for each in recorded(notebook)}
    apart = set() if workspace.is_real else _with_recorded_logs(recorded(notebook), project)
    read = {path for path, use in uses.items() if use.read is not None}
    # The record of a SQLite file covers its logs.
    joined = {
        path
        for path in (_databases_of([*uses, *changed]) & read) - apart
        if databases.is_sqlite(stored.get(path, path))
    }
    skipped = shared.union(*map(_logs_of, joined))
    found = []
    for path in sorted(changed - skipped):
        if path.is_relative_to(project.root):
            with _open_written(path, workspace) as file:
                made = [place for place in path.parents if place in uses and uses[place].written is not None]
                folder = os.path.relpath(made[-1], project.folder) if made else None
                found.append(replace(record(path, "written", file, _writer(path, uses)), folder=folder))
    for path, use in uses.items():
        if path in read and path not in skipped and (original := _open_input(path, workspace, stored, path in apart)):
            with original:
                found.append(record(path, "read", original, use.read))
    # The last connection to close moves the log's rows into the file, which changes none of them.
    whole = {(each.path, each.sha256) for each in inputs(found).values() if project.place(each.path) in joined}
    found = [each for each in found if each.access == "read" or (each.path, each.sha256) not in whole]
    return sorted(found, key=lambda record: (record.access, record.path))


def _logs_of(database: Path) -> set[Path]:
    return {Path(f"{database}{ending}") for ending in databases.SQLITE_ENDINGS}


def _databases_of(paths: Iterable[Path]) -> set[Path]:
    """Return the database of each path that is named like one of SQLite's logs."""
    return {Path(name.rpartition("-")[0]) for name in map(str, paths) if name.endswith(databases.SQLITE_ENDINGS)}


def _with_recorded_logs(files: Iterable[FileRecord], project: Project) -> set[Path]:
    """Return the databases whose logs have records of their own, as format 1 gave them."""
    return _databases_of(project.place(each.path) for each in files if each.path.endswith(databases.SQLITE_ENDINGS))


def unlike_on_disk(workspace: Workspace, uses: Mapping[Path, Use]) -> list[str]:
    """Return the files that a checking run wrote anew as copies, and whose originals have other content."""
    unlike = []
    for path, use in uses.items():
        if use.read is None and not workspace.is_real and not workspace.has_stand_in(path):
            with contextlib.suppress(OSError), open_beneath(workspace.monitor.copies, path.relative_to("/")) as copy:
                original = _open_original(path, workspace.project, alone=True)
                with original or contextlib.nullcontext():
                    if original is None or fingerprint(original) != fingerprint(copy):
                        unlike.append(str(path))
    return sorted(unlike)


def _changed(workspace: Workspace, uses: Mapping[Path, Use]) -> set[Path]:
    """Return the files that the run has made or changed: in its stand-in for the project, and in granted folders."""
    changed = {workspace.project.root / relative for relative in workspace.written()}
    for path in (path for path, use in uses.items() if use.written is not None):
        is_real = workspace.writes_for_real(path)
        if is_real or not workspace.has_stand_in(path):
            with contextlib.suppress(OSError):
                status = os.lstat(path if is_real else f"{workspace.monitor.copies}{path}")
                # SQLite opens a file for writing even if it only reads.
                is_new = uses[path].read is None or status.st_mtime_ns >= workspace.monitor.cleared_at
                if stat.S_ISREG(status.st_mode) and is_new:
                    changed.add(path)
    return changed


def _is_updated_in_granted_folder(path: Path, use: Use | None, workspace: Workspace) -> bool:
    is_granted = within(path, map(real, workspace.grants.write)) and not path.is_relative_to(workspace.project.outputs)
    return is_granted and use is not None and use.read is not None


def fingerprint(file: BinaryIO) -> tuple[int, str]:
    """Return a file's size and SHA-256. A large file that is untouched since it was last hashed is not read."""
    status = os.fstat(file.fileno())
    identity = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    cache = cache_folder() / "fingerprints" / digest(identity)
    known = read_cached(cache) if status.st_size >= _CACHED_FROM else None
    if isinstance(known, str):
        return status.st_size, known
    # File times are coarse: a change within the same tick would go unseen.
    settled = time.time_ns() - status.st_ctime_ns > 2 * 10**9
    file.seek(0)
    sha256 = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
    if settled and status.st_size >= _CACHED_FROM:
        write_cached(cache, sha256)
    return status.st_size, sha256


def _writer(path: Path, uses: Mapping[Path, Use]) -> int | None:
    """Return the index of the cell that wrote a file, or that made the folder around it."""
    return next((uses[place].written for place in (path, *path.parents) if place in uses), None)


def _open_input(path: Path, workspace: Workspace, stored: Mapping[Path, Path], alone: bool) -> BinaryIO | None:
    """Open what the run found at `path`. Return None for a file that the run made itself."""
    if path in stored:
        return stored[path].open("rb")
    if path in workspace.chained:
        return _open_original(path, workspace.project, alone=alone)
    is_hidden = not workspace.hide.isdisjoint((path, *path.parents)) and not workspace.writes_for_real(path)
    if is_hidden or (path.is_relative_to(workspace.project.outputs) and not within(path, map(real, workspace.reads))):
        return None
    return _open_original(path, workspace.project, alone=alone)


def _open_original(path: Path, project: Project, *, alone: bool = False) -> BinaryIO | None:
    """Open the user's own file, with the rows in its log unless it is wanted `alone`. Return None if it is no file."""
    try:
        if not stat.S_ISREG(path.lstat().st_mode):
            return None
        root = project.root if path.is_relative_to(project.root) else path.parent
        return (open_beneath if alone else databases.open_committed)(root, path.relative_to(root))
    except databases.LogError as error:
        raise UnavailableError(
            "data-invalid", f"Can't read {path} with its log: {error.strerror}. Close the program that uses it."
        ) from None
    except OSError:
        return None
