"""A turn as real cells of the document, which the page inserts and runs as the turn goes."""

import asyncio
from typing import TYPE_CHECKING

from modelnb.agent import events
from modelnb.agent.loop import Tally
from modelnb.agent.observation import outputs_text
from modelnb.agent.replies import as_markdown, without_thoughts
from modelnb.agent.workbench import Workbench, attempt_text
from modelnb.errors import Error
from modelnb.notebook import header, parameters
from modelnb.notebook.cells import Cell, code_cells, fenced, last_turn, name_of, new_cell, ours, role_of
from modelnb.notebook.edits import Insert, Replace, SetMetadata, SetOutputs
from modelnb.notebook.questions import Question, is_question
from modelnb.proof import run_edits
from modelnb.proof.baseline import runs, stops
from modelnb.relay.drafts import Throttle
from modelnb.sanitize import clean_markdown
from modelnb.subkernel.kernel import CellRun
from modelnb.subkernel.wire import Json, Message

from . import document
from .journal import as_json

if TYPE_CHECKING:
    from modelnb.relay.session import Session

CLAIM_SECONDS = 6.0
_MAX_DRAFT = 20_000


class LabTurn:
    """The question's markdown cell takes the id of the `%%ask` cell, and replaces it when the turn ends."""

    def __init__(self, session: "Session", request: Message, snapshot: Json) -> None:
        self.approve = snapshot.get("approve") is True
        self._session = session
        self._link = session.lab.link
        self._request = request
        self._id: str = request.metadata["cellId"]
        whole = document.read(snapshot)
        self.bench = Workbench(session.live, document.above(whole, self._id), self._emit, self._run)
        self.bench.turn, self.bench.question_id = last_turn(whole) + 1, self._id
        self._drafts = Throttle(self._show_draft)
        self._draft_id: str | None = None
        self._provisional: str | None = None
        self._claimed: set[str] = set()
        self._patience = CLAIM_SECONDS
        self._replied = False
        self._fixing: Cell | None = None
        self._folded = False
        self._asking: asyncio.Task[None] | None = None
        self._turns_before = list(ours(whole).get("turns", []))
        self._before = parameters.cell_of(self.bench.notebook)
        self._parameters_before = self._before["source"] if self._before else parameters.HEADING

    @property
    def seeded(self) -> bool:
        cell = header.own_cell(self.bench.notebook)
        return cell is not None and cell["id"] in self._session.lab.ran

    async def prepare(self, question: Question) -> str:
        """Returns the question as the model is to hear it."""
        self._link.turn(state="started", cell=self._id, prove=False)
        text = question.text
        if question.fix:
            self._fixing = document.failed_cell(self.bench.notebook)
            self.bench.notebook["cells"].remove(self._fixing)
            self.bench.last = self._fixing["id"]
            private = self.bench.live.setup.settings.privacy == "schema"
            error = "(The error is withheld.)" if private else self._error(self._fixing)
            failed = f"{fenced(self._fixing['source'], 'python')}\n\n{fenced(error, 'text')}"
            text = f"{text or 'This cell failed. Write one step that does what it was meant to do.'}\n\n{failed}"
        await self._offer_to_catch_up()
        return text

    def conclude(self, tally: Tally) -> None:
        self._drafts.cancel()
        if self._asking is not None:
            self._asking.cancel()
        self._link.edit(*self._clear_provisional())
        for cell in filter(None, (header.own_cell(self.bench.notebook), parameters.cell_of(self.bench.notebook))):
            self._session.lab.ran.setdefault(cell["id"], 0.0)
        question = next((cell for cell in self.bench.notebook["cells"] if cell["id"] == self._id), None)
        if self._fixing and tally.status == "answered" and tally.steps:
            kept = attempt_text(fenced(self._fixing["source"], "python"), self._error(self._fixing))
            self._link.edit(_convert(new_cell("attempt", 0, clean_markdown(kept)), self._fixing["id"]))
            self._folded = True
        # Until the model has said something, the question stays open, with its error.
        if question and self._replied:
            self._link.edit(_convert(question, self._id))
        elif question:
            self._link.edit(as_json(SetMetadata({"turns": self._turns_before})))
        self._link.turn(state="ended", cell=self._id, prove=tally.status != "interrupted")

    def failed(self, error: Error) -> None:
        if self._replied:
            self._link.send("notice", text=error.message)

    def withdraw(self) -> None:
        """The turn's cells are removed by a fresh snapshot; only here is it known what the parameters were."""
        if cell := parameters.cell_of(self.bench.notebook):
            self._link.edit(as_json(Replace(cell["id"], cell["source"], self._parameters_before)))
        if self._fixing:
            # The page trusts the cells that we insert, and other outputs may have come unfiltered from the file.
            failed = {**self._fixing, "outputs": _errors(self._fixing)}
            reopened = {"op": "replace", "id": self._id, "expected": None, "source": self._request.content["code"]}
            self._link.edit(*[_convert(failed, failed["id"])] * self._folded, reopened)

    def _emit(self, event: events.Event) -> None:
        match event:
            case events.Drafted() | events.Progress():
                self._drafts.update(event)
            case events.Replied():
                self._replied = True
                self._drafts.cancel()
            case events.Edited(edits):
                self._link.edit(*self._as_ops(edits))
            case events.CellStarted(cell):
                self._link.edit(*self._clear_provisional(), as_json(Insert(cell, self.bench.last)))
                self._provisional = cell["id"]
            case events.Notice(text):
                self._link.send("notice", text=text)
            case events.Approval():
                self._link.edit(*[] if event.mid_step else self._clear_provisional())
                self._asking = asyncio.create_task(self._ask(event))

    def _as_ops(self, edits: tuple[events.Edit, ...]) -> list[Json]:
        """A draft, or a step that failed, goes in the same batch as the cell that takes its place."""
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

    def _show_draft(self, reply: str) -> None:
        if text := as_markdown(without_thoughts(reply).strip()[:_MAX_DRAFT]):
            if self._draft_id is None:
                cell = new_cell("plan", self.bench.turn, text, draft=True)
                self._draft_id = cell["id"]
                self._link.edit(as_json(Insert(cell, self.bench.last)))
            else:
                self._link.edit({"op": "replace", "id": self._draft_id, "expected": None, "source": text})

    async def _run(self, cell: Cell) -> CellRun:
        lab, frontend = self._session.lab, self._session.frontend
        claim = await lab.claim_of(cell, self._patience)
        # With the tab closed, not every step should wait as long.
        self._patience = CLAIM_SECONDS if claim else CLAIM_SECONDS / 6
        parent = claim or self._request

        def pass_on(channel: str, message: Message) -> None:
            if channel == "iopub" and (claim or message.type.startswith("comm_")):
                frontend.pass_on(message, parent.header)

        run = None
        if claim:
            self._claimed.add(cell["id"])
            frontend.status("busy", claim)
        try:
            run = await self._session.live.kernel.run(cell["source"], pass_on, on_behalf_of=claim)
            lab.cell_ran(cell["id"], run.seconds)
            return run
        finally:
            if claim:
                self._end_claim(claim, run)

    def _end_claim(self, claim: Message, run: CellRun | None) -> None:
        frontend = self._session.frontend
        reply: Json = {"status": "ok", "payload": [], "user_expressions": {}}
        if run is None or run.status != "ok":
            reply = {"status": "error", "ename": "Failed", "evalue": "", "traceback": []}
        if run is not None and run.status == "stopped":
            frontend.publish("error", run.outputs[-1], claim)
        frontend.reply("shell", {**reply, "execution_count": run.count if run else None}, claim)
        frontend.status("idle", claim)
        frontend.status("busy", self._request)

    async def _offer_to_catch_up(self) -> None:
        ran = self._session.lab.ran
        cells = [each for each in code_cells(self.bench.notebook) if each[1]["id"] not in ran and runs(each[1])]
        cells = [(index, cell) for index, cell in cells if not is_question(cell["source"])]
        if all(role_of(cell) == "header" or cell["source"].strip() == parameters.HEADING for _, cell in cells):
            return
        text = f"Code cells above the question that have not run in this kernel: {len(cells)}. "
        text += "The model sees only the variables that exist."
        if await self._link.ask("confirm", title="Run the cells above?", text=text, accept="Run", decline="Skip"):
            for index, cell in cells:
                await self._session.prepare_for(cell["source"], self._request)
                run = await self._run(cell)
                allowed = self.bench.live.setup.settings.output_allow
                self.bench.edit(run_edits.output_edit(cell, run.outputs, run.count, allowed))
                if stops(cell, run.status):
                    raise Error("cell-failed", f"The question was not asked: {name_of(index, cell)} failed.")

    async def _ask(self, approval: events.Approval) -> None:
        shown = events.visible(approval.code)
        place = self._provisional if approval.mid_step else self.bench.last
        request = {"cell": place, "code": approval.code, "shown": shown, "reason": approval.reason}
        value = await self._link.ask("approval", None, **request)
        value = value if isinstance(value, dict) else {}
        code = value.get("code") if isinstance(value.get("code"), str) else None
        decision = events.Decision(value.get("decision") == "run", code, str(value.get("remark") or "")[:2000])
        if not approval.decision.done():
            approval.decision.set_result(decision)

    def _error(self, cell: Cell) -> str:
        return outputs_text(_errors(cell), 4000)


def _errors(cell: Cell) -> list[Json]:
    return [output for output in cell["outputs"] if output["output_type"] == "error"]


def _convert(cell: Cell, id: str) -> Json:
    return {"op": "convert", "cell": {**cell, "id": id}}
