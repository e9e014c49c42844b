"""Audits a notebook or a bundle."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from modelnb.audit.auditing import OnNote, audit
from modelnb.audit.findings import AuditResult
from modelnb.config import Settings

from . import bundle


async def audit_file(
    path: Path, settings: Settings, data: Sequence[Path] = (), on_note: OnNote = lambda text: None
) -> AuditResult:
    with bundle.opened(path) as notebook:
        return replace(await audit(notebook, settings, data, on_note), notebook=path)
