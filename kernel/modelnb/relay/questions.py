"""`%%ask` and `%modelnb`: the agent's loop on the live kernel."""

import asyncio
import contextlib
import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from modelnb.agent import datafiles
from modelnb.agent.asking import check_question
from modelnb.agent.loop import Turn
from modelnb.agent.workbench import Workbench
from modelnb.config import Settings, load_settings
from modelnb.errors import Error, InputError
from modelnb.model import Model, Usage, choose_endpoint
from modelnb.notebook import header, parameters, seeding
from modelnb.notebook.cells import Cell, Notebook, all_code, role_of
from modelnb.notebook.questions import UNANSWERED, is_question
from modelnb.proof import prove
from modelnb.subkernel.wire import Message

from . import magics, pinning
from .history import key_of
from .inline import InlineTurn

if TYPE_CHECKING:
    from .session import Session


@dataclass
class _LastTurn:
    key: str
    top: Notebook
    view: InlineTurn
    followed: bool = False


class Questions:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self._chosen: str | None = None
        self._model: Model | None = None
        self._usage = Usage()
        self._last: _LastTurn | None = None
        self._proof: asyncio.Task[None] | None = None

    async def handle(self, request: Message) -> None:
        source = request.content["code"]
        if is_question(source):
            return await self._ask(magics.question_in(source), request)
        for words in magics.commands_in(source):
            self._session.frontend.note(await self._command(words, request), request, "stdout")
        return None

    def cell_ran(self, *, edited: bool) -> None:
        if self._last is not None:
            self._last.followed = True
        if edited:
            self._cancel_proof()

    def forget_turn(self) -> None:
        self._last = None

    async def close(self) -> None:
        self._cancel_proof()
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
                self._chosen = name
                return f"Model: {description}"
            case ["switch"]:
                return await pinning.switch(self._session, request)
            case ["undo"]:
                return await self._undo()
        raise InputError("usage", f"There is no `%modelnb {' '.join(words)[:60]}`. There are:\n{magics.HELP}")

    def _status(self) -> str:
        live, usage = self._session.live, self._usage
        environment, grants = live.setup.environment, live.workspace.grants
        try:
            model = choose_endpoint(load_settings(model=self._chosen)).describe()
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

    async def _undo(self) -> str:
        last, self._last = self._last, None
        if last is None:
            raise InputError("usage", "There is no turn to undo: only the last one can be, and only in its own kernel.")
        self._cancel_proof()
        history = self._session.history
        bench = Workbench(self._session.live, history.notebook(), lambda event: None)
        left = await bench.restore("turn", last.view.code)
        history.remove(last.key)
        history.top = last.top
        last.view.withdraw()
        text = "The last turn is undone" + (f", except for {', '.join(left)}." if left else ".")
        later = " Names that you set since are kept; changes in place to older objects are undone too."
        return text + later * last.followed

    async def _ask(self, question: magics.Question, request: Message) -> None:
        attended = bool(request.content.get("allow_stdin"))
        settings = self._settings(question, attended)
        check_question(question.text)
        live, history = self._session.live, self._session.history
        files = [datafiles.within_reach(path, live.workspace) for path in question.data]
        model = await self._model_for(settings)
        self._cancel_proof()
        if self._last is not None and self._last.key == key_of(request) and not self._last.followed:
            await self._undo()
        history.remove(key_of(request))
        live.setup = replace(live.setup, settings=settings)
        view = InlineTurn(self._session, request)
        bench = Workbench(live, _with_roles(history.notebook()), view.emit)
        turn, earlier = Turn(question.text, bench, model), {cell["id"] for cell in bench.notebook["cells"]}
        await bench.call("snapshot", name="turn")
        self._last = _LastTurn(key_of(request), history.top, view)
        try:
            await _seed(bench)
            await turn.run(files)
        finally:
            self._usage += turn.tally.usage
            await bench.call("seal", name="turn")
            self._keep(bench, earlier, view, key_of(request))
        self._proof = asyncio.create_task(self._prove(bench, await bench.live_run(), view, history.complete))
        if not attended:
            await self._proof
        if turn.tally.status != "answered":
            raise Error("no-answer", turn.tally.reason)

    def _settings(self, question: magics.Question, attended: bool) -> Settings:
        """Settings are read anew, so that `modelnb config` needs no restart; a headless notebook chooses none."""
        settings = load_settings(**{"model": self._chosen, **question.options}) if attended else load_settings()
        if not attended and not settings.headless_ask:
            raise Error("open-question", UNANSWERED)
        started = self._session.live.setup.settings
        return replace(
            settings, **{name: value for name, value in vars(started).items() if name.startswith("sandbox_")}
        )

    async def _model_for(self, settings: Settings) -> Model:
        endpoint = choose_endpoint(settings)
        if self._model is None or self._model.endpoint != endpoint:
            if self._model is not None:
                await self._model.aclose()
            self._model = Model(endpoint, settings)
        return self._model

    def _keep(self, bench: Workbench, earlier: set[str], view: InlineTurn, key: str) -> None:
        history = self._session.history
        top = list(filter(None, (header.own_cell(bench.notebook), parameters.cell_of(bench.notebook))))
        cells = [cell for cell in bench.notebook["cells"] if cell["id"] not in earlier and cell not in top]
        history.top = {**bench.notebook, "cells": top}
        history.add(key, cells)
        view.conclude(bench.notebook, cells)

    async def _prove(self, bench: Workbench, live: prove.LiveRun, view: InlineTurn, complete: bool) -> None:
        setup = bench.live.setup
        reason = prove.reason_to_skip(setup, live.seconds + self._session.history.seconds)
        reason = reason or (None if complete else "The proof was skipped: too many cells have run in this kernel.")
        try:
            if reason:
                proof = await prove.leave_unproved(bench.notebook, setup, live, reason)
            else:
                view.proved("Proving with a clean run…")
                proof = await prove.prove(bench.notebook, setup, live, keep_files=False)
        except asyncio.CancelledError:
            view.proved("The proof was cancelled by a later change.")
            raise
        except Error as error:
            view.proved(f"The proof could not run. {error.message}")
        else:
            bench.edit(*proof.edits)
            view.proved(proof.result.describe())

    def _cancel_proof(self) -> None:
        if self._proof is not None and not self._proof.cancelling():
            self._proof.cancel()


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
    return "answer" if "\ndef _show_answer(" in cell["source"][:200] else None


async def _seed(bench: Workbench) -> None:
    """In a clean run the header comes first, so a stream that the user has seeded since must keep its state."""
    seeded, code = header.own_cell(bench.notebook) is not None, all_code(bench.notebook)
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
