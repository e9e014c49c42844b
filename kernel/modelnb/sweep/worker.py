"""Does runs one after another on this machine: in forks of one warm sandbox where that is safe, else cold."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path, PurePath

from modelnb.audit.watched_run import seen_in
from modelnb.errors import UnavailableError
from modelnb.notebook import answer
from modelnb.notebook.cells import Notebook, name_of
from modelnb.proof import observed, run_edits, saved_run
from modelnb.proof.cell_results import error_text
from modelnb.proof.forks.libraries import has_outward_grants
from modelnb.proof.forks.warm_runs import WarmRuns
from modelnb.proof.runner import CleanRun, RunOptions
from modelnb.subkernel.setup import Setup
from modelnb.tools.toolbox import Toolbox
from modelnb.tools.write_journal import RunWrites, WriteJournal

from . import dependencies, template
from .results import Outcome
from .shared_cells import SweepPlan, plan_for, swept_in

# A note tells why a cell runs again if it takes this long.
SLOW_SECONDS = 2.0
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
        audits: bool = False,
    ) -> None:
        """With `shares`, the cells that no parameter reaches run once. That is of no use for a single run.

        With `audits`, the audit watches each run.
        """
        self._setup = setup
        self._notebook = notebook
        self._options = RunOptions("batch", probes=True, toolbox=toolbox, audit=() if audits else None)
        self._runs = WarmRuns(setup, notebook, self._options, forks=forks)
        self._shares = shares
        self._plan: SweepPlan | None = None
        self._pins: dict[frozenset[str], run_edits.Pinned] = {}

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
        await self._runs.warm_up()
        since, started = time.time_ns(), time.monotonic()
        try:
            async with self._runs.run(notebook, options, self._plan_for(notebook)) as (run, shared_since):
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
            notes=[*self._runs.notes, *run.notes, *self._notes_on_sharing(notebook, run)],
            unrepeatable=seen.unrepeatable or dependencies.why_times_are_unknown(seen, found),
            has_effects=bool(run.dispatcher.writes) or has_outward_grants(self._setup),
            watched=None if run.audited is None else seen_in(run, notebook),
        )
        if run.failed_at is not None:
            cell = name_of(run.failed_at, notebook["cells"][run.failed_at])
            return replace(
                outcome, status="failed", error=f"{error_text(run.cells[run.failed_at].outputs)}\nIn {cell}."
            )
        if not outcome.has_its_files(folder):
            why = " ".join(["Some of the files that the run wrote are lost.", *run.notes])
            return replace(outcome, status="failed", error=why, notes=self._runs.notes)
        if claims := answer.remarks_in(notebook["cells"]).false_claims:
            return replace(outcome, status="failed", error=answer.false_claims_error(claims))
        return outcome

    def close(self) -> None:
        self._runs.close()

    def _plan_for(self, notebook: Notebook) -> SweepPlan | None:
        if self._shares and (self._plan is None or self._plan.swept != swept_in(notebook)):
            self._plan = plan_for(notebook)
        return self._plan

    def _notes_on_sharing(self, notebook: Notebook, run: CleanRun) -> list[str]:
        slow = [index for index, cell in run.cells.items() if cell.seconds >= SLOW_SECONDS and cell.status == "ok"]
        return self._runs.plan.notes(notebook, slow) if isinstance(self._runs.plan, SweepPlan) else []

    async def _pinned(self, notebook: Notebook, run: CleanRun) -> run_edits.Pinned:
        modules = frozenset(run.modules)
        if modules not in self._pins:
            wanted = not template.has_pins(self._notebook)
            self._pins = {modules: await run_edits.pin(self._setup, notebook, run.modules, hashes=wanted)}
        return self._pins[modules]
