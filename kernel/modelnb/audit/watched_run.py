"""What the audit keeps of a clean run that it has watched."""

from collections.abc import Container
from dataclasses import dataclass

from modelnb.notebook.cells import Notebook, Output
from modelnb.notebook.findings import Finding
from modelnb.proof import provenance
from modelnb.proof.provenance import FileRecord
from modelnb.proof.runner import CleanRun

from . import findings


@dataclass(frozen=True)
class WatchedRun:
    """`outputs`, `seconds`, `failures` and `unwatched` are by the ids of the cells that ran, in their order."""

    outputs: dict[str, list[Output]]
    seconds: dict[str, float]
    # The files that it wrote, by their paths.
    files: dict[str, FileRecord]
    # The id of the cell that ended the run with an error.
    failed: str | None
    findings: list[Finding]
    # The checks that could not be made.
    failures: dict[str, str]
    # Why some of a cell's work on data could not be looked into.
    unwatched: dict[str, str]
    # The tools that were called in a way of which no result is recorded.
    missed_tools: list[str]
    # False if the kernel gave no report.
    is_complete: bool


def seen_in(run: CleanRun, notebook: Notebook) -> WatchedRun:
    report = run.audited
    cells = {notebook["cells"][index]["id"]: result for index, result in sorted(run.cells.items())}
    return WatchedRun(
        {id: result.outputs for id, result in cells.items()},
        {id: result.seconds for id, result in cells.items()},
        provenance.written(run.files),
        None if run.failed_at is None else notebook["cells"][run.failed_at]["id"],
        findings.read(report, set(cells)),
        _reasons_in(report, "failures", cells),
        _reasons_in(report, "unwatched", cells),
        sorted(run.dispatcher.missed),
        isinstance(report, dict),
    )


def _reasons_in(report: object, key: str, cells: Container[str]) -> dict[str, str]:
    reasons = report.get(key) if isinstance(report, dict) else None
    return {id: str(why)[:80] for id, why in reasons.items() if id in cells} if isinstance(reasons, dict) else {}
