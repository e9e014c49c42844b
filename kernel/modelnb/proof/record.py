"""`record`: run any notebook, and store what a later replay compares with."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from modelnb.config import Settings
from modelnb.errors import Error, InputError
from modelnb.notebook import answer, edits, file, header
from modelnb.notebook.cells import Notebook, code_cells, name_of, ours, role_of

from . import origin, provenance, recording, toolcalls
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
    setup = origin.setup_for(path, notebook, settings, data)
    notes += origin.notes(path, notebook, setup.project.folder)
    setup = await asyncio.to_thread(to_record, setup, notebook, notes.append)
    places = {cell["id"]: index for index, cell in enumerate(notebook["cells"])}
    make_ready(notebook, settings.seed)
    async with clean_run(setup, notebook, RunOptions("record", allow_errors), on_cell) as run:
        _require_success(notebook, run, places)
        pinned = await recording.pin(run.setup, notebook, run.modules)
        if destination.resolve() == path.resolve() and path.read_bytes() != original:
            raise InputError("notebook-changed", f"{path} was saved again while it ran. Record it once more.")
        store(notebook, run, pinned)
    origin.mark(notebook, destination, setup.project.folder)
    file.write(destination, notebook)
    notes += [*setup.environment.notes, *run.notes, *pinned.notes]
    if run.files and destination.resolve().parent != setup.project.folder:
        notes.append(f"The notebook's paths are relative to {setup.project.folder}: `replay` will run it there.")
    return RecordResult(
        destination,
        len(run.cells),
        pinned.pins,
        [each.path for each in run.files if each.access == "read"],
        [each.path for each in run.files if each.access == "written"],
        [index for index, cell in run.cells.items() if cell.status == "error"],
        notes,
    )


def make_ready(notebook: Notebook, seed: int) -> None:
    """Give it a header, and take out our remarks about an earlier run."""
    notices = [cell for cell in notebook["cells"] if ours(cell).get("notice")]
    edits.apply(notebook, [edits.Remove(cell["id"], cell["source"]) for cell in notices])
    edits.apply(notebook, [header.edit_for(notebook, seed)])


def store(notebook: Notebook, run: CleanRun, pinned: recording.Pinned | None) -> None:
    """Call this while the run's view lasts. Without `pinned`, the pins stay as they are."""
    before = {each.sha256 for each in provenance.recorded(notebook) if each.access == "written"}
    write_in(notebook, run, pinned)
    recording.keep_data(run)
    recording.keep_written(run, ours_before=before)


def write_in(notebook: Notebook, run: CleanRun, pinned: recording.Pinned | None) -> None:
    pins = recording.pin_edits(notebook, pinned) if pinned else []
    edits.apply(notebook, [*recording.output_edits(notebook, run), *pins, *_not_reached(notebook, run)])
    edits.apply(notebook, [*_record_edits(notebook, run), answers_edit(notebook)])
    # Widget state belongs to the outputs that were replaced.
    notebook["metadata"].pop("widgets", None)


def _not_reached(notebook: Notebook, run: CleanRun) -> list[edits.Edit]:
    below = [] if run.failed_at is None else notebook["cells"][run.failed_at + 1 :]
    return [edits.SetOutputs(cell["id"], cell["source"], [], None) for cell in below]


def _record_edits(notebook: Notebook, run: CleanRun) -> list[edits.Edit]:
    outputs = {index: cell.outputs for index, cell in run.cells.items()}
    claim = ReplayResult(None, "unverified", reason="Recorded from one clean run, and not yet replayed.")
    if run.failed_at is not None:
        failed = name_of(run.failed_at, notebook["cells"][run.failed_at])
        claim = ReplayResult(None, "failed", reason=f"A clean run fails at {failed}.")
    described = recording.run_edit(notebook, run.setup, outputs, run.files)
    return [described, toolcalls.edit_for(run.desk.entries), recording.verdict_edit(notebook, claim)]


def answers_edit(notebook: Notebook) -> edits.Edit:
    answers = (cell for _, cell in code_cells(notebook) if role_of(cell) == "answer")
    texts = {ours(cell).get("turn"): answer.text_in(cell["outputs"]) for cell in answers}
    turns = ours(notebook).get("turns", [])
    updated = [turn | {"answer": texts.get(turn["turn"], turn.get("answer"))} for turn in turns]
    return edits.SetMetadata({"turns": updated or None})


def _require_success(notebook: Notebook, run: CleanRun, places: Mapping[str, int]) -> None:
    """`places` are those in the user's file, which has no header yet."""
    if run.failed_at is not None:
        failed, cell = run.cells[run.failed_at], notebook["cells"][run.failed_at]
        fix = "Mend the cell" + (", or record the error with --allow-errors" * (failed.status == "error"))
        raise Error(
            "cell-failed",
            f"Nothing was recorded: {name_of(places.get(cell['id'], run.failed_at), cell)} failed.\n"
            f"{error_text(failed.outputs)}\n{fix}.",
        )
