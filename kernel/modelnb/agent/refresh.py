"""Before one more turn, a notebook is run again. If that changes its results, nothing stale may stand unmarked."""

from modelnb.notebook import answer
from modelnb.notebook.cells import code_cells, name_of, new_cell, ours, role_of
from modelnb.proof.compare import compare
from modelnb.proof.saved_run import answers_edit

from . import grounding
from .events import Notice
from .workbench import Workbench


async def refresh(bench: Workbench) -> None:
    stored = {cell["id"]: cell["outputs"] for _, cell in code_cells(bench.notebook) if cell["outputs"]}
    evidence = grounding.evidence_in(bench.notebook)
    await bench.catch_up()
    changed = [
        name_of(index, cell)
        for index, cell in code_cells(bench.notebook)
        if cell["id"] in stored and compare(stored[cell["id"]], cell["outputs"]).status == "differs"
    ]
    if changed:
        bench.emit(
            Notice(f"The notebook now gives other outputs than it held, first at {changed[0]}. They are updated.")
        )
        _update_answers(bench, evidence)


def _update_answers(bench: Workbench, old_evidence: list[str]) -> None:
    evidence = grounding.evidence_in(bench.notebook)
    for cell in [cell for _, cell in code_cells(bench.notebook) if role_of(cell) == "answer"]:
        turn, wording = ours(cell).get("turn", 0), answer.wording_in(cell["source"])
        flagged = grounding.unsupported(wording, old_evidence)
        if stale := [number for number in grounding.unsupported(wording, evidence) if number not in flagged]:
            text = f"**Out of date.** This was typed into the answer above, and no longer holds: {', '.join(stale)}."
            bench.add_after(cell, new_cell("plan", turn, text))
    bench.edit(answers_edit(bench.notebook))
