"""`batch`: one notebook, run for each row of a grid."""

import asyncio
import contextlib
import functools
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

from modelnb import sources
from modelnb.config import Settings
from modelnb.config.machine import cpu_count
from modelnb.errors import InputError, missing_extra
from modelnb.notebook import file
from modelnb.notebook.cells import Notebook, all_code
from modelnb.notebook.findings import Finding, reminders
from modelnb.proof import origin, provenance, run_setup, saved_run
from modelnb.proof.forks.libraries import has_outward_grants
from modelnb.proof.run_setup import OnNote
from modelnb.sandbox.private import private_folder
from modelnb.subkernel.setup import Setup
from modelnb.tools.toolbox import Toolbox
from modelnb.tools.write_journal import RunWrites

from . import audits, grid, overrides, template, values
from .cache import RunCache, keys_for, why_uncacheable
from .dependencies import CurrentFiles, Dependencies
from .destination import INDEX, Destination, folder_name, page_of
from .journal import Entry
from .results import BatchResult, Outcome, RunResult
from .worker import Worker

MAX_JOBS = 1024
Values = dict[str, object]
# Does one run, and puts the files that it writes in the folder.
RunOne = Callable[[Values, Path, RunWrites], Awaitable[Outcome]]
# Gets each finished run, how many are done, and how many there are.
OnRun = Callable[[RunResult, int, int], None]


class Pages(Protocol):
    """Makes a sweep's reports. A `link` is the path of a run's page, from the sweep's folder."""

    def for_run(self, notebook: Notebook, link: str, audited: Sequence[Finding] | None = None) -> bytes: ...

    def index(self, runs: Sequence[tuple[RunResult, str]]) -> bytes: ...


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
    pages: Pages | None = None
    audit: bool = False


async def batch(
    request: Request, settings: Settings, on_run: OnRun = lambda *_: None, on_note: OnNote = lambda text: None
) -> BatchResult:
    """Run a sweep. When cancelled, write the summary and return, with the runs that are left as `not-run`."""
    if request.jobs is not None and not 1 <= request.jobs <= MAX_JOBS:
        raise InputError("usage", f"The number of jobs must be from 1 to {MAX_JOBS}.")
    notebook = file.read(request.notebook)
    if request.scheduler and "modelnb_tools" in all_code(notebook):
        raise InputError("usage", "The notebook calls host tools, which run only on this machine. Drop --scheduler.")
    declared = values.declared(notebook)
    rows = grid.runs(request.grid, declared, request.crossed)
    varied = dict.fromkeys(name for row in rows for name in row)
    rows = [{name: row.get(name, declared[name].default) for name in varied} for row in rows]
    notes = overrides.check(notebook, varied)
    setup = origin.setup_for(request.notebook, notebook, settings, request.data)
    notes += sources.refresh(setup.project, settings)
    notes += sources.notes_on(list(provenance.inputs(provenance.recorded(notebook))), setup.project, settings)
    if not request.audit:
        notes += reminders(notebook)
    template.prepare(notebook, settings.seed)
    destination = Destination(request.output, request.notebook, setup.project)
    setup = _hiding(destination.real, setup, notebook)
    if not request.scheduler:
        setup = await asyncio.to_thread(run_setup.as_recorded, setup, notebook, on_note)
    sweep = _Sweep(request, setup, notebook, destination, on_run, on_note)
    if request.cache and (reason := why_uncacheable(setup)):
        sweep.note(f"These runs are not cached, since {reason}.")
    elif request.cache:
        sweep.cache = RunCache(setup)
    for text in (*notes, *setup.environment.notes):
        sweep.note(text)
    keys = keys_for(notebook, setup, rows, remote=bool(request.scheduler))
    with destination.locked():
        return await sweep.run(keys, rows)


def _hiding(folder: Path, setup: Setup, notebook: Notebook) -> Setup:
    """Return a setup in which runs can't see the sweep's folder, and so one another's results."""
    for name in provenance.inputs(provenance.recorded(notebook)):
        if setup.project.place(name).is_relative_to(folder):
            raise InputError("usage", f"{folder} holds the input {name}. Give -o a folder of its own.")
    apart = frozenset([folder])
    return replace(setup, hidden=setup.hidden | apart, project=replace(setup.project, apart=apart))


@dataclass
class _Sweep:
    request: Request
    setup: Setup
    notebook: Notebook
    destination: Destination
    on_run: OnRun
    on_note: OnNote
    cache: RunCache | None = None
    # Both by key, so a row that stands twice runs once.
    rows: dict[str, Values] = field(default_factory=dict)
    results: dict[str, RunResult] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # The keys of the runs whose code or inputs have changed since an unfinished sweep did them.
    changed: set[str] = field(default_factory=set)
    project_before: str = ""
    # The notes on what the runs displaced in granted folders.
    displaced: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        if text not in self.notes and len(self.notes) < 100:
            self.notes.append(text)
            self.on_note(text)

    async def run(self, keys: list[str], rows: list[Values]) -> BatchResult:
        self.rows = dict(zip(keys, rows, strict=True))
        interrupted = False
        self.destination.remove_page(INDEX)
        try:
            await self._reuse()
            if left := [key for key in self.rows if key not in self.results]:
                await self._run_all(left)
            if self.destination.journal.writes.sent and all(run.status == "ok" for run in self.results.values()):
                self.note("This sweep is finished, so running it again makes its writes again.")
            if self.request.audit:
                await self._audit_unwatched()
        except asyncio.CancelledError:
            interrupted = True
        finally:
            runs = [self.results.get(key) or RunResult(self.rows[key], "not-run") for key in keys]
            summary = self.destination.write_summary(runs)
            for run in filter(self._is_for_audit, self.results.values()):
                self._write_page(run)
            report = self._write_index(runs)
            for text in (*self.displaced, *self.destination.notes()):
                self.note(text)
            if self.cache:
                self.cache.prune()
        return BatchResult(runs, summary, interrupted, self.notes, report)

    async def _audit_unwatched(self) -> None:
        """Audit the runs that came from the cache, an earlier attempt or a cluster."""
        for key, run in self.results.items():
            if self._is_for_audit(run) and run.notebook and run.findings is None:
                found = await audits.findings_in(run.notebook, self.setup.settings, self.request.data, self.note)
                self.results[key] = replace(run, findings=found)

    def _is_for_audit(self, run: RunResult) -> bool:
        """The page of such a run waits for its findings."""
        return self.request.audit and run.status == "ok"

    def _write_index(self, runs: list[RunResult]) -> Path | None:
        if self.request.pages is None:
            return None
        linked = [(run, page_of(run.parameters)) for run in runs]
        return self.destination.write_page(INDEX, self.request.pages.index(linked))

    async def _reuse(self) -> None:
        """Take the runs that an unfinished sweep or the cache has, as far as nothing that they rest on has changed."""
        files_now, journal = CurrentFiles(self.setup), self.destination.journal
        resumed, is_unfinished = 0, bool(journal.writes.sent)
        for key, row in self.rows.items():
            await asyncio.sleep(0)
            entry = journal.get(folder_name(row))
            is_unfinished |= entry is not None
            if entry and not (entry.key == key and files_now.match(entry.dependencies)):
                self.changed.add(key)
            elif entry and entry.details and (path := self.destination.notebook_of(row)).is_file():
                resumed += 1
                self._done(key, RunResult(row, "ok", True, path, **entry.details))
                continue
            if self.cache and (found := self.cache.find(key, template.for_run(self.notebook, row), files_now)):
                self._done(key, self.destination.publish(row, *found, cached=True))
        if is_unfinished:
            self.note(self._on_resuming(resumed))

    def _on_resuming(self, resumed: int) -> str:
        journal = self.destination.journal
        said = [f"This resumes an unfinished sweep, and keeps {resumed} of {len(self.rows)} runs from it."]
        if self.changed:
            said.append(f"The code or an input of {len(self.changed)} has changed, so they run again.")
        if journal.writes.sent:
            said.append("A write that a tool has made with the same arguments is not made again.")
        if has_outward_grants(self.setup):
            said.append("A run that starts again also repeats what it did on the network and in granted folders.")
        return " ".join([*said, f"To start afresh, delete {journal.path}."])

    async def _run_all(self, keys: list[str]) -> None:
        self.project_before = CurrentFiles(self.setup).project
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

    async def _workers(self, keys: list[str], stack: contextlib.AsyncExitStack) -> list[RunOne]:
        if address := self.request.scheduler:
            try:
                from .cluster import connect
            except ImportError as error:
                raise missing_extra("--scheduler", "cluster", error) from None
            rows = [self.rows[key] for key in keys]
            cluster = await stack.enter_async_context(connect(address, self.setup, self.notebook, rows))
            return [cluster.run] * (self.request.jobs or 2 * cluster.threads)
        watched = stack.enter_context(saved_run.keeping_granted(self.setup, self.destination.writer, self.displaced))
        toolbox = stack.enter_context(contextlib.closing(Toolbox(self.setup.project.folder, sweep=True)))
        jobs = self.request.jobs or cpu_count()
        options = {"shares": len(keys) > jobs, "audits": self.request.audit}
        workers = (Worker(self.setup, self.notebook, toolbox, **options) for _ in range(jobs))
        runs = [stack.enter_context(contextlib.closing(worker)).run for worker in workers]
        return [functools.partial(run, watched=watched) for run in runs]

    async def _work(self, run_one: RunOne, waiting: Iterator[str]) -> None:
        journal = self.destination.journal
        for key in waiting:
            row = self.rows[key]
            with private_folder() as folder:
                writes = RunWrites(journal.writes, folder_name(row), key, inputs_changed=key in self.changed)
                outcome = await run_one(row, folder, writes)
                if self.cache:
                    self.cache.put(key, outcome, folder)
                result = self.destination.publish(row, outcome, folder, cached=False)
            self._add_to_journal(key, outcome, result)
            for text in outcome.notes:
                self.note(text)
            if self.cache and outcome.status == "ok" and outcome.unrepeatable:
                self.note(f"A run is not cached, since {outcome.unrepeatable}.")
            self._done(key, result)
            self.results[key] = replace(result, findings=await audits.findings_of(outcome, self.setup, self.note))

    def _add_to_journal(self, key: str, outcome: Outcome, result: RunResult) -> None:
        if result.status == "ok" or outcome.has_effects:
            names = ("seconds", "answer", "fields", "scraps", "input_changes", "doubts", "unchecked_claims", "computed")
            details = {name: getattr(result, name) for name in names}
            found = outcome.dependencies or self._all_files(outcome)
            entry = Entry(key, found, outcome.has_effects, details if result.status == "ok" else None)
            self.destination.journal.put(folder_name(result.parameters), entry)

    def _all_files(self, outcome: Outcome) -> Dependencies:
        """Return the dependencies of a run that was not watched in full, or whose files changed as it ran."""
        inputs = provenance.inputs(provenance.recorded(outcome.notebook))
        return Dependencies({name: each.sha256 for name, each in inputs.items()}, project=self.project_before)

    def _done(self, key: str, result: RunResult) -> None:
        self.results[key] = result
        if not self._is_for_audit(result):
            self._write_page(result)
        self.on_run(result, len(self.results), len(self.rows))

    def _write_page(self, run: RunResult) -> None:
        if pages := self.request.pages:
            link, notebook = page_of(run.parameters), self.destination.read_notebook(run.parameters)
            self.destination.write_page(link, pages.for_run(notebook, link, run.findings))
