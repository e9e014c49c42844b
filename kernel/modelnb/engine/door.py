"""The door for papermill: each open `%%ask` cell is answered with nobody attending, into real cells in its place."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from modelnb.agent.loop import answer_question
from modelnb.config.settings import GUARDED_OPTIONS, tightened
from modelnb.errors import Error, InputError
from modelnb.events import Notice
from modelnb.model import Model, choose_endpoint
from modelnb.notebook import edits, parameters, record
from modelnb.notebook.cells import Cell, Notebook, copy_of, last_turn, name_of, ours
from modelnb.notebook.edits import SetMetadata
from modelnb.notebook.questions import question_in
from modelnb.proof import toolcalls
from modelnb.proof.cell_results import compare_cells
from modelnb.proof.result import ReplayResult
from modelnb.proof.runner import CleanRun
from modelnb.proof.verdict import verdict_and_reason
from modelnb.sandbox import Workspace
from modelnb.subkernel.launch import launch
from modelnb.subkernel.live import LiveKernel
from modelnb.subkernel.setup import Setup
from modelnb.tools.calls import CallRecord
from modelnb.turn.door import Door, Request, check_question
from modelnb.turn.events import Event, Proved
from modelnb.turn.state import TurnResult

from .progress import warn


class EngineDoor(Door):
    def show(self, event: Event) -> None:
        if isinstance(event, Notice):
            warn(event.text)
        elif isinstance(event, Proved):
            warn("\n".join([event.result.describe(), *event.findings]))


@dataclass(frozen=True)
class Answered:
    """What the turns gave. `setup` has the packages that they added. The first `cells_run` cells made `writes`."""

    setup: Setup
    results: Sequence[TurnResult]
    cells_run: int
    writes: list[CallRecord]

    def verdict_on(self, notebook: Notebook, run: CleanRun) -> ReplayResult | None:
        """Return the last turn's verdict, if `run`, whose outputs are saved, agrees. Return None if it has failed."""
        if run.failed_at is not None or not self.results:
            return None
        last = self.results[-1]
        if last.verdict != "reproduced":
            return ReplayResult(None, last.verdict, last.causes, reason=last.verdict_reason)
        # The cells below the last question have run only once, so they have nothing to be compared with.
        below = [cell | {"outputs": [], "execution_count": None} for cell in notebook["cells"][self.cells_run :]]
        proved = {"cells": [*notebook["cells"][: self.cells_run], *below], "metadata": {}}
        verdict, reason = verdict_and_reason(proved, compare_cells(proved, run), inputs_changed=False, gaps=run.gaps)
        return ReplayResult(None, verdict, ["unknown"] if verdict == "differs" else [], reason=reason)

    def error(self, verdict: ReplayResult) -> Error | None:
        """Return the error for a run that `modelnb ask` would end with the exit code 1."""
        for result in self.results:
            if result.status != "answered":
                return Error(
                    "no-answer", f"A question has no answer. {result.reason} The work so far is in the output."
                )
            if numbers := ", ".join(result.unsupported_numbers):
                return Error(
                    "unsupported-numbers",
                    f"An answer has numbers that nothing computed: {numbers}. The output marks them.",
                )
        if verdict.verdict in ("differs", "failed"):
            return Error("not-reproduced", f"The answers are not reproduced. {verdict.reason} The output is saved.")
        return None


async def answer_all(notebook: Notebook, questions: Sequence[Cell], setup: Setup) -> Answered:
    """Answer the questions of a notebook that has its header. One below a cell that fails stays open."""
    _check(notebook, questions)
    results: list[TurnResult] = []
    ran: dict[str, float] = {}
    doors: list[Door] = []
    async with contextlib.AsyncExitStack() as stack:
        model = await stack.enter_async_context(
            contextlib.aclosing(Model(choose_endpoint(setup.settings), setup.settings))
        )
        live = LiveKernel(launch(setup, stack.enter_context(Workspace.live(setup.project, setup.settings, setup.data))))
        stack.push_async_callback(live.close)
        # These cells run only for the model. The run that is saved writes to granted folders for real.
        live.workspace.monitor.start_copying()
        await live.start()
        for cell in questions:
            index = cells_run = notebook["cells"].index(cell)
            door = EngineDoor(
                live, copy_of(notebook | {"cells": notebook["cells"][:index]}), ran, last_turn(notebook) + 1
            )
            doors.append(door)
            try:
                await answer_question(_request(index, cell, setup), door, model)
            except Error as error:
                if error.code != "earlier-cell-failed":
                    raise
                break
            notebook["cells"][: index + 1], cells_run = door.notebook["cells"], len(door.notebook["cells"])
            stored = {key: ours(door.notebook).get(key) for key in ("turns", "expectations")}
            edits.apply(notebook, [SetMetadata(stored), record.calls_edit(notebook, record.calls(door.notebook))])
            results.append(door.state.result)
        # Where the sandbox has no monitor, nothing was sent to copies.
        for door_before in reversed(doors):
            door_before.files.tell_left("What the cells wrote for the model", door_before.files.undo_in_granted())
    calls = toolcalls.made_by(notebook["cells"][:cells_run], live.dispatcher.entries)
    return Answered(live.setup, results, cells_run, [each for each in calls if each.is_write])


def _request(index: int, cell: Cell, setup: Setup) -> Request:
    question = question_in(cell["source"])
    if question.options.keys() - GUARDED_OPTIONS:
        warn(f"The options of {name_of(index, cell)} are ignored: here only your settings count.")
    return Request(question.text, tightened(setup.settings, question.options), question.data, fresh=question.fresh)


def _check(notebook: Notebook, questions: Sequence[Cell]) -> None:
    for cell in questions:
        check_question(question_in(cell["source"]).text)
    first = notebook["cells"].index(questions[0])
    for cell in parameters.top_cells(notebook):
        if (index := notebook["cells"].index(cell)) > first:
            raise InputError(
                "usage", f"An answer needs {name_of(index, cell)}, which is below the first %%ask cell. Move it up."
            )
