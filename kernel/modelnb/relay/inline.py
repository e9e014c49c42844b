"""The door for clients that can't take real cells: the turn is shown inside the output of its `%%ask` cell."""

import contextlib

from modelnb.agent.replies import without_thoughts
from modelnb.errors import Error, InputError
from modelnb.events import Notice, Progress
from modelnb.notebook import answer, carried_revisions, format1_answers, header, parameters, questions
from modelnb.notebook.cells import Cell, Notebook, copy_of, errors_in, fenced, new_id, ours, role_of
from modelnb.notebook.questions import Question
from modelnb.sanitize import clean_terminal
from modelnb.subkernel.wire import Json, Message, new_message
from modelnb.turn import events
from modelnb.turn.rendering import output_text, outputs_text, revision_text

from .door import KernelDoor, StartJob
from .history import key_of
from .session import Session

_DRAFT_CHARACTERS = 8000
_SUPERSEDED = "*The first answer was sent back after a clean run, and is taken out.*"


class InlineDoor(KernelDoor):
    def __init__(self, session: Session, request: Message, start_job: StartJob) -> None:
        self._history = session.history
        self._history.remove(key_of(request))
        notebook = _with_roles(self._history.notebook())
        ran = {cell["id"]: cell["metadata"].get("seconds", 0.0) for cell in notebook["cells"]}
        super().__init__(session, request, start_job, notebook, ran)
        self.knows_all_cells = self._history.complete
        self._earlier = set(ran)
        self._before = copy_of(notebook)
        self._top_before = self._history.top
        # A turn that uses more columns adds to an earlier turn's expectations.
        self._expectations_before = [dict(cell) for cell in _expectations_in(notebook)]
        # Consoles send no cell id, and show no updates.
        self._shows_updates = "cellId" in request.metadata
        self._draft_id: str | None = None
        # The id of the first answer's cell while it is shown, and a display id for each of its outputs.
        self._answer_id: str | None = None
        self._answer_displays: list[str] = []
        self._footer_id: str | None = None
        # After its reply a cell takes no new output, so a repair is shown in the footer, as these pieces of markdown.
        self._repair: list[str] | None = None
        self._undone = False
        self._proof_text = ""
        # The lines on findings, and on statements that are false or unchecked. A bare "reproduced" would hide them.
        self._marks: list[str] = []

    def question_text(self, question: Question) -> str:
        if question.fix:
            raise InputError("usage", "--fix needs the JupyterLab extension. Paste the code and its error instead.")
        return question.text

    def can_change(self, cell: Cell) -> bool:
        """Only the cells that a turn has made in this kernel are ours to change. The others are the client's."""
        return bool(ours(cell).get("turn"))

    def show(self, event: events.Event) -> None:
        match event:
            case events.Proving(0):
                self._show_footer("Proving with a clean run…")
            case events.Proved(result, findings):
                self._marks = [*answer.marks_as_text(result), *"\n".join(findings).splitlines()]
                self._show_footer("\n  ".join([result.describe(), *self._marks]))
            case Notice(text) if self.notes_go_to is not self.request:
                self.session.frontend.note(text, self.notes_go_to)
            case _ if self._repair is not None:
                self._show_in_footer(self._repair, event)
            case events.Drafted() | Progress():
                self.update_draft(event)
            case events.Replied(plan):
                self._settle_draft(plan)
            case Notice(text):
                self._settle_draft("")
                self.session.frontend.note(text, self.request)
            case events.CellStarted(cell) if role_of(cell) != "answer":
                self._display("display_data", fenced(cell["source"], "python"), plain=cell["source"])
            case events.Revised():
                self._display("display_data", fenced(revision_text(event), "diff"), plain=revision_text(event))
            case events.CellOutput(cell, message):
                self._pass_on(cell, message)
            case events.CellEnded(cell, run, False):
                errors = [output_text(each) for each in errors_in(run.outputs)]
                text = "\n".join([*errors, *run.failed_commands, f"The {role_of(cell)} failed, and is undone.\n"])
                self.session.frontend.publish("stream", {"name": "stderr", "text": text}, self.request)

    async def approve(self, approval: events.Approval) -> events.Decision | None:
        # After its reply a cell can show no prompt.
        if self._repair is not None or self._released.is_set():
            return None
        return await self.session.decide(approval.code, approval.reason, self.request)

    def proof_needs_prompt(self) -> bool:
        return self.live.workspace.grants.network and not self.live.setup.settings.repeat_effects

    def resume(self) -> bool:
        # A repair comes after the cell's reply, when it can show no prompt.
        if self.attended and self.live.workspace.grants.need_approval:
            return False
        if not super().resume():
            return False
        self._proof_text = ""
        if self.attended:
            self._repair = []
        return True

    def close(self) -> None:
        super().close()
        self._settle_draft("")
        self._show_footer()

    def show_draft(self, text: str) -> None:
        if text := without_thoughts(text).strip()[:_DRAFT_CHARACTERS]:
            type = "update_display_data" if self._draft_id else "display_data"
            self._draft_id = self._draft_id or new_id()
            self._display(type, text, self._draft_id, None if self._shows_updates else "")

    def show_failure(self, error: Error) -> None:
        if self._repair is not None:
            self._repair.append(fenced(error.message, "text"))

    def show_no_verdict(self, reason: str) -> None:
        self._show_footer(reason)

    def withdraw(self) -> None:
        self._history.remove(key_of(self.request))
        self._history.top = self._top_before
        self._history.update(self._expectations_before)
        if self.revisions:
            self._history.update_turns(_without_top(self._before))
        self._undone = True
        if self._footer_id:
            self._display("update_display_data", "*This turn was undone.*", self._footer_id)

    def _show_footer(self, proof: str = "") -> None:
        """Put the turn into the history, and show the last output, which carries the turn as data."""
        proof = self._proof_text = proof or self._proof_text
        if self._undone:
            return
        top = parameters.top_cells(self.notebook)
        cells = [cell for cell in _without_top(self.notebook) if cell["id"] not in self._earlier]
        self._history.top = {**self.notebook, "cells": top}
        if self.revisions:
            earlier = self.earlier_cells(self.notebook)
            cells = [cell for cell in cells if cell not in earlier]
            self._history.update_turns([cell for cell in earlier if cell not in top])
        self._history.add(key_of(self.request), cells)
        self._history.update(_expectations_in(self.notebook))
        if not cells or (role_of(cells[-1]) == "question" and not self.revisions):
            return
        if self._answer_id and self._answer_id not in [cell["id"] for cell in cells]:
            for id in self._answer_displays:
                self._display("update_display_data", _SUPERSEDED if id == self._answer_displays[0] else "", id)
            self._answer_id = None
        turn = questions.as_data(self.request.content["code"], self.notebook, cells)
        if self.revisions:
            turn |= carried_revisions.as_data(self._before, self.notebook, self.state.number)
        data = {questions.TURN_TYPE: turn}
        verdict, _, details = proof.partition("\n")
        if verdict == "reproduced" and not self._marks:
            shown = f"**{verdict}**"
        else:
            shown = fenced(proof, "text") if details else proof
        expand = self.session.frontend.clients.how_to_expand(self.live.setup.project.folder)
        markdown, plain = ("\n\n".join(filter(None, [*(self._repair or ()), each, expand])) for each in (shown, proof))
        type = "update_display_data" if self._footer_id else "display_data"
        self._footer_id = self._footer_id or new_id()
        self._display(type, markdown, self._footer_id, plain, data)

    def _show_in_footer(self, pieces: list[str], event: events.Event) -> None:
        match event:
            case Notice(text):
                pieces.append(fenced(text, "text"))
            case events.Replied(plan):
                pieces.append(plan)
            case events.Revised():
                pieces.append(fenced(revision_text(event), "diff"))
            case events.CellEnded(cell, run, True) if role_of(cell) == "answer":
                pieces += [_as_markdown(each.get("data", {})) for each in run.outputs]
            case events.CellEnded(cell, run):
                pieces += [
                    fenced(cell["source"], "python"),
                    fenced(outputs_text(run.outputs, _DRAFT_CHARACTERS), "text"),
                ]
            case _:
                return
        self._show_footer()

    def _settle_draft(self, plan: str) -> None:
        """Put the reply's prose, which may be empty, in the place of its draft."""
        self.cancel_draft()
        draft_id, self._draft_id = self._draft_id, None
        if draft_id:
            self._display("update_display_data", plan if self._shows_updates else "", draft_id)
        if plan and not (draft_id and self._shows_updates):
            self._display("display_data", plan)

    def _display(
        self, type: str, markdown: str, id: str | None = None, plain: str | None = None, data: Json | None = None
    ) -> None:
        bundle = {"text/markdown": markdown, "text/plain": clean_terminal(markdown if plain is None else plain)}
        content = {"data": bundle if markdown else {}, "metadata": {}, "transient": {"display_id": id} if id else {}}
        self.session.frontend.publish(type, content, self.request, data)

    def _pass_on(self, cell: Cell, message: Message) -> None:
        """Show a step's output as the question's own. Its errors and its clearing of outputs are left out."""
        content, captured = message.content, self.live.kernel.displays.captured(message)
        if message.type == "execute_input" or (message.type in ("error", "clear_output") and not captured):
            return
        if message.type == "display_data" and role_of(cell) == "answer" and self._footer_id is None:
            # With an id, the first answer can be taken out again if its proof fails.
            self._answer_id = cell["id"]
            self._answer_displays.append(new_id())
            message = new_message("display_data", {**content, "transient": {"display_id": self._answer_displays[-1]}})
        elif message.type == "execute_result":
            message = new_message("display_data", {"data": content["data"], "metadata": content.get("metadata") or {}})
        elif message.type == "comm_msg":
            state = (content.get("data") or {}).get("state")
            if isinstance(state, dict) and state.get("msg_id") == message.parent_id:
                # An Output widget takes the outputs of the request that it names.
                data = {**content["data"], "state": {**state, "msg_id": self.request.id}}
                message.content = {**content, "data": data}
        self.session.frontend.pass_on(message, self.request.header)


def _as_markdown(data: Json) -> str:
    """Return an answer's words as they are, and its tables as text."""
    if "text/markdown" in data or "text/plain" not in data:
        return str(data.get("text/markdown", ""))
    return fenced(str(data["text/plain"]), "text")


def _without_top(notebook: Notebook) -> list[Cell]:
    top = parameters.top_cells(notebook)
    return [cell for cell in notebook["cells"] if cell not in top]


def _expectations_in(notebook: Notebook) -> list[Cell]:
    return [cell for cell in notebook["cells"] if role_of(cell) == "expectations"]


def _with_roles(notebook: Notebook) -> Notebook:
    """Mark our cells from an earlier day. A client sends only sources, so they are known by how they begin."""
    for cell in notebook["cells"]:
        if role_of(cell) is None and (role := _role_from(cell)):
            tags = [*cell["metadata"]["tags"], "parameters"] if role == "parameters" else cell["metadata"]["tags"]
            cell["metadata"] = {"tags": tags, "modelnb": {"role": role}}
    return notebook


def _role_from(cell: Cell) -> str | None:
    with contextlib.suppress(Error):
        if (found := header.parse(cell["source"])) and found.seed is not None:
            return "header"
    if cell["source"].startswith(parameters.HEADING):
        return "parameters"
    return "answer" if answer.is_source(cell["source"]) or format1_answers.is_source(cell["source"]) else None
