"""`%%ask` and `%modelnb` cells: choosing a door and a model for each question, and undoing the last turn."""

import asyncio
import contextlib
from dataclasses import replace

from modelnb.agent.loop import answer_question
from modelnb.config import Settings, load_settings
from modelnb.errors import Error, InputError
from modelnb.loaders import progress
from modelnb.model import Model, choose_endpoint
from modelnb.notebook.cells import Cell, copy_of, ours, role_of
from modelnb.notebook.edits import apply
from modelnb.notebook.questions import Question, is_question, question_in
from modelnb.notebook.turn_entries import answers_edit
from modelnb.subkernel.wire import Json, Message
from modelnb.turn.datafiles import DataFile, within_reach
from modelnb.turn.door import Request, check_question
from modelnb.turn.turn import UNDONE, undo_turn

from . import magics, packages
from .door import KernelDoor, StartJob
from .history import key_of
from .inline import InlineDoor
from .lab import document, stale_calls
from .lab.accepting import accept_inputs
from .lab.again import AgainDoor
from .lab.door import LabDoor
from .lab.editing import edit_answer
from .lab.journal import as_json
from .lab.link import Page
from .lab.service import Lab
from .lab.verifying import Verification
from .session import Session

SNAPSHOT_SECONDS = 15
_ONLY_CELLS = "The turn's cells are removed. Its files stay, and so do its variables until the kernel restarts."
_NO_TURN = "There is no turn to undo: only the last one can be, and only in its own kernel."


class Questions:
    def __init__(self, session: Session, lab: Lab, start_job: StartJob) -> None:
        self._session = session
        self._lab = lab
        self._start_job = start_job
        self._model: Model | None = None
        # The door of the last turn, whose proof may still run.
        self._last: KernelDoor | None = None
        # By cell id, the first line of each question so far. No cached reply may answer one that is asked again.
        self._options: dict[str, str] = {}
        session.on_restart = self._forget_turn

    async def handle(self, request: Message) -> None:
        source = request.content["code"]
        if is_question(source):
            await self._ask(question_in(source), request)
            return
        if source == "%modelnb again" and request.content.get("silent"):
            await self._ask_again(request)
            return
        if source == "%modelnb accept" and request.content.get("silent"):
            if snapshot := await self._snapshot(request.metadata.get("cellId"), request):
                await accept_inputs(self._lab, document.read(snapshot))
            return
        if source == "%modelnb answer" and request.content.get("silent"):
            if snapshot := await self._snapshot(request.metadata.get("cellId"), request):
                await edit_answer(self._lab, document.read(snapshot), request.metadata)
            return
        if source == "%modelnb rewind" and request.content.get("silent"):
            if snapshot := await self._snapshot(request.metadata.get("cellId"), request):
                await stale_calls.rewind(self._session, document.read(snapshot), request.metadata)
            return
        if source == "%modelnb put_back" and request.content.get("silent"):
            await stale_calls.put_back(self._session)
            return
        for words in magics.commands_in(source):
            self._session.frontend.note(await self._command(words, request), request, "stdout")

    def cell_ran(self, *, edited: bool) -> None:
        """Note that the user has run a cell. One that was `edited` makes a running proof pointless."""
        if self._last is not None:
            self._last.followed = True
        if edited:
            self.cancel_proof()

    def verify(self, page: Page, message: Json) -> None:
        """Start the proof that a page asks for. After a turn, that is the turn's own."""
        verification = Verification(self._lab, page, message)
        if verification.follows_turn and isinstance(self._last, LabDoor) and self._last.take_verification(verification):
            return
        self.cancel_proof()
        self._lab.proof = asyncio.create_task(verification.run())

    def cancel_proof(self) -> bool:
        """Cancel the proofs in the background. Return whether one was running."""
        tasks = [self._last.cancel_proof() if self._last is not None else None, self._lab.proof]
        if self._lab.proof is not None and not self._lab.proof.cancelling():
            self._lab.proof.cancel()
        return any(task is not None and not task.done() for task in tasks)

    async def close(self) -> None:
        await self._end_proofs()
        if self._model is not None:
            await self._model.aclose()

    async def _ask(self, question: Question, request: Message) -> None:
        self._session.settings_for(question, request)
        if not question.fix:
            check_question(question.text)
        if door := await self._door_for(request):
            await door.serve(self._take_turn(question, door, magics.options_line(request.content["code"])))
            if door.state.result.status != "answered":
                raise Error("no-answer", door.state.result.reason)

    async def _ask_again(self, request: Message) -> None:
        cell_id = request.metadata.get("cellId")
        snapshot = await self._snapshot(cell_id, request)
        earlier = await self._earlier_turn(snapshot, cell_id) if snapshot else None
        if snapshot is None or earlier is None:
            return
        undoable, options = self._door_of(earlier.question), self._options.get(earlier.question["id"], "%%ask")
        question = replace(question_in(options), text=earlier.text, fresh=True)
        check_question(question.text)
        door = AgainDoor(self._lab, request, self._start_job, earlier, undoable)
        door.approve_each_step = snapshot.get("approve") is True
        try:
            # The door shows an error in the notebook.
            with contextlib.suppress(Error):
                await door.serve(self._take_turn(question, door, options))
        finally:
            await door.settle()
            if not door.has_replaced and self._last in (door, None):
                self._last = undoable

    async def _take_turn(self, question: Question, door: KernelDoor, options: str) -> None:
        session, request = self._session, door.request
        files = await progress.run(lambda: self._files_of(question), door.show)
        text = door.question_text(question)
        if isinstance(door, LabDoor) and not session.settings_for(question, request).model:
            choice = await session.link.ask("model")
            if isinstance(choice, dict):
                self._lab.set_model(choice)
        settings = session.settings_for(question, request)
        model = await self._model_for(settings)
        fresh = question.fresh or key_of(request) in self._options
        self._options[key_of(request)] = options
        if isinstance(door, LabDoor):
            self._options[door.spare_id] = door.options_line = options
        session.own_files()
        await door.prepare()
        self._last = door
        try:
            asked = Request(text, settings, files, approve_each_step=door.approve_each_step, fresh=fresh)
            await answer_question(asked, door, model)
        finally:
            # A turn that never got to its question has taken no snapshot, so an undo would restore an older one.
            if not door.own_cells("question"):
                self._last = None

    def _files_of(self, question: Question) -> list[DataFile]:
        live = self._session.live
        return [within_reach(path, live.workspace, live.setup.notebook) for path in question.data]

    async def _door_for(self, request: Message) -> KernelDoor | None:
        """Return the door for an `%%ask` cell, or None if the cell was run twice and has been answered meanwhile."""
        cell_id = request.metadata.get("cellId")
        # Without a cell's id, as under some collaboration servers, a step could not be told from a new cell.
        snapshot = await self._snapshot(cell_id, request)
        last = self._last
        if isinstance(last, InlineDoor) and key_of(last.request) == key_of(request) and not last.followed:
            await self._undo_variables(last, request)
        whole = document.read(snapshot) if snapshot else None
        asking = document.find(whole, cell_id) if whole else None
        if snapshot is None or whole is None or asking is None:
            return InlineDoor(self._session, request, self._start_job)
        if role_of(asking) == "question":
            return None
        door = LabDoor(self._lab, request, self._start_job, whole, asking)
        door.approve_each_step = snapshot.get("approve") is True
        return door

    async def _model_for(self, settings: Settings) -> Model:
        endpoint = choose_endpoint(settings)
        if self._model is None or not self._model.suits(endpoint, settings):
            if self._model is not None:
                await self._model.aclose()
            self._model = Model(endpoint, settings)
        return self._model

    async def _command(self, words: list[str], request: Message) -> str:
        match words:
            case [] | ["help"]:
                return magics.HELP
            case ["status"] | ["model"]:
                return self._status()
            case ["model", _] if not request.content.get("allow_stdin"):
                return "The model was not changed: in a headless run, only your settings choose it."
            case ["model", name]:
                description = choose_endpoint(load_settings(model=name)).describe()
                self._session.chosen_model = name
                self._session.send_status()
                return f"Model: {description}"
            case ["switch"]:
                return await packages.switch(self._session, request)
            case ["undo"]:
                return await self._undo(request)
        raise InputError("usage", f"There is no `%modelnb {' '.join(words)[:60]}`. There are:\n{magics.HELP}")

    def _status(self) -> str:
        live, usage = self._session.live, self._session.usage
        environment, grants = live.setup.environment, live.workspace.grants
        try:
            model = choose_endpoint(load_settings(model=self._session.chosen_model)).describe()
        except Error as error:
            model = f"none. {error.message.splitlines()[0].partition('. ')[0]}; choose with %modelnb model NAME."
        granted = [*(f"read {path}" for path in grants.read), *(f"write {path}" for path in grants.write)]
        granted += [f"env {name}" for name in grants.env]
        if grants.network:
            granted.append("network")
        return (
            f"Sandbox: {live.setup.tier.name}; granted: {', '.join(granted) or 'nothing'}\n"
            f"Python: {environment.version} ({environment.origin})\n"
            f"Model: {model}\n"
            f"Tokens used: {usage['total_tokens']:,} ({usage['prompt_tokens']:,} in, "
            f"{usage['completion_tokens']:,} out) in {usage['calls']} calls"
        )

    async def _undo(self, request: Message) -> str:
        """Undo a turn. In JupyterLab any turn's cells can be taken out; only the last one's variables come back."""
        last, link = self._last, self._session.link
        cell_id = request.metadata.get("cellId") if request.content.get("silent") else None
        if cell_id is None and isinstance(last, LabDoor):
            cell_id = last.question_id
        snapshot = await self._snapshot(cell_id, request)
        # A question that the model never replied to is still an `%%ask` cell.
        if snapshot is None or (isinstance(last, LabDoor) and cell_id == last.question_id and not last.is_converted):
            if last is None:
                raise InputError("usage", _NO_TURN)
            return await self._undo_variables(last, request)
        earlier = await self._earlier_turn(snapshot, cell_id)
        if earlier is None or ours(earlier.question).get("undone"):
            return "Nothing was undone."
        door, edits = self._door_of(earlier.question), earlier.undoing()
        text = await self._undo_variables(door, request) if door else _ONLY_CELLS
        if door and door.revisions:
            whole = copy_of(earlier.document)
            apply(whole, [*door.revisions_undone(), earlier.entry_removal(whole)])
            edits.append(as_json(answers_edit(whole)))
        elif any(ours(cell).get("revised_in") == earlier.number for cell in earlier.document["cells"]):
            text += " What it revised in earlier cells stays revised; their old code is folded above them."
        link.edit(*edits)
        if text != UNDONE:
            link.send("notice", text=text)
        # The notebook's record still describes the cells that are gone.
        link.turn(state="ended", cell=cell_id, prove=True)
        return text

    async def _earlier_turn(self, snapshot: Json, cell_id: object) -> document.EarlierTurn | None:
        """Return the turn of this question, or None if the user doesn't let its cells go."""
        whole, link = document.read(snapshot), self._session.link
        question, last = document.find(whole, cell_id), self._last
        if isinstance(last, LabDoor) and cell_id == last.question_id:
            question = document.find(whole, last.spare_id) or question
        if question is None or not (role_of(question) == "question" or ours(question).get("undone")):
            return None
        # Other loaders stay, since their variables do.
        turn = document.turn_of(whole, question, with_loaders=self._door_of(question) is not None)
        if turn.is_in_doubt:
            text = f"This turn has no record of how it wrote its {len(turn.own)} cells. If you have edited or pasted "
            text += "one of them, that is removed too."
            return turn if await link.confirm("Remove the turn's cells?", text, "Remove", "Cancel") else None
        if turn.users:
            link.send("notice", text=f"Cells of this turn that you have edited or pasted stay: {len(turn.users)}.")
        return turn

    def _door_of(self, question: Cell) -> LabDoor | None:
        """Return the last turn's door, if this is its question."""
        last = self._last
        if isinstance(last, LabDoor) and question["id"] in (last.question_id, last.spare_id):
            return last if ours(question).get("turn") == last.state.number else None
        return None

    async def _undo_variables(self, last: KernelDoor, request: Message) -> str:
        self._last, last.notes_go_to = None, request
        text = await undo_turn(last)
        last.withdraw()
        if last.followed:
            text += " Names that you set since are kept; changes in place to older objects are undone too."
        return text

    def _forget_turn(self) -> None:
        if self._last is not None:
            self._last.cancel_proof()
        self._last = None

    async def _snapshot(self, cell_id: object, request: Message) -> Json | None:
        """End the proofs, which could still edit the document, and ask a page for the one that has this cell."""
        await self._end_proofs()
        if not isinstance(cell_id, str):
            return None
        return await self._session.link.snapshot(cell_id, request, SNAPSHOT_SECONDS)

    async def _end_proofs(self) -> None:
        self.cancel_proof()
        tasks = [self._lab.proof, self._last.cancel_proof() if self._last else None]
        if running := [task for task in tasks if task is not None]:
            await asyncio.wait(running, timeout=3)
        self._lab.proof = None
