"""`audit`: watch a clean run, and find out what each finding's other reading moves. Nothing is changed."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path

from modelnb.config import Settings
from modelnb.errors import Error
from modelnb.notebook import edits, file, format1_answers, header
from modelnb.notebook.cells import Notebook, code_cells, copy_of, errors_in, name_of, role_of
from modelnb.notebook.findings import Finding, accepted_ids
from modelnb.proof import origin, run_setup, toolcalls
from modelnb.proof.cell_results import error_text
from modelnb.proof.runner import RunOptions, clean_run
from modelnb.subkernel.setup import Setup

from . import loader_doubts, moves, variants
from .findings import AuditResult
from .trials import Trials
from .watched_run import WatchedRun, seen_in

OnNote = Callable[[str], None]
# Outside a turn, the runs that try other readings may take these seconds, and so many times as long as the first run.
BASE_SECONDS, TIMES_THE_RUN = 300, 20


async def audit(
    path: Path,
    settings: Settings,
    data: Sequence[Path] = (),
    on_note: OnNote = lambda text: None,
    hidden: frozenset[Path] = frozenset(),
) -> AuditResult:
    """Audit a saved notebook. Its code can't see the `hidden` paths."""
    saved = file.read(path)
    names = _names(saved)
    calls = toolcalls.recorded(saved)
    toolcalls.require_stored(calls)
    setup = origin.setup_for(path, saved, settings, data)
    setup = replace(setup, hidden=setup.hidden | hidden)
    notes = origin.notes(path, saved, setup.project.folder)
    setup = await asyncio.to_thread(run_setup.as_recorded, setup, saved, on_note, current_env=False)
    notebook = _to_run(saved, settings.seed)
    async with clean_run(setup, notebook, RunOptions("replay", calls=calls, audit=())) as run:
        first = seen_in(run, notebook)
    if first.failed is not None or not first.is_complete:
        why = "its kernel ended."
        if first.failed is not None:
            why = (
                f"{names.get(first.failed, 'the header')} fails.\n{error_text(errors_in(first.outputs[first.failed]))}"
            )
        lines = [f"{path} can't be audited, since {why}", *notes, "Mend that, and audit it again."]
        raise Error("cell-failed", "\n".join(lines))
    found, more_notes = await _judge(setup, notebook, first, _results_in(notebook), names, _seconds_for(first), on_note)
    return AuditResult(path, found, [*notes, *more_notes], names)


async def check(
    setup: Setup,
    proved: Notebook,
    first: WatchedRun,
    answers: Collection[str],
    seconds: float,
    on_note: OnNote,
) -> tuple[list[Finding], list[str]]:
    """Return the findings of a turn's watched proof, with what they move in these answers, and the notes.

    `proved` has the proof's edits. The runs that try other readings may take `seconds` in all. None is spent on a
    finding that the user has accepted.
    """
    if not first.is_complete:
        return [], ["The audit could not be made, since the proof's kernel did not report."]
    return await _judge(setup, proved, first, answers, _names(proved), seconds, on_note, tries_accepted=False)


async def check_run(setup: Setup, notebook: Notebook, first: WatchedRun) -> tuple[list[Finding], list[str]]:
    """Do as `audit`, with a watched run that has succeeded for the first. Return the findings and the notes."""
    results, names = _results_in(notebook), _names(notebook)
    return await _judge(setup, notebook, first, results, names, _seconds_for(first), lambda text: None)


async def _judge(
    setup: Setup,
    notebook: Notebook,
    first: WatchedRun,
    results: Collection[str],
    names: dict[str, str],
    seconds: float,
    on_note: OnNote,
    *,
    tries_accepted: bool = True,
) -> tuple[list[Finding], list[str]]:
    notes = [f"A check of {names[id]} could not be made ({why})." for id, why in first.failures.items() if id in names]
    accepted = accepted_ids(notebook)
    found = [
        replace(each, accepted=each.id in accepted)
        for each in (*first.findings, *loader_doubts.found_in(notebook, first, results))
        if each.cell in names
    ]
    tried = [each for each in found if tries_accepted or not each.accepted]
    if tried:
        judged, more_notes = await Trials(setup, notebook, first, results, names, seconds, on_note).judge(tried)
        found, notes = [*judged, *(each for each in found if each not in tried)], [*notes, *more_notes]
        looks = {cell["id"] for _, cell in code_cells(notebook) if moves.only_looks(cell)}
        found.sort(key=lambda each: (not each.moves, all(move.cell in looks for move in each.moves), each.checked))
    return found, notes


def _names(notebook: Notebook) -> dict[str, str]:
    return {cell["id"]: name_of(index, cell) for index, cell in code_cells(notebook)}


def _results_in(notebook: Notebook) -> set[str]:
    """Return the ids of the answers, or where there is none, of all cells."""
    roles = {cell["id"]: role_of(cell) for _, cell in code_cells(notebook)}
    answers = {id for id, role in roles.items() if role == "answer"}
    return answers or {id for id, role in roles.items() if role != "header"}


def _seconds_for(first: WatchedRun) -> float:
    return BASE_SECONDS + TIMES_THE_RUN * sum(first.seconds.values())


def _to_run(saved: Notebook, seed: int) -> Notebook:
    """Return a seeded copy, in which the answers of format 1 have fields."""
    notebook = copy_of(saved)
    upgrades = format1_answers.upgrade_edits(notebook)
    edits.apply(notebook, upgrades)
    if upgrades or header.own_cell(notebook) is None:
        edits.apply(notebook, [header.edit_for(notebook, seed)])
    return variants.without_expectations(notebook)
