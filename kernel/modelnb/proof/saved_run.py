"""A whole clean run, written into its notebook: for `record`, the engine and sweeps."""

from modelnb.notebook import answer, edits, header
from modelnb.notebook.cells import Notebook, code_cells, name_of, ours, role_of
from modelnb.notebook.edits import Edit, SetMetadata, SetOutputs

from . import provenance, toolcalls
from .result import ReplayResult
from .run_edits import Pinned, keep_data, keep_written, notice_removals, output_edits, pin_edits, run_edit, verdict_edit
from .runner import CleanRun


def make_ready(notebook: Notebook, seed: int) -> None:
    """Give it a header, and take out our remarks about an earlier run."""
    edits.apply(notebook, notice_removals(notebook))
    edits.apply(notebook, [header.edit_for(notebook, seed)])


def keep_run(notebook: Notebook, run: CleanRun, pinned: Pinned | None) -> None:
    """Call this while the run's view lasts. Without `pinned`, the pins stay as they are."""
    before = {each.sha256 for each in provenance.recorded(notebook) if each.access == "written"}
    write_in(notebook, run, pinned)
    keep_data(run)
    keep_written(run, ours_before=before)


def write_in(notebook: Notebook, run: CleanRun, pinned: Pinned | None) -> None:
    pins = pin_edits(notebook, pinned) if pinned else []
    edits.apply(notebook, [*output_edits(notebook, run), *pins, *_not_reached(notebook, run)])
    edits.apply(notebook, [*_record_edits(notebook, run), answers_edit(notebook)])
    # Widget state belongs to the outputs that were replaced.
    notebook["metadata"].pop("widgets", None)


def _not_reached(notebook: Notebook, run: CleanRun) -> list[Edit]:
    below = [] if run.failed_at is None else notebook["cells"][run.failed_at + 1 :]
    return [SetOutputs(cell["id"], cell["source"], [], None) for cell in below]


def _record_edits(notebook: Notebook, run: CleanRun) -> list[Edit]:
    outputs = {index: cell.outputs for index, cell in run.cells.items()}
    claim = ReplayResult(None, "unverified", reason="Recorded from one clean run, and not yet replayed.")
    if run.failed_at is not None:
        failed = name_of(run.failed_at, notebook["cells"][run.failed_at])
        claim = ReplayResult(None, "failed", reason=f"A clean run fails at {failed}.")
    described = run_edit(notebook, run.setup, outputs, run.files)
    return [described, toolcalls.edit_for(run.dispatcher.entries), verdict_edit(notebook, claim)]


def answers_edit(notebook: Notebook) -> Edit:
    answers = (cell for _, cell in code_cells(notebook) if role_of(cell) == "answer")
    texts = {ours(cell).get("turn"): answer.text_in(cell["outputs"]) for cell in answers}
    turns = ours(notebook).get("turns", [])
    updated = [turn | {"answer": texts.get(turn["turn"], turn.get("answer"))} for turn in turns]
    return SetMetadata({"turns": updated or None})
