"""Does clean runs one after another: in forks of one warm sandbox where that is safe, else cold."""

import contextlib
from collections.abc import AsyncIterator

from modelnb.notebook import header, seeding
from modelnb.notebook.cells import Notebook
from modelnb.proof.runner import CleanRun, RunOptions, clean_run, run_in, scratch
from modelnb.sandbox import Workspace
from modelnb.subkernel.forkserver import ForkServer, Unforkable, gave_up
from modelnb.subkernel.launch import Launched
from modelnb.subkernel.setup import Setup

from .libraries import has_outward_grants, libraries_for
from .plan import Plan
from .sharer import Sharer


class WarmRuns:
    """Runs variants of one notebook, which has a header. Each run may be on another event loop."""

    def __init__(self, setup: Setup, notebook: Notebook, options: RunOptions, *, forks: bool = True) -> None:
        # Why runs start cold.
        self.notes: list[str] = []
        self._setup = setup
        self._notebook = notebook
        self._options = options
        self._forks = forks
        # The forks of the present server, and how many servers in a row were lost after one.
        self._forks_made = self._wasted = 0
        self._warm: tuple[Workspace, ForkServer] | None = None
        self._sharer = Sharer(setup)
        self._cleanup = contextlib.ExitStack()

    @property
    def plan(self) -> Plan | None:
        """What could be shared of the last plan."""
        return self._sharer.plan

    @contextlib.asynccontextmanager
    async def run(
        self, notebook: Notebook, options: RunOptions, plan: Plan | None
    ) -> AsyncIterator[tuple[CleanRun, int | None]]:
        """Do as `clean_run`, and also give the time at which the shared cells began, in nanoseconds.

        The cells of the `plan` run once for all runs in a row that have that plan.
        """
        warm = await self.warm_up()
        run, since = await self._run_forked(*warm, notebook, options, plan) if warm else (None, None)
        if plan and warm and not self._warm and not self._forks_made and (warm := await self.warm_up()):
            # The project has changed during the warm-up. A cold run would do the shared cells once more.
            run, since = await self._run_forked(*warm, notebook, options, plan)
        async with contextlib.nullcontext(run) if run else clean_run(self._setup, notebook, options) as done:
            yield done, since

    def close(self) -> None:
        self._warm = None
        self._sharer.drop()
        self._cleanup.close()

    async def warm_up(self) -> tuple[Workspace, ForkServer] | None:
        """Start the process that forks, unless it is running, or runs must start cold."""
        if self._forks and not (self._warm and self._warm[1].usable):
            try:
                *better, last = libraries_for(self._notebook, self._setup)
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
        self.notes.append(f"Each run starts cold, since {reason}.")

    async def _start(self, libraries: list[str]) -> tuple[Workspace, ForkServer]:
        self.close()
        self._forks_made = 0
        if self._options.audit is not None:
            # The audit's watchers must be in place before it defines its classes.
            libraries = [name for name in libraries if not name.startswith("sklearn")]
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
        self, workspace: Workspace, forkserver: ForkServer, notebook: Notebook, options: RunOptions, plan: Plan | None
    ) -> tuple[CleanRun | None, int | None]:
        """Run in a fork. Return the run, or None if it must start cold instead, and when its shared cells began."""
        try:
            if plan and (shared := await self._sharer.run(workspace, forkserver, notebook, options, plan)):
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
