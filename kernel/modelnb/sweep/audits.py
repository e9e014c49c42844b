"""`batch --audit`: an audit of each run that has succeeded."""

from collections.abc import Callable, Sequence
from pathlib import Path

from modelnb.audit import auditing
from modelnb.config import Settings
from modelnb.errors import Error
from modelnb.notebook.cells import names_in
from modelnb.notebook.findings import Finding
from modelnb.subkernel.setup import Setup

from .results import Outcome

Note = Callable[[str], None]


async def findings_of(outcome: Outcome, setup: Setup, note: Note) -> list[Finding] | None:
    """Return the findings of a run that has just been watched, or None if it was not, or has failed."""
    if outcome.status != "ok" or outcome.watched is None or not outcome.watched.is_complete:
        return None
    found, notes = await auditing.check_run(setup, outcome.notebook, outcome.watched, names_in(outcome.notebook))
    for text in notes:
        note(text)
    return found


async def findings_in(path: Path, settings: Settings, data: Sequence[Path], note: Note) -> list[Finding] | None:
    """Audit a saved run that was not watched, as one from the cache. Return None if that can't be done."""
    try:
        audited = await auditing.audit(path, settings, data)
    except Error as error:
        note(error.message)
        return None
    for text in audited.notes:
        note(text)
    return audited.findings
