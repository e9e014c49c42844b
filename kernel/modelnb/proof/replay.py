"""`replay`: run a notebook again without a model, and compare. The file never changes."""

import asyncio
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from modelnb.config import Settings
from modelnb.notebook import file
from modelnb.notebook.cells import ours
from modelnb.subkernel.setup import Setup

from . import causes, surroundings
from .recording import unpinned_notes
from .report import ReplayResult
from .runner import OnCell, RunOptions, clean_run
from .verify import verify


async def replay(
    path: Path,
    settings: Settings,
    *,
    data: Sequence[Path] = (),
    recorded_data: bool = False,
    current_env: bool = False,
    on_cell: OnCell = lambda done, total: None,
    on_note: surroundings.OnNote = lambda text: None,
) -> ReplayResult:
    notebook = file.read(path)
    setup = Setup.for_notebook(path, settings, data)
    setup = await asyncio.to_thread(surroundings.as_recorded, setup, notebook, on_note, current_env=current_env)
    options = RunOptions("replay", stored=surroundings.recorded_inputs(notebook, setup) if recorded_data else {})
    async with clean_run(setup, notebook, options, on_cell) as run:
        added = causes.new_inputs(notebook, run) if recorded_data else set()
        if not added:
            result = await verify(notebook, run, path)
    if added:
        # The data as it was had none of these.
        hide = frozenset(Path(os.path.normpath(setup.project.folder / name)) for name in added)
        async with clean_run(setup, notebook, replace(options, hide=hide), on_cell) as run:
            result = await verify(notebook, run, path)
    notes = [*setup.environment.notes, *unpinned_notes(ours(notebook).get("unpinned", [])), *result.notes]
    return replace(result, notes=["It ran in its pinned environment."] * setup.environment.pinned + notes)
