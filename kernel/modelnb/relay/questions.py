"""`%%ask` and `%modelnb` cells: choosing a door and a model for each question, and undoing the last turn."""

import asyncio

from modelnb.agent.loop import answer_question
from modelnb.config import Settings, load_settings
from modelnb.errors import Error, InputError
from modelnb.model import Model, choose_endpoint
from modelnb.notebook.cells import role_of
from modelnb.notebook.questions import Question, is_question, question_in
from modelnb.subkernel.wire import Json, Message
from modelnb.turn import datafiles
from modelnb.turn.door import Request, check_question
from modelnb.turn.turn import undo_turn

from . import magics, packages
from .door import KernelDoor, StartJob
from .history import key_of
from .inline import InlineDoor
from .lab import document
from .lab.door import LabDoor
from .lab.link import Page
from .lab.service import Lab
from .lab.verifying import Verification
from .session import WHAT_IS_SENT, Session

SNAPSHOT_SECONDS = 15
_ONLY_CELLS = "The turn's cells are removed. Its variables stay until the kernel restarts."


class Questions:
    def __init__(self, session: Session, lab: Lab, start_job: StartJob) -> None:
        self._session = session
        self._lab = lab
        self._start_job = start_job
        self._model: Model | None = None
        # The door of the last turn, whose proof may still run, and a proof that belongs to no turn.
        self._last: KernelDoor | None = None
        self._verifying: asyncio.Task[None] | None = None
        # To run a question's cell a second time is to ask again, which no cached reply may answer.
        self._asked: set[str] = set()
        session.on_restart = self._forget_turn

    async def handle(self, request: Message) -> None:
        source = request.content["code"]
        if is_question(source):
            await self._ask(question_in(source), request)
            return
        for words in magics.commands_in(source):
            self._session.frontend.note(await self._command(words, request), request, "stdout")

    def cell_ran(self, *, edited: bool) -> None:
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
        self._verifying = asyncio.create_task(verification.run(self._session))

    def cancel_proof(self) -> None:
        if self._last is not None:
            self._last.cancel_proof()
        if self._verifying is not None and not self._verifying.cancelling():
            self._verifying.cancel()

    async def close(self) -> None:
        await self._end_proofs()
        if self._model is not None:
            await self._model.aclose()

    async def _ask(self, question: Question, request: Message) -> None:
        session = self._session
        session.settings_for(question, request)
        if not question.fix:
            check_question(question.text)
        files = [datafiles.within_reach(path, session.live.workspace) for path in question.data]
        door = await self._door_for(request)
        if isinstance(door, LabDoor) and not session.settings_for(question, request).model:
            choice = await session.link.ask("model", text=WHAT_IS_SENT)
            if isinstance(choice, dict):
                self._lab.set_model(choice)
        settings = session.settings_for(question, request)
        model = await self._model_for(settings)
        fresh = question.fresh or key_of(request) in self._asked
        asked = Request(
            door.question_text(question), settings, files, approve_each_step=door.approve_each_step, fresh=fresh
        )
        self._asked.add(key_of(request))
        self._last = door
        await door.serve(answer_question(asked, door, model))
        if door.state.result.status != "answered":
            raise Error("no-answer", door.state.result.reason)

    async def _door_for(self, request: Message) -> KernelDoor:
        await self._end_proofs()
        last = self._last
        if isinstance(last, InlineDoor) and key_of(last.request) == key_of(request) and not last.followed:
            await self._undo_variables(last)
        # Without a cell's id, as under some collaboration servers, a step could not be told from a new cell.
        if snapshot := await self._snapshot(request.metadata.get("cellId"), request):
            return LabDoor(self._session, request, self._start_job, self._lab, snapshot)
        return InlineDoor(self._session, request, self._start_job)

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
            cell_id = key_of(last.request)
        if snapshot := await self._snapshot(cell_id, request):
            notebook = document.read(snapshot)
            question = next((cell for cell in notebook["cells"] if cell["id"] == cell_id), None)
            if question is not None and role_of(question) == "question":
                self._asked.add(question["id"])
                last = last if last and key_of(last.request) == cell_id else None
                line = magics.options_line(last.request.content["code"]) if last else None
                link.edit(*document.without_turn(notebook, question, line))
                if last is None:
                    link.send("notice", text=_ONLY_CELLS)
                    return _ONLY_CELLS
        if last is None:
            raise InputError("usage", "There is no turn to undo: only the last one can be, and only in its own kernel.")
        return await self._undo_variables(last)

    async def _undo_variables(self, last: KernelDoor) -> str:
        await self._end_proofs()
        self._last = None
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
        if not isinstance(cell_id, str):
            return None
        return await self._session.link.snapshot(cell_id, request, SNAPSHOT_SECONDS)

    async def _end_proofs(self) -> None:
        self.cancel_proof()
        tasks = [self._verifying, self._last.cancel_proof() if self._last else None]
        if running := [task for task in tasks if task is not None]:
            await asyncio.wait(running, timeout=3)
        self._verifying = None
