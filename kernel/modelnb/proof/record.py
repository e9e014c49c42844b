"""`record`: run any notebook, and store what a later replay compares with."""

import asyncio
import contextlib
import os
import shlex
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from modelnb import sources
from modelnb.config import Settings
from modelnb.errors import Error, InputError, UnavailableError
from modelnb.files import mode_of_copy, write_atomically
from modelnb.kept import Owner, unsaved
from modelnb.notebook import answer, edits, file, findings, parameters, table_notes
from modelnb.notebook.cells import (
    Notebook,
    code_cells,
    copy_of,
    errors_in,
    name_of,
    names_in,
    ours,
    renumbered,
    role_of,
)
from modelnb.notebook.findings import Audited, Finding
from modelnb.subkernel.refusals import is_refusal
from modelnb.text import list_and_count

from . import error_causes, origin, provenance, replaced_outputs, rerecording, run_edits, saved_run
from .accept import accept as accept_inputs
from .cell_results import error_text
from .replay import ReplayOptions, replay
from .result import ReplayResult, Verdict
from .run_setup import to_record
from .runner import CleanRun, RunOptions, clean_run

# Returns the notebook to run in place of the saved one, and notes for the user.
Vary = Callable[[Notebook], tuple[Notebook, list[str]]]
# Audits a watched run. It gets the notebook that ran, that notebook with the run's record, and the one before the run.
Audit = Callable[[CleanRun, Notebook, Notebook, Notebook], Awaitable[Audited]]


@dataclass(frozen=True)
class RecordResult:
    """What `record` saved. `read` and `written` are paths as the code sees them.

    `errors` and `changed` are indexes in the saved notebook: of the cells that raised, and of those whose saved
    outputs were not what the run gave.
    """

    notebook: Path
    cells: int
    pins: list[str]
    read: list[str]
    written: list[str]
    errors: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    changed: list[int] = field(default_factory=list)
    input_changes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    false_claims: list[str] = field(default_factory=list)
    unchecked_claims: list[str] = field(default_factory=list)
    computed: list[str] = field(default_factory=list)
    # It is `failed` if an answer is no longer true, or if the proof disagrees. The notebook is saved all the same.
    status: Literal["ok", "failed"] = "ok"
    # It is None unless a proof was asked for.
    verdict: Verdict | None = None
    # Those that move an answer or could not be checked, unless they are accepted. It is None without an audit.
    findings: list[Finding] | None = None
    # By the id of each cell, how a message names it.
    _names: dict[str, str] = field(default_factory=dict, repr=False, compare=False)


async def record(
    path: Path,
    destination: Path,
    settings: Settings,
    *,
    data: Sequence[Path] = (),
    allow_errors: bool = False,
    accept: bool = False,
    vary: Vary = lambda notebook: (notebook, []),
    audit: Audit | None = None,
) -> RecordResult:
    earlier = file.read(path)
    notebook, notes = vary(copy_of(earlier))
    defaults = parameters.values_of(earlier)
    new_values = [value for name, value in parameters.values_of(notebook).items() if value != defaults.get(name)]
    original = path.read_bytes()
    file.check_destination(destination)
    setup = origin.setup_for(path, notebook, settings, data)
    notes += origin.notes(path, notebook, setup.project.folder)
    setup = await asyncio.to_thread(to_record, setup, notebook, notes.append)
    notes += sources.refresh(setup.project, settings)
    places = {cell["id"]: index for index, cell in enumerate(earlier["cells"])}
    in_place = destination.resolve() == path.resolve()
    saved_run.prepare(notebook, settings.seed)
    accepted: list[str] = []
    if accept:
        with _notes_in_errors(notes):
            found = await accept_inputs(notebook, setup)
        edits.apply(notebook, found.edits)
        accepted = found.notes
    if not settings.audit or not any(role_of(cell) == "answer" for cell in notebook["cells"]):
        audit = None
    options, ran = RunOptions("record", allow_errors, audit=() if audit else None), copy_of(notebook)
    async with contextlib.AsyncExitStack() as stack:
        with _notes_in_errors(notes), saved_run.keeping_granted(setup, destination, notes) as watched:
            run = await stack.enter_async_context(clean_run(setup, notebook, options))
            watched(run)
            _require_shown(new_values, run)
            _require_success(notebook, run, places)
        pinned = await run_edits.pin(run.setup, notebook, run.modules)
        if in_place and path.read_bytes() != original:
            raise InputError("notebook-changed", f"{path} was saved again while it ran. Record it once more.")
        owner, displaced = (Owner(path), []) if in_place else replaced_outputs.take_over(destination, path)
        saved_run.save(notebook, run, pinned, owner)
    rerecording.keep_unchanged(earlier, notebook, run, in_place=in_place)
    changed = replaced_outputs.changed_cells(earlier, notebook, run)
    if changed and not new_values:
        cells = list_and_count([name_of(index, notebook["cells"][index]) for index in changed], 5)
        notes.append(f"The run gave other outputs than {path} held, in {cells}.")
    if in_place and (changed or "cells" not in ours(earlier)):
        notes += replaced_outputs.Original(path, earlier).keep_if_lost_in(notebook)
    origin.mark(notebook, destination, setup.project.folder)

    def save() -> None:
        _write_like(path, destination, notebook)
        if not in_place:
            owner.sign(replaced_outputs.signature(notebook, path))

    # The run is saved before its audit, and proved after it, so that no proof is stored without the findings.
    save()
    audited = Audited()
    if audit:
        with _unchanged(destination, "audited"):
            audited = await audit(run, ran, notebook, earlier)
    if audited.edits:
        edits.apply(notebook, audited.edits)
        save()
    notes += [*accepted, *displaced, *setup.environment.notes, *run.notes, *pinned.notes, *audited.notes]
    if audited.findings is None:
        notes += findings.reminders(notebook)
    if run.files:
        notes += origin.notes_on_saved(destination, notebook, setup.project.folder)
    verdict = None
    if settings.proof == "always":
        proof = await _prove(destination, settings, data)
        verdict = proof.verdict
        notes.append(proof.reason if verdict == "reproduced" else proof.describe())
    remarks = answer.remarks_in(notebook["cells"])
    # A findings cell that has come or gone has moved the cells below it.
    places = {cell["id"]: index for index, cell in enumerate(notebook["cells"])}
    now = {index: places[ran["cells"][index]["id"]] for index, _ in code_cells(ran)}
    return RecordResult(
        destination,
        len(run.cells),
        pinned.pins,
        list(provenance.inputs(run.files)),
        list(provenance.written(run.files)),
        [now[index] for index, cell in run.cells.items() if cell.status == "error"],
        [renumbered(note, notebook) for note in notes],
        [now[index] for index in changed],
        **vars(table_notes.in_cells(notebook["cells"])),
        **vars(remarks),
        status="failed" if remarks.false_claims or verdict in ("differs", "failed") else "ok",
        verdict=verdict,
        findings=audited.findings,
        _names=names_in(notebook),
    )


async def _prove(path: Path, settings: Settings, data: Sequence[Path]) -> ReplayResult:
    """Replay the saved notebook, and store the verdict in it. It was saved first, so a proof can't cost the run."""
    with _unchanged(path, "proved"):
        notebook = file.read(path)
        try:
            result = await replay(path, settings, ReplayOptions(data))
        except UnavailableError as error:
            return ReplayResult(path, "unverified", reason=f"The proof was not finished. {error.message}")
    edits.apply(notebook, [run_edits.verdict_edit(notebook, result)])
    _write_like(path, path, notebook)
    return result


@contextlib.contextmanager
def _unchanged(path: Path, work: str) -> Iterator[None]:
    """Raise if someone saves the notebook meanwhile, since our next save would undo that."""
    saved = path.read_bytes()
    yield
    if path.read_bytes() != saved:
        raise InputError("notebook-changed", f"{path} was saved again while it was {work}. Record it once more.")


def _write_like(source: Path, destination: Path, notebook: Notebook) -> None:
    """Save the notebook. A new file is no more open than the one that it comes from."""
    try:
        write_atomically(destination.resolve(), file.as_bytes(notebook), mode_of_copy(source))
    except OSError as error:
        raise unsaved(destination, error) from None


@contextlib.contextmanager
def _notes_in_errors(notes: list[str]) -> Iterator[None]:
    """Add the notes to an error's message, since a run that fails has no result to carry them."""
    try:
        yield
    except Error as error:
        raise type(error)(error.code, "\n".join([error.message, *notes])) from None


def _require_shown(values: Sequence[object], run: CleanRun) -> None:
    """Raise if the run failed because the sandbox hides a path that one of these new values names."""
    errors = [] if run.failed_at is None else errors_in(run.cells[run.failed_at].outputs)
    if not errors or not is_refusal(errors[-1]):
        return
    for value in (each for each in values if each and isinstance(each, str)):
        place = run.setup.project.place(value)
        if f"--read {shlex.quote(str(place))} " in errors[-1]["traceback"][-1] and os.path.exists(place):
            fix = f"To let the code read it, add `--data {shlex.quote(str(place))}`."
            raise Error("cell-failed", f"Nothing was recorded: the sandbox hides {value}. {fix}")


def _require_success(notebook: Notebook, run: CleanRun, places: Mapping[str, int]) -> None:
    """Raise if a cell failed. `places` has each cell's index in the user's file, which has no header yet."""
    if run.failed_at is not None:
        failed, cell = run.cells[run.failed_at], notebook["cells"][run.failed_at]
        fix = "Mend the cell, or record the error with --allow-errors" if failed.status == "error" else "Mend the cell"
        if cause := error_causes.certain(notebook, run, run.failed_at):
            fix = f"{cause.text} {cause.cure.removesuffix('.')}"
        text = f"Nothing was recorded: {name_of(places.get(cell['id'], run.failed_at), cell)} failed.\n"
        text += error_text(failed.outputs)
        # The error of an expectation ends with its own cure.
        raise Error("cell-failed", text if role_of(cell) == "expectations" else f"{text}\n{fix}.")
