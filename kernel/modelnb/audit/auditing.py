"""`audit`: watch a clean run, and find out what each finding's other reading moves. Nothing is changed."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path

from modelnb.config import Settings
from modelnb.errors import Error
from modelnb.notebook import edits, file, format1_answers, header
from modelnb.notebook.cells import Notebook, code_cells, copy_of, errors_in, names_in, role_of
from modelnb.notebook.findings import Finding, accepted_ids
from modelnb.proof import origin, run_setup, toolcalls
from modelnb.proof.cell_results import error_text
from modelnb.proof.runner import RunOptions, clean_run
from modelnb.subkernel.setup import Setup

from . import loader_doubts, moves, unwatched, variants
from .findings import AuditResult
from .trials import Trials
from .watched_run import WatchedRun, seen_in

OnNote = Callable[[str], None]
# The runs that try other readings may take these seconds, and so many times as long as the first run.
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
    names = names_in(saved)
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
    found, more_notes = await check_run(setup, notebook, first, names, on_note)
    return AuditResult(path, found, [*notes, *more_notes], names)


async def check_run(
    setup: Setup, notebook: Notebook, first: WatchedRun, names: dict[str, str], on_note: OnNote = lambda text: None
) -> tuple[list[Finding], list[str]]:
    """Return all findings of a watched run that has succeeded, with what they move, and the notes."""
    results = _results_in(notebook)
    found, notes = found_in(notebook, first, results, names)
    if not found:
        return [], notes
    seconds = BASE_SECONDS + TIMES_THE_RUN * sum(first.seconds.values())
    found, more_notes = await Trials(setup, notebook, first, results, names, seconds, on_note).judge(found)
    return in_order(notebook, found), [*notes, *more_notes]


def found_in(
    notebook: Notebook, first: WatchedRun, results: Collection[str], names: dict[str, str]
) -> tuple[list[Finding], list[str]]:
    """Return what was seen in the cells that have a name, before any reading is tried, and notes on failed checks."""
    notes = [f"A check of {names[id]} could not be made ({why})." for id, why in first.failures.items() if id in names]
    notes += unwatched.notes(notebook, first, results, names)
    accepted = accepted_ids(notebook)
    seen = (*first.findings, *loader_doubts.found_in(notebook, first, results))
    return [replace(each, accepted=each.id in accepted) for each in seen if each.cell in names], notes


def in_order(notebook: Notebook, found: Sequence[Finding]) -> list[Finding]:
    """Put first those that move a result, then those that move a mere look at a table, then the unchecked ones."""
    looks = {cell["id"] for _, cell in code_cells(notebook) if moves.only_looks(cell)}
    return sorted(found, key=lambda each: (not each.moves, all(it.cell in looks for it in each.moves), each.checked))


def _results_in(notebook: Notebook) -> set[str]:
    """Return the ids of the answers, or where there is none, of all cells."""
    roles = {cell["id"]: role_of(cell) for _, cell in code_cells(notebook)}
    answers = {id for id, role in roles.items() if role == "answer"}
    return answers or {id for id, role in roles.items() if role != "header"}


def _to_run(saved: Notebook, seed: int) -> Notebook:
    """Return a seeded copy, in which the answers of format 1 have fields."""
    notebook = copy_of(saved)
    upgrades = format1_answers.upgrade_edits(notebook)
    edits.apply(notebook, upgrades)
    if upgrades or header.own_cell(notebook) is None:
        edits.apply(notebook, [header.edit_for(notebook, seed)])
    return variants.without_expectations(notebook)
