"""Finds the notebooks to replay, and replays a notebook or a bundle."""

import os
from dataclasses import replace
from pathlib import Path

from modelnb.config import Settings
from modelnb.errors import InputError
from modelnb.proof.replay import ReplayOptions, replay
from modelnb.proof.result import ReplayResult
from modelnb.sandbox import OUTPUTS

from . import bundle


def notebooks_in(named: Path) -> list[Path]:
    """Return the notebooks under a folder, or the file itself."""
    if not named.is_dir():
        return [named]
    found = []
    for folder, inner, names in os.walk(named):
        inner[:] = [name for name in inner if not is_skipped(Path(folder, name))]
        found += [
            Path(folder, name) for name in names if name.endswith(".ipynb") and not is_skipped(Path(folder, name))
        ]
    if not found:
        raise InputError("notebook-missing", f"There is no notebook under {named}. Check the path.")
    return sorted(found)


def is_skipped(path: Path) -> bool:
    """Return whether a search for notebooks passes over `path`: a dot-file, outputs/ or a Python environment."""
    return path.name.startswith(".") or path.name == OUTPUTS or os.path.exists(path / "pyvenv.cfg")


async def replay_file(path: Path, settings: Settings, options: ReplayOptions) -> ReplayResult:
    """Replay a notebook or a bundle. A bundle's inputs are the recorded ones anyway."""
    if path.suffix.lower() != ".zip":
        return await replay(path, settings, options)
    with bundle.opened(path) as notebook:
        result = await replay(notebook, settings, replace(options, recorded_data=False))
    return replace(result, notebook=path)
