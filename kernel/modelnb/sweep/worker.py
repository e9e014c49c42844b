"""Does runs one after another on this machine: in forks of one warm sandbox where that is safe, else cold."""

import contextlib
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path, PurePath

from modelnb.errors import UnavailableError
from modelnb.notebook import answer, header, seeding
from modelnb.notebook.cells import Notebook, name_of
from modelnb.proof import observed, run_edits, saved_run
from modelnb.proof.cell_results import error_text
from modelnb.proof.runner import CleanRun, RunOptions, clean_run, run_in, scratch
from modelnb.sandbox import Workspace
from modelnb.subkernel.forkserver import ForkServer, Unforkable, gave_up
from modelnb.subkernel.launch import Launched
from modelnb.subkernel.setup import Setup
from modelnb.tools.toolbox import Toolbox
from modelnb.tools.write_journal import RunWrites, WriteJournal

from . import dependencies, forking, template
from .forking import has_outward_grants
from .results import Outcome
from .sharer import Sharer

Watched = Callable[[CleanRun], None]


def _ignore(run: CleanRun) -> None:
    pass


class Worker:
    """Runs a notebook that has been through `template.prepare`. Each run may be on another event loop."""

    def __init__(
        self,
        setup: Setup,
        notebook: Notebook,
        toolbox: Toolbox | None = None,
        *,
        forks: bool = True,
        shares: bool = False,
    ) -> None:
        """With `shares`, the cells that no parameter reaches run once. That is of no use for a single run."""
        self._setup = setup
        self._notebook = notebook
        self._options = RunOptions("batch", probes=True, toolbox=toolbox)
        self._forks = forks
        # The forks of the present server, and how many servers in a row were lost after one.
        self._forks_made = self._wasted = 0
        self._warm: tuple[Workspace, ForkServer] | None = None
        self._sharer = Sharer(setup) if shares else None
        self._cleanup = contextlib.ExitStack()
        self._pins: dict[frozenset[str], run_edits.Pinned] = {}
        self._notes: list[str] = []

    async def run(
        self,
        values: Mapping[str, object],
        folder: Path,
        journal: RunWrites | None = None,
        *,
        watched: Watched = _ignore,
    ) -> Outcome:
        """Run with these parameters, and put the files that the run writes in `folder`. `watched` gets the run."""
        # A run that gives up its fork starts over, and must not repeat its writes then.
        journal = journal or RunWrites(WriteJournal(folder, PurePath(".writes")), "", "", inputs_changed=False)
        try:
            return await self._run(values, folder, journal, watched)
        except UnavailableError as error:
            if error.code != "kernel-start":
                raise
        # One kernel that is killed as it starts must not end the sweep. No cell has run, so nothing is repeated.
        return await self._run(values, folder, journal, watched)

    async def _run(self, values: Mapping[str, object], folder: Path, journal: RunWrites, watched: Watched) -> Outcome:
        notebook, options = template.for_run(self._notebook, values), replace(self._options, journal=journal)
        warm = await self._warm_up()
        since, started = time.time_ns(), time.monotonic()
        try:
            async with contextlib.AsyncExitStack() as stack:
                run, shared_since = await self._run_forked(*warm, notebook, options) if warm else (None, None)
                if (
                    self._sharer
                    and warm
                    and not self._warm
                    and not self._forks_made
                    and (warm := await self._warm_up())
                ):
                    # The project has changed during the warm-up. A cold run would do the shared cells once more.
                    run, shared_since = await self._run_forked(*warm, notebook, options)
                run = run or await stack.enter_async_context(clean_run(self._setup, notebook, options))
                if has_outward_grants(self._setup):
                    watched(run)
                saved_run.copy_written(run, folder)
        except PermissionError as denied:
            error = f"The run left {denied.filename} unreadable."
            return Outcome(notebook, "failed", time.monotonic() - started, error)
        return await self._outcome(notebook, run, folder, shared_since or since, started)

    async def _outcome(self, notebook: Notebook, run: CleanRun, folder: Path, since: int, started: float) -> Outcome:
        pinned = await self._pinned(notebook, run)
        saved_run.write_outputs(notebook, run, None if template.has_pins(self._notebook) else pinned)
        seen = observed.in_run(run)
        found = dependencies.of_run(run, seen, notebook, dict(pin.split("==", 1) for pin in pinned.pins), since)
        outcome = Outcome(
            notebook,
            "ok",
            time.monotonic() - started,
            dependencies=found,
            notes=[*self._notes, *run.notes, *(self._sharer.notes(notebook, run) if self._sharer else ())],
            unrepeatable=seen.unrepeatable or dependencies.why_times_are_unknown(seen, found),
            has_effects=bool(run.dispatcher.writes) or has_outward_grants(self._setup),
        )
        if run.failed_at is not None:
            cell = name_of(run.failed_at, notebook["cells"][run.failed_at])
            return replace(
                outcome, status="failed", error=f"{error_text(run.cells[run.failed_at].outputs)}\nIn {cell}."
            )
        if not outcome.has_its_files(folder):
            why = " ".join(["Some of the files that the run wrote are lost.", *run.notes])
            return replace(outcome, status="failed", error=why, notes=self._notes)
        if claims := answer.remarks_in(notebook["cells"]).false_claims:
            return replace(outcome, status="failed", error=answer.false_claims_error(claims))
        return outcome

    def close(self) -> None:
        self._warm = None
        if self._sharer:
            self._sharer.drop()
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
                self._stop_forking(str(reason))
        return self._warm

    def _stop_forking(self, reason: str) -> None:
        self.close()
        self._forks = False
        self._notes.append(f"Each run starts cold, since {reason}.")

    async def _start(self, libraries: list[str]) -> tuple[Workspace, ForkServer]:
        self.close()
        self._forks_made = 0
        found = header.find(self._notebook)
        workspace = self._cleanup.enter_context(scratch(self._setup, self._notebook, self._options))
        statements = seeding.statements((found and found.seed) or 0, "")[0]
        guarded = not has_outward_grants(self._setup)
        top = header.own_cell(self._notebook)
        server = await ForkServer.start(
            self._setup, workspace, statements, libraries, guarded=guarded, header=top["source"] if top else ""
        )
        self._warm = workspace, server
        return self._warm

    async def _run_forked(
        self, workspace: Workspace, forkserver: ForkServer, notebook: Notebook, options: RunOptions
    ) -> tuple[CleanRun | None, int | None]:
        """Run in a fork. Return the run, or None if it must start cold instead, and when its shared cells began."""
        try:
            if self._sharer and (shared := await self._sharer.run(workspace, forkserver, notebook, options)):
                self._forks_made += 1
                return self._unless_given_up(shared.run, shared.launched, options), shared.since if shared.run else None
            if not forkserver.usable:
                return None, None
            workspace.renew()
            launched = forkserver.launch()
        except OSError:
            self.close()
            # Warming up for a single run costs more than it saves.
            self._wasted = self._wasted + 1 if self._forks_made <= 1 else 0
            if self._wasted == 2:
                self._stop_forking("the project's files change during each run")
            return None, None
        self._forks_made += 1
        return self._unless_given_up(await run_in(launched, notebook, options), launched, options), None

    def _unless_given_up(self, run: CleanRun | None, launched: Launched, options: RunOptions) -> CleanRun | None:
        if not gave_up(launched) or has_outward_grants(self._setup):
            return run
        self._stop_forking("the code changes how a library loads before it imports that library")
        if options.journal:
            options.journal.start_over()
        return None

    async def _pinned(self, notebook: Notebook, run: CleanRun) -> run_edits.Pinned:
        modules = frozenset(run.modules)
        if modules not in self._pins:
            wanted = not template.has_pins(self._notebook)
            self._pins = {modules: await run_edits.pin(self._setup, notebook, run.modules, hashes=wanted)}
        return self._pins[modules]
