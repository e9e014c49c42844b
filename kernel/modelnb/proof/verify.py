"""From a clean run to a verdict with its causes."""

from collections.abc import Collection
from pathlib import Path

from modelnb.notebook.cells import Notebook, name_of, role_of

from . import causes
from .causes import Evidence
from .judge import has_baseline, judge_cells
from .report import CellResult, ReplayResult, Verdict
from .runner import CleanRun, Purpose, clean_run


async def verify(
    notebook: Notebook, run: CleanRun, purpose: Purpose, path: Path | None = None, ran_live: Collection[str] = ()
) -> ReplayResult:
    """`ran_live` has the ids of the cells whose stored outputs a live kernel has just given."""
    cells = judge_cells(notebook, run)
    wrong = [cell for cell in cells if cell.status in ("differs", "error")]
    evidence = list(causes.changed_inputs(notebook, run))
    verdict, reason = _verdict(notebook, cells, inputs_changed=bool(evidence))
    if wrong:
        evidence += causes.changes_before(notebook, run, wrong[0].index)
        evidence = evidence or await _by_second_run(notebook, run, purpose, wrong[0].index, wrong[0].id in ran_live)
    names = list(dict.fromkeys(item.cause for item in evidence))
    return ReplayResult(path, verdict, names, cells, reason, [item.text for item in evidence], run.notes)


def _verdict(notebook: Notebook, cells: list[CellResult], *, inputs_changed: bool) -> tuple[Verdict, str]:
    def first(*statuses: str) -> str | None:
        index = next((cell.index for cell in cells if cell.status in statuses), None)
        return None if index is None else name_of(index, notebook["cells"][index])

    if failed := first("error"):
        return "failed", f"A clean run fails at {failed}."
    if differs := first("differs"):
        return "differs", f"A clean run first differs at {differs}."
    if inputs_changed:
        return "differs", "The outputs are the same, but the data is not."
    compared = [notebook["cells"][cell.index] for cell in cells if cell.status != "unchecked"]
    if not has_baseline(notebook) or not any(cell["source"].strip() and role_of(cell) != "header" for cell in compared):
        return "unverified", "The notebook holds nothing to compare with. `modelnb record` stores a run."
    return "reproduced", f"A clean run gives the same result in {len(compared)} of {len(cells)} code cells."


async def _by_second_run(
    notebook: Notebook, run: CleanRun, purpose: Purpose, first: int, ran_live: bool
) -> list[Evidence]:
    unknown = [Evidence("unknown", "Nothing that was recorded has changed.")]
    # A second run would hit the same limit again, or could repeat a write over the network.
    if run.workspace.grants.network or any(cell.status == "stopped" for cell in run.cells.values()):
        return unknown
    async with clean_run(run.setup, notebook, purpose) as again:
        found = list(causes.unsteady(notebook, run, again))
    if not found and ran_live:
        return [Evidence("hidden-state", "Two clean runs agree with each other, but not with the live kernel.")]
    return found or list(causes.out_of_order(notebook, first)) or list(causes.other_platform(notebook, run)) or unknown
