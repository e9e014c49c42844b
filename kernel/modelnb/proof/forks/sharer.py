"""Keeps the shared cells: runs them when needed, and shares fewer of them when something stands in the way."""

from dataclasses import dataclass

from modelnb.errors import UnavailableError
from modelnb.notebook.cells import Notebook
from modelnb.proof.runner import CleanRun, RunOptions
from modelnb.sandbox import Workspace
from modelnb.subkernel.forkserver import ForkServer
from modelnb.subkernel.kernel import GuestError
from modelnb.subkernel.launch import Launched
from modelnb.subkernel.setup import Setup

from .libraries import has_outward_grants
from .plan import Plan
from .shared_run import SharedRun, Unshareable

_MAX_OUTDATED = 5


@dataclass(frozen=True)
class Forked:
    # None if the run must be done from a cold start.
    run: CleanRun | None
    launched: Launched
    # When the shared cells began, in nanoseconds.
    since: int


class Sharer:
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._wanted: Plan | None = None
        # What is left of the plan that was wanted.
        self.plan: Plan | None = None
        self._shared: SharedRun | None = None
        # For how many runs in a row the shared cells' inputs had changed.
        self._outdated = 0

    async def run(
        self, workspace: Workspace, server: ForkServer, notebook: Notebook, options: RunOptions, wanted: Plan
    ) -> Forked | None:
        """Do a run in a fork after the shared cells. Return None if there are none, and `server` is free again.

        Raises OSError as `Workspace.renew` does.
        """
        if self.plan is None or wanted != self._wanted:
            self.drop()
            self._wanted = self.plan = wanted
            if has_outward_grants(self._setup):
                self.plan = self.plan.nothing("each run may use the network or write to a granted folder")
        if self._shared:
            self._outdated = 0 if self._shared.is_current() else self._outdated + 1
            if self._outdated:
                self.drop()
            if self._outdated == _MAX_OUTDATED:
                self.plan = self.plan.nothing("its inputs change from one run to the next")
        while self.plan.cells and server.usable:
            try:
                if self._shared is None:
                    workspace.renew()
                    self._shared = await SharedRun.start(server, self.plan, notebook, options)
                return await self._fork(self._shared, notebook, options)
            except Unshareable as fewer:
                self.drop()
                self.plan = fewer.plan
        return None

    def drop(self) -> None:
        if self._shared:
            self._shared.server.close()
        self._shared = None

    async def _fork(self, shared: SharedRun, notebook: Notebook, options: RunOptions) -> Forked:
        launched = shared.launch()
        try:
            run = await shared.run_in(launched, notebook, options)
        except (GuestError, UnavailableError) as error:
            if isinstance(error, UnavailableError) and error.code != "kernel-start":
                raise
            # Both come before any cell that could have an effect.
            raise Unshareable(shared.plan.nothing("a fork of the kernel did not start")) from None
        is_stopped = run is not None and any(cell.status == "stopped" for cell in run.cells.values())
        # It may have waited for a thread that only its parent has, or needed the memory that its parent holds.
        if is_stopped and (shared.server.has_threads or launched.process.ending().reason == "memory"):
            if options.journal:
                options.journal.start_over()
            raise Unshareable(shared.plan.nothing("a fork met a limit that a cold run might not meet"))
        return Forked(run, launched, shared.since)
