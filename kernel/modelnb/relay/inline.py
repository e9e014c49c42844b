"""A turn inside the output of its `%%ask` cell, for clients that can't take real cells."""

import asyncio
import contextlib
from typing import TYPE_CHECKING

from modelnb.agent import events
from modelnb.agent.loop import Tally
from modelnb.agent.observation import output_text
from modelnb.agent.replies import without_thoughts
from modelnb.agent.workbench import Workbench
from modelnb.errors import Error, InputError
from modelnb.notebook import answer, header, parameters, questions
from modelnb.notebook.cells import Cell, Notebook, fenced, new_id, role_of
from modelnb.notebook.questions import Question
from modelnb.proof import prove
from modelnb.sanitize import clean_terminal
from modelnb.subkernel.wire import Json, Message, new_message

from .drafts import Throttle
from .history import key_of

if TYPE_CHECKING:
    from .session import Session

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
        self._drafts = Throttle(self._send_draft)
        self._approval: asyncio.Task[None] | None = None
        self._footer_id = new_id()
        self._undone = False
        self._cells: list[Cell] = []
        self._history = session.history
        self._history.remove(key_of(request))
        self._top = self._history.top
        self.bench = Workbench(session.live, _with_roles(self._history.notebook()), self._emit)
        self.seeded = header.own_cell(self.bench.notebook) is not None
        self.approve = False
        self._earlier = {cell["id"] for cell in self.bench.notebook["cells"]}

    async def prepare(self, question: Question) -> str:
        if question.fix:
            raise InputError("usage", "--fix needs the JupyterLab extension. Paste the code and its error instead.")
        return question.text

    def failed(self, error: Error) -> None:
        """The cell's own error says it."""

    def _emit(self, event: events.Event) -> None:
        match event:
            case events.Drafted() | events.Progress():
                self._drafts.update(event)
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

    def conclude(self, tally: Tally) -> None:
        """The last output carries the turn as data. A turn in which nothing came of the model has none."""
        self._settle_draft("")
        if self._approval is not None:
            self._approval.cancel()
        notebook = self.bench.notebook
        top = list(filter(None, (header.own_cell(notebook), parameters.cell_of(notebook))))
        self._cells = [cell for cell in notebook["cells"] if cell["id"] not in self._earlier and cell not in top]
        self._history.top = {**notebook, "cells": top}
        self._history.add(key_of(self._request), self._cells)
        if self._cells and role_of(self._cells[-1]) != "question":
            self._footer("display_data", "")

    async def prove(self, live: prove.LiveRun) -> None:
        notebook, setup = self.bench.notebook, self.bench.live.setup
        reason = prove.reason_to_skip(setup, live.seconds + self._history.seconds)
        if not self._history.complete:
            reason = reason or "The proof was skipped: too many cells have run in this kernel."
        try:
            if reason:
                proof = await prove.leave_unproved(notebook, setup, live, reason)
            else:
                self._footer("update_display_data", "Proving with a clean run…")
                proof = await prove.prove(notebook, setup, live, keep_files=False)
        except asyncio.CancelledError:
            self._footer("update_display_data", "The proof was cancelled by a later change.")
            raise
        except Error as error:
            self._footer("update_display_data", f"The proof could not run. {error.message}")
        else:
            self.bench.edit(*proof.edits)
            (await self._session.asking()).proved(proof.result)
            self._footer("update_display_data", proof.result.describe())

    def withdraw(self) -> None:
        self._history.remove(key_of(self._request))
        self._history.top = self._top
        self._undone = True
        self._display("update_display_data", "*This turn was undone.*", self._footer_id)

    def _footer(self, type: str, proof: str) -> None:
        if self._undone:
            return
        data = questions.as_data(self._request.content["code"], self.bench.notebook, self._cells)
        verdict, _, details = proof.partition("\n")
        shown = f"**{verdict}**" if verdict == "reproduced" else fenced(proof, "text") if details else proof
        text = f"{shown}\n\n{_EXPAND}".strip()
        self._display(type, text, self._footer_id, f"{proof}\n{_EXPAND}".strip(), {questions.TURN_TYPE: data})

    def _send_draft(self, reply: str) -> None:
        if text := without_thoughts(reply).strip()[:_DRAFT_CHARACTERS]:
            type = "update_display_data" if self._draft_id else "display_data"
            self._draft_id = self._draft_id or new_id()
            self._display(type, text, self._draft_id, None if self._updates else "")

    def _settle_draft(self, plan: str) -> None:
        self._drafts.cancel()
        draft_id, self._draft_id = self._draft_id, None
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
        decision = await self._session.decide(approval.code, approval.reason, self._request)
        if not approval.decision.done():
            approval.decision.set_result(decision)


def _with_roles(notebook: Notebook) -> Notebook:
    """A client sends only sources, so our cells from an earlier day are known by how they begin."""
    for cell in notebook["cells"]:
        if role_of(cell) is None and (role := _role_from(cell)):
            tags = [*cell["metadata"]["tags"], *["parameters"] * (role == "parameters")]
            cell["metadata"] = {"tags": tags, "modelnb": {"role": role}}
    return notebook


def _role_from(cell: Cell) -> str | None:
    with contextlib.suppress(Error):
        if (found := header.parse(cell["source"])) and found.seed is not None:
            return "header"
    if cell["source"].startswith(parameters.HEADING):
        return "parameters"
    return "answer" if answer.is_source(cell["source"]) else None
