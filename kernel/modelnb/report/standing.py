"""Says how far a notebook's saved outputs are proved.

A stored verdict is only a claim about an earlier state, so it counts only while the code, the outputs and the input
files are those of the recorded run.
"""

import contextlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from modelnb.errors import Error
from modelnb.notebook import answer, masks
from modelnb.notebook.cells import Notebook, code_cells, errors_in, ours, role_of
from modelnb.notebook.helpers.answers import UNSUPPORTED_MARK
from modelnb.proof import provenance
from modelnb.proof.baseline import baselines, cells_removed, covered, raises, runs
from modelnb.proof.compare import has_digest, masks_of
from modelnb.sandbox import find_project
from modelnb.sandbox.files import databases
from modelnb.text import list_and_count

from . import findings

State = Literal["proved", "partly-proved", "not-proved", "outdated", "failed"]
_WHOLE = re.compile(
    r"A clean run gives the same result in (all|(\d+) of \2) code cells(, \d+ of them within the tolerance)?\."
)


@dataclass(frozen=True)
class Standing:
    """`reason` is for a reader who doesn't code."""

    state: State
    reason: str


def standing_of(notebook: Notebook, folder: Path | None) -> Standing:
    """Judge a notebook. With the `folder` in which it ran, its input files are compared with the record too."""
    verdict = ours(notebook).get("verdict") or {}
    cells = [cell for _, cell in code_cells(notebook)]
    if any(errors_in(cell["outputs"]) and not raises(cell) for cell in cells):
        return Standing("failed", "The run met an error, so results may be missing or out of date.")
    if not any(each.digest for each in baselines(notebook).values()):
        return _not_run(notebook) or Standing("not-proved", "Nothing has checked that the code gives these results.")
    if problem := _changed_since_record(notebook):
        return problem
    if problem := _changed_inputs(notebook, folder):
        return problem
    if verdict.get("verdict") == "failed":
        return Standing("failed", "When the code was last run from the start, it failed.")
    if verdict.get("verdict") == "differs":
        return Standing("failed", "When the code was run again from the start, it did not give these results.")
    if verdict.get("stale"):
        return Standing("not-proved", "The notebook has been edited or run since it was last checked.")
    if verdict.get("verdict") != "reproduced" or not _is_covered(notebook) or _ran_by_papermill(notebook):
        return Standing("not-proved", "No run from the start has been recorded that checks these results.")
    if any(answer.false_claims_in(cell["outputs"]) for cell in cells):
        return Standing("not-proved", "A second run gave the same results, but they contradict a part of the wording.")
    shown = findings.shown_in(notebook)
    if findings.warnings(shown):
        return Standing("partly-proved", "A second run gave the same results, but the audit calls one into doubt.")
    if any(not entry.get("accepted") for each in shown for entry in each.entries):
        return Standing("partly-proved", "A second run gave the same results, but a finding of the audit is unchecked.")
    if not _WHOLE.fullmatch(verdict.get("reason", "")) or masks.declared(notebook).masks:
        return Standing("partly-proved", "A second run from the start agreed, but not all results could be compared.")
    if unsupported_numbers(notebook) or any(answer.unchecked_claims_in(cell["outputs"]) for cell in cells):
        return Standing("partly-proved", "A second run gave the same results, but a part of the wording is unchecked.")
    return Standing("proved", "The notebook records that a second run from the start gave these same results.")


def unsupported_numbers(notebook: Notebook) -> list[str]:
    """Return the answers' lines on numbers that were typed, and that no code computed."""
    texts = (answer.text_in(cell["outputs"]) or "" for _, cell in code_cells(notebook))
    return [line for text in texts for line in text.splitlines() if line.startswith(UNSUPPORTED_MARK)]


def _not_run(notebook: Notebook) -> Standing | None:
    # The cells of a question that was answered inside a cell have no counts. A missing answer is told in its place.
    cells = (cell for _, cell in code_cells(notebook) if runs(cell) and not role_of(cell))
    if any(cell["execution_count"] is None and not cell["outputs"] for cell in cells):
        return Standing("outdated", "A part of the code has not been run, so results may be missing.")
    return None


def _changed_since_record(notebook: Notebook) -> Standing | None:
    expected, found = baselines(notebook), masks_of(notebook)
    if _ran_by_papermill(notebook) and not _is_covered(notebook):
        # papermill adds a cell of parameters, and runs all cells.
        return _not_run(notebook) or Standing("not-proved", "papermill ran it, and no second run has checked that.")
    edited = {role_of(notebook["cells"][index]) for index, each in expected.items() if each.edited}
    if cells_removed(notebook) or edited - {"answer"}:
        return Standing(
            "outdated", "The code has been edited since its run was recorded, so it may give other results."
        )
    if edited:
        return Standing("not-proved", "An answer has been edited since the run was recorded.")
    for each in expected.values():
        if each.digest and not has_digest(each.outputs or [], each.digest, found):
            if not each.outputs:
                return Standing("outdated", "Some results of the recorded run have been removed from the notebook.")
            return Standing("not-proved", "The results shown are not exactly those of the run that was recorded.")
    return None


def _changed_inputs(notebook: Notebook, folder: Path | None) -> Standing | None:
    """Compare the inputs that are in the project. A notebook that was sent on its own has none to compare."""
    records = provenance.recorded(notebook)
    written, changed = provenance.written(records), []
    for name, record in provenance.inputs(records).items():
        if folder and name not in written and _present_hash(folder, name) not in (None, record.sha256):
            changed.append(Path(name).name)
    if changed:
        return Standing(
            "outdated", f"The data has changed since these results were made: {list_and_count(changed, 5)}."
        )
    return None


def _present_hash(folder: Path, name: str) -> str | None:
    with contextlib.suppress(OSError, Error):
        project = find_project(folder)
        path = project.place(name)
        if project.shows(path) and path.is_file():
            with databases.open_committed(project.root, path.relative_to(project.root)) as file:
                return provenance.fingerprint(file)[1]
    return None


def _is_covered(notebook: Notebook) -> bool:
    """Return whether the stored verdict is about this code and its recorded run. Front ends add blank cells."""
    filled = notebook | {"cells": [cell for cell in notebook["cells"] if cell["source"].strip()]}
    return (ours(notebook).get("verdict") or {}).get("covers") in (covered(notebook), covered(filled))


def _ran_by_papermill(notebook: Notebook) -> bool:
    details = notebook["metadata"].get("papermill")
    return isinstance(details, dict) and "start_time" in details
