"""What each code cell is expected to give: its stored outputs, and the digest of the recorded run."""

import difflib
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from modelnb.files import digest
from modelnb.notebook import header, questions, record
from modelnb.notebook.cells import Cell, Notebook, Output, code_cells, errors_in, ours, role_of, tags_of


@dataclass(frozen=True)
class Baseline:
    """What a cell is compared with. `outputs` is None if it holds no run; `edited` if its source has changed."""

    outputs: list[Output] | None
    digest: str | None
    error: str | None
    edited: bool
    # The cell's whole record, which also has the digests of what its outputs don't show.
    record: dict[str, Any]

    @property
    def never_run(self) -> bool:
        """Whether there is nothing to compare with. A cell added to a recorded notebook is `edited` instead."""
        return self.outputs is None and self.digest is None and not self.edited


def baselines(notebook: Notebook) -> dict[int, Baseline]:
    """Return each code cell's baseline, by its index."""
    entries = recorded_entries(notebook)
    found = {}
    for index, cell in code_cells(notebook):
        entry = entries.get(index, {})
        ran = cell["outputs"] or cell["execution_count"] is not None
        found[index] = Baseline(
            cell["outputs"] if ran else None,
            entry.get("outputs"),
            last_error(cell["outputs"]) if cell["outputs"] else entry.get("error"),
            "cells" in ours(notebook) and bool(cell["source"].strip()) and entry.get("source") != source_digest(cell),
            entry,
        )
    return found


def last_error(outputs: Sequence[Output]) -> str | None:
    return next((output["ename"] for output in reversed(errors_in(outputs))), None)


def source_digest(cell: Cell) -> str:
    """Return the digest of a cell's code. A header's pins are left out, since `packages` tracks those."""
    if not cell["source"].strip():
        return digest("")
    return digest(header.statements_in(cell["source"]) if role_of(cell) == "header" else cell["source"])


def cells_removed(notebook: Notebook) -> int:
    """Return how many cells of the recorded run are gone."""
    return len(_entries(notebook)) - len(recorded_entries(notebook))


def unchanged_cells(notebook: Notebook) -> set[str]:
    """Return the ids of the cells above the first edit, or none if a cell was removed."""
    expected = baselines(notebook)
    edited = min((index for index, each in expected.items() if each.edited), default=len(notebook["cells"]))
    return set() if cells_removed(notebook) else {cell["id"] for cell in notebook["cells"][:edited]}


def record_without_hidden(notebook: Notebook, ids: Collection[str]) -> list[dict[str, Any]] | None:
    """Return the cells' record without files, and without digests of what the outputs of those with `ids` hide."""
    outdated = {
        id(entry) for index, entry in recorded_entries(notebook).items() if notebook["cells"][index]["id"] in ids
    }
    return [
        record.without(entry, "files", *(("tables", "widgets") if id(entry) in outdated else ()))
        for entry in record.entries(notebook)
    ] or None


def covered(notebook: Notebook) -> str:
    """Return a digest of what a verdict covers: the code cells in order, and what their recorded run read and gave.

    The code alone would not do, since git can merge one branch's verdict with another's run on other data.
    """
    code = [cell["source"] for _, cell in code_cells(notebook)]
    entries = _entries(notebook)
    if not any("at" in entry for entry in entries):
        # Nothing is recorded, or format 1 recorded it.
        return digest(code)
    files = [each for holder in (ours(notebook), *entries) for each in holder.get("files", ())]
    hashes = sorted(each["sha256"] for each in (*files, *record.calls(notebook)))
    return digest([code, [entry.get("outputs") for entry in entries], hashes])


def unchecked(cell: Cell) -> bool:
    return _marked(cell, {"unchecked", "nbval-ignore-output"}, "(NBVAL|PYTEST_VALIDATE)_IGNORE_OUTPUT")


def runs(cell: Cell) -> bool:
    """Return whether a clean run executes this code cell."""
    skipped = _marked(cell, {"nbval-skip", "skip-execution"}, "NBVAL_SKIP")
    return bool(cell["source"].strip()) and not skipped and not questions.is_magic(cell["source"])


def raises(cell: Cell) -> bool:
    return _marked(cell, {"raises-exception", "nbval-raises-exception"}, "NBVAL_RAISES_EXCEPTION")


def stops(cell: Cell, status: str) -> bool:
    """Return whether a cell that ended with `status` leaves the cells below it unrun."""
    return status == "stopped" or (status == "error" and not raises(cell))


def _marked(cell: Cell, tags: set[str], comment: str) -> bool:
    """Return whether the cell has one of the tags, or nbval's comment on a line of its own."""
    return bool(tags.intersection(tags_of(cell)) or re.search(rf"(?m)^[ \t]*#+[ \t]*{comment}[ \t]*$", cell["source"]))


def _entries(notebook: Notebook) -> list[dict[str, Any]]:
    """Return the recorded cells, without the blank ones, which front ends add and remove."""
    return [entry for entry in record.entries(notebook) if entry["source"] != digest("")]


def recorded_entries(notebook: Notebook) -> dict[int, dict[str, Any]]:
    """Match cells to their records by source, since ids change. An edited cell gets the record in its place."""
    entries = _entries(notebook)
    indexes = [index for index, cell in code_cells(notebook) if cell["source"].strip()]
    now = [source_digest(notebook["cells"][index]) for index in indexes]
    then = [entry["source"] for entry in entries]
    if now == then:
        return dict(zip(indexes, entries, strict=True))
    matched: dict[int, dict[str, Any]] = {}
    for _, start, end, now_start, now_end in difflib.SequenceMatcher(None, then, now).get_opcodes():
        matched.update(zip(indexes[now_start:now_end], entries[start:end], strict=False))
    return matched
