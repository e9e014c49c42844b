"""The audit of answers in a run that is made anyway, by a turn, `record` or Verify, and the cells that show it."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from modelnb.notebook import answer, edits, findings
from modelnb.notebook.cells import Notebook, code_cells, copy_of, names_in, ours, role_of
from modelnb.notebook.edits import Edit
from modelnb.notebook.findings import Audited, Finding
from modelnb.proof.runner import CleanRun
from modelnb.text import clip

from . import auditing, loader_doubts
from .auditing import OnNote
from .reach import Reach
from .trials import Trials
from .watched_run import seen_in

# The runs that try other readings may take these seconds, and so many times as long as the cells that have just run.
BASE_SECONDS, TIMES_THE_CELLS = 20, 3
# By the ids of an answer and of a finding that stands beside it, the author's reason, which may be empty.
Reasons = Mapping[tuple[str, str], str]


async def audit_all(
    run: CleanRun, ran: Notebook, notebook: Notebook, earlier: Notebook, on_note: OnNote = lambda text: None
) -> Audited:
    """Audit each answer that the run has given, as `check` does. `earlier` is the notebook before that run."""
    cells = (cell for _, cell in code_cells(notebook) if role_of(cell) == "answer")
    answers = [cell["id"] for cell in cells if answer.text_in(cell["outputs"]) is not None]
    if not answers:
        return Audited()
    found, notes = await check(run, ran, notebook, answers, on_note)
    if found is None:
        return Audited(notes=notes)
    reasons = reasons_in(earlier)
    found = [with_reason(each, reasons) for each in found]
    return Audited(found, edits_for(notebook, answers, found, reasons), notes)


async def check(
    run: CleanRun, ran: Notebook, notebook: Notebook, answers: Collection[str], on_note: OnNote
) -> tuple[list[Finding] | None, list[str]]:
    """Return the findings that move one of these answers or could not be checked, unless accepted, and the notes.

    The run's indexes refer to `ran`, and `notebook` has its record. The findings are None if it gave no report.
    """
    first, names = seen_in(run, ran), names_in(notebook)
    if not first.is_complete:
        return None, ["The audit could not be made, since the run's kernel did not report."]
    found, notes = auditing.found_in(notebook, first, answers, names)
    found = [each for each in found if not each.accepted]
    if not found:
        return [], notes
    try:
        reach = Reach(notebook, first, answers)
        found = [replace(each, _out_of_reach=tuple({*answers} - {*reach.results_of([each])})) for each in found]
        found, more = await Trials(run.setup, notebook, first, answers, names, _seconds_for(run), on_note).judge(found)
    # Whatever stops the readings must cost neither the run nor what was seen in it.
    except Exception as error:
        more = [f"The other readings of the findings could not be tried ({clip(repr(error), 200)})."]
    return list(filter(_must_be_seen, auditing.in_order(notebook, found))), [*notes, *more]


def reasons_in(notebook: Notebook) -> Reasons:
    reasons: dict[tuple[str, str], str] = {}
    for cell in findings.cells_of(notebook):
        if answered := findings.answer_of(notebook, cell):
            moving = (each for each in ours(cell).get("findings", ()) if each.get("moves_answer"))
            reasons |= {(answered["id"], each["id"]): each.get("intended", "") for each in moving}
    return reasons


def with_reason(finding: Finding, reasons: Reasons) -> Finding:
    """Give a finding that has no reason its earlier one, if all answers that it moves have the same."""
    earlier = {reasons.get((move.cell, finding.id), "") for move in finding.moves}
    if finding.intended or len(earlier) != 1:
        return finding
    return replace(finding, intended=earlier.pop())


def edits_for(notebook: Notebook, answers: Sequence[str], found: Sequence[Finding], reasons: Reasons) -> list[Edit]:
    """Return the edits that show beside each of these answers the findings that concern it, and no others."""
    notebook, made = copy_of(notebook), list[Edit]()
    present = {cell["id"] for cell in notebook["cells"]}
    for id in (each for each in answers if each in present):
        near = [each for each in found if id not in each._out_of_reach]
        near = [replace(each, moves=[move for move in each.moves if move.cell == id]) for each in near]
        made += (new := findings.edits_for(notebook, id, [with_reason(each, reasons) for each in near]))
        edits.apply(notebook, new)
    return made


def _seconds_for(run: CleanRun) -> float:
    if run.setup.settings.proof == "always":
        return math.inf
    anew = list(run.cells.values())[run.reused :]
    return BASE_SECONDS + TIMES_THE_CELLS * sum(cell.seconds for cell in anew)


def _must_be_seen(finding: Finding) -> bool:
    # The answer's own cell shows the loader's doubts.
    return bool(finding.moves) or not (finding.checked or finding.kind == loader_doubts.KIND)
