"""What each code cell is expected to give: its stored outputs, and the digest of the recorded run."""

import difflib
import re
from dataclasses import dataclass
from typing import Any

from modelnb.files import digest
from modelnb.notebook import header, questions
from modelnb.notebook.cells import Cell, Notebook, Output, code_cells, ours, role_of, tags_of

_UNCHECKED_TAGS = {"unchecked", "nbval-ignore-output"}
_SKIPPED_TAGS = {"nbval-skip", "skip-execution"}


@dataclass(frozen=True)
class Baseline:
    """`outputs` is None when the cell holds no run. `edited`: its source is not the recorded one."""

    outputs: list[Output] | None
    digest: str | None
    error: str | None
    edited: bool

    @property
    def never_run(self) -> bool:
        """Then there is nothing to hold it to, unless it was added to a recorded notebook."""
        return self.outputs is None and self.digest is None and not self.edited


def baselines(notebook: Notebook) -> dict[int, Baseline]:
    entries = _recorded_entries(notebook)
    found = {}
    for index, cell in code_cells(notebook):
        entry = entries.get(index, {})
        ran = cell["outputs"] or cell["execution_count"] is not None
        errors = [output["ename"] for output in cell["outputs"] if output["output_type"] == "error"]
        found[index] = Baseline(
            cell["outputs"] if ran else None,
            entry.get("outputs"),
            errors[-1] if errors else None if cell["outputs"] else entry.get("error"),
            "cells" in ours(notebook) and entry.get("source") != source_digest(cell),
        )
    return found


def source_digest(cell: Cell) -> str:
    """A header's pins are not code: `packages` tells when they have changed."""
    return digest(header.statements_in(cell["source"]) if role_of(cell) == "header" else cell["source"])


def cells_removed(notebook: Notebook) -> int:
    """How many cells of the recorded run are gone."""
    return len(ours(notebook).get("cells", [])) - len(_recorded_entries(notebook))


def covered(notebook: Notebook) -> str:
    """A digest of what a verdict is about: the code, in order."""
    return digest([cell["source"] for _, cell in code_cells(notebook)])


def unchecked(cell: Cell) -> bool:
    return not _UNCHECKED_TAGS.isdisjoint(tags_of(cell)) or _marked(cell, "(NBVAL|PYTEST_VALIDATE)_IGNORE_OUTPUT")


def runs(cell: Cell) -> bool:
    return bool(cell["source"].strip()) and not _skipped(cell) and not questions.is_magic(cell["source"])


def _skipped(cell: Cell) -> bool:
    return not _SKIPPED_TAGS.isdisjoint(tags_of(cell)) or _marked(cell, "NBVAL_SKIP")


def raises(cell: Cell) -> bool:
    tagged = not {"raises-exception", "nbval-raises-exception"}.isdisjoint(tags_of(cell))
    return tagged or _marked(cell, "NBVAL_RAISES_EXCEPTION")


def _marked(cell: Cell, mark: str) -> bool:
    return re.search(rf"(?m)^[ \t]*#+[ \t]*{mark}[ \t]*$", cell["source"]) is not None


def _recorded_entries(notebook: Notebook) -> dict[int, dict[str, Any]]:
    """Match by source, since ids change. An edited cell gets the entry that stood in its place."""
    entries: list[dict[str, Any]] = ours(notebook).get("cells", [])
    indexes = [index for index, _ in code_cells(notebook)]
    now = [source_digest(cell) for _, cell in code_cells(notebook)]
    then = [entry["source"] for entry in entries]
    if now == then:
        return dict(zip(indexes, entries, strict=True))
    matched: dict[int, dict[str, Any]] = {}
    for _, start, end, now_start, now_end in difflib.SequenceMatcher(None, then, now).get_opcodes():
        matched.update(zip(indexes[now_start:now_end], entries[start:end], strict=False))
    return matched
