"""The one runner: a notebook's code cells, in order, in a fresh subkernel and a scratch view."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Literal

from modelnb import pins
from modelnb.notebook import questions
from modelnb.notebook.cells import Cell, Notebook, code_cells
from modelnb.sandbox import Workspace
from modelnb.subkernel import installs
from modelnb.subkernel.kernel import CellRun, GuestError, Subkernel, error_output
from modelnb.subkernel.launch import launch
from modelnb.subkernel.setup import Setup
from modelnb.subkernel.watch import FileWatch

from . import provenance
from .baseline import baselines, raises, skipped
from .provenance import FileRecord

# The proof keeps the live write rule; the others may write anywhere in the view.
Purpose = Literal["proof", "record", "replay"]
OnCell = Callable[[int, int], None]


@dataclass
class CleanRun:
    """`cells` is by index in the notebook, and lacks those that were not run. Outputs are unfiltered."""

    setup: Setup
    workspace: Workspace
    cells: dict[int, CellRun] = field(default_factory=dict)
    failed_at: int | None = None
    modules: dict[str, str] = field(default_factory=dict)
    files: list[FileRecord] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@contextlib.asynccontextmanager
async def clean_run(
    setup: Setup,
    notebook: Notebook,
    purpose: Purpose,
    *,
    allow_errors: bool = False,
    on_cell: OnCell = lambda done, total: None,
) -> AsyncIterator[CleanRun]:
    """The view, with the files that the run wrote, lasts as long as the context."""
    hide, overwrite = provenance.earlier_writes(notebook, setup.project)
    with Workspace.scratch(
        setup.project,
        setup.settings,
        setup.data,
        writable=purpose != "proof",
        hide=hide,
        overwrite=overwrite,
        copy_all_small=purpose == "record",
    ) as workspace:
        run = CleanRun(setup, workspace)
        may_fail = _may_fail(notebook, allow_errors, recorded=purpose != "record")
        with contextlib.closing(FileWatch(workspace)) as watch:
            async with Subkernel(launch(setup, workspace)) as kernel:
                await _run_cells(kernel, notebook, may_fail, run, watch, on_cell)
                run.modules = await wind_up(kernel)
        if watch.gap:
            run.notes.append(f"The list of files that were read may be incomplete: {watch.gap}.")
        run.files = await asyncio.to_thread(provenance.records, workspace, watch.uses, notebook)
        yield run


async def _run_cells(
    kernel: Subkernel,
    notebook: Notebook,
    may_fail: Collection[int],
    run: CleanRun,
    watch: FileWatch,
    on_cell: OnCell,
) -> None:
    cells = [(index, cell) for index, cell in code_cells(notebook) if runs(cell)]
    for done, (index, cell) in enumerate(cells):
        on_cell(done, len(cells))
        watch.begin_cell(index)
        run.cells[index] = result = await run_cell(kernel, cell["source"])
        if result.status == "stopped" or (result.status == "error" and index not in may_fail):
            run.failed_at = index
            return


def runs(cell: Cell) -> bool:
    return bool(cell["source"].strip()) and not skipped(cell) and not questions.is_magic(cell["source"])


async def run_cell(kernel: Subkernel, source: str) -> CellRun:
    """As a headless client of our kernel would see it."""
    if questions.is_question(source):
        return CellRun("stopped", [error_output("OpenQuestion", questions.UNANSWERED)], None, 0.0)
    return await kernel.run(source)


def with_installs(setup: Setup, notebook: Notebook) -> Setup:
    """A notebook's `%pip install` lines are carried out before its first cell, as far as they are pins."""
    environment = setup.environment
    for _, cell in code_cells(notebook):
        for install in installs.requested(cell["source"], setup.project) if runs(cell) else ():
            if wanted := installs.pins_among(install, environment):
                environment = pins.with_packages(environment, wanted)
    return replace(setup, environment=environment)


async def wind_up(kernel: Subkernel) -> dict[str, str]:
    """Write out files that are still open. Returns the modules that were imported."""
    try:
        await kernel.call("flush")
        modules = await kernel.call("imported")
    except GuestError:
        return {}
    if not isinstance(modules, dict):
        return {}
    return {name: file for name, file in modules.items() if isinstance(file, str)}


def _may_fail(notebook: Notebook, allow_errors: bool, *, recorded: bool) -> set[int]:
    expected = baselines(notebook)
    return {
        index
        for index, cell in code_cells(notebook)
        if allow_errors or raises(cell) or (recorded and expected[index].error is not None)
    }
