"""A `--data` file or folder: checked, and placed where the notebook can read it."""

import os
import shlex
import stat
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path, PurePath

from modelnb import kept, sources
from modelnb.errors import InputError
from modelnb.files import folder_beneath, format_size, open_beneath
from modelnb.loaders import Reading, read_file, read_folder
from modelnb.sandbox import Project, Workspace
from modelnb.sandbox.files import databases
from modelnb.sandbox.files.names import is_hidden_name
from modelnb.sandbox.private import shown_by
from modelnb.sources import Source
from modelnb.subkernel import refusals

MAX_COPIED_BYTES = 50_000_000


@dataclass(frozen=True)
class DataFile:
    """`path` is as the notebook names it. `grant` is set for a file that stays outside the project."""

    path: str
    reading: Reading
    grant: Path | None = None
    note: str = ""


def examine(path: Path, project: Project, hidden: Collection[Path] = ()) -> Reading:
    """Find out how to read a file or folder, and change nothing. Raise InputError if it can't be a table."""
    try:
        absolute = Path(os.path.abspath(path))
        if absolute.is_relative_to(project.outputs):
            # Notebook code can write there, and may have left a link.
            _require_no_link(project.folder, absolute.relative_to(project.folder))
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            return read_folder(path, lambda member: member.resolve() not in hidden and not _is_log(member))
        if not stat.S_ISREG(status.st_mode):
            raise InputError("data-invalid", f"{path} is not a file or a folder. Save the data to a file.")
        return read_file(path)
    except FileNotFoundError:
        raise InputError("data-missing", f"There is no data file {path}. Check the path.") from None
    except OSError as error:
        raise InputError("data-invalid", f"Can't read {path}: {error.strerror}.") from None


def _is_log(path: Path) -> bool:
    """Return whether a file belongs to a database beside it, and is read with that."""
    endings = (*databases.SQLITE_ENDINGS, databases.DUCKDB_ENDING)
    owners = (Path(str(path).removesuffix(ending)) for ending in endings if path.name.endswith(ending))
    return any(path in databases.beside(owner) for owner in owners)


def _require_no_link(root: Path, relative: PurePath) -> None:
    if (root / relative).is_dir():
        with folder_beneath(root, relative):
            return
    open_beneath(root, relative).close()


def place(
    path: Path, reading: Reading, project: Project, real: Path | None = None, notebook: Path | None = None
) -> DataFile:
    """Copy data from outside the project into it, or else name it as a grant. `real` is where `path` leads.

    Data in outputs/ is copied too, unless another notebook than `notebook` has written it.
    """
    real = real or path.resolve()
    # A file is its own only member.
    members = list(reading.members) or ["."]
    stays = all(project.shows(real / each) for each in members)
    if real.is_relative_to(project.outputs):
        authors = kept.Authors(notebook)
        stays = all(authors.of(real / each) for each in members)
    if stays:
        return DataFile(os.path.relpath(real, project.folder), reading)
    size = sum((real / each).stat().st_size for each in members)
    if size > MAX_COPIED_BYTES:
        note = f"{path} ({format_size(size)}) is too large to copy into the project: give `replay` the same --data."
        return DataFile(str(real), reading, real, note)
    name = real if reading.members else path
    stem = name.stem.lstrip(".")
    # In the home folder, only the files directly there are visible.
    if (project.shallow and reading.members) or any(map(is_hidden_name, (stem + name.suffix, *reading.members))):
        return DataFile(str(real), reading, real, f"{path} stays where it is: give `replay` the same --data.")
    folder = PurePath() if project.shallow else PurePath("data")
    for number in range(1, 1000):
        target = folder / (f"{stem}{name.suffix}" if number == 1 else f"{stem}-{number}{name.suffix}")
        source = Source(real, project.folder / target, project)
        if not os.path.lexists(source.copy):
            _copy(source, members)
        is_copy = all(project.shows(source.copy / each) and source.is_copied(each) for each in members)
        if is_copy and sources.remember(path, source.copy, members, project):
            return DataFile(str(target), reading, note=f"Copied {path} to {target}, where the notebook can read it.")
    raise InputError("data-invalid", f"There is no free name for {path} in {folder}. Move it into the project.")


def within_reach(path: Path, workspace: Workspace, notebook: Path | None = None) -> DataFile:
    """Examine and place a path that a notebook names. That grants nothing, so a hidden file is not opened."""
    project, path = workspace.project, path.expanduser()
    real = (project.folder / path).resolve()
    if project.shows(real) and real not in workspace.hide:
        # Only the real path is checked. The given one may lead elsewhere from the working folder, or later.
        path = real.relative_to(Path.cwd()) if real.is_relative_to(Path.cwd()) else real
        return place(path, examine(path, project, workspace.hide), project, real, notebook)
    if real not in workspace.hide and shown_by((*workspace.reads, *workspace.grants.write), real):
        return DataFile(str(real), examine(real, project, workspace.hide))
    how = refusals.how_to_allow(f"--read {shlex.quote(str(real))}", workspace)
    raise InputError("data-hidden", f"The sandbox hides {path}. Move it into the project. {how}")


def _copy(source: Source, members: Collection[str]) -> None:
    try:
        for each in members:
            source.write_copy(each)
    except OSError as error:
        raise InputError(
            "cannot-write", f"Can't copy {source.path} to {source.copy}: {error.strerror}. Move it into the project."
        ) from None
