"""Runs a notebook's code cells in order, in a new subkernel that has an overlay or a scratch view of the project."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

from modelnb import store
from modelnb.errors import UnavailableError
from modelnb.files import format_size
from modelnb.notebook import expectation_cells, questions
from modelnb.notebook.cells import Cell, Notebook, code_cells, errors_in, role_of
from modelnb.sandbox import Workspace
from modelnb.subkernel import repeats
from modelnb.subkernel.file_watch import FileWatch
from modelnb.subkernel.kernel import CellRun, GuestError, Listener, Subkernel, error_output
from modelnb.subkernel.launch import Launched, launch
from modelnb.subkernel.setup import Setup
from modelnb.text import list_first, map_strings
from modelnb.tools.calls import CallRecord
from modelnb.tools.dispatcher import MAX_ENTRIES, Afresh, Dispatcher
from modelnb.tools.toolbox import Toolbox
from modelnb.tools.write_journal import RunWrites

from . import chained, declared_inputs, provenance
from .baseline import baselines, runs, stops
from .provenance import FileRecord

OnCell = Callable[[int, int], None]


@dataclass(frozen=True)
class RunOptions:
    # A proof may write only where the live kernel may. `record` and `batch` are real runs; the others only check.
    purpose: Literal["proof", "record", "replay", "batch"]
    allow_errors: bool = False
    # The files that stand in for inputs, by the inputs' paths.
    stored: Mapping[Path, Path] = field(default_factory=dict)
    hide: frozenset[Path] = frozenset()
    # The notebook's record of files, if it has been taken out of the notebook that runs.
    earlier_files: Sequence[FileRecord] = ()
    # Whether to also note the folders that the code lists, and the paths that it asks about.
    probes: bool = False
    # Tools give these recorded results, except for the reads that `afresh` names, above the cell at `first_new`.
    calls: Sequence[CallRecord] | None = None
    afresh: Afresh = "none"
    first_new: int | None = None
    # Whether to note what each cell reads and changes, in its `effects`.
    track: bool = False
    # Unless it is None, the audit watches the cells. The findings with these keys then get their other reading.
    audit: Sequence[str] | None = None
    # One that outlasts the run, as in a sweep.
    toolbox: Toolbox | None = None
    # The writes that earlier attempts at a sweep have made.
    journal: RunWrites | None = None
    # These get each message of the running cell, unfiltered, and then the cell's index and result.
    on_message: Listener | None = None
    on_result: Callable[[int, CellRun], None] = lambda index, result: None
    # Whether a cancellation only stops the running cell, so that the run so far can be saved.
    ends_on_cancel: bool = False
    # Asks the user before a run that only checks calls the network.
    confirm: repeats.Confirm = repeats.nobody

    @property
    def is_real(self) -> bool:
        return self.purpose in ("record", "batch")


@dataclass
class CleanRun:
    """What a run gave. `cells` has the unfiltered result of each cell that ran, by its index in the notebook."""

    setup: Setup
    options: RunOptions
    workspace: Workspace
    dispatcher: Dispatcher
    cells: dict[int, CellRun] = field(default_factory=dict)
    failed_at: int | None = None
    interrupted: bool = False
    modules: dict[str, str] = field(default_factory=dict)
    files: list[FileRecord] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    listed: set[Path] = field(default_factory=set)
    # None if they are not known in full.
    probed: set[Path] | None = None
    started_programs: bool = False
    # The paths that the run used in editable packages outside the project.
    of_packages: set[str] = field(default_factory=set)
    # The written paths whose earlier content the code would have added to, had it been there.
    appended: set[Path] = field(default_factory=set)
    # What the guest's probes saw, as untrusted JSON.
    observed: object = None
    # What the audit's watchers saw, as untrusted JSON, or None if they could not say.
    audited: object = None
    # What could not be watched, or was not as on a stock kernel.
    gaps: list[str] = field(default_factory=list)
    # Whether `files` may lack an input, and the inputs in it that were declared but not seen to be read.
    unwatched_reads: bool = False
    assumed_inputs: set[Path] = field(default_factory=set)
    # How many of `cells` were not run now, since this run went on from a kept one.
    reused: int = 0

    @property
    def repeatable(self) -> bool:
        """False if a second run would meet the same limit, or could repeat an effect."""
        grants = self.workspace.grants
        writes_again = bool(grants.write) and (self.options.is_real or not self.workspace.monitor.is_active)
        return not grants.network and not writes_again and all(cell.status != "stopped" for cell in self.cells.values())

    def again(self, notebook: Notebook) -> contextlib.AbstractAsyncContextManager["CleanRun"]:
        return clean_run(self.setup, notebook, self.options)


@contextlib.asynccontextmanager
async def clean_run(
    setup: Setup, notebook: Notebook, options: RunOptions, on_cell: OnCell = lambda done, total: None
) -> AsyncIterator[CleanRun]:
    """Run the notebook. The view, with the files that the run wrote, lasts as long as the context."""
    with scratch(setup, notebook, options) as workspace:
        yield await run_in(launch(setup, workspace), notebook, options, on_cell)


async def run_in(
    launched: Launched, notebook: Notebook, options: RunOptions, on_cell: OnCell = lambda done, total: None
) -> CleanRun:
    """Run the notebook in `launched`, a new kernel in an unused scratch workspace, and end that kernel."""
    async with Runner(launched, options) as runner:
        await runner.run_cells(notebook, on_cell)
        await runner.finish()
    return await runner.result(notebook)


class Runner:
    """A clean run that can stop after some cells, and go on later. It owns the launched kernel, not the workspace.

    `run` and `watch` hold what has happened so far.
    """

    def __init__(self, launched: Launched, options: RunOptions, after: FileWatch | None = None) -> None:
        """If the kernel is a fork of one that has run some cells, `after` is the watch of those."""
        setup, workspace = launched.setup, launched.workspace
        self._own_tools = Toolbox(setup.project.folder)
        dispatcher = Dispatcher(options.toolbox or self._own_tools, options.calls, options.afresh, options.journal)
        self.run = CleanRun(setup, options, workspace, dispatcher)
        self.watch = after.copy() if after else FileWatch(workspace)
        self._is_resumed = after is not None
        self.kernel = Subkernel(launched, dispatcher)
        # Whether a cell has ended the notebook with sys.exit.
        self.has_exited = False

    async def __aenter__(self) -> Self:
        workspace = self.run.workspace
        try:
            await self.kernel.ready()
            if self._is_resumed:
                await self.kernel.call("sharing", step="resume")
            elif self.run.options.probes:
                roots = [workspace.cwd, workspace.project.root, *workspace.reads]
                with contextlib.suppress(GuestError):
                    await self.kernel.call("watch_probes", roots=list(map(str, roots)))
            await self.watch.begin(self.kernel)
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        with contextlib.closing(self._own_tools):
            try:
                await self.kernel.close()
            finally:
                self.run.dispatcher.toolbox.release(self.run.dispatcher)

    async def run_cells(
        self, notebook: Notebook, on_cell: OnCell = lambda done, total: None, only: Container[int] | None = None
    ) -> None:
        """Run the code cells that have no result in `run.cells` yet, or of those `only` the ones at these indexes."""
        run, options, expected = self.run, self.run.options, baselines(notebook)
        cells = [
            (index, cell)
            for index, cell in code_cells(notebook)
            if runs(cell) and index not in run.cells and (only is None or index in only)
        ]
        async with contextlib.nullcontext() if options.is_real else repeats.guarded(self.kernel, options.confirm):
            for done, (index, cell) in enumerate(cells):
                if run.failed_at is not None:
                    return
                if self.has_exited:
                    run.cells[index] = CellRun("ok", [], None, 0.0)
                    continue
                on_cell(done, len(cells))
                status = await self._run_cell(index, cell["source"], _audit_of(notebook, cell, options))
                expects_error = options.purpose != "record" and expected[index].error is not None
                if stops(cell, status) and not ((options.allow_errors or expects_error) and status == "error"):
                    run.failed_at = index

    async def finish(self) -> None:
        """Have the kernel write out its open files, and report its modules and what its probes saw. It stays alive."""
        self.run.modules = await finish_run(self.kernel)
        if self.run.options.probes:
            self.run.observed = None
            with contextlib.suppress(GuestError):
                self.run.observed = await self.kernel.call("probes")
        if self.run.options.audit is not None:
            self.run.audited = None
            with contextlib.suppress(GuestError):
                self.run.audited = await self.kernel.call("audit") or {}

    async def result(self, notebook: Notebook) -> CleanRun:
        """Return the run so far with the files that it has used, as a copy that later cells don't change."""
        run = replace(self.run, cells=dict(self.run.cells), notes=list(self.run.notes))
        return await _with_files(run, self.watch, notebook)

    async def _run_cell(
        self, index: int, source: str, audit: dict[str, object] | None
    ) -> Literal["ok", "error", "stopped"]:
        run, options = self.run, self.run.options
        self.watch.begin_cell(index)
        if options.first_new is not None and index >= options.first_new:
            run.dispatcher.end_recorded()
        try:
            result = await run_cell(self.kernel, source, options.on_message, track=options.track, audit=audit)
        except asyncio.CancelledError:
            if not options.ends_on_cancel:
                raise
            run.interrupted = True
            result = CellRun("stopped", [error_output("KeyboardInterrupt", "The run was interrupted.")], None, 0.0)
        self.has_exited = exits_well(result)
        run.cells[index] = result = replace(result, status="ok") if self.has_exited else result
        options.on_result(index, result)
        return result.status


def _audit_of(notebook: Notebook, cell: Cell, options: RunOptions) -> dict[str, object] | None:
    """Return what the guest needs to watch a cell for the audit, or None if it is not watched."""
    if options.audit is None or role_of(cell) in ("header", "parameters", "expectations"):
        return None
    tables = None
    if role_of(cell) == "loader":
        tables = [table.frame for table in expectation_cells.tables_of(notebook, cell)]
    return {"cell": cell["id"], "tables": tables, "readings": list(options.audit)}


async def _with_files(run: CleanRun, watch: FileWatch, notebook: Notebook) -> CleanRun:
    """Fill in what the watch has seen, and the notes on what it could not see."""
    setup, options, workspace = run.setup, run.options, run.workspace
    watch.catch_up()
    run.unwatched_reads = not watch.is_complete
    earlier = [*options.earlier_files, *provenance.recorded(notebook)]
    if not workspace.monitor.is_active:
        assumed = declared_inputs.unseen_reads(notebook, setup, workspace, watch.uses, earlier)
        run.assumed_inputs = set(assumed)
        watch.add_unseen(assumed)
    run.listed, run.started_programs = set(watch.listed), watch.started_programs
    run.probed = set(watch.probed) if options.probes and watch.is_complete else None
    run.of_packages = set(watch.of_packages)
    run.gaps = watch.gaps() + chained.gaps(workspace.left_out, watch.listed, setup.project.folder)
    if unlike := await asyncio.to_thread(provenance.unlike_on_disk, workspace, watch.uses):
        run.gaps.append(
            f"What the run writes to {list_first(unlike, 3)} is not what is there now. A file in a granted folder "
            "outside the project is not recorded, so it is unchecked."
        )
    run.notes += run.gaps
    if len(run.dispatcher.entries) == MAX_ENTRIES:
        run.notes.append(f"Only the last {MAX_ENTRIES:,} calls to tools are recorded, so a replay needs --fresh-tools.")
    if unstored := sorted({each.tool for each in run.dispatcher.entries if not each.stored}):
        run.notes.append(
            f"A result of {', '.join(unstored)} is not recorded, so a replay needs --fresh-tools: it is larger than "
            f"{format_size(store.MAX_BLOB_BYTES)}, or the cache can't be written."
        )
    run.appended = {path for path, use in watch.uses.items() if use.read is not None and use.written is not None}
    _restore_paths(run)
    uses = {path: use for path, use in watch.uses.items() if path != setup.notebook}
    files = await asyncio.to_thread(provenance.records, workspace, uses, notebook, options.stored)
    run.files = chained.with_authors(files, setup, earlier)
    return run


@contextlib.contextmanager
def scratch(setup: Setup, notebook: Notebook, options: RunOptions) -> Iterator[Workspace]:
    """Make the workspace of a clean run: the project, without what the notebook wrote last time."""
    edited = {notebook["cells"][index]["id"] for index, each in baselines(notebook).items() if each.edited}
    hide, overwrite = provenance.earlier_writes(notebook, setup.project, edited if options.purpose == "record" else ())
    others = chained.choose(setup, notebook, options.earlier_files, is_proof=options.purpose == "proof")
    with Workspace.scratch(
        setup.project,
        setup.settings,
        setup.data,
        writable=options.purpose != "proof",
        hide=hide | options.hide | setup.hidden,
        overwrite=overwrite,
        chained=others.shown - options.hide,
        copy_all_small=options.purpose == "record",
        overlay=setup.tier.overlays,
        is_real=options.is_real,
        probes=options.probes,
    ) as workspace:
        workspace.left_out = others.left_out
        for path, content in options.stored.items():
            try:
                workspace.substitute(path, content)
            except OSError as error:
                raise UnavailableError(
                    "data-not-stored", f"The recorded {path} can't be put in its place: {error.strerror}."
                ) from None
        yield workspace


def _restore_paths(run: CleanRun) -> None:
    """Replace a scratch view's path in the outputs with the project's."""
    mirror = run.workspace.mirror
    if not mirror:
        return
    for cell in run.cells.values():
        with contextlib.suppress(RecursionError):
            cell.outputs[:] = map_strings(cell.outputs, lambda text: text.replace(mirror, ""))


def exits_well(run: CellRun) -> bool:
    """Return whether a cell has called `sys.exit(0)`, which ends a notebook early, as under papermill."""
    errors = errors_in(run.outputs) if run.status == "error" else []
    return bool(errors) and errors[-1]["ename"] == "SystemExit" and errors[-1]["evalue"] in ("", "0")


async def run_cell(
    kernel: Subkernel,
    source: str,
    listener: Listener | None = None,
    *,
    track: bool = False,
    audit: dict[str, object] | None = None,
) -> CellRun:
    """Run one cell as a headless client of our kernel would: an open question stops the run."""
    if questions.is_question(source):
        return CellRun("stopped", [error_output("OpenQuestion", questions.UNANSWERED)], None, 0.0)
    return await kernel.run(source, listener, track=track, audit=audit)


async def finish_run(kernel: Subkernel) -> dict[str, str]:
    """Flush the files that are still open, and return the file of each imported module."""
    try:
        await kernel.call("flush")
        modules = await kernel.call("imported")
    except GuestError:
        return {}
    if not isinstance(modules, dict):
        return {}
    return {name: file for name, file in modules.items() if isinstance(file, str)}
