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
            "cells" in ours(notebook) and bool(cell["source"].strip()) and entry.get("source") != source_digest(cell),
        )
    return found


def source_digest(cell: Cell) -> str:
    """A header's pins are not code: `packages` tells when they have changed."""
    if not cell["source"].strip():
        return digest("")
    return digest(header.statements_in(cell["source"]) if role_of(cell) == "header" else cell["source"])


def cells_removed(notebook: Notebook) -> int:
    """How many cells of the recorded run are gone."""
    return len(_entries(notebook)) - len(_recorded_entries(notebook))


def unchanged_cells(notebook: Notebook) -> set[str]:
    """The ids of the cells above which, and in which, the code is as it was recorded."""
    expected = baselines(notebook)
    edited = min((index for index, each in expected.items() if each.edited), default=len(notebook["cells"]))
    return set() if cells_removed(notebook) else {cell["id"] for cell in notebook["cells"][:edited]}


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


def stops(cell: Cell, status: str) -> bool:
    """Whether the cells below are left unrun."""
    return status == "stopped" or (status == "error" and not raises(cell))


def _marked(cell: Cell, mark: str) -> bool:
    return re.search(rf"(?m)^[ \t]*#+[ \t]*{mark}[ \t]*$", cell["source"]) is not None


def _entries(notebook: Notebook) -> list[dict[str, Any]]:
    """Blank cells come and go, and mean nothing."""
    return [entry for entry in ours(notebook).get("cells", []) if entry["source"] != digest("")]


def _recorded_entries(notebook: Notebook) -> dict[int, dict[str, Any]]:
    """Match by source, since ids change. An edited cell gets the entry that stood in its place."""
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
