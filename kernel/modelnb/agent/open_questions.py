"""`%%ask` cells anywhere in a notebook, answered with nobody attending, into real cells in their place."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from modelnb.config.settings import GUARDED_OPTIONS, tightened
from modelnb.errors import InputError
from modelnb.model import Model, choose_endpoint
from modelnb.notebook import edits, header, parameters
from modelnb.notebook.cells import Cell, Notebook, code_cells, last_turn, name_of
from modelnb.notebook.questions import is_question, question_in
from modelnb.proof import run_edits, toolcalls
from modelnb.proof.baseline import runs, stops
from modelnb.proof.runner import run_cell
from modelnb.sandbox import Workspace
from modelnb.subkernel.launch import launch
from modelnb.subkernel.live import LiveKernel
from modelnb.subkernel.setup import Setup
from modelnb.tools.calls import CallRecord

from . import datafiles
from .asking import check_question
from .events import Approval, Emit, Event, Notice
from .loop import Tally, Turn
from .workbench import Workbench


@dataclass(frozen=True)
class Answered:
    """`setup` has the packages that the turns added. The first `cells_run` cells have run, and made `writes`."""

    setup: Setup
    tallies: Sequence[Tally] = ()
    cells_run: int = 0
    writes: list[CallRecord] = field(default_factory=list)


def find(notebook: Notebook) -> list[Cell]:
    return [cell for _, cell in code_cells(notebook) if runs(cell) and is_question(cell["source"])]


async def answer_all(notebook: Notebook, setup: Setup, on_note: Callable[[str], None]) -> Answered:
    """The notebook has its header. A question below a cell that fails stays open, and costs no model call."""
    questions = find(notebook)
    _check(notebook, questions)
    tallies = []
    async with contextlib.AsyncExitStack() as stack:
        model = Model(choose_endpoint(setup.settings), setup.settings)
        await stack.enter_async_context(contextlib.aclosing(model))
        workspace = stack.enter_context(Workspace.live(setup.project, setup.settings, setup.data))
        live = LiveKernel(launch(setup, workspace))
        stack.push_async_callback(live.close)
        await live.start()
        done = 0
        for question in questions:
            start, done = done, notebook["cells"].index(question)
            if not await _run_all(live, notebook["cells"][start:done]):
                break
            tally, done = await _answer(notebook, question, live, model, _unattended(on_note))
            tallies.append(tally)
    # A turn sees only the cells above it, and so seeds only for them.
    edits.apply(notebook, [header.edit_for(notebook, setup.settings.seed)])
    calls = toolcalls.current({"cells": notebook["cells"][:done], "metadata": {}}, live.dispatcher.entries)
    return Answered(live.setup, tallies, done, [each for each in calls if each.is_write])


def _check(notebook: Notebook, questions: Sequence[Cell]) -> None:
    for cell in questions:
        check_question(question_in(cell["source"]).text)
    first = notebook["cells"].index(questions[0])
    for cell in filter(None, (header.own_cell(notebook), parameters.cell_of(notebook))):
        if (index := notebook["cells"].index(cell)) > first:
            raise InputError(
                "usage", f"An answer needs {name_of(index, cell)}, which is below the first %%ask cell. Move it up."
            )


async def _run_all(live: LiveKernel, cells: Sequence[Cell]) -> bool:
    """The cells keep their outputs, which the model is shown. False if one fails."""
    for cell in cells:
        if cell["cell_type"] == "code" and runs(cell):
            run = await run_cell(live.kernel, cell["source"])
            if stops(cell, run.status):
                return False
            kept = run_edits.output_edit(cell, run.outputs, run.count, live.setup.settings.output_allow)
            edits.apply({"cells": [cell]}, [kept])
    return True


async def _answer(notebook: Notebook, cell: Cell, live: LiveKernel, model: Model, emit: Emit) -> tuple[Tally, int]:
    """Also returns the index of the first cell after the turn."""
    question, index = question_in(cell["source"]), notebook["cells"].index(cell)
    settings = live.setup.settings
    live.setup = replace(live.setup, settings=tightened(settings, question.options))
    if question.options.keys() - GUARDED_OPTIONS:
        emit(Notice(f"The options of {name_of(index, cell)} are ignored: here only your settings count."))
    files = [datafiles.within_reach(path, live.workspace) for path in question.data]
    # It shares the whole notebook's metadata and cells.
    above = notebook | {"cells": notebook["cells"][:index]}
    bench = Workbench(live, above, emit)
    bench.turn = last_turn(notebook) + 1
    bench.add_top_cells()
    bench.last = above["cells"][-1]["id"]
    turn = Turn(question.text, bench, model)
    await turn.run(files)
    live.setup = replace(live.setup, settings=settings)
    notebook["cells"][: index + 1] = above["cells"]
    return turn.tally, len(above["cells"])


def _unattended(on_note: Callable[[str], None]) -> Emit:
    def emit(event: Event) -> None:
        if isinstance(event, Approval):
            event.decision.set_result(None)
        elif isinstance(event, Notice):
            on_note(event.text)

    return emit
