"""Chooses the causes of a difference, by the strongest kind of evidence that there is.

What the error or the record shows comes first. Failing that, further clean runs each test one explanation.
"""

from collections.abc import Collection
from dataclasses import replace

from modelnb.notebook import edits, header
from modelnb.notebook.cells import Notebook, copy_of, name_of

from . import causes, error_causes, locales
from .cell_results import compare_cells
from .evidence import Evidence
from .result import CellResult
from .runner import CleanRun


async def explain(
    notebook: Notebook, run: CleanRun, cells: list[CellResult], inputs: list[Evidence], ran_live: Collection[str]
) -> list[Evidence]:
    """Return why `cells` are not all the same. `inputs` is the evidence of changed data."""
    first = next(cell for cell in cells if cell.status in ("differs", "error"))
    found = [*inputs, *causes.changes_before(notebook, run, first.index)]
    if first.status == "error" and (in_error := error_causes.certain(notebook, run, first.index)):
        return [*found, in_error]
    has_changed = bool(found)
    found = found or await _without_a_change(notebook, run, first.index, first.id in ran_live)
    # An earlier difference, such as another repr, need not be why the run fails.
    if run.failed_at is not None and run.failed_at != first.index:
        later = error_causes.certain(notebook, run, run.failed_at)
        if later := later or (None if has_changed else error_causes.likely(notebook, run, run.failed_at)):
            found.append(later)
    return found


async def _without_a_change(notebook: Notebook, run: CleanRun, first: int, ran_live: bool) -> list[Evidence]:
    in_error = error_causes.likely(notebook, run, first)
    if in_error and not (ran_live and run.repeatable):
        return [in_error]
    if not run.repeatable:
        text = "Nothing that was recorded explains it. A second run would meet a limit or repeat an effect."
        return [*locales.changes(notebook), *causes.other_setup(notebook, run)] or [Evidence("unknown", text)]
    async with run.again(notebook) as again:
        disagreement = causes.first_disagreement(notebook, run, again)
    if disagreement and disagreement[0] <= first:
        return [disagreement[1]]
    found = await _by_locale(notebook, run, first) or await _by_seed(notebook, run, first, ran_live)
    if ran_live and not found:
        found = [Evidence("hidden-state", "Two clean runs agree with each other, but not with the live kernel.")]
    if not found and error_causes.may_be_hidden_state(notebook, run, first):
        found = [*causes.out_of_order(notebook, first), *causes.other_setup(notebook, run)]
    found = found or list(causes.other_setup(notebook, run))
    # A later cell can't explain this one, but is a cause of its own.
    later = [disagreement[1]] if disagreement else []
    return (found or [Evidence("unknown", "Nothing that was recorded explains it.")]) + later


async def _by_locale(notebook: Notebook, run: CleanRun, first: int) -> list[Evidence]:
    """Return the changes of time zone and locale, if the cell gives its stored result once they are undone."""
    if not (changes := locales.changes(notebook)):
        return []
    environment = run.setup.environment
    as_then = replace(environment, variables=environment.variables | locales.recorded_variables(notebook))
    async with replace(run, setup=replace(run.setup, environment=as_then)).again(notebook) as again:
        status = next(cell.status for cell in compare_cells(notebook, again) if cell.index == first)
    return [] if status in ("differs", "error", "not-run") else changes


async def _by_seed(notebook: Notebook, run: CleanRun, first: int, ran_live: bool) -> list[Evidence]:
    """Return evidence if the cell ran before the header did, and its result depends on the seed."""
    top, found, cell = header.own_cell(notebook), header.find(notebook), notebook["cells"][first]
    if top is None or found is None or found.seed is None or not (cell["execution_count"] or ran_live):
        return []
    if top["execution_count"] is not None and top["execution_count"] <= (cell["execution_count"] or 1):
        return []
    reseeded = copy_of(notebook)
    source = header.with_block(top["source"], replace(found, seed=found.seed ^ 1))
    edits.apply(reseeded, [edits.Replace(top["id"], top["source"], source)])
    edits.apply(reseeded, [header.edit_for(reseeded, 0)])
    async with run.again(reseeded) as again:
        if first not in causes.disagreements(notebook, run, again):
            return []
    text = f"The result of {name_of(first, cell)} depends on the seed, and it ran before the header had set one."
    cure = "Restart the kernel and run all cells, or run `modelnb record`. The numbers then stay the same."
    return [Evidence("nondeterminism", text, cure)]
