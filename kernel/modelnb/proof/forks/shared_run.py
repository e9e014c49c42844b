"""Runs the cells that several runs share once, and does the rest of each run in a fork of that kernel."""

import copy
import itertools
import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from modelnb.notebook.cells import Notebook
from modelnb.proof.runner import CleanRun, Runner, RunOptions, finish_run
from modelnb.sandbox.files.checkpoint import Checkpoint
from modelnb.sandbox.paths import real, within
from modelnb.subkernel.forkserver import ForkServer, Unforkable
from modelnb.subkernel.kernel import GuestError
from modelnb.subkernel.launch import Launched
from modelnb.subkernel.wire import Message
from modelnb.text import clip

from . import inputs
from .plan import Plan

_PLACEHOLDER = "# Each run has its own."


class Unshareable(Exception):
    """The cells of a plan can't all be shared. `plan` has fewer, and says why."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan


class SharedRun:
    """A kernel that has run the shared cells, and now only forks. `since` is when they began, in nanoseconds."""

    def __init__(self, plan: Plan, runner: Runner, server: ForkServer, counts: dict[int, int], since: int) -> None:
        self.plan = plan
        self.server = server
        self.since = since
        self._run, self._watch = runner.run, runner.watch
        self._counts = counts
        self._checkpoint = Checkpoint(runner.run.workspace)
        self._inputs = {path: real(path) for path in self._used_paths()}

    @classmethod
    async def start(cls, parent: ForkServer, plan: Plan, notebook: Notebook, options: RunOptions) -> "SharedRun":
        """Run the shared cells in a fork of `parent`, where no tool can be called. Raises Unshareable."""
        since, outlasting = time.time_ns(), list[Message]()

        def note_outlasting(channel: str, message: Message) -> None:
            if message.type == "comm_open" or (message.content.get("transient") or {}).get("display_id"):
                outlasting.append(message)

        launched, server = parent.launch_server()
        try:
            async with Runner(launched, replace(options, calls=(), journal=None, on_message=note_outlasting)) as runner:
                counts, threaded = await _run_shared(runner, plan, notebook, outlasting)
                await runner.kernel.call("sharing", step="save")
                runner.run.modules = await finish_run(runner.kernel)
                runner.watch.catch_up()
                server.outlive_kernel()
            try:
                await server.take_over()
            except Unforkable as reason:
                raise Unshareable(plan.above(threaded, str(reason))) from None
            return cls(plan, runner, server, counts, since)
        except BaseException as error:
            server.close()
            if isinstance(error, GuestError | OSError):
                raise Unshareable(plan.nothing("the kernel could not be prepared for a fork")) from None
            raise

    def is_current(self) -> bool:
        """Return whether all that the shared cells have read is still as it was before they began."""
        return self._checkpoint.is_current() and all(
            real(path) == target and inputs.is_older(path, self.since) for path, target in self._inputs.items()
        )

    def launch(self) -> Launched:
        """Fork a kernel, with the files as the shared cells have left them. Raises Unshareable."""
        leftovers = self._checkpoint.leftovers()
        if leftovers is None:
            writers = [use.written for use in self._watch.uses.values() if use.written is not None]
            if writers:
                raise Unshareable(self.plan.above(max(writers), "writes a file that a later cell may change"))
            raise Unshareable(self.plan.nothing("each run leaves changes to files that can't be taken back"))
        return self.server.launch(leftovers)

    async def run_in(self, launched: Launched, notebook: Notebook, options: RunOptions) -> CleanRun | None:
        """Do the rest of a run. Return None if it must be done from a cold start instead."""
        runner = Runner(launched, options, after=self._watch)
        runner.run.cells = copy.deepcopy(self._run.cells)
        async with runner:
            for index, count in self._counts.items():
                source = notebook["cells"][index]["source"]
                await runner.kernel.call("sharing", step="fill_in", count=count, source=source)
                result = await runner.kernel.run(source, counted=False)
                if result.status != "ok":
                    # A cold run would stop here, without the shared cells below.
                    return None
                runner.run.cells[index] = replace(result, count=count)
            runner.run.cells = dict(sorted(runner.run.cells.items()))
            await runner.run_cells(notebook)
            await runner.finish()
        return await runner.result(notebook)

    def _used_paths(self) -> Iterable[Path]:
        setup, watch = self._run.setup, self._watch
        read = [path for path, use in watch.uses.items() if use.read is not None]
        logs = [Path(log) for path in read if (log := inputs.log_of(str(path), setup.project.folder))]
        modules = map(Path, (*watch.of_packages, *inputs.own_modules(self._run)))
        # The checkpoint answers for the project's folders, and so for the paths that are missing in them.
        asked = (path for path in watch.probed if not path.is_dir() or not path.is_relative_to(setup.project.root))
        unseen = [setup.project.outputs, *setup.hidden]
        return (path for path in itertools.chain(read, logs, watch.listed, asked, modules) if not within(path, unseen))


async def _run_shared(
    runner: Runner, plan: Plan, notebook: Notebook, outlasting: list[Message]
) -> tuple[dict[int, int], int]:
    """Return the execution count of each held cell, and the last cell that has started a thread, or else the first."""
    kernel, counts, threaded = runner.kernel, {}, plan.cells[0]
    await kernel.call("begin_sharing")
    threads = (await _check(runner))[1]
    for index in plan.cells:
        if held := plan.held.get(index):
            await kernel.call("sharing", step="hold_back", sets=held.sets, builtins=held.builtins)
            counts[index] = await kernel.call("number", source=_PLACEHOLDER)
            if type(counts[index]) is not int:
                raise GuestError("no execution count")
            continue
        await runner.run_cells(notebook, only=[index])
        if kernel.death:
            raise Unshareable(plan.above(index, "ended the kernel"))
        before, (obstacle, threads) = threads, await _check(runner)
        threaded = index if threads > before else threaded
        runner.watch.catch_up()
        if runner.run.cells[index].status != "ok" or runner.has_exited:
            obstacle = obstacle or "fails or ends the run"
        if outlasting:
            obstacle = obstacle or "shows a widget, or a display that can be updated"
        if not runner.watch.is_complete:
            obstacle = obstacle or "uses files that can't be watched here"
        if obstacle:
            raise Unshareable(plan.above(index, obstacle))
    return counts, threaded


async def _check(runner: Runner) -> tuple[str | None, int]:
    match await runner.kernel.call("sharing", step="check"):
        case {"obstacle": str() | None as obstacle, "threads": int(threads)}:
            return obstacle and clip(obstacle, 300), threads
    raise GuestError("no report")
