"""`batch`: one notebook, run for each row of a grid."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

from modelnb.config import Settings
from modelnb.errors import InputError
from modelnb.notebook import file
from modelnb.notebook.cells import Notebook, all_code
from modelnb.proof import origin, provenance, run_setup
from modelnb.sandbox.private import private_folder
from modelnb.subkernel.setup import Setup, cpu_count
from modelnb.tools.toolbox import Toolbox

from . import cache, grid, template, values
from .dependencies import World
from .destination import Destination
from .outcome import Outcome
from .results import BatchResult, RunResult
from .worker import Worker

MAX_JOBS = 1024
Values = dict[str, object]


class Runs(Protocol):
    async def run(self, values: Values, folder: Path) -> Outcome: ...


@dataclass(frozen=True)
class Request:
    notebook: Path
    grid: Any
    output: Path
    crossed: Mapping[str, Sequence[object]] = field(default_factory=dict)
    data: Sequence[Path] = ()
    jobs: int | None = None
    scheduler: str | None = None
    cache: bool = True


async def batch(
    request: Request,
    settings: Settings,
    on_run: Callable[[RunResult, int, int], None] = lambda run, done, total: None,
    on_note: Callable[[str], None] = lambda text: None,
) -> BatchResult:
    """When cancelled, this writes the summary and returns, with the runs that are left as `not-run`."""
    if request.jobs is not None and not 1 <= request.jobs <= MAX_JOBS:
        raise InputError("usage", f"The number of jobs must be from 1 to {MAX_JOBS}.")
    notebook = file.read(request.notebook)
    if request.scheduler and "modelnb_tools" in all_code(notebook):
        raise InputError("usage", "The notebook calls host tools, which run only on this machine. Drop --scheduler.")
    declared = values.declared(notebook)
    rows = grid.runs(request.grid, declared, request.crossed)
    varied = dict.fromkeys(name for row in rows for name in row)
    rows = [{name: row.get(name, declared[name].default) for name in varied} for row in rows]
    notes = template.check_effect(notebook, varied)
    setup = origin.setup_for(request.notebook, notebook, settings, request.data)
    template.prepare(notebook, settings.seed)
    destination = Destination(request.output, request.notebook, setup.project)
    setup = _apart_from(destination.real, setup, notebook)
    if not request.scheduler:
        setup = await asyncio.to_thread(run_setup.as_recorded, setup, notebook, on_note)
    sweep = _Sweep(request, setup, notebook, destination, rows, on_run, on_note)
    for text in (*notes, *setup.environment.notes):
        sweep.note(text)
    with destination.claimed():
        return await sweep.run()


def _apart_from(folder: Path, setup: Setup, notebook: Notebook) -> Setup:
    """Runs must not see one another's results."""
    for name in provenance.inputs(provenance.recorded(notebook)):
        if setup.project.place(name).is_relative_to(folder):
            raise InputError("usage", f"{folder} holds the input {name}. Give -o a folder of its own.")
    apart = frozenset([folder])
    return replace(setup, hidden=setup.hidden | apart, project=replace(setup.project, apart=apart))


class _Sweep:
    def __init__(
        self,
        request: Request,
        setup: Setup,
        notebook: Notebook,
        destination: Destination,
        rows: list[Values],
        on_run: Callable[[RunResult, int, int], None],
        on_note: Callable[[str], None],
    ) -> None:
        self._request = request
        self._setup = setup
        self._notebook = notebook
        self._destination = destination
        self._on_run = on_run
        self._on_note = on_note
        keys = cache.Keys(notebook, setup, remote=bool(request.scheduler))
        self._order = [keys.of(row) for row in rows]
        # A row that stands twice runs once.
        self._rows = dict(zip(self._order, rows, strict=True))
        self._results: dict[str, RunResult] = {}
        self._notes: list[str] = []
        reason = cache.why_not(notebook, setup) if request.cache else None
        self._cache = cache.RunCache(setup) if request.cache and not reason else None
        if reason:
            self.note(f"These runs are not cached, since {reason}.")

    def note(self, text: str) -> None:
        if text not in self._notes and len(self._notes) < 100:
            self._notes.append(text)
            self._on_note(text)

    async def run(self) -> BatchResult:
        interrupted = False
        try:
            await self._reuse()
            if left := [key for key in self._rows if key not in self._results]:
                await self._run_all(left)
        except asyncio.CancelledError:
            interrupted = True
        finally:
            runs = [self._results.get(key) or RunResult(self._rows[key], "not-run") for key in self._order]
            summary = self._destination.conclude(runs)
            if self._cache:
                self._cache.prune()
        return BatchResult(runs, summary, interrupted, self._notes)

    async def _reuse(self) -> None:
        world = World(self._setup)
        for key, row in self._rows.items():
            await asyncio.sleep(0)
            if result := self._destination.finished_before(key, row, world):
                self._done(key, result)
            elif self._cache and (found := self._cache.find(key, template.for_run(self._notebook, row), world)):
                self._done(key, self._destination.publish(key, row, *found, cached=True))

    async def _run_all(self, keys: list[str]) -> None:
        async with contextlib.AsyncExitStack() as stack:
            waiting = iter(keys)
            workers = await self._workers(keys, stack)
            tasks = [asyncio.create_task(self._work(worker, waiting)) for worker in workers[: len(keys)]]
            try:
                await asyncio.gather(*tasks)
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)

    async def _workers(self, keys: list[str], stack: contextlib.AsyncExitStack) -> Sequence[Runs]:
        request = self._request
        if request.scheduler:
            from .cluster import connect

            rows = [self._rows[key] for key in keys]
            cluster = await stack.enter_async_context(connect(request.scheduler, self._setup, self._notebook, rows))
            return [cluster] * (request.jobs or 2 * cluster.threads)
        toolbox = stack.enter_context(contextlib.closing(Toolbox(self._setup.project.folder, sweep=True)))
        workers = (Worker(self._setup, self._notebook, toolbox) for _ in range(request.jobs or cpu_count()))
        return [stack.enter_context(contextlib.closing(worker)) for worker in workers]

    async def _work(self, worker: Runs, waiting: Iterator[str]) -> None:
        for key in waiting:
            row = self._rows[key]
            with private_folder() as folder:
                outcome = await worker.run(row, folder)
                if self._cache:
                    self._cache.keep(key, row, outcome, folder)
                result = self._destination.publish(key, row, outcome, folder, cached=False)
            for text in outcome.notes:
                self.note(text)
            self._done(key, result)

    def _done(self, key: str, result: RunResult) -> None:
        self._results[key] = result
        self._on_run(result, len(self._results), len(self._rows))
