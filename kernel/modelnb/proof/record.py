"""`record`: run any notebook, and store what a later replay compares with."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from modelnb.config import Settings
from modelnb.errors import Error, InputError
from modelnb.notebook import file
from modelnb.notebook.cells import Notebook, name_of

from . import origin, provenance, run_edits, saved_run
from .cell_results import error_text
from .run_setup import to_record
from .runner import CleanRun, RunOptions, clean_run


@dataclass(frozen=True)
class RecordResult:
    """What `record` saved. `read` and `written` are paths as the code sees them; `errors` are cells' indexes."""

    notebook: Path
    cells: int
    pins: list[str]
    read: list[str]
    written: list[str]
    errors: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


async def record(
    path: Path, destination: Path, settings: Settings, *, data: Sequence[Path] = (), allow_errors: bool = False
) -> RecordResult:
    notebook = file.read(path)
    original = path.read_bytes()
    file.check_destination(destination)
    setup = origin.setup_for(path, notebook, settings, data)
    notes = origin.notes(path, notebook, setup.project.folder)
    setup = await asyncio.to_thread(to_record, setup, notebook, notes.append)
    places = {cell["id"]: index for index, cell in enumerate(notebook["cells"])}
    saved_run.prepare(notebook, settings.seed)
    async with clean_run(setup, notebook, RunOptions("record", allow_errors)) as run:
        _require_success(notebook, run, places)
        pinned = await run_edits.pin(run.setup, notebook, run.modules)
        if destination.resolve() == path.resolve() and path.read_bytes() != original:
            raise InputError("notebook-changed", f"{path} was saved again while it ran. Record it once more.")
        saved_run.save(notebook, run, pinned)
    origin.mark(notebook, destination, setup.project.folder)
    file.write(destination, notebook)
    notes += [*setup.environment.notes, *run.notes, *pinned.notes]
    if run.files and destination.resolve().parent != setup.project.folder:
        notes.append(f"The notebook's paths are relative to {setup.project.folder}: `replay` will run it there.")
    return RecordResult(
        destination,
        len(run.cells),
        pinned.pins,
        list(provenance.inputs(run.files)),
        list(provenance.written(run.files)),
        [index for index, cell in run.cells.items() if cell.status == "error"],
        notes,
    )


def _require_success(notebook: Notebook, run: CleanRun, places: Mapping[str, int]) -> None:
    """Raise if a cell failed. `places` has each cell's index in the user's file, which has no header yet."""
    if run.failed_at is not None:
        failed, cell = run.cells[run.failed_at], notebook["cells"][run.failed_at]
        fix = "Mend the cell, or record the error with --allow-errors" if failed.status == "error" else "Mend the cell"
        raise Error(
            "cell-failed",
            f"Nothing was recorded: {name_of(places.get(cell['id'], run.failed_at), cell)} failed.\n"
            f"{error_text(failed.outputs)}\n{fix}.",
        )
