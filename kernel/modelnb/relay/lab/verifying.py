"""The proof on a snapshot of the document: after a turn, and for the Verify button."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from modelnb.errors import Error
from modelnb.notebook import edits, header
from modelnb.notebook.cells import Notebook, code_cells, tags_of
from modelnb.notebook.questions import is_question
from modelnb.proof import prove
from modelnb.proof.result import ReplayResult
from modelnb.subkernel.wire import Json

from . import document
from .journal import as_json
from .link import Page

if TYPE_CHECKING:
    from modelnb.relay.session import Session


async def verify(session: "Session", page: Page, message: Json, modules: Mapping[str, str]) -> None:
    """`modules` are those of the last turn: they give the pins when the proof is skipped."""
    lab = session.lab
    result = ReplayResult(None, "unverified", reason="The proof was cancelled by a later change.")
    try:
        result = await _prove(session, page, document.read(message), message.get("auto") is True, modules)
    except Error as error:
        result = ReplayResult(None, "unverified", reason=f"The proof could not run. {error.message}")
        lab.link.send("notice", page, text=result.reason)
    finally:
        # A page that has asked again would take this for the verdict of its later request.
        if lab.verifying.get(page.id) is message:
            del lab.verifying[page.id]
            _tell(session, page, result)


async def _prove(
    session: "Session", page: Page, notebook: Notebook, auto: bool, modules: Mapping[str, str]
) -> ReplayResult:
    lab, setup = session.lab, await session.setup()
    cells = [cell for _, cell in code_cells(notebook)]
    ran = [cell["id"] for cell in cells if cell["id"] in lab.ran]
    live = prove.LiveRun({}, modules, sum(lab.ran[id] for id in ran), ran, list(session.live.dispatcher.entries))
    reason = prove.reason_to_skip(setup, live.seconds) if auto else None
    if not auto and (why := prove.reason_to_hesitate(setup, live.seconds)):
        text = f"A proof runs every cell again, and {why}."
        if not await lab.link.ask("confirm", page, title="Verify now?", text=text, accept="Verify", decline="Cancel"):
            return ReplayResult(None, "unverified", reason="The proof was not run.")
    first = [] if header.own_cell(notebook) else [header.edit_for(notebook, setup.settings.seed)]
    edits.apply(notebook, first)
    questions = [cell for cell in cells if is_question(cell["source"])]
    for cell in questions:
        cell["metadata"]["tags"] = [*tags_of(cell), "skip-execution"]
    if reason:
        proof = await prove.leave_unproved(notebook, setup, live, reason)
    else:
        _tell(session, page, ReplayResult(None, "unverified"), "running")
        proof = await prove.prove(notebook, setup, live, keep_files=False, against_record=not auto)
    if auto:
        (await session.asking()).proved(proof.result)
    if lab.link.page is None or lab.link.page.path == page.path:
        lab.link.take_over(page)
    # The document keeps its own outputs: they are live, and a clean run has just given the same.
    changes = [as_json(edit) for edit in (*first, *proof.edits) if not isinstance(edit, edits.SetOutputs)]
    if lab.link.page is page:
        lab.link.edit(*changes)
    else:
        lab.link.send("edits", page, mark=None, edits=changes)
    proof.result.notes.extend(["Open %%ask cells were left out; `modelnb replay` fails on them."] * bool(questions))
    return proof.result


def _tell(session: "Session", page: Page, result: ReplayResult, verdict: str | None = None) -> None:
    cells = [
        {"id": each.id, "index": each.index, "status": each.status, "detail": each.detail} for each in result.cells
    ]
    values = {name: getattr(result, name) for name in ("causes", "reason", "evidence", "notes")}
    session.lab.link.send("verdict", page, verdict=verdict or result.verdict, cells=cells, **values)
