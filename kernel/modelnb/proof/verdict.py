"""Decides the verdict on a clean run, and gathers its causes."""

from collections.abc import Collection
from pathlib import Path

from modelnb.notebook.cells import Notebook, name_of, role_of

from . import causes
from .causes import Evidence
from .cell_results import compare_cells, has_baseline
from .result import CellResult, ReplayResult, Verdict
from .runner import CleanRun

MAX_EVIDENCE = 12


async def decide_verdict(
    notebook: Notebook, run: CleanRun, path: Path | None = None, ran_live: Collection[str] = ()
) -> ReplayResult:
    """Compare `run` with the notebook. `ran_live` has the ids of cells whose outputs a live kernel just gave."""
    cells = compare_cells(notebook, run)
    first = next((cell for cell in cells if cell.status in ("differs", "error")), None)
    evidence = [*causes.changed_inputs(notebook, run), *await _added_inputs(notebook, run)]
    verdict, reason = verdict_and_reason(notebook, cells, inputs_changed=bool(evidence))
    if first is not None:
        evidence += causes.changes_before(notebook, run, first.index)
        evidence = evidence or await _by_second_run(notebook, run, first.index, first.id in ran_live)
    names = list(dict.fromkeys(item.cause for item in evidence))
    texts = [item.text for item in evidence]
    if len(texts) > MAX_EVIDENCE:
        texts[MAX_EVIDENCE:] = [f"And {len(texts) - MAX_EVIDENCE} more."]
    return ReplayResult(path, verdict, names, cells, reason, texts, run.notes)


def verdict_and_reason(notebook: Notebook, cells: list[CellResult], *, inputs_changed: bool) -> tuple[Verdict, str]:
    def first(*statuses: str) -> str | None:
        index = next((cell.index for cell in cells if cell.status in statuses), None)
        return None if index is None else name_of(index, notebook["cells"][index])

    if failed := first("error"):
        if (earlier := first("differs", "error")) != failed:
            return "failed", f"A clean run fails at {failed}. It first differs at {earlier}."
        return "failed", f"A clean run fails at {failed}."
    if differs := first("differs"):
        return "differs", f"A clean run first differs at {differs}."
    if inputs_changed:
        return "differs", "The outputs are the same, but the data is not."
    compared = [notebook["cells"][cell.index] for cell in cells if cell.status != "unchecked"]
    if not has_baseline(notebook) or not any(cell["source"].strip() and role_of(cell) != "header" for cell in compared):
        return "unverified", "The notebook holds nothing to compare with. `modelnb record` stores a run."
    reason = f"A clean run gives the same result in {len(compared)} of {len(cells)} code cells"
    if close := sum(cell.status == "close" for cell in cells):
        reason += f", {close} of them within the tolerance"
    return "reproduced", reason + ("; the others are unchecked." if len(compared) < len(cells) else ".")


async def _added_inputs(notebook: Notebook, run: CleanRun) -> list[Evidence]:
    """Return the new inputs that two runs agree on, since another program's read of a linked file is seen too."""
    added = causes.new_inputs(notebook, run)
    if added and run.repeatable:
        async with run.again(notebook) as again:
            added &= causes.new_inputs(notebook, again)
    return [Evidence("data", f"{path} is read now, and was not when the run was recorded.") for path in sorted(added)]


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
