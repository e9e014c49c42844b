"""`%%ask` and `%modelnb`: the agent's loop on the live kernel."""

import asyncio
import gc
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from modelnb.agent import datafiles
from modelnb.agent.asking import check_question
from modelnb.agent.loop import Tally, Turn
from modelnb.agent.workbench import Workbench
from modelnb.config import Settings, load_settings
from modelnb.config.settings import GUARDED_OPTIONS, tightened
from modelnb.errors import Error, InputError
from modelnb.model import Model, Usage, choose_endpoint
from modelnb.notebook import header, seeding
from modelnb.notebook.cells import all_code, ours, role_of
from modelnb.notebook.questions import UNANSWERED, Question, is_question, question_in
from modelnb.proof import toolcalls
from modelnb.proof.result import ReplayResult
from modelnb.subkernel.wire import Json, Message

from . import magics, pinning
from .history import key_of
from .inline import InlineTurn
from .lab import document, verifying
from .lab.link import Page
from .lab.service import WHAT_IS_SENT
from .lab.turn import LabTurn

if TYPE_CHECKING:
    from .session import Session


SNAPSHOT_SECONDS = 15
# Once the reply is out, so that nobody waits for it.
_COLLECT_AFTER_SECONDS = 0.2
_ONLY_CELLS = "The turn's cells are removed. Its variables stay until the kernel restarts."


@dataclass
class _LastTurn:
    request: Message
    door: InlineTurn | LabTurn
    followed: bool = False


class Questions:
    def __init__(self, session: "Session") -> None:
        self.usage = Usage()
        self._session = session
        self._model: Model | None = None
        self._last: _LastTurn | None = None
        self._proof: asyncio.Task[None] | None = None
        self._modules: Mapping[str, str] = {}
        # To run a question's cell a second time is to ask again, which no cached reply may answer.
        self._asked: set[str] = set()
        self._turn: Turn | None = None

    async def handle(self, request: Message) -> None:
        source = request.content["code"]
        if is_question(source):
            return await self._ask(question_in(source), request)
        for words in magics.commands_in(source):
            self._session.frontend.note(await self._command(words, request), request, "stdout")
        return None

    def cell_ran(self, *, edited: bool) -> None:
        if self._last is not None:
            self._last.followed = True
        if edited:
            self.cancel_proof()

    def verify(self, page: Page, message: Json) -> None:
        self.cancel_proof()
        self._proof = asyncio.create_task(verifying.verify(self._session, page, message, self._modules))

    def proved(self, result: ReplayResult) -> None:
        """The first proof after a turn is that turn's."""
        turn, self._turn = self._turn, None
        if turn is not None:
            turn.proved(result)

    def cancel_proof(self) -> None:
        if self._proof is not None and not self._proof.cancelling():
            self._proof.cancel()

    def forget_turn(self) -> None:
        self._last = None

    async def close(self) -> None:
        self.cancel_proof()
        if self._proof is not None:
            await asyncio.wait([self._proof], timeout=1)
        if self._model is not None:
            await self._model.aclose()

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
                self._session.lab.send_status()
                return f"Model: {description}"
            case ["switch"]:
                return await pinning.switch(self._session, request)
            case ["undo"]:
                return await self._undo(request)
        raise InputError("usage", f"There is no `%modelnb {' '.join(words)[:60]}`. There are:\n{magics.HELP}")

    def _status(self) -> str:
        live, usage = self._session.live, self.usage
        environment, grants = live.setup.environment, live.workspace.grants
        try:
            model = choose_endpoint(load_settings(model=self._session.chosen_model)).describe()
        except Error as error:
            model = f"none. {error.message.splitlines()[0].partition('. ')[0]}; choose with %modelnb model NAME."
        granted = [*(f"read {path}" for path in grants.read), *(f"write {path}" for path in grants.write)]
        granted += [*(f"env {name}" for name in grants.env), *["network"] * grants.network]
        return (
            f"Sandbox: {live.setup.tier.name}; granted: {', '.join(granted) or 'nothing'}\n"
            f"Python: {environment.version} ({environment.origin})\n"
            f"Model: {model}\n"
            f"Tokens used: {usage.total_tokens:,} ({usage.prompt_tokens:,} in, {usage.completion_tokens:,} out) "
            f"in {usage.calls} calls"
        )

    async def _undo(self, request: Message) -> str:
        """In JupyterLab any turn's cells can be taken out; only the last one's variables can be restored."""
        last, link = self._last, self._session.lab.link
        cell_id = request.metadata.get("cellId") if request.content.get("silent") else None
        if cell_id is None and last is not None and isinstance(last.door, LabTurn):
            cell_id = key_of(last.request)
        snapshot = await link.snapshot(cell_id, request, SNAPSHOT_SECONDS) if isinstance(cell_id, str) else None
        if snapshot is not None:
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
        return await self._take_back(last)

    async def _take_back(self, last: _LastTurn) -> str:
        self._last = None
        self.cancel_proof()
        bench = last.door.bench
        steps = [cell for cell in bench.notebook["cells"] if ours(cell).get("turn") == bench.turn]
        left = await bench.restore("turn", "\n".join(cell["source"] for cell in steps if role_of(cell) == "step"))
        last.door.withdraw()
        text = "The last turn is undone" + (f", except for {', '.join(left)}." if left else ".")
        calls = toolcalls.current({"cells": steps, "metadata": {}}, bench.live.dispatcher.entries)
        if written := sorted({each.tool for each in calls if each.is_write}):
            text += f" Its calls to {', '.join(written)} were made, and stay made."
        later = " Names that you set since are kept; changes in place to older objects are undone too."
        return text + later * last.followed

    async def _ask(self, question: Question, request: Message) -> None:
        attended, live = bool(request.content.get("allow_stdin")), self._session.live
        self._settings(question, attended)
        if not question.fix:
            check_question(question.text)
        files = [datafiles.within_reach(path, live.workspace) for path in question.data]
        door = await self._door_for(request)
        model = await self._model_for(question, attended, door)
        turn = None
        try:
            fresh = question.fresh or key_of(request) in self._asked
            turn = self._turn = Turn(await door.prepare(question), door.bench, model, approve=door.approve, fresh=fresh)
            self._asked.add(key_of(request))
            await door.bench.call("snapshot", name="turn")
            self._last = _LastTurn(request, door)
            await _seed(door.bench, seeded=door.seeded)
            await turn.run(files)
            run = await door.bench.live_run()
            self._modules = run.modules
        except Error as error:
            door.failed(error)
            raise
        finally:
            tally = turn.tally if turn else Tally()
            self.usage += tally.usage
            door.conclude(tally)
            self._session.lab.send_status()
            if turn:
                await door.bench.call("seal", name="turn")
            # The turn before holds a copy of the notebook in a cycle, and Python counts objects, not their size.
            asyncio.get_running_loop().call_later(_COLLECT_AFTER_SECONDS, gc.collect)
        if isinstance(door, InlineTurn):
            self._proof = asyncio.create_task(door.prove(run))
            if not attended:
                await self._proof
        if tally.status != "answered":
            raise Error("no-answer", tally.reason)

    async def _door_for(self, request: Message) -> InlineTurn | LabTurn:
        """Without a cell's id, as under some collaboration servers, a step could not be told from a new cell."""
        link, cell_id, last = self._session.lab.link, request.metadata.get("cellId"), self._last
        self.cancel_proof()
        if last and isinstance(last.door, InlineTurn) and key_of(last.request) == key_of(request) and not last.followed:
            await self._take_back(last)
        snapshot = await link.snapshot(cell_id, request, SNAPSHOT_SECONDS) if isinstance(cell_id, str) else None
        return LabTurn(self._session, request, snapshot) if snapshot else InlineTurn(self._session, request)

    def _settings(self, question: Question, attended: bool) -> Settings:
        """Settings are read anew, so that `modelnb config` needs no restart; a headless notebook chooses none."""
        free = {name: value for name, value in question.options.items() if name not in GUARDED_OPTIONS}
        settings = load_settings(**{"model": self._session.chosen_model, **free}) if attended else load_settings()
        if not attended and not settings.headless_ask:
            raise Error("open-question", UNANSWERED)
        started, settings = self._session.live.setup.settings, tightened(settings, question.options)
        return replace(
            settings, **{name: value for name, value in vars(started).items() if name.startswith("sandbox_")}
        )

    async def _model_for(self, question: Question, attended: bool, door: InlineTurn | LabTurn) -> Model:
        lab, live = self._session.lab, self._session.live
        if isinstance(door, LabTurn) and not self._settings(question, attended).model:
            choice = await lab.link.ask("model", text=WHAT_IS_SENT)
            if isinstance(choice, dict):
                lab.set_model(choice)
        settings = self._settings(question, attended)
        live.setup, endpoint = replace(live.setup, settings=settings), choose_endpoint(settings)
        if self._model is None or not self._model.suits(endpoint, settings):
            if self._model is not None:
                await self._model.aclose()
            self._model = Model(endpoint, settings)
        return self._model


async def _seed(bench: Workbench, *, seeded: bool) -> None:
    """In a clean run the header comes first, so a stream that the user has seeded since must keep its state."""
    code = all_code(bench.notebook)
    bench.add_top_cells()
    found = header.find(bench.notebook)
    if not seeded and found is not None and found.seed is not None:
        kept = {
            "numpy": r"(np|numpy)\.random\.seed\(",
            "random": r"(?<![\w.])random\.seed\(",
            "torch": r"manual_seed\(",
        }
        await bench.call(
            "seed",
            source="\n".join(seeding.statements(found.seed, code)),
            keep=[stream for stream, pattern in kept.items() if re.search(pattern, code)],
        )
