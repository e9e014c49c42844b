"""Turns on one kernel that many tests share, in a notebook that is only in memory."""

import asyncio
import contextlib
import shutil
from pathlib import Path

import nbformat

from modelnb.agent.loop import answer_question
from modelnb.config import load_settings
from modelnb.model import Model, choose_endpoint
from modelnb.notebook.cells import new_notebook
from modelnb.sandbox import Workspace
from modelnb.subkernel.launch import launch
from modelnb.subkernel.live import LiveKernel
from modelnb.subkernel.setup import Setup
from modelnb.turn.actions import Action, Proposal
from modelnb.turn.door import Door, Request
from modelnb.turn.events import Decision
from modelnb.turn.turn import Author, Turn
from scripted import ScriptedModel
from support import SALES


class TestDoor(Door):
    """`approve` gets code, and returns whether it may run, or its own version. `events` has all that was shown."""

    __test__ = False

    def __init__(self, live, cells, approve, users_kernel):
        cells = [dict(nbformat.v4.new_code_cell(source)) for source in cells]
        super().__init__(live, new_notebook() | {"cells": cells}, {})
        self.kernel_is_users = users_kernel
        self.events = []
        self._approve = approve

    def show(self, event):
        self.events.append(event)

    async def approve(self, approval):
        if self._approve is None:
            return None
        given = self._approve(approval.code)
        return Decision(bool(given), given if isinstance(given, str) else None)


class SharedKernel:
    """Its folder holds sales.csv. Unless a test asks for the proof, there is none, since it takes another kernel."""

    def __init__(self, folder):
        self.folder = folder
        self._runner = asyncio.Runner()
        self.run = self._runner.run
        self.live = self.run(self._start())

    async def _start(self):
        setup = Setup.for_folder(self.folder, load_settings())
        live = LiveKernel(launch(setup, Workspace.live(setup.project, setup.settings)))
        await live.start()
        return live

    def close(self):
        self.run(self.live.close())
        self._runner.close()

    def clear_folder(self):
        for path in [*self.folder.glob("outputs/*"), *(each for each in self.folder.iterdir() if each.is_file())]:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        (self.folder / "sales.csv").write_text(SALES)

    def _begin(self, question, data=(), cells=(), approve=None, users_kernel=False, each_step=False, **settings):
        if settings.pop("follows", False):
            # A further turn in the last one's notebook and kernel.
            last, self.door = self.door, TestDoor(self.live, (), approve, users_kernel)
            Door.__init__(self.door, self.live, last.notebook, last.ran)
        else:
            self.run(self.live.kernel.run("%reset -f", silent=True))
            self.door = TestDoor(self.live, cells, approve, users_kernel)
        paths = [Path(each) for each in ([data] if isinstance(data, str) else data)]
        return Request(question, load_settings(**{"proof": "never", **settings}), paths, approve_each_step=each_step)

    @property
    def notebook(self):
        return nbformat.from_dict(self.door.notebook)

    def ask(self, replies, question="Which category sold best?", **options):
        """As `support.ask`. `self.requests` then has all that the model was sent."""
        with ScriptedModel(replies) as scripted:
            self.requests = scripted.requests
            request = self._begin(question, model="scripted", base_url=scripted.url, **options)
            self.answer(request, Model(choose_endpoint(request.settings), request.settings))
            assert not scripted.replies, "some replies were never asked for"
        told = [message["content"] for message in self.requests[-1]["messages"]] if self.requests else []
        return self.door.state.result, self.notebook, told

    def ask_model(self, model, question, **options):
        self.answer(self._begin(question, **options), model)
        return self.door.state.result

    def answer(self, request, model):
        try:
            self.run(answer_question(request, self.door, model))
        finally:
            self.run(model.aclose())

    @contextlib.contextmanager
    def turn(self, question="Which category sold best?", **options):
        """A turn without a model. Yields a function that submits an action, and returns the observation."""
        turn = Turn(self._begin(question, **options), self.door, Author("test"))
        self.run(turn.__aenter__())
        try:
            self.opening = self.run(turn.begin())
            self.view = turn.view
            yield lambda kind, text, replaces=None, **more: self.run(
                turn.submit(Proposal(Action(kind, text, replaces=replaces), **more))
            )
        finally:
            self.run(turn.__aexit__(None, None, None))
