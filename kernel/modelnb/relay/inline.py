"""A turn inside the output of its `%%ask` cell, for clients that can't take real cells."""

import asyncio
import time
from typing import TYPE_CHECKING

from modelnb.agent import events
from modelnb.agent.observation import output_text
from modelnb.agent.replies import without_thoughts
from modelnb.files import format_size
from modelnb.notebook import questions
from modelnb.notebook.cells import Cell, Notebook, fenced, new_id, role_of
from modelnb.sanitize import clean_terminal
from modelnb.subkernel.wire import Json, Message, new_message

if TYPE_CHECKING:
    from .session import Session

# The Jupyter server drops output above 1,000 messages or 1 MB a second.
_SECONDS_BETWEEN_DRAFTS = 0.05
_DRAFT_CHARACTERS = 8000
_EXPAND = "To make real cells of this turn, save the notebook and run `modelnb expand NOTEBOOK`."


class InlineTurn:
    def __init__(self, session: "Session", request: Message) -> None:
        self._session = session
        self._frontend = session.frontend
        self._request = request
        # Consoles send no cell id, and show no updates.
        self._updates = "cellId" in request.metadata
        self._draft_id: str | None = None
        self._draft = ""
        self._drafted_at = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._approval: asyncio.Task[None] | None = None
        self._footer_id = new_id()
        self._notebook: Notebook = {}
        self._cells: list[Cell] = []

    @property
    def code(self) -> str:
        return "\n".join(cell["source"] for cell in self._cells if role_of(cell) == "step")

    def emit(self, event: events.Event) -> None:
        match event:
            case events.Drafted(text):
                self._show_draft(text)
            case events.Progress(label, done, total):
                self._show_draft(f"{label}: {format_size(done)} of {format_size(total)}")
            case events.Replied(plan):
                self._settle_draft(plan)
            case events.Notice(text):
                self._settle_draft("")
                self._frontend.note(text, self._request)
            case events.CellStarted(cell) if role_of(cell) != "answer":
                self._display("display_data", fenced(cell["source"], "python"), plain=cell["source"])
            case events.CellOutput(cell, message):
                self._pass_on(message)
            case events.CellEnded(cell, run, False):
                errors = [output_text(each) for each in run.outputs if each["output_type"] == "error"]
                text = "\n".join([*errors, *run.failed_commands, f"The {role_of(cell)} failed, and is undone.\n"])
                self._frontend.publish("stream", {"name": "stderr", "text": text}, self._request)
            case events.Approval():
                self._approval = asyncio.create_task(self._ask(event))

    def conclude(self, notebook: Notebook, cells: list[Cell]) -> None:
        """The last output carries the turn as data. A turn in which nothing came of the model has none."""
        self._settle_draft("")
        if self._approval is not None:
            self._approval.cancel()
        self._notebook, self._cells = notebook, cells
        if cells and role_of(cells[-1]) != "question":
            self._footer("display_data", "")

    def proved(self, text: str) -> None:
        self._footer("update_display_data", text)

    def withdraw(self) -> None:
        self._display("update_display_data", "*This turn was undone.*", self._footer_id)

    def _footer(self, type: str, proof: str) -> None:
        data = questions.as_data(self._request.content["code"], self._notebook, self._cells)
        verdict, _, details = proof.partition("\n")
        shown = f"**{verdict}**" if verdict == "reproduced" else fenced(proof, "text") if details else proof
        text = f"{shown}\n\n{_EXPAND}".strip()
        self._display(type, text, self._footer_id, f"{proof}\n{_EXPAND}".strip(), {questions.TURN_TYPE: data})

    def _show_draft(self, text: str) -> None:
        self._draft = text
        if text and self._timer is None:
            wait = max(0.0, self._drafted_at + _SECONDS_BETWEEN_DRAFTS - time.monotonic())
            self._timer = asyncio.get_running_loop().call_later(wait, self._send_draft)

    def _send_draft(self) -> None:
        self._timer, self._drafted_at = None, time.monotonic()
        if text := without_thoughts(self._draft).strip()[:_DRAFT_CHARACTERS]:
            type = "update_display_data" if self._draft_id else "display_data"
            self._draft_id = self._draft_id or new_id()
            self._display(type, text, self._draft_id, None if self._updates else "")

    def _settle_draft(self, plan: str) -> None:
        if self._timer is not None:
            self._timer.cancel()
        draft_id, self._draft_id, self._timer = self._draft_id, None, None
        if draft_id:
            self._display("update_display_data", plan if self._updates else "", draft_id)
        if plan and not (draft_id and self._updates):
            self._display("display_data", plan)

    def _display(
        self, type: str, markdown: str, id: str | None = None, plain: str | None = None, data: Json | None = None
    ) -> None:
        bundle = {"text/markdown": markdown, "text/plain": clean_terminal(markdown if plain is None else plain)}
        content = {"data": bundle if markdown else {}, "metadata": {}, "transient": {"display_id": id} if id else {}}
        self._frontend.publish(type, content, self._request, data)

    def _pass_on(self, message: Message) -> None:
        """A step's outputs become the question's own; its errors and its clearing must not."""
        content, captured = message.content, self._session.live.kernel.displays.captured(message)
        if message.type == "execute_input" or (message.type in ("error", "clear_output") and not captured):
            return
        if message.type == "execute_result":
            message = new_message("display_data", {"data": content["data"], "metadata": content.get("metadata") or {}})
        elif message.type == "comm_msg":
            state = (content.get("data") or {}).get("state")
            if isinstance(state, dict) and state.get("msg_id") == message.parent_id:
                # An Output widget takes the outputs of the request that it names.
                data = {**content["data"], "state": {**state, "msg_id": self._request.id}}
                message.content = {**content, "data": data}
        self._frontend.pass_on(message, self._request.header)

    async def _ask(self, approval: events.Approval) -> None:
        decision = None
        if self._request.content.get("allow_stdin"):
            code = events.visible(approval.code)
            # In the prompt itself, where no output of the sandbox can cover or imitate it.
            reply = await self._session.input(f"{code}\n\n{approval.reason} Run it? [y/N] ", self._request)
            decision = reply.strip().lower() in ("y", "yes")
        if not approval.decision.done():
            approval.decision.set_result(decision)
