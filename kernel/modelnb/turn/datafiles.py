"""A `--data` file or folder: checked, and placed where the notebook can read it."""

import filecmp
import os
import shlex
import stat
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path, PurePath

from modelnb.errors import InputError
from modelnb.files import copy_beneath, folder_beneath, format_size, open_beneath
from modelnb.loaders import Reading, read_file, read_folder
from modelnb.sandbox import Project, Workspace
from modelnb.sandbox.private import shown_by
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
            return read_folder(path, lambda member: member.resolve() not in hidden)
        if not stat.S_ISREG(status.st_mode):
            raise InputError("data-invalid", f"{path} is not a file or a folder. Save the data to a file.")
        return read_file(path)
    except FileNotFoundError:
        raise InputError("data-missing", f"There is no data file {path}. Check the path.") from None
    except OSError as error:
        raise InputError("data-invalid", f"Can't read {path}: {error.strerror}.") from None


def _require_no_link(root: Path, relative: PurePath) -> None:
    if (root / relative).is_dir():
        with folder_beneath(root, relative):
            return
    open_beneath(root, relative).close()


def place(path: Path, reading: Reading, project: Project) -> DataFile:
    """Copy data from outside the project into it, or if it is too large, name it as a grant."""
    real = path.resolve()
    # A file is its own only member.
    members = [PurePath(name) for name in reading.members] or [PurePath()]
    if all(project.shows(real / each) for each in members) and not real.is_relative_to(project.outputs):
        return DataFile(os.path.relpath(real, project.folder), reading)
    size = sum((real / each).stat().st_size for each in members)
    if size > MAX_COPIED_BYTES:
        note = f"{path} ({format_size(size)}) is too large to copy into the project: give `replay` the same --data."
        return DataFile(str(real), reading, real, note)
    # In the home folder, only the files directly there are visible.
    if project.shallow and reading.members:
        return DataFile(str(real), reading, real, f"{path} stays where it is: give `replay` the same --data.")
    folder = PurePath() if project.shallow else PurePath("data")
    name = real if reading.members else path
    stem = name.stem.lstrip(".")
    for number in range(1, 1000):
        target = folder / (f"{stem}{name.suffix}" if number == 1 else f"{stem}-{number}{name.suffix}")
        if not os.path.lexists(project.folder / target):
            for each in members:
                _copy(real / each, project, target / each)
        if all(_is_copy(real / each, project, target / each) for each in members):
            return DataFile(str(target), reading, note=f"Copied {path} to {target}, where the notebook can read it.")
    raise InputError("data-invalid", f"There is no free name for {path} in {folder}. Move it into the project.")


def _is_copy(source: Path, project: Project, target: PurePath) -> bool:
    copy = project.folder / target
    return project.shows(Path(target)) and copy.is_file() and filecmp.cmp(source, copy, shallow=False)


def within_reach(path: Path, workspace: Workspace) -> DataFile:
    """Examine and place a path that a notebook names. That grants nothing, so a hidden file is not opened."""
    project, path = workspace.project, path.expanduser()
    real = (project.folder / path).resolve()
    if project.shows(path) and real not in workspace.hide:
        return place(path, examine(path, project, workspace.hide), project)
    if real not in workspace.hide and shown_by((*workspace.reads, *workspace.grants.write), real):
        return DataFile(str(real), examine(real, project, workspace.hide))
    how = refusals.how_to_allow(f"--read {shlex.quote(str(real))}", workspace)
    raise InputError("data-hidden", f"The sandbox hides {path}. Move it into the project. {how}")


def _copy(source: Path, project: Project, target: PurePath) -> None:
    try:
        with source.open("rb") as file:
            copy_beneath(file, project.folder, target)
    except OSError as error:
        raise InputError(
            "cannot-write", f"Can't copy {source} to {target}: {error.strerror}. Move it into the project."
        ) from None
