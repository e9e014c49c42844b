"""From a clean run to a verdict with its causes."""

from collections.abc import Collection, Iterable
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
    """`ran_live` has the ids of the cells whose stored outputs a live kernel has just given."""
    cells = compare_cells(notebook, run)
    first = next((cell for cell in cells if cell.status in ("differs", "error")), None)
    evidence = [*causes.changed_inputs(notebook, run), *await _added_inputs(notebook, run)]
    verdict, reason = _verdict(notebook, cells, inputs_changed=bool(evidence))
    if first is not None:
        evidence += causes.changes_before(notebook, run, first.index)
        evidence = evidence or await _by_second_run(notebook, run, first.index, first.id in ran_live)
    names = list(dict.fromkeys(item.cause for item in evidence))
    texts = [item.text for item in evidence]
    texts[MAX_EVIDENCE:] = [f"And {len(texts) - MAX_EVIDENCE} more."] * (len(texts) > MAX_EVIDENCE)
    return ReplayResult(path, verdict, names, cells, reason, texts, run.notes)


def _verdict(notebook: Notebook, cells: list[CellResult], *, inputs_changed: bool) -> tuple[Verdict, str]:
    def first(*statuses: str) -> str | None:
        index = next((cell.index for cell in cells if cell.status in statuses), None)
        return None if index is None else name_of(index, notebook["cells"][index])

    if failed := first("error"):
        earlier = first("differs", "error")
        return "failed", f"A clean run fails at {failed}." + f" It first differs at {earlier}." * (earlier != failed)
    if differs := first("differs"):
        return "differs", f"A clean run first differs at {differs}."
    if inputs_changed:
        return "differs", "The outputs are the same, but the data is not."
    compared = [notebook["cells"][cell.index] for cell in cells if cell.status != "unchecked"]
    if not has_baseline(notebook) or not any(cell["source"].strip() and role_of(cell) != "header" for cell in compared):
        return "unverified", "The notebook holds nothing to compare with. `modelnb record` stores a run."
    close = sum(cell.status == "close" for cell in cells)
    return "reproduced", (
        f"A clean run gives the same result in {len(compared)} of {len(cells)} code cells"
        + f", {close} of them within the tolerance" * bool(close)
        + ("; the others are unchecked." if len(compared) < len(cells) else ".")
    )


async def _added_inputs(notebook: Notebook, run: CleanRun) -> list[Evidence]:
    """Another program's reading of a linked file looks like the notebook's, so a second run must agree."""
    added = causes.new_inputs(notebook, run)
    if added and run.repeatable:
        async with run.again(notebook) as again:
            added &= causes.new_inputs(notebook, again)
    return [Evidence("data", f"{path} is read now, and was not when the run was recorded.") for path in sorted(added)]


async def _by_second_run(notebook: Notebook, run: CleanRun, first: int, ran_live: bool) -> list[Evidence]:
    """The first kind of evidence that there is, strongest first."""
    kinds: list[Iterable[Evidence]] = []
    later: list[Evidence] = []
    if run.repeatable:
        async with run.again(notebook) as again:
            unsteady = causes.unsteady(notebook, run, again)
        if unsteady and unsteady[0] <= first:
            return [unsteady[1]]
        # A later cell can't explain this one, but is a cause of its own.
        later = [unsteady[1]] if unsteady else []
        live = [Evidence("hidden-state", "Two clean runs agree with each other, but not with the live kernel.")]
        kinds += [live] if ran_live else []
    kinds.append(causes.in_the_error(run, first))
    if run.repeatable:
        kinds += [causes.out_of_order(notebook, first), causes.other_surroundings(notebook, run)]
    unknown = Evidence("unknown", "Nothing that was recorded explains it.")
    return next(filter(None, map(list, kinds)), [unknown]) + later
