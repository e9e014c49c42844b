"""Which of a notebook's saved outputs a new run replaces. They may be the only record of what the author got."""

import contextlib
import io
from pathlib import Path

from modelnb import kept
from modelnb.errors import Error
from modelnb.files import digest
from modelnb.kept import Owner
from modelnb.notebook import file
from modelnb.notebook.cells import Notebook, Output, code_cells, copy_of, ours, tags_of

from .cell_results import filtered
from .compare import compare, masks_of
from .runner import CleanRun


def changed_cells(old: Notebook, new: Notebook, run: CleanRun) -> list[int]:
    """Return the indexes in `new` of the cells whose result is not the one that `old` has saved."""
    masks, allowed = masks_of(new), run.setup.settings.output_allow
    changed = []
    for index, (then, now) in _replaced(old, new).items():
        given = run.cells[index].outputs if index in run.cells else now
        # We save outputs filtered, and a stock kernel doesn't.
        if all(compare(then, each, masks).status == "differs" for each in (filtered(given, allowed), given)):
            changed.append(index)
    return changed


class Original:
    """A notebook's file as it is before a run is saved over it."""

    def __init__(self, path: Path, notebook: Notebook) -> None:
        self._path = path
        self._notebook = copy_of(notebook)
        has_run = any(cell["outputs"] or cell["execution_count"] for _, cell in code_cells(notebook))
        self._file = (path.read_bytes(), path.stat().st_mtime_ns) if has_run else None
        # The outputs that have been compared already, by the index of their cell.
        self._seen: dict[int, list[Output]] = {}

    def keep_if_lost_in(self, new: Notebook) -> list[str]:
        """Keep the file, once, if `new` loses a result, or any output that we did not record. Return the note."""
        if self._file is None:
            return []
        pairs = {at: pair for at, pair in _replaced(self._notebook, new).items() if self._seen.get(at) is not pair[1]}
        self._seen |= {index: now for index, (_, now) in pairs.items()}
        if "cells" in ours(self._notebook):
            is_lost = any(compare(then, now, masks_of(new)).status == "differs" for then, now in pairs.values())
        else:
            is_lost = any(then and _content(then) != _content(now) for then, now in pairs.values())
        if not is_lost:
            return []
        content, modified_ns = self._file
        try:
            copy = kept.keep(io.BytesIO(content), self._path.resolve(), modified_ns)
        except OSError as error:
            raise kept.unsaved(self._path, error) from None
        self._file = None
        return [f"The earlier outputs of {self._path} are replaced. To have them back, copy the notebook from {copy}"]


def take_over(destination: Path | None, source: Path | None) -> tuple[Owner, list[str]]:
    """Get ready to save a run of `source` at `destination`. Return the owner of its files, and notes for the user.

    Unless the notebook there is an unchanged run of the same source, it is kept, and its files count as another's.
    """
    owner, notes = Owner(destination), []
    if destination is None or not destination.is_file() or not destination.stat().st_size:
        owner.forget()
    elif not _is_unchanged_run(destination, source, owner):
        owner.forget()
        notes.append(f"{destination} is replaced. What it held is kept as {_keep(destination)}")
    owner.note_source(source)
    return owner, notes


def _is_unchanged_run(destination: Path, source: Path | None, owner: Owner) -> bool:
    with contextlib.suppress(Error):
        return owner.signature == signature(file.read(destination), source)
    return False


def signature(notebook: Notebook, source: Path | None) -> str:
    """Return a digest of a saved run's cells. papermill saves the file again, and adds cells to a failed run."""
    cells = (cell for cell in notebook["cells"] if "papermill-error-cell-tag" not in tags_of(cell))
    return digest([str(source and source.resolve()), [[cell["source"], cell.get("outputs")] for cell in cells]])


def _keep(path: Path) -> Path:
    try:
        with path.open("rb") as content:
            return kept.keep(content, path.resolve())
    except OSError as error:
        raise kept.unsaved(path, error) from None


def _replaced(old: Notebook, new: Notebook) -> dict[int, tuple[list[Output], list[Output]]]:
    ran = (cell for _, cell in code_cells(old) if cell["outputs"] or cell["execution_count"] is not None)
    saved = {cell["id"]: cell["outputs"] for cell in ran}
    return {
        index: (saved[cell["id"]], cell["outputs"])
        for index, cell in code_cells(new)
        if saved.get(cell["id"], cell["outputs"]) != cell["outputs"]
    }


def _content(outputs: list[Output]) -> list[object]:
    """Leave out the execution counts, which the header shifts, and the metadata."""
    return [[each.get(key) for key in ("text", "data", "ename", "evalue")] for each in outputs]
