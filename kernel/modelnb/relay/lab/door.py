"""The door for JupyterLab: the turn becomes real cells of the document, which the page inserts and runs."""

import asyncio
from collections.abc import Sequence

from modelnb.agent.replies import without_thoughts
from modelnb.errors import Error
from modelnb.events import Notice, Progress
from modelnb.notebook import parameters
from modelnb.notebook.cells import Cell, Notebook, fenced, last_turn, new_cell, ours, role_of
from modelnb.notebook.edits import Edit, Insert, Replace, SetMetadata, SetOutputs
from modelnb.notebook.questions import Question
from modelnb.proof.prove import Proof
from modelnb.relay import packages
from modelnb.relay.door import KernelDoor, StartJob
from modelnb.relay.session import Session
from modelnb.sanitize import clean_markdown
from modelnb.subkernel.kernel import CellRun
from modelnb.subkernel.wire import Json, Message
from modelnb.turn import events
from modelnb.turn.rendering import as_markdown, outputs_text
from modelnb.turn.steps import attempt_text

from . import document
from .journal import as_json
from .service import Lab
from .verifying import Verification

CLAIM_SECONDS = 6.0
_MAX_DRAFT = 20_000


class LabDoor(KernelDoor):
    """The question's markdown cell takes the id of the `%%ask` cell, and replaces it when the turn ends."""

    def __init__(self, session: Session, request: Message, start_job: StartJob, lab: Lab, snapshot: Json) -> None:
        self._id: str = request.metadata["cellId"]
        whole = document.read(snapshot)
        super().__init__(
            session, request, start_job, document.above(whole, self._id), session.ran, last_turn(whole) + 1
        )
        self.question_id = self._id
        self.approve_each_step = snapshot.get("approve") is True
        self._lab = lab
        self._link = session.link
        self._draft_id: str | None = None
        # The new cell that is running. It stays only if it succeeds.
        self._provisional: str | None = None
        # The cells that the page has run itself, and how long it gets to start the next.
        self._claimed: set[str] = set()
        self._claim_seconds = CLAIM_SECONDS
        self._replied = False
        self._converted = False
        self._fixing: Cell | None = None
        self._folded = False
        # The page's request for the proof, for which the turn waits after its answer.
        self._verification: asyncio.Future[Verification] | None = None
        self._turns_before = list(ours(whole).get("turns", []))
        defaults = parameters.cell_of(self.notebook)
        self._parameters_before = defaults["source"] if defaults else parameters.HEADING

    def question_text(self, question: Question) -> str:
        if not question.fix:
            return question.text
        self._fixing = document.failed_cell(self.notebook)
        self.notebook["cells"].remove(self._fixing)
        self.position = self._fixing["id"]
        is_private = self.session.settings_for(question, self.request).privacy == "schema"
        error = "(The error is withheld.)" if is_private else _error_text(self._fixing)
        text = question.text or "This cell failed. Write one step that does what it was meant to do."
        return f"{text}\n\n{fenced(self._fixing['source'], 'python')}\n\n{fenced(error, 'text')}"

    def edit(self, *changes: Edit) -> None:
        super().edit(*changes)
        self._link.edit(*self._as_ops(changes))

    def show(self, event: events.Event) -> None:
        match event:
            case events.Drafted() | Progress():
                self.update_draft(event)
            case events.Replied():
                self._replied = True
                self.cancel_draft()
            case events.CellStarted(cell):
                self._link.edit(*self._clear_provisional(), as_json(Insert(cell, self.position)))
                self._provisional = cell["id"]
            case events.Proving(0) if verification := self._current_verification():
                verification.show_running()
            case Notice(text):
                self._link.send("notice", text=text)

    async def approve(self, approval: events.Approval) -> events.Decision:
        if not approval.mid_step:
            self._link.edit(*self._clear_provisional())
        place = self._provisional if approval.mid_step else self.position
        request = {
            "cell": place,
            "code": approval.code,
            "shown": events.visible(approval.code),
            "reason": approval.reason,
        }
        value = await self._link.ask("approval", None, **request)
        value = value if isinstance(value, dict) else {}
        code = value.get("code") if isinstance(value.get("code"), str) else None
        remark = str(value.get("remark") or "")[: events.MAX_REMARK_CHARACTERS]
        return events.Decision(value.get("decision") == "run", code, remark)

    async def confirm_catch_up(self, cells: Sequence[Cell]) -> bool:
        if all(role_of(cell) == "header" for cell in cells):
            return False
        text = f"Code cells above the question that have not run in this kernel: {len(cells)}. "
        text += "The model sees only the variables that exist."
        return bool(
            await self._link.ask("confirm", title="Run the cells above?", text=text, accept="Run", decline="Skip")
        )

    async def run_cell(self, cell: Cell) -> CellRun:
        """Have the page ask for the run, so that its outputs are live there. If it doesn't in time, run it anyway."""
        frontend = self.session.frontend
        if cell["id"] != self._provisional:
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
            run = await self.live.kernel.run(cell["source"], pass_on, on_behalf_of=claim)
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

    def finish_proof(self, proof: Proof) -> None:
        verification = self._current_verification()
        if self.is_open or verification is None:
            # A repair was given up. The page has dropped that proof, and asks for a new one when the turn closes.
            return
        verification.finish(proof)

    def open(self) -> None:
        super().open()
        self._link.turn(state="started", cell=self._id, prove=False)

    def close(self) -> None:
        super().close()
        result = self.state.result
        self._link.edit(*self._clear_provisional())
        question = next((cell for cell in self.notebook["cells"] if cell["id"] == self._id), None)
        if self._fixing and result.status == "answered" and result.steps and not self._folded:
            kept = attempt_text(fenced(self._fixing["source"], "python"), _error_text(self._fixing))
            self._link.edit(_convert(new_cell("attempt", 0, clean_markdown(kept)), self._fixing["id"]))
            self._folded = True
        if question and not self._replied:
            # Until the model has said something, the question stays open, with its error.
            self._link.edit(as_json(SetMetadata({"turns": self._turns_before})))
        elif question and not self._converted:
            self._link.edit(_convert(question, self._id))
            self._converted = True
        self._link.turn(state="ended", cell=self._id, prove=result.status != "interrupted")

    def show_draft(self, text: str) -> None:
        if text := as_markdown(without_thoughts(text).strip()[:_MAX_DRAFT]):
            if self._draft_id is None:
                cell = new_cell("plan", self.state.number, text, draft=True)
                self._draft_id = cell["id"]
                self._link.edit(as_json(Insert(cell, self.position)))
            else:
                self._link.edit({"op": "replace", "id": self._draft_id, "expected": None, "source": text})

    def show_failure(self, error: Error) -> None:
        if self._replied:
            self._link.send("notice", text=error.message)

    def show_no_verdict(self, reason: str) -> None:
        if verification := self._current_verification():
            verification.give_up(reason)

    def withdraw(self) -> None:
        """Put back the parameters and a fixed cell. The turn's own cells are removed by `document.without_turn`."""
        if cell := parameters.cell_of(self.notebook):
            self._link.edit(as_json(Replace(cell["id"], cell["source"], self._parameters_before)))
        if self._fixing and self._folded:
            # The page trusts the cells that we insert, and other outputs may have come unfiltered from the file.
            self._link.edit(_convert({**self._fixing, "outputs": _errors(self._fixing)}, self._fixing["id"]))
        if self._fixing:
            self._link.edit({"op": "replace", "id": self._id, "expected": None, "source": self.request.content["code"]})

    def _current_verification(self) -> Verification | None:
        future = self._verification
        return future.result() if future and future.done() and not future.cancelled() else None

    def _as_ops(self, edits: Sequence[Edit]) -> list[Json]:
        """Return edits for the page. A draft, or a step that failed, goes with the cell that takes its place."""
        inserted = [edit.cell["id"] for edit in edits if isinstance(edit, Insert)]
        if self._provisional in inserted:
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
        ids, self._draft_id, self._provisional = (self._draft_id, self._provisional), None, None
        return [{"op": "remove", "id": id, "expected": None} for id in ids if id]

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


def _errors(cell: Cell) -> list[Json]:
    return [output for output in cell["outputs"] if output["output_type"] == "error"]


def _error_text(cell: Cell) -> str:
    return outputs_text(_errors(cell), 4000)


def _convert(cell: Cell, id: str) -> Json:
    return {"op": "convert", "cell": {**cell, "id": id}}
