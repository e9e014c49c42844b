"""`record`: run any notebook, and store what a later replay compares with."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from modelnb.config import Settings
from modelnb.errors import Error, InputError
from modelnb.notebook import edits, file, header
from modelnb.notebook.cells import Notebook, name_of, ours
from modelnb.subkernel.setup import Setup

from . import provenance, recording
from .judge import error_text
from .report import ReplayResult
from .runner import CleanRun, OnCell, RunOptions, clean_run
from .surroundings import to_record


@dataclass(frozen=True)
class RecordResult:
    """`read` and `written` are paths as the notebook's code sees them; `errors` are cells' indexes."""

    notebook: Path
    cells: int
    pins: list[str]
    read: list[str]
    written: list[str]
    errors: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


async def record(
    path: Path,
    destination: Path,
    settings: Settings,
    *,
    data: Sequence[Path] = (),
    allow_errors: bool = False,
    on_cell: OnCell = lambda done, total: None,
) -> RecordResult:
    notebook = file.read(path)
    original = path.read_bytes()
    file.check_destination(destination)
    notes: list[str] = []
    setup = await asyncio.to_thread(to_record, Setup.for_notebook(path, settings, data), notebook, notes.append)
    before = {each.sha256 for each in provenance.recorded(notebook) if each.access == "written"}
    notices = [cell for cell in notebook["cells"] if ours(cell).get("notice")]
    edits.apply(notebook, [edits.Remove(cell["id"], cell["source"]) for cell in notices])
    edits.apply(notebook, [header.edit_for(notebook, settings.seed)])
    async with clean_run(setup, notebook, RunOptions("record", allow_errors), on_cell) as run:
        _require_success(notebook, run)
        pinned = await recording.pin(run.setup, notebook, run.modules)
        _store(notebook, run, pinned)
        if destination.resolve() == path.resolve() and path.read_bytes() != original:
            raise InputError("notebook-changed", f"{path} was saved again while it ran. Record it once more.")
        recording.keep_data(run)
        recording.keep_written(run, ours_before=before)
    file.write(destination, notebook)
    notes += [*setup.environment.notes, *run.notes, *pinned.notes]
    if run.files and destination.resolve().parent != setup.project.folder:
        notes.append(f"The notebook's paths are relative to {setup.project.folder}: replay it from there.")
    return RecordResult(
        destination,
        len(run.cells),
        pinned.pins,
        [each.path for each in run.files if each.access == "read"],
        [each.path for each in run.files if each.access == "written"],
        [index for index, cell in run.cells.items() if cell.status == "error"],
        notes,
    )


def _require_success(notebook: Notebook, run: CleanRun) -> None:
    if run.failed_at is not None:
        failed = run.cells[run.failed_at]
        fix = "Mend the cell" + (", or record the error with --allow-errors" * (failed.status == "error"))
        raise Error(
            "cell-failed",
            f"Nothing was recorded: {name_of(run.failed_at, notebook['cells'][run.failed_at])} failed.\n"
            f"{error_text(failed.outputs)}\n{fix}.",
        )


def _store(notebook: Notebook, run: CleanRun, pinned: recording.Pinned) -> None:
    edits.apply(notebook, [*recording.output_edits(notebook, run), *recording.pin_edits(notebook, pinned)])
    outputs = {index: cell.outputs for index, cell in run.cells.items()}
    claim = ReplayResult(None, "unverified", reason="Recorded from one clean run, and not yet replayed.")
    stored = recording.run_edit(notebook, run.setup, outputs, run.files)
    edits.apply(notebook, [stored, recording.verdict_edit(notebook, claim)])
    # Widget state belongs to the outputs that were replaced.
    notebook["metadata"].pop("widgets", None)
