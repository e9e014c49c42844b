"""Keeps a proof's kernel, paused after its last cell, so that the next proof runs only the new cells in it."""

import asyncio
import contextlib
import copy
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field, replace

from modelnb.files import format_size
from modelnb.notebook import table_notes
from modelnb.notebook.cells import Cell, Notebook
from modelnb.sandbox import OUTPUTS
from modelnb.subkernel.file_watch import Use
from modelnb.subkernel.kernel import GuestError
from modelnb.subkernel.launch import inherited_variables, launch
from modelnb.subkernel.setup import Setup
from modelnb.text import clip

from . import chained, growth, observed
from .growth import Growth, MustRunAgain, Ran, running_cells
from .runner import CleanRun, OnCell, Runner, RunOptions, scratch
from .used_paths import UsedPaths

# Prints the working folder and a digest of the random streams, and sets no variable.
_SHOW_STATE = "__import__('sys').modules['_modelnb_guest.random_state'].show()"


@dataclass
class _Paused:
    runner: Runner
    # Ends the kernel, and removes its workspace.
    cleanup: contextlib.AsyncExitStack
    paths: UsedPaths
    conditions: dict[str, object]
    ran: Ran = field(init=False)
    # The variables that hold a file which is open for writing.
    open_files: list[str] = field(init=False)


class KeptRun:
    """One notebook's last clean run, if it is worth keeping. `on_change` is called when that may have changed."""

    def __init__(self, on_change: Callable[[], Awaitable[None]] | None = None) -> None:
        self._on_change = on_change
        self._paused: _Paused | None = None
        self._is_confirmed = False
        # Why the last run was given up, until a proof has said so.
        self._why_not = ""

    @property
    def setup(self) -> Setup | None:
        """The setup of the run that is kept, or None if none is."""
        return self._paused.runner.run.setup if self._paused else None

    def size(self) -> int:
        """Return the bytes of the kept kernel's memory and temporary files."""
        return self._paused.runner.kernel.size() if self._paused else 0

    async def close(self, why: str = "") -> None:
        paused, self._paused = self._paused, None
        if paused is not None:
            self._why_not = why
            await paused.cleanup.aclose()
            await self._changed()

    async def _changed(self) -> None:
        if self._on_change is not None:
            await self._on_change()

    async def check(self, notebook: Notebook, setup: Setup) -> Growth | None:
        """Return how the notebook has grown since the kept run. If that can't go on, end it and return None."""
        if (paused := self._paused) is None:
            return None
        try:
            if paused.runner.kernel.death is not None:
                raise MustRunAgain(f"the kept kernel {paused.runner.kernel.death}")
            for what, now in _conditions(setup).items():
                if paused.conditions[what] != now:
                    raise MustRunAgain(f"{what} changed")
            grown = growth.since(paused.ran, notebook)
            ids = [notebook["cells"][index]["id"] for index in grown.indexes]
            # The audit's watchers name a finding's cell by the id that it had when it ran.
            if paused.runner.run.options.audit is not None and ids != [cell["id"] for cell in paused.ran.cells]:
                raise MustRunAgain("the cells have other ids")
            if change := await asyncio.to_thread(paused.paths.change):
                raise MustRunAgain(change)
        except MustRunAgain as reason:
            await self.close(str(reason))
            return None
        return grown if self._paused is paused else None

    async def why_live_kernel_is_stale(self, notebook: Notebook, setup: Setup) -> str:
        """Return why a live kernel that has run the kept run's cells can't go on too, or nothing."""
        if await self.check(notebook, setup) is None or self._paused is None:
            why, self._why_not = self._why_not, ""
            return why or "the last clean run is gone"
        # Only where an overlay can be had is the project shown as one folder, and not file by file.
        sees_new_files = not self._paused.runner.run.workspace.mirror
        return await asyncio.to_thread(self._paused.paths.change_for_live_kernel, sees_new_files=sees_new_files)

    def confirm(self) -> None:
        """Say, inside `run`, that the run has reproduced the notebook. No other run is kept."""
        self._is_confirmed = True

    @contextlib.asynccontextmanager
    async def run(
        self, setup: Setup, notebook: Notebook, options: RunOptions, on_cell: OnCell, seconds: float
    ) -> AsyncIterator[CleanRun]:
        """Do as `clean_run`, from the kept run if possible. `seconds` is what the cells took in the live kernel."""
        grown = await self.check(notebook, setup)
        paused, self._paused, self._is_confirmed = self._paused, None, False
        try:
            run = None
            if paused is not None and grown is not None:
                try:
                    run = await _go_on(paused, grown, setup, notebook, replace(options, probes=True), on_cell)
                except MustRunAgain as reason:
                    self._why_not = str(reason)
                    await paused.cleanup.aclose()
            if paused is None or run is None:
                paused = await _start(setup, notebook, replace(options, probes=True))
                await paused.runner.run_cells(notebook, on_cell)
                run = await _pause(paused, notebook)
            if self._why_not:
                run.notes.append(f"The proof ran every cell again, since {self._why_not}.")
            self._why_not = ""
            why = _why_not_kept(paused, run) or await asyncio.to_thread(paused.paths.change)
            if why and run.failed_at is None:
                run.notes.append(f"A follow-up will run these {seconds:.0f} s of cells again, since {why}.")
            if why:
                await paused.runner.close()
            yield run
            if self._is_confirmed and not why:
                await self.close()
                self._paused, paused = paused, None
        finally:
            if paused is not None:
                await paused.cleanup.aclose()
            await self._changed()


def is_worth_keeping(setup: Setup, seconds: float) -> bool:
    """Return whether to keep a run whose cells take so long. Only a monitor sees all that a run depends on."""
    settings, tier = setup.settings, setup.tier
    can_watch = tier.monitored and tier.name != "container"
    return settings.keep_kernels > 0 and seconds >= settings.keep_after and can_watch


def _conditions(setup: Setup) -> dict[str, object]:
    """Return all but cells and files that a run depends on, by words that can stand before "changed"."""
    environment, grants = setup.environment, setup.project.grants(setup.settings)
    limits = {name: value for name, value in vars(setup.settings).items() if name.startswith("sandbox_")}
    variables = {name: value for name, value in os.environ.items() if name in (*grants.env, "LANG", "TZ")}
    variables |= {name: value for name, value in os.environ.items() if name.startswith("LC_")} | inherited_variables()
    return {
        "the notebook's folder has": (setup.project, setup.notebook, setup.hidden),
        "Python or its packages have": (environment.python, environment.key, environment.flags, environment.layers),
        "what the code may use has": (setup.tier.name, grants, setup.data),
        "the sandbox's limits have": (limits, setup.settings.cell_timeout),
        "the setting `audit` has": setup.settings.audit,
        "variables of the environment have": (variables, dict(environment.variables), dict(setup.threads)),
    }


async def _start(setup: Setup, notebook: Notebook, options: RunOptions) -> _Paused:
    paths = await asyncio.to_thread(UsedPaths, setup)
    async with contextlib.AsyncExitStack() as stack:
        workspace = stack.enter_context(scratch(setup, notebook, options))
        runner = await stack.enter_async_context(Runner(launch(setup, workspace), options))
        return _Paused(runner, stack.pop_all(), paths, _conditions(setup))


async def _pause(paused: _Paused, notebook: Notebook, went_on_ns: int | None = None) -> CleanRun:
    """Note what the run has done so far, and return it."""
    runner = paused.runner
    await runner.finish()
    names, paused.open_files = await _names(runner, "names"), await _names(runner, "files_being_written")
    run = await runner.result(notebook)
    doubts = table_notes.in_outputs([output for cell in run.cells.values() for output in cell.outputs]).doubts
    cells: list[Cell] = [copy.deepcopy(cell | {"outputs": []}) for _, cell in running_cells(notebook)]
    paused.ran = Ran(cells, set(run.modules), names, has_doubts=bool(doubts))
    await asyncio.to_thread(paused.paths.take_in, run, runner.watch, went_on_ns)
    return run


async def _names(runner: Runner, call: str) -> list[str]:
    try:
        return list(map(str, await runner.kernel.call(call)))
    except (GuestError, TypeError):
        return []


async def _go_on(
    paused: _Paused, grown: Growth, setup: Setup, notebook: Notebook, options: RunOptions, on_cell: OnCell
) -> CleanRun:
    """Run the new cells. Raise MustRunAgain if the result may not be that of a run from the start."""
    runner, went_on_ns = paused.runner, time.time_ns()
    moved = dict(zip(sorted(runner.run.cells), grown.indexes, strict=True))
    runner.run.cells = {moved[index]: result for index, result in runner.run.cells.items()}
    runner.watch.catch_up()
    runner.watch.uses = {
        path: Use(*(None if index is None else moved.get(index, grown.indexes[0]) for index in (use.read, use.written)))
        for path, use in runner.watch.uses.items()
    }
    runner.run.setup, runner.run.options = setup, options
    runner.run.dispatcher.use_recorded(options.calls or ())
    if grown.expectations:
        await _check_expectations(runner.run, grown.expectations, notebook)
    if grown.late_code:
        runner.watch.begin_cell(grown.indexes[0])
        await _run_late(runner, grown.late_code)
    await runner.run_cells(notebook, on_cell)
    if runner.run.failed_at is not None:
        raise MustRunAgain("a new cell failed in the kept run")
    run = await _pause(paused, notebook, went_on_ns)
    if change := await asyncio.to_thread(paused.paths.change):
        raise MustRunAgain(change)
    if run.probed is None:
        raise MustRunAgain("not all files that the new cells used could be watched")
    shown = await asyncio.to_thread(chained.choose, setup, notebook, options.earlier_files, is_proof=True)
    listed = [each for each in run.listed if each.is_relative_to(setup.project.outputs)]
    for path in sorted(shown.shown ^ run.workspace.chained):
        if path in run.probed or any(path.is_relative_to(each) for each in listed):
            raise MustRunAgain(f"the kept run started without {os.path.relpath(path, setup.project.folder)} as it is")
    run.reused = len(grown.not_run_again())
    return run


async def _check_expectations(kept: CleanRun, changed: list[int], notebook: Notebook) -> None:
    """Run the notebook up to its changed expectations in another kernel. They must say what they said before."""
    options = replace(kept.options, probes=False)
    with scratch(kept.setup, notebook, options) as workspace:
        async with Runner(launch(kept.setup, workspace), options) as top:
            await top.run_cells(notebook, only=range(max(changed) + 1))
    if top.run.failed_at is not None or any(top.run.cells[at].outputs != kept.cells[at].outputs for at in changed):
        raise MustRunAgain("the new expectations have something to say about a table")


async def _run_late(runner: Runner, statements: list[str]) -> None:
    """Run what the top cells have gained. It must not draw random numbers, or show or depend on anything."""
    results = [await runner.kernel.run(code, silent=True) for code in (_SHOW_STATE, *statements, _SHOW_STATE)]
    before, *shown, after = ("".join(str(each.get("text", each)) for each in result.outputs) for result in results)
    is_in_place = before.rpartition(" ")[0] == str(runner.run.workspace.cwd)
    if any(result.status != "ok" for result in results) or any(shown) or before != after or not is_in_place:
        raise MustRunAgain("the new lines of the top cells could have changed what earlier cells do")


def _why_not_kept(paused: _Paused, run: CleanRun) -> str:
    """Return why a later run of the same cells on the same files might not do as this one has, or nothing."""
    seen, limit = observed.in_run(run), run.setup.settings.keep_memory
    if paused.runner.has_exited or any(cell.status != "ok" for cell in run.cells.values()):
        return "a cell ends with an error"
    if seen.unrepeatable:
        return seen.unrepeatable
    if seen.file_times:
        return "the code reads the time of a file"
    if isinstance(run.observed, dict) and (left := run.observed.get("left_running")):
        return f"the code leaves {clip(str(left), 120)}"
    # The run's end has written out its buffer, which a run that goes straight on would still hold.
    if paused.open_files:
        return f"the code leaves the file `{clip(paused.open_files[0], 100)}` open for writing"
    if run.workspace.grants.network:
        return "the code may use the network"
    written = [path for path, use in paused.runner.watch.uses.items() if use.written is not None]
    if run.workspace.grants.write and not all(path.is_relative_to(run.setup.project.outputs) for path in written):
        return f"the code writes outside {OUTPUTS}/"
    if paused.runner.kernel.size() > limit:
        return f"the kernel holds more than {format_size(limit)} (keep_memory)"
    return ""
