"""The state of a page's findings cells, the edits for its Accept buttons, and the audit of its file."""

from pathlib import Path

from modelnb.audit import auditing, describing
from modelnb.config import load_settings
from modelnb.notebook import finding_words, findings
from modelnb.notebook.cells import Notebook, ours
from modelnb.subkernel.wire import Json

from .journal import as_json


def states(notebook: Notebook) -> list[Json]:
    """Return each cell's findings, and whether it still shows the numbers of a run that is no longer the page's."""
    found = []
    for cell in findings.cells_of(notebook):
        entries, run = findings.present(notebook, cell)
        listed = [
            {
                "id": each["id"],
                "title": finding_words.title_of(each["kind"]),
                "moves": bool(each.get("moves_answer")),
                "accepted": bool(each.get("accepted")),
            }
            for each in entries
        ]
        found.append({"cell": cell["id"], "outdated": run is None and "covers" in ours(cell), "findings": listed})
    return found


def acceptance(notebook: Notebook, id: str, *, is_accepted: bool) -> list[Json]:
    accept, unaccept = ([id], []) if is_accepted else ([], [id])
    return list(map(as_json, findings.acceptance_edits(notebook, accept, unaccept)))


async def audit(path: Path, hidden: frozenset[Path]) -> str:
    """Return what `modelnb audit --all` prints."""
    result = await auditing.audit(path, load_settings(), hidden=hidden)
    return "\n\n".join([describing.describe(result, with_quiet=True), *result.notes])
