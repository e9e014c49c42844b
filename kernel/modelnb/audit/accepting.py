"""`audit --accept` and `--unaccept`: the user's word that a finding is as it should be, kept in the notebook."""

import json
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from pathlib import Path

from modelnb.config import Settings
from modelnb.errors import InputError
from modelnb.files import write_atomically
from modelnb.kept import unsaved
from modelnb.notebook import edits, file, findings, nbjson
from modelnb.notebook.cells import Notebook, ours
from modelnb.text import clip, list_and_count, printable_line

from .auditing import audit
from .findings import AuditResult


async def accept(
    path: Path,
    settings: Settings,
    ids: Sequence[str],
    unaccept: Sequence[str],
    lock: AbstractAsyncContextManager[object],
    data: Sequence[Path] = (),
    on_note: Callable[[str], None] = lambda text: None,
) -> AuditResult:
    """Store that the findings `ids` are accepted, and those in `unaccept` no longer. The result has only these.

    The notebook is audited only to look up an id that it does not hold itself.
    """
    if both := set(ids) & set(unaccept):
        raise InputError("usage", f"{_listed(sorted(both))} can't be both accepted and taken back. Choose one.")
    notebook = file.read(path)
    accepted, known, notes = findings.accepted_ids(notebook), findings.held(notebook), list[str]()
    if never := [id for id in unaccept if id not in accepted]:
        has = f"Those that are: {_listed(sorted(accepted))}." if accepted else "None is."
        raise InputError("unknown-finding", f"{_listed(never)} is not an accepted finding of {path}. {has}")
    if not set(ids) <= accepted | {each.id for each in known}:
        audited = await audit(path, settings, data, on_note)
        known, notes = [*audited.findings, *known], audited.notes
    if unknown := [id for id in ids if id not in accepted | {each.id for each in known}]:
        raise InputError(
            "unknown-finding",
            f"{path} has no finding {_listed(unknown)}, so nothing was accepted. A finding's id changes with its "
            "facts: `modelnb audit NOTEBOOK --all` shows the present ones.",
        )
    async with lock:
        _store(path, ids, unaccept)
    named = {each.id: each for each in reversed(known) if each.id in (*ids, *unaccept)}
    return AuditResult(path, [replace(each, accepted=id in ids) for id, each in named.items()], notes)


def _store(path: Path, ids: Sequence[str], unaccept: Sequence[str]) -> None:
    """Make the edits in the file's own JSON, since our usual save would upgrade it and fill in what it lacks."""
    notebook, document = file.read(path), json.loads(path.read_bytes())
    before = findings.accepted_ids(notebook)
    changes = findings.acceptance_edits(notebook, ids, unaccept)
    edits.apply(notebook, changes)
    if len(changes) == 1 and findings.accepted_ids(notebook) == before:
        return
    _copy_accepted(notebook, document)
    if len(changes) > 1:
        saved = json.loads(nbjson.dumps(notebook))["cells"]
        for place, cell in enumerate(notebook["cells"]):
            if cell in findings.cells_of(notebook):
                document["cells"][place] |= {key: saved[place][key] for key in ("metadata", "source")}
    text = json.dumps(document, indent=1, ensure_ascii=False) + "\n"
    try:
        write_atomically(path.resolve(), text.encode("utf-8", "backslashreplace"))
    except OSError as error:
        raise unsaved(path, error) from None


def _copy_accepted(notebook: Notebook, document: Notebook) -> None:
    metadata = document["metadata"] = document.get("metadata") or {}
    stored = {**metadata.get("modelnb", {}), "accepted_findings": ours(notebook).get("accepted_findings")}
    if stored["accepted_findings"] is None:
        del stored["accepted_findings"]
    # Jupyter sorts the keys when it saves.
    metadata["modelnb"] = dict(sorted(stored.items()))
    if not stored:
        del metadata["modelnb"]


def _listed(ids: Sequence[str]) -> str:
    return list_and_count([clip(printable_line(id), 40) for id in ids], 10)
