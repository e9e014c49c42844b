"""Chooses the causes of a difference, by the strongest kind of evidence that there is."""

from collections.abc import Collection

from modelnb.notebook.cells import Notebook

from . import causes
from .causes import Evidence
from .result import CellResult
from .runner import CleanRun


async def explain(
    notebook: Notebook, run: CleanRun, cells: list[CellResult], inputs: list[Evidence], ran_live: Collection[str]
) -> list[Evidence]:
    """Return why `cells` are not all the same. `inputs` is the evidence of changed data."""
    first = next(cell for cell in cells if cell.status in ("differs", "error"))
    changes = [*inputs, *causes.changes_before(notebook, run, first.index)]
    return changes or await _by_second_run(notebook, run, first.index, first.id in ran_live)


async def _by_second_run(notebook: Notebook, run: CleanRun, first: int, ran_live: bool) -> list[Evidence]:
    """Explain a difference that no recorded change explains, by the strongest kind of evidence that there is."""
    unknown = [Evidence("unknown", "Nothing that was recorded explains it.")]
    in_error = list(causes.in_the_error(run, first))
    if not run.repeatable:
        return in_error or unknown
    async with run.again(notebook) as again:
        disagreement = causes.first_disagreement(notebook, run, again)
    if disagreement and disagreement[0] <= first:
        return [disagreement[1]]
    if ran_live:
        found = [Evidence("hidden-state", "Two clean runs agree with each other, but not with the live kernel.")]
    else:
        found = in_error or list(causes.out_of_order(notebook, first)) or list(causes.other_setup(notebook, run))
    # A later cell can't explain this one, but is a cause of its own.
    return (found or unknown) + ([disagreement[1]] if disagreement else [])
