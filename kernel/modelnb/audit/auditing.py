"""`audit`: watch a clean run, and run it again under each finding's other reading. Nothing is changed."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path

from modelnb.config import Settings
from modelnb.errors import Error
from modelnb.notebook import answer, edits, file, header, table_notes
from modelnb.notebook.cells import Notebook, code_cells, copy_of, errors_in, name_of, role_of
from modelnb.notebook.findings import Finding, Move, accepted_ids
from modelnb.proof import origin, run_setup, toolcalls
from modelnb.proof.cell_results import error_text
from modelnb.subkernel.setup import Setup

from . import moves
from .findings import AuditResult, id_of
from .watched_run import WatchedRun, watched_run

MAX_READINGS = 12


async def audit(
    path: Path, settings: Settings, data: Sequence[Path] = (), on_note: Callable[[str], None] = lambda text: None
) -> AuditResult:
    saved = file.read(path)
    names = {cell["id"]: name_of(index, cell) for index, cell in code_cells(saved)}
    toolcalls.require_stored(toolcalls.recorded(saved))
    setup = origin.setup_for(path, saved, settings, data)
    notes = origin.notes(path, saved, setup.project.folder)
    setup = await asyncio.to_thread(run_setup.as_recorded, setup, saved, on_note, current_env=False)
    notebook = _to_run(saved, settings.seed)
    first = await watched_run(setup, notebook)
    if first.failed_at is not None or not first.is_complete:
        id = notebook["cells"][first.failed_at]["id"] if first.failed_at is not None else ""
        why = (
            f"{names.get(id, 'the header')} fails.\n{error_text(errors_in(first.outputs[id]))}"
            if id
            else "its kernel ended."
        )
        raise Error("cell-failed", f"{path} can't be audited, since {why}\nMend that, and audit it again.")
    found, more_notes = await _judge(setup, notebook, first, names, on_note)
    return AuditResult(path, found, [*notes, *more_notes], names)


async def check(
    setup: Setup,
    proved: Notebook,
    first: WatchedRun,
    answers: Collection[str],
    seconds: float,
    on_note: Callable[[str], None],
) -> tuple[list[Finding], list[str]]:
    """Return the findings of a turn's watched proof, with what they move in these answers, and the notes.

    `proved` has the proof's edits. The runs that try other readings may take `seconds` in all.
    """
    names = {cell["id"]: name_of(index, cell) for index, cell in code_cells(proved)}
    if not first.is_complete:
        return [], ["The audit could not be made, since the proof's kernel did not report."]
    found, notes = await _judge(setup, _to_run(proved, setup.settings.seed), first, names, on_note)
    return [replace(each, moves=[move for move in each.moves if move.cell in answers]) for each in found], notes


async def _judge(
    setup: Setup, notebook: Notebook, first: WatchedRun, names: dict[str, str], on_note: Callable[[str], None]
) -> tuple[list[Finding], list[str]]:
    notes = [f"A check of {names[id]} could not be made ({why})." for id, why in first.failures.items()]
    trials, accepted = _Trials(setup, notebook, first, names, on_note), accepted_ids(notebook)
    found = [
        replace(each, accepted=each.id in accepted) for each in (*await trials.findings(), *_doubts(notebook, first))
    ]
    found.sort(key=lambda each: (not each.moves, each.checked))
    return found, [*notes, *trials.notes]


def _to_run(saved: Notebook, seed: int) -> Notebook:
    """Return a seeded copy, whose answers don't mark their words for a change of the data alone."""
    notebook = copy_of(saved)
    if header.own_cell(notebook) is None:
        edits.apply(notebook, [header.edit_for(notebook, seed)])
    for _, cell in code_cells(notebook):
        if role_of(cell) == "answer" and answer.options_in(cell["source"]) is not None:
            cell["source"] = answer.with_options(cell["source"], written_for={})
    return notebook


def _doubts(notebook: Notebook, run: WatchedRun) -> list[Finding]:
    """Return what the loaders had to guess about the columns that the answers use."""
    used = table_notes.in_outputs([output for outputs in run.outputs.values() for output in outputs]).doubts
    loaders = [cell["id"] for _, cell in code_cells(notebook) if role_of(cell) == "loader"]
    of_loader = {line: id for id in loaders for line in table_notes.in_outputs(run.outputs.get(id, [])).doubts}
    return [Finding(id_of(line), "loader-doubt", of_loader[line], line) for line in used if line in of_loader]


class _Trials:
    """The runs that try other readings."""

    def __init__(
        self, setup: Setup, notebook: Notebook, first: WatchedRun, names: dict[str, str], on_note: Callable[[str], None]
    ) -> None:
        self.notes: list[str] = []
        self._setup = setup
        self._notebook = notebook
        self._first = first
        self._names = names
        self._on_note = on_note
        self._unsteady: set[tuple[str, str]] | None = None

    async def findings(self) -> list[Finding]:
        """Return the first run's findings, each with what its other reading moves."""
        found = self._first.findings
        open_ones = [each for each in found if each.reading]
        # Most findings move nothing, and one run shows that for all.
        if len(open_ones) > 2 and await self._moves(open_ones) == []:
            return [replace(each, checked=bool(each.reading)) for each in found]
        if len(open_ones) > MAX_READINGS:
            self.notes.append(f"Only the first {MAX_READINGS} of {len(open_ones)} other readings were tried.")
        results = {}
        for each in open_ones[:MAX_READINGS]:
            moved = await self._moves([each])
            if isinstance(moved, str):
                self.notes.append(
                    f"The other reading of a finding in {self._names[each.cell]} was not checked: {moved}."
                )
            else:
                results[each._key] = replace(each, moves=moved, checked=True)
        return [results.get(each._key, each) for each in found]

    async def _moves(self, findings: Sequence[Finding]) -> list[Move] | str:
        """Return what these readings move together, or why that can't be told."""
        self._on_note(f"Trying another reading of {self._names[findings[0].cell]}.")
        run = await watched_run(self._setup, self._notebook, [each._key for each in findings])
        for id, outputs in run.outputs.items():
            if errors_in(outputs) and not errors_in(self._first.outputs.get(id, [])):
                return f"{self._names.get(id, 'the header')} then fails with {errors_in(outputs)[-1]['ename'][:80]}"
        if not run.is_complete:
            return "the kernel then ends"
        moved = moves.between(self._notebook, self._first.outputs, run.outputs)
        unsteady = await self._unsteady_results() if moved else set()
        steady = [each for each in moved if (each.cell, each.expression) not in unsteady]
        return "only results that differ in every run have changed" if moved and not steady else steady

    async def _unsteady_results(self) -> set[tuple[str, str]]:
        """Return the results that differ without any other reading, as a time does."""
        if self._unsteady is None:
            again = await watched_run(self._setup, self._notebook)
            moved = moves.between(self._notebook, self._first.outputs, again.outputs)
            self._unsteady = {(each.cell, each.expression) for each in moved}
        return self._unsteady
