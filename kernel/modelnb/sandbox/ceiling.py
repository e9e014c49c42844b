"""A folder above which no project of this process reaches, for a door that serves one folder to someone else."""

from pathlib import Path

from .paths import real

_ceiling: Path | None = None


def set_ceiling(folder: Path) -> None:
    """For the rest of the process, so that it also holds wherever a notebook's own word leads to a project."""
    global _ceiling
    _ceiling = real(folder)


def is_above_ceiling(path: Path) -> bool:
    return _ceiling is not None and path in _ceiling.parents


def lowered(root: Path, folder: Path) -> Path:
    """The root of the project around `folder`, which would otherwise be `root`."""
    if _ceiling is None or not is_above_ceiling(root):
        return root
    return _ceiling if folder.is_relative_to(_ceiling) else folder
