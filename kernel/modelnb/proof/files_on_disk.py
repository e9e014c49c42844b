"""Whether the files in outputs/ are still the ones that a notebook's recorded run wrote."""

import contextlib
from pathlib import Path, PurePath

from modelnb import kept, store
from modelnb.files import open_beneath
from modelnb.notebook.cells import Notebook
from modelnb.text import clip

from . import provenance, saved_run
from .compare import compare_files
from .provenance import FileRecord

MAX_NOTES = 5


def notes(notebook: Notebook, path: Path, folder: Path) -> list[str]:
    """Return a note for each file that is there, and is another. A sweep's run has its files beside its notebook."""
    folders = {folder, path.resolve().parent}
    records = provenance.written(provenance.recorded(notebook)).values()
    found = [record for record in records if _is_displaced(record, folders)]
    texts = [_note(record, folder) for record in found[:MAX_NOTES]]
    if len(found) > MAX_NOTES:
        texts.append(f"Nor are {len(found) - MAX_NOTES} more files on disk the recorded ones.")
    return texts


def _is_displaced(record: FileRecord, folders: set[Path]) -> bool:
    """Look at each place that the file may have been given, until one is empty."""
    for number, place in enumerate(saved_run.possible_places(record)):
        states = {_is_recorded(record, each, place) for each in folders}
        if True in states or False not in states:
            return number > 0 and True not in states
    return True


def _is_recorded(record: FileRecord, folder: Path, place: PurePath) -> bool | None:
    """Return None if there is no such file."""
    with contextlib.suppress(OSError, ValueError), open_beneath(folder, place) as file:
        size, sha256 = provenance.fingerprint(file)
        if sha256 == record.sha256 or size > store.MAX_BLOB_BYTES or not (blob := store.find(record.sha256)):
            return sha256 == record.sha256
        # A live kernel's workbook or PDF differs from the proof's in its time stamp.
        file.seek(0)
        return compare_files(record.path, blob.read_bytes(), file.read()).status != "differs"
    return None


def _note(record: FileRecord, folder: Path) -> str:
    place = provenance.kept_at(record)
    copy = kept.find(folder / place, record.sha256) or store.find(record.sha256)
    cure = f"To have that back, copy it from {copy}" if copy else "`modelnb record` writes it again."
    return f"{clip(str(place), 200)} on disk is not the file that was recorded. {cure}"
