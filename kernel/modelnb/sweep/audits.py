"""`batch --audit`: an audit of each run that has succeeded."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from modelnb.audit import auditing
from modelnb.config import Settings
from modelnb.errors import Error
from modelnb.notebook.findings import Finding
from modelnb.subkernel.setup import Setup

from .results import BatchResult, Outcome

Note = Callable[[str], None]


async def findings_of(outcome: Outcome, setup: Setup, note: Note) -> list[Finding] | None:
    """Return the findings of a run that has just been watched, or None if it was not, or has failed."""
    if outcome.status != "ok" or outcome.watched is None or not outcome.watched.is_complete:
        return None
    found, notes = await auditing.check_run(setup, outcome.notebook, outcome.watched)
    for text in notes:
        note(text)
    return found


async def with_findings(result: BatchResult, settings: Settings, data: Sequence[Path], note: Note) -> BatchResult:
    """Audit the runs that were not watched: those from the cache, an earlier attempt or a cluster.

    The findings of a run that could not be audited stay None.
    """
    found = {run.notebook: run.findings for run in result.runs if run.findings is not None}
    paths = dict.fromkeys(run.notebook for run in result.runs if run.status == "ok" and run.notebook)
    try:
        for path in [each for each in paths if each not in found]:
            try:
                audited = await auditing.audit(path, settings, data)
            except Error as error:
                note(error.message)
                continue
            found[path] = audited.findings
            for text in audited.notes:
                note(text)
    except asyncio.CancelledError:
        result = replace(result, interrupted=True)
    return replace(result, runs=[replace(run, findings=found.get(run.notebook)) for run in result.runs])
