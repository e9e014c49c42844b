"""A clean run with the audit's watchers, in which some findings may get their other reading."""

from collections.abc import Collection
from dataclasses import dataclass

from modelnb.notebook.cells import Notebook, Output, code_cells, role_of
from modelnb.notebook.findings import Finding
from modelnb.proof import toolcalls
from modelnb.proof.baseline import runs
from modelnb.proof.runner import CleanRun, Runner, RunOptions, scratch
from modelnb.subkernel.launch import launch
from modelnb.subkernel.setup import Setup

from . import findings


@dataclass(frozen=True)
class WatchedRun:
    """`outputs` and `failures` are by the cells' ids. `failures` names a check that could not be made."""

    outputs: dict[str, list[Output]]
    failed_at: int | None
    findings: list[Finding]
    failures: dict[str, str]
    is_complete: bool


async def watched_run(setup: Setup, notebook: Notebook, readings: Collection[str] = ()) -> WatchedRun:
    """Run the notebook out of sight. `readings` has the keys of the findings that get their other reading."""
    # Expectations would refuse a table that another reading has changed.
    cells = {index: cell for index, cell in code_cells(notebook) if runs(cell) and role_of(cell) != "expectations"}
    options = RunOptions("replay", calls=toolcalls.recorded(notebook), audit=list(readings))
    with scratch(setup, notebook, options) as workspace:
        async with Runner(launch(setup, workspace), options) as runner:
            await runner.run_cells(notebook, only=cells)
            await runner.finish()
        return seen_in(await runner.result(notebook), notebook)


def seen_in(run: CleanRun, notebook: Notebook) -> WatchedRun:
    """Return what the audit needs of a clean run that it has watched."""
    report = run.audited
    outputs = {notebook["cells"][index]["id"]: result.outputs for index, result in run.cells.items()}
    failures = report.get("failures") if isinstance(report, dict) else None
    known = {id: str(why)[:80] for id, why in failures.items() if id in outputs} if isinstance(failures, dict) else {}
    return WatchedRun(outputs, run.failed_at, findings.read(report, set(outputs)), known, isinstance(report, dict))
