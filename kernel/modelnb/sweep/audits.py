"""`batch --audit`: an audit of each run that has succeeded."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from modelnb.audit.auditing import audit
from modelnb.config import Settings
from modelnb.errors import Error
from modelnb.notebook.findings import Finding

from .results import BatchResult


async def with_findings(
    result: BatchResult, settings: Settings, data: Sequence[Path], note: Callable[[str], None]
) -> BatchResult:
    """Return the result with each run's findings. Those of a run that could not be audited stay None."""
    found: dict[Path | None, list[Finding]] = {}
    try:
        for path in dict.fromkeys(run.notebook for run in result.runs if run.status == "ok" and run.notebook):
            try:
                audited = await audit(path, settings, data)
            except Error as error:
                note(error.message)
                continue
            found[path] = audited.findings
            for text in audited.notes:
                note(text)
    except asyncio.CancelledError:
        result = replace(result, interrupted=True)
    return replace(result, runs=[replace(run, findings=found.get(run.notebook)) for run in result.runs])
