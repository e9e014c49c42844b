"""Why a run differs. A cause is named only with the evidence for it."""

from collections.abc import Iterator
from dataclasses import dataclass

from modelnb.notebook import header, parameters
from modelnb.notebook.cells import Notebook, code_cells, name_of, ours
from modelnb.pins import mismatches

from . import machine, provenance
from .baseline import baselines, cells_removed, unchecked
from .compare import compare
from .report import Cause
from .runner import CleanRun


@dataclass(frozen=True)
class Evidence:
    cause: Cause
    text: str


def changed_inputs(notebook: Notebook, run: CleanRun) -> Iterator[Evidence]:
    """These make a run differ even when no output shows it."""
    if "files" not in ours(notebook):
        return
    then = {record.path: record for record in provenance.recorded(notebook) if record.access == "read"}
    now = {record.path: record for record in run.files if record.access == "read"}
    same_code = not cells_removed(notebook) and not any(cell.edited for cell in baselines(notebook).values())
    for path in sorted(then.keys() | now.keys()):
        if path in then and path in now:
            if then[path].sha256 != now[path].sha256:
                sizes = f"{then[path].size:,} bytes then, {now[path].size:,} now"
                yield Evidence("data", f"{path} has changed since it was recorded ({sizes}).")
        elif same_code and path in now:
            yield Evidence("data", f"{path} is read now, and was not when the run was recorded.")
        elif path in then and (same_code or run.failed_at is not None) and _missing(path, run):
            yield Evidence("data", f"{path} was read when the run was recorded, and is missing or out of reach.")


def changes_before(notebook: Notebook, run: CleanRun, first: int) -> Iterator[Evidence]:
    """What is not as it was recorded, and could have reached the cell at `first`."""
    yield from _edits(notebook, first)
    found = header.find(notebook)
    for mismatch in mismatches(run.setup.environment, found.pins, found.python) if found else ():
        here = mismatch.installed or "not installed"
        yield Evidence("environment", f"{mismatch.name} is pinned to {mismatch.pinned}, and is {here} here.")


def other_platform(notebook: Notebook, run: CleanRun) -> Iterator[Evidence]:
    then, now = ours(notebook).get("platform", {}), machine.describe(run.setup)
    for key in ("system", "machine", "cpu", "threads"):
        if then.get(key, now[key]) != now[key]:
            yield Evidence("platform", f"The run was recorded with {key} {then[key]}; here it is {now[key]}.")


def unsteady(notebook: Notebook, run: CleanRun, again: CleanRun) -> Iterator[Evidence]:
    """Differences between two clean runs, which nothing in the notebook or its inputs can explain."""
    for index, cell in code_cells(notebook):
        if index in run.cells and index in again.cells and not unchecked(cell):
            written = [
                {(record.path, record.sha256) for record in each.files if record.cell == cell["id"]}
                for each in (run, again)
            ]
            outputs = compare(run.cells[index].outputs, again.cells[index].outputs)
            if outputs.status == "differs" or written[0] != written[1]:
                yield Evidence("nondeterminism", f"Two clean runs disagree at {name_of(index, cell)}.")
                return


def out_of_order(notebook: Notebook, first: int) -> Iterator[Evidence]:
    """Execution counts show whether the stored outputs came from one run from the top."""
    counts = [cell["execution_count"] for _, cell in code_cells(notebook) if cell["source"].strip()]
    if notebook["cells"][first]["execution_count"] and counts != list(range(1, len(counts) + 1)):
        shown = ", ".join(str(count or "-") for count in counts[:12]) + ", …" * (len(counts) > 12)
        yield Evidence(
            "hidden-state",
            f"Two clean runs agree, and the stored outputs are not from one run from the top (counts {shown}).",
        )


def _edits(notebook: Notebook, first: int) -> Iterator[Evidence]:
    expected = baselines(notebook)
    for index, cell in code_cells(notebook):
        if index <= first and expected[index].edited and cell["source"].strip():
            cause: Cause = "parameters" if parameters.is_parameters(cell) else "code"
            yield Evidence(cause, f"The source of {name_of(index, cell)} is not the recorded one.")
    if removed := cells_removed(notebook):
        yield Evidence("code", f"{removed} of the recorded code cells are gone.")


def _missing(path: str, run: CleanRun) -> bool:
    """Paths come from the notebook: none outside the project is looked at."""
    return run.failed_at is None or "\0" in path or not run.setup.project.shows(run.setup.project.folder / path)
