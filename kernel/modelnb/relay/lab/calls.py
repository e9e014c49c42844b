"""What a page can ask for without a cell being run: an answer's markdown and origins, findings, and the report."""

from dataclasses import asdict
from pathlib import Path

from modelnb.errors import InputError
from modelnb.notebook.explain import explain
from modelnb.report import saving
from modelnb.report.contents import Options
from modelnb.subkernel.wire import Json

from . import document, findings
from .editing import markdown_of


def value_of(call: Json, path: Path | None) -> object:
    """Return the value of a page's call. `path` is the file of the page's notebook, if that is known."""
    match call:
        case {"name": "markdown", "source": str(source)}:
            return markdown_of(source)
        case {"name": "explain", "cell": str(cell)}:
            return [asdict(each) for each in explain(document.read(call)).fields if each.answer == cell]
        case {"name": "findings"}:
            return findings.states(document.read(call))
        case {"name": "accept_finding", "finding": str(id), "accepted": bool(is_accepted)}:
            return findings.acceptance(document.read(call), id, is_accepted=is_accepted)
        case {"name": "report"}:
            return _write_report(call, _known(path))
    raise InputError(
        "usage", "The page and the kernel are of different versions. Reload the one, and restart the other."
    )


async def audit(path: Path | None, hidden: frozenset[Path]) -> str:
    return await findings.audit(_known(path), hidden)


def _known(path: Path | None) -> Path:
    if path is None:
        raise InputError(
            "usage", "The kernel can't find this notebook's file. Save the notebook, and restart the kernel."
        )
    return path


def _write_report(call: Json, path: Path) -> Json:
    result = saving.save(path, None, Options(), document.read(call))
    return {"name": result.output.name, "notes": result.notes}
