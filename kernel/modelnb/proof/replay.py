"""`replay`: run a notebook again without a model, and compare. The file never changes."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from modelnb.config import Settings
from modelnb.notebook import file, parameters
from modelnb.notebook.cells import Notebook, ours, tags_of

from . import causes, origin, run_setup, toolcalls
from .baseline import baselines
from .result import ReplayResult
from .run_edits import unpinned_notes
from .runner import OnCell, RunOptions, clean_run
from .verdict import decide_verdict

_OUTDATED = (
    "papermill ran this notebook with other parameters than the recorded ones, so only its stored outputs are "
    "compared, not its files. `papermill --engine modelnb` records them too."
)


@dataclass(frozen=True)
class ReplayOptions:
    """The flags of `modelnb replay`."""

    data: Sequence[Path] = ()
    recorded_data: bool = False
    current_env: bool = False
    fresh_tools: bool = False
    on_cell: OnCell = lambda done, total: None
    on_note: run_setup.OnNote = lambda text: None


async def replay(path: Path, settings: Settings, given: ReplayOptions) -> ReplayResult:
    notebook = file.read(path)
    expected = _without_record(notebook) if _rerun_by_papermill(notebook) else notebook
    calls = toolcalls.recorded(notebook)
    toolcalls.require_stored([each for each in calls if each.is_write or not given.fresh_tools])
    setup = origin.setup_for(path, notebook, settings, given.data)
    setup = await asyncio.to_thread(
        run_setup.as_recorded, setup, notebook, given.on_note, current_env=given.current_env
    )
    stored = run_setup.recorded_inputs(notebook, setup) if given.recorded_data else {}
    options = RunOptions("replay", stored=stored, calls=calls, afresh="all" if given.fresh_tools else "none")
    async with clean_run(setup, notebook, options, given.on_cell) as run:
        added = causes.new_inputs(expected, run) if given.recorded_data else set()
        if not added:
            result = await decide_verdict(expected, run, path)
    if added:
        # The recorded data had none of these files, so run again without them.
        hide = frozenset(setup.project.place(name) for name in added)
        async with clean_run(setup, notebook, replace(options, hide=hide), given.on_cell) as run:
            result = await decide_verdict(expected, run, path)
    notes = ["It ran in its pinned environment."] if setup.environment.pinned else []
    notes += [*setup.environment.notes, *unpinned_notes(ours(notebook).get("unpinned", [])), *result.notes]
    if expected is not notebook:
        notes.append(_OUTDATED)
    return replace(result, notes=notes + origin.notes(path, notebook, setup.project.folder))


def _rerun_by_papermill(notebook: Notebook) -> bool:
    """Return whether plain papermill injected the parameters and ran them, which leaves the old record in place."""
    for index, baseline in baselines(notebook).items():
        cell = notebook["cells"][index]
        if baseline.edited and parameters.INJECTED in tags_of(cell):
            match cell["metadata"].get("papermill"), notebook["metadata"].get("papermill"):
                case {"status": "completed"}, {"parameters": dict(given)}:
                    values = parameters.values_of({"cells": [cell]})
                    return all(given.get(name) == value for name, value in values.items())
    return False


def _without_record(notebook: Notebook) -> Notebook:
    kept = {key: value for key, value in ours(notebook).items() if key not in ("files", "cells")}
    return notebook | {"metadata": notebook["metadata"] | {"modelnb": kept}}
