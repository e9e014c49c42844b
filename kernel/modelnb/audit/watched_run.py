"""What the audit keeps of a clean run that it has watched."""

from dataclasses import dataclass

from modelnb.notebook.cells import Notebook, Output
from modelnb.notebook.findings import Finding
from modelnb.proof import provenance
from modelnb.proof.provenance import FileRecord
from modelnb.proof.runner import CleanRun

from . import findings


@dataclass(frozen=True)
class WatchedRun:
    """`outputs`, `seconds` and `failures` are by the ids of the cells that ran, in their order."""

    outputs: dict[str, list[Output]]
    seconds: dict[str, float]
    # The files that it wrote, by their paths.
    files: dict[str, FileRecord]
    # The id of the cell that ended the run with an error.
    failed: str | None
    findings: list[Finding]
    # The checks that could not be made.
    failures: dict[str, str]
    # The tools that were called in a way of which no result is recorded.
    missed_tools: list[str]
    # False if the kernel gave no report.
    is_complete: bool


def seen_in(run: CleanRun, notebook: Notebook) -> WatchedRun:
    report = run.audited
    cells = {notebook["cells"][index]["id"]: result for index, result in sorted(run.cells.items())}
    failures = report.get("failures") if isinstance(report, dict) else None
    return WatchedRun(
        {id: result.outputs for id, result in cells.items()},
        {id: result.seconds for id, result in cells.items()},
        provenance.written(run.files),
        None if run.failed_at is None else notebook["cells"][run.failed_at]["id"],
        findings.read(report, set(cells)),
        {id: str(why)[:80] for id, why in failures.items() if id in cells} if isinstance(failures, dict) else {},
        sorted(run.dispatcher.missed),
        isinstance(report, dict),
    )
