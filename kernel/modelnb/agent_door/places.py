"""Where the files of a notebook's open turn lie. They are the user's own, and no sandbox shows them."""

import os
from pathlib import Path

from modelnb.files import digest
from modelnb.user_folders import cache_folder


def folder_of(notebook: Path) -> Path:
    return cache_folder() / "turns" / _name(notebook)


def lock_of(notebook: Path, purpose: str) -> Path:
    (folder := cache_folder() / "locks").mkdir(parents=True, exist_ok=True, mode=0o700)
    return folder / f"{_name(notebook)}-{purpose}"


def _name(notebook: Path) -> str:
    return digest(os.path.realpath(notebook))[:16]
