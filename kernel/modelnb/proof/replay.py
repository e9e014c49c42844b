"""`replay`: run a notebook again without a model, and compare. The file never changes."""

import asyncio
import contextlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from modelnb import sources
from modelnb.config import Settings
from modelnb.notebook import file, findings
from modelnb.notebook.cells import Notebook, ours
from modelnb.subkernel import repeats

from . import causes, files_on_disk, origin, provenance, run_setup, run_view, toolcalls
from .result import ReplayResult
from .run_edits import unpinned_notes
from .runner import CleanRun, OnCell, RunOptions, clean_run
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
    confirm: repeats.Confirm = repeats.nobody


async def replay(path: Path, settings: Settings, given: ReplayOptions) -> ReplayResult:
    notebook = file.read(path)
    expected = run_view.without_outdated_record(notebook)
    calls = toolcalls.recorded(notebook)
    toolcalls.require_stored([each for each in calls if each.is_write or not given.fresh_tools])
    setup = origin.setup_for(path, notebook, settings, given.data)
    setup = await asyncio.to_thread(
        run_setup.as_recorded, setup, notebook, given.on_note, current_env=given.current_env
    )
    options = RunOptions("replay", calls=calls, afresh="all" if given.fresh_tools else "none", confirm=given.confirm)
    with contextlib.ExitStack() as stack:
        if given.recorded_data:
            options = replace(options, stored=run_setup.recorded_inputs(notebook, setup))
        else:
            newer = stack.enter_context(sources.stand_ins(setup.project, settings))
            options = replace(options, stored=newer.contents, hide=frozenset(newer.sources.keys() - newer.contents))
        async with clean_run(setup, notebook, options, given.on_cell) as run:
            added = causes.new_inputs(expected, run) if given.recorded_data else set()
            if not given.recorded_data:
                run.notes += _notes_on_sources(notebook, run, newer.sources)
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
    else:
        notes += await asyncio.to_thread(files_on_disk.notes, notebook, path, setup.project.folder)
    notes += origin.notes(path, notebook, setup.project.folder)
    notes += findings.reminders(notebook, is_recorded_run=result.verdict == "reproduced")
    saved = run_view.of_notebook(expected, setup.project.folder)
    return replace(result, notes=notes, _runs=(saved, run_view.of_clean_run(saved, run)))


def _notes_on_sources(notebook: Notebook, run: CleanRun, changed: Mapping[Path, Path]) -> list[str]:
    """Say which inputs are copies whose source has `changed`, or can't be had."""
    project, read = run.setup.project, provenance.inputs([*provenance.recorded(notebook), *run.files])
    places = set(map(project.place, read)) if changed else set()
    notes = [
        f"{source} has changed, so the run went by it, and not by its copy {os.path.relpath(copy, project.folder)}. "
        "`modelnb record` copies it again, and `--recorded-data` replays the old data."
        for copy, source in changed.items()
        if copy in places
    ]
    return notes + sources.notes_on(read, project, run.setup.settings)
