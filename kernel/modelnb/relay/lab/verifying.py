"""A page's request for a proof of its document: after a turn, or from the Verify button."""

import asyncio

from modelnb.notebook import edits, header
from modelnb.notebook.cells import Notebook, code_cells, tags_of
from modelnb.notebook.questions import is_question
from modelnb.proof import prove
from modelnb.proof.result import ReplayResult
from modelnb.relay.door import CANCELLED, proof_failure
from modelnb.subkernel.wire import Json

from . import document
from .journal import as_json
from .link import Page
from .service import Lab


class Verification:
    def __init__(self, lab: Lab, page: Page, message: Json) -> None:
        self.follows_turn = message.get("auto") is True
        self._lab = lab
        self._link = lab.link
        self._page = page
        self._message = message
        self._header_edits: list[edits.Edit] = []
        self._has_questions = False

    def document(self, seed: int) -> Notebook:
        """Return the page's notebook, with a header, and with its open questions marked to be skipped."""
        notebook = document.read(self._message)
        if header.own_cell(notebook) is None:
            self._header_edits = [header.edit_for(notebook, seed)]
            edits.apply(notebook, self._header_edits)
        for _, cell in code_cells(notebook):
            if is_question(cell["source"]):
                cell["metadata"]["tags"] = [*tags_of(cell), "skip-execution"]
                self._has_questions = True
        return notebook

    async def run(self) -> None:
        """Prove the document, where no turn waits to do it."""
        try:
            await self._prove()
        except asyncio.CancelledError:
            self.give_up(CANCELLED)
            raise
        except Exception as error:
            self.give_up(proof_failure(error))

    def show_running(self) -> None:
        self._send(ReplayResult(None, "unverified"), "running")

    def finish(self, proof: prove.Proof) -> None:
        """Send the proof's edits and its verdict."""
        link, page = self._link, self._page
        if link.page is None or link.page.path == page.path:
            link.take_over(page)
        # The document keeps its own outputs: they are live, and a clean run has just given the same.
        changes = [
            as_json(edit) for edit in (*self._header_edits, *proof.edits) if not isinstance(edit, edits.SetOutputs)
        ]
        if link.page is page:
            link.edit(*changes)
        else:
            link.send("edits", page, mark=None, edits=changes)
        if self._has_questions:
            proof.result.notes.append("Open %%ask cells were left out; `modelnb replay` fails on them.")
        self._conclude(proof.result)

    def give_up(self, reason: str) -> None:
        if reason != CANCELLED:
            self._link.send("notice", self._page, text=reason)
        self._conclude(ReplayResult(None, "unverified", reason=reason))

    async def _prove(self) -> None:
        session = self._lab.session
        setup = await session.setup()
        notebook = self.document(setup.settings.seed)
        ran = [cell["id"] for _, cell in code_cells(notebook) if cell["id"] in session.ran]
        live = prove.LiveRun({}, {}, sum(session.ran[id] for id in ran), ran, list(session.live.dispatcher.entries))

        def on_cell(done: int, total: int) -> None:
            if done == 0:
                self.show_running()

        if self.follows_turn:
            self.finish(await prove.prove_or_skip(notebook, setup, live, on_cell, keep_files=False))
        elif await self._confirmed(prove.reason_to_hesitate(setup, live.seconds)):
            self.show_running()
            self.finish(
                await prove.prove(
                    notebook, setup, live, on_cell, keep_files=False, against_record=True, add_notice=False
                )
            )
        else:
            self._conclude(ReplayResult(None, "unverified", reason="The proof was not run."))

    async def _confirmed(self, why_hesitate: str | None) -> bool:
        if why_hesitate is None:
            return True
        text = f"A proof runs every cell again, and {why_hesitate}."
        return await self._link.confirm("Verify now?", text, "Verify", "Cancel", self._page)

    def _conclude(self, result: ReplayResult) -> None:
        # A page that has asked again would take this for the verdict of its later request.
        if self._lab.verifying.get(self._page.id) is self._message:
            del self._lab.verifying[self._page.id]
            self._send(result, result.verdict)

    def _send(self, result: ReplayResult, verdict: str) -> None:
        cells = [
            {"id": each.id, "index": each.index, "status": each.status, "detail": each.detail} for each in result.cells
        ]
        values = {name: getattr(result, name) for name in ("causes", "reason", "evidence", "notes")}
        self._link.send("verdict", self._page, verdict=verdict, cells=cells, **values)
