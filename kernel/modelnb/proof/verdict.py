"""Decides the verdict on a clean run, and gathers its causes."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from modelnb.notebook import answer, masks, table_notes
from modelnb.notebook.cells import Notebook, name_of, role_of
from modelnb.text import list_and_count

from . import causes
from .cell_results import compare_cells, has_baseline
from .evidence import Evidence, describe
from .explain import explain
from .result import MAX_SHOWN_CELLS, CellResult, ReplayResult, Verdict
from .runner import CleanRun

_MAX_NAMED_CELLS = 12


async def decide_verdict(
    notebook: Notebook, run: CleanRun, path: Path | None = None, ran_live: Collection[str] = ()
) -> ReplayResult:
    """Compare `run` with the notebook. `ran_live` has the ids of cells whose outputs a live kernel just gave."""
    cells = compare_cells(notebook, run)
    first = next((cell for cell in cells if cell.status in ("differs", "error")), None)
    evidence = [*causes.changed_inputs(notebook, run), *await _added_inputs(notebook, run)]
    verdict, reason = verdict_and_reason(notebook, cells, inputs_changed=bool(evidence), gaps=run.gaps)
    if first is not None:
        evidence = await explain(notebook, run, cells, evidence, ran_live)
    names = list(dict.fromkeys(item.cause for item in evidence))
    texts = describe(evidence)
    notes = [*_on_unchecked(notebook, cells), *(note for note in run.notes if note not in reason)]
    outputs = [output for cell in run.cells.values() for output in cell.outputs]
    listed: dict[str, Any] = dict(vars(table_notes.in_outputs(outputs)))
    listed |= {"false_claims": answer.false_claims_in(outputs), "unchecked_claims": answer.unchecked_claims_in(outputs)}
    return ReplayResult(path, verdict, names, cells, reason, texts, notes, **listed, _runs=None)


def verdict_and_reason(
    notebook: Notebook, cells: list[CellResult], *, inputs_changed: bool, gaps: Sequence[str] = ()
) -> tuple[Verdict, str]:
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
    checked = [notebook["cells"][cell.index] for cell in cells if cell.status != "unchecked" or cell._partly]
    if not has_baseline(notebook) or not any(cell["source"].strip() and role_of(cell) != "header" for cell in checked):
        if any(cell.detail for cell in cells):
            return "unverified", f"Nothing is left to compare.{_on_masks(notebook)}"
        return "unverified", "The notebook holds nothing to compare with. `modelnb record` stores a run."
    whole = sum(cell.status != "unchecked" for cell in cells)
    reason = f"A clean run gives the same result in {whole} of {len(cells)} code cells"
    if close := sum(cell.status == "close" for cell in cells):
        reason += f", {close} of them within the tolerance"
    reason += "; the others are unchecked." if whole < len(cells) else "."
    if partly := [cell.index + 1 for cell in cells if cell._partly]:
        where = f"cell{'s' if len(partly) > 1 else ''} {list_and_count(partly, _MAX_NAMED_CELLS)}"
        reason += f" In {where}, only a part could be compared, and that part agrees."
    if gaps:
        reason += f" The check is not complete. {' '.join(gaps)}"
    return "reproduced", reason + _on_masks(notebook)


def _on_masks(notebook: Notebook) -> str:
    if declared := masks.declared(notebook).masks:
        return f" The notebook's own masks were applied: {', '.join(map(repr, declared))}."
    return ""


def _on_unchecked(notebook: Notebook, cells: list[CellResult]) -> list[str]:
    """Return a note for each cell that is unchecked although the notebook doesn't ask for that."""
    notes = [
        f"Unchecked in {name_of(cell.index, notebook['cells'][cell.index])}: {' '.join(cell.detail.splitlines())}"
        for cell in cells
        if cell.status == "unchecked" and cell.detail
    ]
    if len(notes) > MAX_SHOWN_CELLS:
        notes[MAX_SHOWN_CELLS:] = [f"Parts of {len(notes) - MAX_SHOWN_CELLS} more cells are unchecked."]
    return notes


async def _added_inputs(notebook: Notebook, run: CleanRun) -> list[Evidence]:
    """Return the new inputs that two runs agree on, since another program's read of a linked file is seen too."""
    added = causes.new_inputs(notebook, run)
    if added and run.repeatable:
        async with run.again(notebook) as again:
            added &= causes.new_inputs(notebook, again)
    return [Evidence("data", f"{path} is read now, and was not when the run was recorded.") for path in sorted(added)]
