"""Saves a clean run: its outputs in the notebook, its data in the store, and its files under outputs/."""

import asyncio
import contextlib
import errno
import itertools
import os
from collections.abc import Callable, Collection, Iterator
from pathlib import Path, PurePath

from modelnb import kept, sources, store
from modelnb.files import copy_beneath, open_beneath
from modelnb.kept import Owner
from modelnb.notebook import answer_basis, edits, findings, format1_answers, header
from modelnb.notebook.cells import Notebook, name_of
from modelnb.notebook.edits import SetOutputs
from modelnb.notebook.turn_entries import answers_edit
from modelnb.sandbox import OUTPUTS
from modelnb.sandbox.paths import within
from modelnb.snapshots.history import FileHistory
from modelnb.subkernel.setup import Setup
from modelnb.text import list_and_count, list_first

from . import provenance, toolcalls
from .provenance import FileRecord
from .result import ReplayResult
from .run_edits import Pinned, notice_removals, output_edits, pin_edits, run_edit, verdict_edit, widget_metadata
from .runner import CleanRun


def prepare(notebook: Notebook, seed: int) -> None:
    """Give the notebook a header, bring its answers up to date, and remove our notices about an earlier run."""
    edits.apply(notebook, notice_removals(notebook))
    edits.apply(notebook, format1_answers.upgrade_edits(notebook))
    edits.apply(notebook, answer_basis.parameter_edits(notebook))
    edits.apply(notebook, [header.edit_for(notebook, seed)])


@contextlib.contextmanager
def keeping_granted(setup: Setup, notebook: Path | None, notes: list[str]) -> Iterator[Callable[[CleanRun], None]]:
    """Keep what real runs displace in the folders that are granted for writing, and add that to `notes`.

    Call what this provides with each finished run, so that another program's changes are not taken for the run's.
    """
    with contextlib.closing(FileHistory(setup.project, setup.settings, notebook, outputs=False)) as history:
        before = history.snapshot(for_undo=False)
        try:
            yield lambda run: history.note_written(run.workspace.monitor.written())
        except asyncio.CancelledError:
            # A run that is cut short doesn't tell what it wrote.
            history.note_written(None)
            raise
        finally:
            found = history.changes_since(before).only(lambda path: not within(Path(path), setup.project.apart))
            notes += history.accept(found)


def save(notebook: Notebook, run: CleanRun, pinned: Pinned | None, owner: Owner) -> None:
    """Save all of a run, while its view lasts. Without `pinned`, the pins stay as they are."""
    write_outputs(notebook, run, pinned)
    store_files(run)
    _put_in_outputs(run, provenance.written(run.files).values(), owner)
    run.notes += sources.notes_on(list(provenance.inputs(run.files)), run.setup.project, run.setup.settings)


def write_outputs(notebook: Notebook, run: CleanRun, pinned: Pinned | None) -> None:
    """Put the run's outputs, pins and digests into the notebook."""
    edits.apply(notebook, output_edits(notebook, run))
    if pinned:
        edits.apply(notebook, pin_edits(notebook, pinned))
    result = ReplayResult(None, "unverified", reason="Recorded, and not yet replayed.")
    if run.failed_at is not None:
        failed, *not_reached = notebook["cells"][run.failed_at :]
        edits.apply(notebook, [SetOutputs(cell["id"], cell["source"], [], None) for cell in not_reached])
        result = ReplayResult(None, "failed", reason=f"A clean run fails at {name_of(run.failed_at, failed)}.")
    outputs = {index: cell.outputs for index, cell in run.cells.items()}
    edits.apply(notebook, [run_edit(notebook, run.setup, outputs, run.files, unwatched_reads=run.unwatched_reads)])
    edits.apply(notebook, [toolcalls.edit_for(notebook, run.dispatcher.entries)])
    edits.apply(notebook, [verdict_edit(notebook, result), answers_edit(notebook)])
    edits.apply(notebook, findings.update_edits(notebook))
    # Widget state belongs to the outputs that were replaced.
    notebook["metadata"].pop("widgets", None)
    if widgets := widget_metadata(itertools.chain(*outputs.values()), run.setup.settings.output_allow):
        notebook["metadata"]["widgets"] = widgets


def store_files(run: CleanRun) -> None:
    """Copy the files that the run read and wrote into the store."""
    if left := provenance.put_in_store(run.files, run.workspace):
        run.notes.append(f"Only the hash is kept of {list_first(left, 5)}, so `--recorded-data` can't bring it back.")


def copy_written(run: CleanRun, folder: Path | None = None, *, only_outputs: bool = False) -> None:
    """Copy the written files to outputs/ in the empty `folder`, or else in the notebook's own folder."""
    records = [each for each in provenance.written(run.files).values() if not only_outputs or _in_outputs(each)]
    if folder is None:
        _put_in_outputs(run, records, Owner(run.setup.notebook))
        return
    for record, target in _places(records).items():
        # A full disk is no fault of the run, which would otherwise replace an earlier one's files with none.
        with (
            _noting_failure(run, record, unless=(errno.ENOSPC, errno.EDQUOT)),
            provenance.open_written(record, run.workspace) as content,
        ):
            copy_beneath(content, folder, target)


def possible_places(record: FileRecord) -> Iterator[PurePath]:
    """Yield a written file's usual place under outputs/, and for one from elsewhere, numbered ones after it."""
    yield (usual := provenance.kept_at(record))
    if not _in_outputs(record):
        yield from (usual.with_stem(f"{usual.stem}-{number}") for number in itertools.count(2))


def _places(
    records: Collection[FileRecord], is_free: Callable[[FileRecord, PurePath], bool] = lambda *_: True
) -> dict[FileRecord, PurePath]:
    """Return each written file's place under outputs/."""
    found = {record: PurePath(record.path) for record in records if _in_outputs(record)}
    taken = set(found.values())
    for record in records:
        if record not in found:
            found[record] = next(
                name for name in possible_places(record) if name not in taken and is_free(record, name)
            )
            taken.add(found[record])
    return found


def _put_in_outputs(run: CleanRun, records: Collection[FileRecord], owner: Owner) -> None:
    """Copy files to the project's outputs/, and only there: a notebook must not plant one that something runs."""
    folder, moved = run.setup.project.folder, {}
    records = [each for each in records if not run.workspace.writes_for_real(run.setup.project.place(each.path))]

    def is_free(record: FileRecord, name: PurePath) -> bool:
        """A place that we choose displaces only what a recorded run has written, and no file of the user's."""
        with contextlib.suppress(OSError), open_beneath(folder, name) as file:
            if not owner.owns(folder / name, os.fstat(file.fileno())):
                sha256 = provenance.fingerprint(file)[1]
                return sha256 == record.sha256 or store.find(sha256) is not None
        return True

    with owner.writing() as claims:
        for record, target in _places(records, is_free).items():
            with _noting_failure(run, record), provenance.open_written(record, run.workspace) as content:
                owner.copy(content, folder, target, claims)
                if not _in_outputs(record):
                    moved[record.path] = folder / target
    if moved:
        run.notes.append(
            f"The run wrote {list_and_count(list(moved), 5)}, which is kept {kept.where(moved.values())}, since code "
            "may not change the project outside outputs/."
        )
    run.notes += kept.notes(owner.displaced, folder)


@contextlib.contextmanager
def _noting_failure(run: CleanRun, record: FileRecord, unless: Collection[int] = ()) -> Iterator[None]:
    """Turn a failure to keep the file into a note of the run, unless it has one of these error numbers."""
    try:
        yield
    except OSError as error:
        if error.errno in unless:
            raise
        run.notes.append(f"Could not keep {record.path} in outputs/: {error.strerror}.")


def _in_outputs(record: FileRecord) -> bool:
    return PurePath(record.path).parts[:1] == (OUTPUTS,)
