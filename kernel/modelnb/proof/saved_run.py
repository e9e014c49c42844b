"""A whole clean run, written into its notebook: for `record`, the engine and sweeps."""

import itertools
from collections.abc import Collection
from pathlib import Path, PurePath

from modelnb.files import copy_beneath, open_beneath
from modelnb.notebook import answer, edits, header
from modelnb.notebook.cells import Notebook, code_cells, name_of, ours, role_of
from modelnb.notebook.edits import Edit, SetMetadata, SetOutputs
from modelnb.sandbox import OUTPUTS

from . import provenance, toolcalls
from .result import ReplayResult
from .run_edits import Pinned, notice_removals, output_edits, pin_edits, run_edit, verdict_edit
from .runner import CleanRun


def prepare(notebook: Notebook, seed: int) -> None:
    """Give it a header, and take out our remarks about an earlier run."""
    edits.apply(notebook, notice_removals(notebook))
    edits.apply(notebook, [header.edit_for(notebook, seed)])


def save(notebook: Notebook, run: CleanRun, pinned: Pinned | None) -> None:
    """Call this while the run's view lasts. Without `pinned`, the pins stay as they are."""
    before = {each.sha256 for each in provenance.recorded(notebook) if each.access == "written"}
    write_outputs(notebook, run, pinned)
    store_files(run)
    copy_written(run, ours_before=before)


def write_outputs(notebook: Notebook, run: CleanRun, pinned: Pinned | None) -> None:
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


def store_files(run: CleanRun) -> None:
    if left := provenance.keep_in_store(run.files, run.workspace):
        names = ", ".join(left[:5]) + ", …" * (len(left) > 5)
        run.notes.append(f"Only the hash is kept of {names}, so `--recorded-data` can't bring it back.")


def copy_written(
    run: CleanRun, folder: Path | None = None, *, only_outputs: bool = False, ours_before: Collection[str] = ()
) -> None:
    """Everything goes under outputs/. A file from elsewhere replaces only a copy whose hash is `ours_before`."""
    folder = folder or run.setup.project.folder
    written = [each for each in run.files if each.access == "written"]
    taken = {PurePath(each.path) for each in written}
    for record in written:
        target = PurePath(record.path)
        if target.parts[0] != OUTPUTS:
            if only_outputs:
                continue
            usual = provenance.kept_at(record)
            names = (
                usual.with_stem(f"{usual.stem}-{number}") if number > 1 else usual for number in itertools.count(1)
            )
            replaceable = {None, record.sha256, *ours_before}
            target = next(name for name in names if name not in taken and _hash_at(folder, name) in replaceable)
            taken.add(target)
            run.notes += [f"{record.path} is kept as {target}, since {usual} is another file."] * (target != usual)
        try:
            with provenance.open_written(record, run.workspace) as content:
                copy_beneath(content, folder, target)
        except OSError as error:
            run.notes.append(f"Could not keep {record.path} as {target}: {error.strerror}.")


def _hash_at(folder: Path, name: PurePath) -> str | None:
    try:
        with open_beneath(folder, name) as file:
            return provenance.fingerprint(file)[1]
    except OSError:
        return None
