"""Does runs one after another on this machine: in forks of one warm sandbox where that is safe, else cold."""

import contextlib
import time
from collections.abc import Mapping
from pathlib import Path

from modelnb.errors import UnavailableError
from modelnb.notebook import header, seeding
from modelnb.notebook.cells import Notebook, name_of
from modelnb.proof import run_edits, saved_run
from modelnb.proof.cell_results import error_text
from modelnb.proof.runner import CleanRun, RunOptions, clean_run, run_in, scratch
from modelnb.sandbox import Workspace
from modelnb.subkernel.forkserver import ForkServer, Unforkable
from modelnb.subkernel.launch import Launched
from modelnb.subkernel.setup import Setup
from modelnb.tools.toolbox import Toolbox

from . import dependencies, forking, template
from .results import Outcome


class Worker:
    """Runs a notebook that has been through `template.prepare`. Each run may be on another event loop."""

    def __init__(self, setup: Setup, notebook: Notebook, toolbox: Toolbox | None = None, *, forks: bool = True) -> None:
        self._setup = setup
        self._notebook = notebook
        self._options = RunOptions("replay", probes=True, toolbox=toolbox)
        self._forks = forks
        self._warm: tuple[Workspace, ForkServer] | None = None
        self._cleanup = contextlib.ExitStack()
        self._pins: dict[frozenset[str], run_edits.Pinned] = {}
        self._notes: list[str] = []

    async def run(self, values: Mapping[str, object], folder: Path) -> Outcome:
        """Run with these parameters, and put the files that the run writes in `folder`."""
        try:
            return await self._run(values, folder)
        except UnavailableError as error:
            if error.code != "kernel-start":
                raise
        # One kernel that is killed as it starts must not end the sweep. No cell has run, so nothing is repeated.
        return await self._run(values, folder)

    async def _run(self, values: Mapping[str, object], folder: Path) -> Outcome:
        notebook = template.for_run(self._notebook, values)
        warm = await self._warm_up()
        since, started = time.time_ns(), time.monotonic()
        try:
            async with contextlib.AsyncExitStack() as stack:
                if warm and (launched := self._fork(*warm)):
                    run = await run_in(launched, notebook, self._options)
                else:
                    run = await stack.enter_async_context(clean_run(self._setup, notebook, self._options))
                saved_run.copy_written(run, folder)
        except PermissionError as denied:
            error = f"The run left {denied.filename} unreadable."
            return Outcome(notebook, "failed", time.monotonic() - started, error)
        pinned = await self._pinned(notebook, run)
        saved_run.write_outputs(notebook, run, None if template.has_pins(self._notebook) else pinned)
        seconds, notes = time.monotonic() - started, [*self._notes, *run.notes]
        if run.failed_at is not None:
            cell = name_of(run.failed_at, notebook["cells"][run.failed_at])
            error = f"{error_text(run.cells[run.failed_at].outputs)}\nIn {cell}."
            return Outcome(notebook, "failed", seconds, error, notes=notes)
        if not Outcome(notebook, "ok", seconds).has_its_files(folder):
            why = " ".join(["Some of the files that the run wrote are lost.", *run.notes])
            return Outcome(notebook, "failed", seconds, why, notes=self._notes)
        if run.dispatcher.entries:
            if run.dispatcher.writes:
                notes.append("Running this sweep again makes its writes again.")
            return Outcome(notebook, "ok", seconds, notes=[*notes, "Runs that call a tool are not cached."])
        packages = dict(pin.split("==", 1) for pin in pinned.pins)
        found = dependencies.of_run(run, notebook, packages, since)
        return Outcome(notebook, "ok", seconds, dependencies=found, notes=notes)

    def close(self) -> None:
        self._warm = None
        self._cleanup.close()

    async def _warm_up(self) -> tuple[Workspace, ForkServer] | None:
        if self._forks and not (self._warm and self._warm[1].usable):
            try:
                *better, last = forking.libraries_for(self._notebook, self._setup)
                for libraries in better:
                    with contextlib.suppress(Unforkable):
                        return await self._start(libraries)
                return await self._start(last)
            except Unforkable as reason:
                self.close()
                self._forks = False
                self._notes.append(f"Each run starts cold, since {reason}.")
        return self._warm

    async def _start(self, libraries: list[str]) -> tuple[Workspace, ForkServer]:
        self.close()
        found = header.find(self._notebook)
        workspace = self._cleanup.enter_context(scratch(self._setup, self._notebook, self._options))
        statements = seeding.statements((found and found.seed) or 0, "")[0]
        self._warm = workspace, await ForkServer.start(self._setup, workspace, statements, libraries)
        return self._warm

    def _fork(self, workspace: Workspace, forkserver: ForkServer) -> Launched | None:
        try:
            workspace.renew()
            return forkserver.launch()
        except OSError:
            self.close()
            return None

    async def _pinned(self, notebook: Notebook, run: CleanRun) -> run_edits.Pinned:
        modules = frozenset(run.modules)
        if modules not in self._pins:
            wanted = not template.has_pins(self._notebook)
            self._pins = {modules: await run_edits.pin(self._setup, notebook, run.modules, hashes=wanted)}
        return self._pins[modules]
