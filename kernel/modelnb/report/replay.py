"""Replaying a file that is either a notebook or a bundle."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from modelnb.config import Settings
from modelnb.errors import Error
from modelnb.proof.replay import replay
from modelnb.proof.result import ReplayResult
from modelnb.proof.run_setup import OnNote
from modelnb.proof.runner import OnCell
from modelnb.sandbox import OUTPUTS

from . import bundle


async def replay_file(
    path: Path,
    settings: Settings,
    *,
    data: Sequence[Path] = (),
    recorded_data: bool = False,
    current_env: bool = False,
    fresh_tools: bool = False,
    on_cell: OnCell = lambda done, total: None,
    on_note: OnNote = lambda text: None,
) -> ReplayResult:
    """Replay a notebook or a bundle. A bundle's inputs are the recorded ones anyway."""
    options: dict[str, Any] = {"current_env": current_env, "fresh_tools": fresh_tools}
    options |= {"on_cell": on_cell, "on_note": on_note}
    if path.suffix.lower() != ".zip":
        return await replay(path, settings, data=data, recorded_data=recorded_data, **options)
    with tempfile.TemporaryDirectory(prefix="modelnb-bundle-") as folder:
        notebook = bundle.unpack(path, Path(folder))
        # A clean run sees an input under outputs/ only if it is granted.
        granted = [each for each in notebook.with_name(OUTPUTS).rglob("*") if each.is_file()]
        try:
            result = await replay(notebook, settings, data=[*data, *granted], **options)
        except Error as error:
            raise type(error)(error.code, error.message.replace(str(notebook), f"{notebook.name} in {path}")) from None
    return replace(result, notebook=path)
