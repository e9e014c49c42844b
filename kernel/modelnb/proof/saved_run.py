"""Saves a clean run: its outputs in the notebook, its data in the store, and its files under outputs/."""

import itertools
from collections.abc import Collection
from pathlib import Path, PurePath

from modelnb.files import copy_beneath, open_beneath
from modelnb.notebook import answer, edits, header
from modelnb.notebook.cells import Notebook, code_cells, name_of, ours, role_of
from modelnb.notebook.edits import Edit, SetMetadata, SetOutputs
from modelnb.sandbox import OUTPUTS
from modelnb.text import list_first

from . import provenance, toolcalls
from .result import ReplayResult
from .run_edits import Pinned, notice_removals, output_edits, pin_edits, run_edit, verdict_edit
from .runner import CleanRun


def prepare(notebook: Notebook, seed: int) -> None:
    """Give the notebook a header, and remove our notices about an earlier run."""
    edits.apply(notebook, notice_removals(notebook))
    edits.apply(notebook, [header.edit_for(notebook, seed)])


def save(notebook: Notebook, run: CleanRun, pinned: Pinned | None) -> None:
    """Save all of a run, while its view lasts. Without `pinned`, the pins stay as they are."""
    before = {each.sha256 for each in provenance.written(provenance.recorded(notebook)).values()}
    write_outputs(notebook, run, pinned)
    store_files(run)
    copy_written(run, ours_before=before)


def write_outputs(notebook: Notebook, run: CleanRun, pinned: Pinned | None) -> None:
    """Put the run's outputs, pins and digests into the notebook."""
    edits.apply(notebook, output_edits(notebook, run))
    if pinned:
        edits.apply(notebook, pin_edits(notebook, pinned))
    result = ReplayResult(None, "unverified", reason="Recorded from one clean run, and not yet replayed.")
    if run.failed_at is not None:
        failed, *not_reached = notebook["cells"][run.failed_at :]
        edits.apply(notebook, [SetOutputs(cell["id"], cell["source"], [], None) for cell in not_reached])
        result = ReplayResult(None, "failed", reason=f"A clean run fails at {name_of(run.failed_at, failed)}.")
    outputs = {index: cell.outputs for index, cell in run.cells.items()}
    record = [run_edit(notebook, run.setup, outputs, run.files), toolcalls.edit_for(run.dispatcher.entries)]
    edits.apply(notebook, [*record, verdict_edit(notebook, result), answers_edit(notebook)])
    # Widget state belongs to the outputs that were replaced.
    notebook["metadata"].pop("widgets", None)


def answers_edit(notebook: Notebook) -> Edit:
    """Copy each answer cell's text into its turn's metadata."""
    answers = (cell for _, cell in code_cells(notebook) if role_of(cell) == "answer")
    texts = {ours(cell).get("turn"): answer.text_in(cell["outputs"]) for cell in answers}
    turns = ours(notebook).get("turns", [])
    updated = [turn | {"answer": texts.get(turn["turn"], turn.get("answer"))} for turn in turns]
    return SetMetadata({"turns": updated or None})


def store_files(run: CleanRun) -> None:
    """Copy the files that the run read and wrote into the store."""
    if left := provenance.put_in_store(run.files, run.workspace):
        run.notes.append(f"Only the hash is kept of {list_first(left, 5)}, so `--recorded-data` can't bring it back.")


def copy_written(
    run: CleanRun, folder: Path | None = None, *, only_outputs: bool = False, ours_before: Collection[str] = ()
) -> None:
    """Copy the written files to outputs/. One from elsewhere replaces only a file whose hash is `ours_before`."""
    folder = folder or run.setup.project.folder
    written = provenance.written(run.files).values()
    taken = {PurePath(each.path) for each in written}
    for record in written:
        target = PurePath(record.path)
        if target.parts[0] != OUTPUTS:
            if only_outputs:
                continue
            usual = provenance.kept_at(record)
            names = itertools.chain([usual], (usual.with_stem(f"{usual.stem}-{n}") for n in itertools.count(2)))
            replaceable = {None, record.sha256, *ours_before}
            target = next(name for name in names if name not in taken and _hash_at(folder, name) in replaceable)
            taken.add(target)
            if target != usual:
                run.notes.append(f"{record.path} is kept as {target}, since {usual} is another file.")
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
