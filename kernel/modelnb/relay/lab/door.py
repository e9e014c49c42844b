"""The door for JupyterLab: the turn becomes real cells of the document, which the page inserts and runs."""

import asyncio
import re
from collections.abc import Sequence

from modelnb.agent.replies import without_thoughts
from modelnb.errors import Error
from modelnb.events import Notice, Progress
from modelnb.notebook import parameters, revisions
from modelnb.notebook.cells import (
    Cell,
    Notebook,
    code_cells,
    fenced,
    last_turn,
    new_cell,
    new_id,
    ours,
    role_of,
    tags_of,
)
from modelnb.notebook.edits import Edit, Insert, Remove, Replace, SetMetadata, SetOutputs
from modelnb.notebook.graph import Graph
from modelnb.notebook.questions import Question
from modelnb.proof.prove import Proof, may_never_end
from modelnb.relay import packages
from modelnb.relay.door import KernelDoor, StartJob
from modelnb.relay.run_log import Run
from modelnb.subkernel.kernel import CellRun
from modelnb.subkernel.wire import Json, Message
from modelnb.turn import events
from modelnb.turn.rendering import as_markdown

from . import document
from .diffs import diff_lines
from .journal import as_json
from .service import Lab
from .verifying import Verification
from .wording import explained, without_flags

CLAIM_SECONDS = 6.0
_MAX_DRAFT = 20_000
# A fixed cell's successor takes its tags and its other metadata, but for these.
_NOT_INHERITED = ("modelnb", "trusted", "execution", "jupyter")


class LabDoor(KernelDoor):
    """`asking` is the cell that asks. The question's markdown cell takes its id, and replaces it when the turn ends."""

    def __init__(self, lab: Lab, request: Message, start_job: StartJob, whole: Notebook, asking: Cell) -> None:
        session = lab.session
        super().__init__(session, request, start_job, document.above(whole, asking), session.ran, last_turn(whole) + 1)
        self.question_id = asking["id"]
        # The question's markdown cell gets this id if the user edits `asking` during the turn, since that cell stays.
        self.spare_id = new_id()
        # The first line of the `%%ask` cell.
        self.options_line = ""
        self._asking = asking
        self._whole = whole
        # What had run before the turn.
        self.log_before = list(session.log.entries)
        self._lab = lab
        self._link = session.link
        self._draft_id: str | None = None
        # The new cell that is running. It stays only if it succeeds.
        self._provisional: Cell | None = None
        # The cells that the page has run itself, and how long it gets to start the next.
        self._claimed: set[str] = set()
        self._claim_seconds = CLAIM_SECONDS
        self._replied = False
        # Whether the question has become a markdown cell.
        self.is_converted = False
        self._failure = "The turn was stopped."
        # The cell that Fix This is about.
        self._fixing: Cell | None = None
        # The page's request for the proof, for which the turn waits after its answer.
        self._verification: asyncio.Future[Verification] | None = None
        self._turns_before = list(ours(whole).get("turns", []))
        self._parameters_before = self._parameters_source()
        # The file may lack the question's text, or its cell, and a page that is reloaded has only the file.
        unrun = asking | {"outputs": []} if asking["cell_type"] == "code" else asking
        self._link.edit_after_reload(as_json(Insert(unrun, self.position)), _overwrite(asking["id"], asking["source"]))

    def question_text(self, question: Question) -> str:
        if not question.fix:
            return question.text
        self._fixing = document.failed_cell(self.notebook)
        is_private = self.session.settings_for(question, self.request).privacy == "schema"
        error = "(The error is withheld.)" if is_private else document.error_text(self._fixing)
        text = question.text or document.FIX_QUESTION
        return f"{text}\n\n{fenced(self._fixing['source'], 'python')}\n\n{fenced(error, 'text')}"

    async def prepare(self) -> None:
        if self._fixing and (failed := document.find(self.notebook, self._fixing["id"])):
            self.notebook["cells"].remove(failed)
            self.position = failed["id"]
            self._parameters_before = self._parameters_source()

    def edit(self, *changes: Edit) -> None:
        for edit in changes:
            if isinstance(edit, Insert) and ours(edit.cell).get("status") == "limit":
                edit.cell["source"] = without_flags(edit.cell["source"], self.options_line)
            elif isinstance(edit, Replace) and edit.expected.strip() == parameters.HEADING:
                # A turn sets its parameters without running their cell.
                self.session.log.add_from_turn(Run(edit.id, edit.expected))
        super().edit(*changes)
        self._link.edit(*self._as_ops(changes))

    def note_run(self, cell: Cell, run: CellRun) -> None:
        super().note_run(cell, run)
        ids = [each["id"] for _, each in code_cells(self.notebook)]
        # Expectations are written after the steps, for the table as it was loaded.
        is_late = role_of(cell) == "expectations" and cell["id"] in ids[1:]
        logged = Run(cell["id"], cell["source"], run.status != "ok", run.effects)
        self.session.log.add_from_turn(logged, ids[ids.index(cell["id"]) - 1] if is_late else None)
        if not self.own_cells("loader", "question"):
            # An undo doesn't take back the earlier cells that the turn had to run first.
            self.log_before = list(self.session.log.entries)

    def show(self, event: events.Event) -> None:
        match event:
            case events.Drafted() | Progress():
                self.update_draft(event)
            case events.Replied():
                self._replied = True
                self.cancel_draft()
            case events.CellStarted(cell):
                self._link.edit(*self._clear_provisional(), as_json(Insert(cell, self.position)))
                self._provisional = cell
            case events.Revised():
                self._show_revision(event)
            case events.Proving(0) if verification := self._current_verification():
                verification.show_running()
            case Notice(text):
                self._link.send("notice", text=without_flags(text, self.options_line))

    async def approve(self, approval: events.Approval) -> events.Decision:
        if not approval.mid_step:
            self._link.edit(*self._clear_provisional())
        return await self._lab.approve(approval)

    async def confirm_catch_up(self, cells: Sequence[Cell]) -> bool:
        if all(role_of(cell) == "header" for cell in cells):
            return False
        text = f"Code cells above the question that have not run in this kernel: {len(cells)}. "
        if endless := may_never_end(self.notebook):
            text += f"Last time, {endless}. "
        text += "The model sees only the variables that exist."
        return await self._link.confirm("Run the cells above?", text, "Run", "Skip")

    async def run_cell(self, cell: Cell) -> CellRun:
        """Have the page ask for the run, so that its outputs are live there. If it doesn't in time, run it anyway."""
        frontend = self.session.frontend
        if self._provisional is None:
            await packages.prepare_for(self.session, cell["source"], self.request)
            # A switch to the pinned environment brings another kernel only in a headless run.
            assert self.live is self.session.live
        claim = await self._lab.claim_of(cell, self._claim_seconds)
        # With the tab closed, not every step should wait as long.
        self._claim_seconds = CLAIM_SECONDS if claim else CLAIM_SECONDS / 6
        parent = claim or self.request

        def pass_on(channel: str, message: Message) -> None:
            if channel == "iopub" and (claim or message.type.startswith("comm_")):
                frontend.pass_on(message, parent.header)

        run = None
        if claim:
            self._claimed.add(cell["id"])
            frontend.status("busy", claim)
        try:
            run = await self.live.kernel.run(cell["source"], pass_on, on_behalf_of=claim, track=True)
            return run
        finally:
            if claim:
                self._end_claim(claim, run)

    async def start_proof(self) -> Notebook:
        """Wait for the page to send the document, which it does once its queued cells have run."""
        self._verification = asyncio.get_running_loop().create_future()
        await super().start_proof()
        return (await self._verification).document(self.live.setup.settings.seed)

    def take_verification(self, verification: Verification) -> bool:
        """Give the turn the page's request for a proof. Return False if it doesn't wait for one."""
        if self._verification is None or self._verification.done():
            return False
        self._verification.set_result(verification)
        return True

    def finish_proof(self, proof: Proof, findings: Sequence[str]) -> None:
        verification = self._current_verification()
        if self.is_open or verification is None:
            # A repair was given up. The page has dropped that proof, and asks for a new one when the turn closes.
            return
        verification.take_turns_proof(proof)

    def open(self) -> None:
        super().open()
        self._link.turn(state="started", cell=self.question_id, prove=False)

    def close(self) -> None:
        super().close()
        self._link.edit(*self._clear_provisional())
        self._finish_cells(document.find(self.notebook, self.question_id))
        self._link.turn(state="ended", cell=self.question_id, prove=self.state.result.status != "interrupted")

    def show_draft(self, text: str) -> None:
        if text := as_markdown(without_thoughts(text).strip()[:_MAX_DRAFT]):
            if self._draft_id is None:
                cell = new_cell("plan", self.state.number, text, draft=True)
                self._draft_id = cell["id"]
                self._link.edit(as_json(Insert(cell, self.position)))
            else:
                self._link.edit(_overwrite(self._draft_id, text))

    def show_failure(self, error: Error) -> None:
        # This text is saved in the notebook, which may be shared, and an endpoint's address can be private.
        self._failure = re.sub(r"( at)? https?://\S*[^\s.,:;)]", "", explained(error))
        if self.state.result.status != "interrupted":
            self._link.send("notice", text=self._failure)

    def show_no_verdict(self, reason: str) -> None:
        if verification := self._current_verification():
            verification.give_up(reason)

    def withdraw(self) -> None:
        self.edit(*self.revisions_undone())
        self.edit(*self.parameters_undone())
        self.session.log.undo_turn(self.log_before)

    def parameters_undone(self) -> list[Edit]:
        """Return the edit that takes this turn's parameters out of their cell, if there is one."""
        cell = parameters.cell_of(self.notebook)
        return [Replace(cell["id"], cell["source"], self._parameters_before)] if cell else []

    def _show_revision(self, revised: events.Revised) -> None:
        """Show each change at its cell. The revision has not run the cells below the question, so they may be stale."""
        cells, log = self.notebook["cells"], self.session.log
        for old, new in revised.changes:
            place = new or next(cell for cell in cells if ours(cell).get("was") == old["id"])
            lines = diff_lines(revisions.wording_of(old), revisions.wording_of(new) if new else "")
            self._link.edit({"op": "diff", "id": place["id"], "lines": lines, "question": self.question_id})
        below = self._whole["cells"][self._whole["cells"].index(self._asking) + 1 :]
        if any(log.latest(cell["id"]) for cell in below):
            why = "A cell that it depends on was revised."
            changed = [cell["id"] for cell in (*revised.ran, *(old for old, _ in revised.changes))]
            ids = {cell["id"] for cell in below} - {cell["id"] for cell in cells}
            for each in (self._whole["cells"], [*cells, *(cell for cell in below if cell["id"] in ids)]):
                log.make_stale(ids.intersection(Graph({"cells": each}, log.observed(each)).dependents_of(changed)), why)

    def _parameters_source(self) -> str:
        cell = parameters.cell_of(self.notebook)
        return str(cell["source"]) if cell else parameters.HEADING

    def _finish_cells(self, question: Cell | None) -> None:
        """Give the question its final form, and say why if the turn was cut short."""
        result, asking = self.state.result, self._asking
        is_cut_short = result.status == "interrupted"
        if question is None or (is_cut_short and not self._replied):
            self._leave_open()
            return
        if is_cut_short:
            text = f"**No answer.** {as_markdown(self._failure)} Ask Again tries once more."
            self.edit(Insert(new_cell("plan", self.state.number, text, status="interrupted"), self.position))
        if self._fixing and result.status == "answered" and self.own_cells("step"):
            self._replace_failed_cell(self._fixing)
        if not self.is_converted:
            if self._fixing:
                question = question | {"metadata": {"modelnb": {**ours(question), "fixes": self._fixing}}}
            if asking["cell_type"] == "code":
                # The user may have edited the cell while it waited in the queue.
                asking = asking | {"source": self.request.content["code"]}
            self._link.edit(document.convert(asking, question, self.spare_id))
            self.is_converted = True

    def _leave_open(self) -> None:
        """Keep the `%%ask` cell, since the model has said nothing. An edit gives it its error also after a reload."""
        text = f"{self._failure} To ask again, run this cell."
        error = {"output_type": "error", "ename": "No answer", "evalue": text, "traceback": [f"No answer. {text}"]}
        outputs = {"op": "outputs", "id": self.question_id, "expected": None, "outputs": [error]}
        self._link.edit(as_json(SetMetadata({"turns": self._turns_before})), outputs | {"count": self.session.count})

    def _replace_failed_cell(self, failed: Cell) -> None:
        """Fold the cell that was fixed, and give its tags to the steps that do its work now."""
        inherited = {key: value for key, value in failed["metadata"].items() if key not in _NOT_INHERITED}
        own_defaults = parameters.cell_of(self.notebook)
        if own_defaults and "parameters" in tags_of(failed):
            # Only the first cell with this tag counts, so there must not be two.
            if own_defaults["source"] == parameters.HEADING:
                self._link.edit(as_json(Remove(own_defaults["id"], parameters.HEADING)))
            else:
                inherited["tags"] = [tag for tag in tags_of(failed) if tag != "parameters"]
        self._link.edit(
            document.convert(failed, document.folded(failed)),
            *({"op": "cell_metadata", "id": step["id"], "values": inherited} for step in self.own_cells("step")),
        )

    def _current_verification(self) -> Verification | None:
        future = self._verification
        return future.result() if future and future.done() and not future.cancelled() else None

    def _as_ops(self, edits: Sequence[Edit]) -> list[Json]:
        """Return edits for the page. A draft, or a step that failed, goes with the cell that takes its place."""
        inserted = [edit.cell["id"] for edit in edits if isinstance(edit, Insert)]
        if self._provisional and self._provisional["id"] in inserted:
            self._provisional = None
        ops = self._clear_provisional() if inserted else []
        for edit in edits:
            if isinstance(edit, SetOutputs):
                ops.append(as_json(edit) | {"claimed": edit.id in self._claimed})
                self._claimed.discard(edit.id)
            elif not (isinstance(edit, Replace) and edit.source == edit.expected):
                ops.append(as_json(edit))
        return ops

    def _clear_provisional(self) -> list[Json]:
        ops: list[Json] = []
        if self._draft_id:
            ops.append({"op": "remove", "id": self._draft_id, "expected": None})
        if self._provisional:
            ops.append(as_json(Remove(self._provisional["id"], self._provisional["source"])))
        self._draft_id = self._provisional = None
        return ops

    def _end_claim(self, claim: Message, run: CellRun | None) -> None:
        frontend = self.session.frontend
        reply: Json = {"status": "ok", "payload": [], "user_expressions": {}}
        if run is None or run.status != "ok":
            reply = {"status": "error", "ename": "Failed", "evalue": "", "traceback": []}
        if run is not None and run.status == "stopped":
            frontend.publish("error", run.outputs[-1], claim)
        frontend.reply("shell", {**reply, "execution_count": run.count if run else None}, claim)
        frontend.status("idle", claim)
        frontend.status("busy", self.request)


def _overwrite(id: str, source: str) -> Json:
    return {"op": "replace", "id": id, "expected": None, "source": source}
