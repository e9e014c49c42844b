"""A notebook and its live kernel, kept in step: only what has succeeded is in either."""

import contextlib
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from modelnb import pins
from modelnb.errors import Error
from modelnb.files import digest
from modelnb.notebook import analysis, edits, header, parameters, seeding
from modelnb.notebook.cells import (
    Cell,
    Notebook,
    Output,
    Role,
    all_code,
    code_cells,
    fenced,
    last_turn,
    name_of,
    new_cell,
    ours,
    role_of,
)
from modelnb.notebook.edits import Edit, Insert, Remove, Replace
from modelnb.proof import run_edits, toolcalls
from modelnb.proof.baseline import runs
from modelnb.proof.prove import LiveRun
from modelnb.proof.runner import finish_run, run_cell
from modelnb.sanitize import clean_markdown
from modelnb.subkernel.kernel import CellRun, GuestError, error_output
from modelnb.subkernel.live import LiveKernel

from . import results
from .events import CellEnded, CellOutput, CellStarted, Edited, Emit, Notice
from .observation import outputs_text
from .results import Result

_ATTEMPT_OUTPUT = 4000


@dataclass(frozen=True)
class Outcome:
    """`left` names what the rollback could not restore, `writes` the tools whose writes stay, and `unapproved`
    those whose writes were refused.
    """

    cell: Cell
    run: CellRun
    succeeded: bool
    left: list[str] = field(default_factory=list)
    restarted: bool = False
    results: dict[str, Result] = field(default_factory=dict)
    writes: list[str] = field(default_factory=list)
    unapproved: list[str] = field(default_factory=list)


class Workbench:
    """New cells go after the last one that was added, starting at the end of `notebook`.

    A door that has its own way to run a new cell gives it as `run`.
    """

    def __init__(
        self, live: LiveKernel, notebook: Notebook, emit: Emit, run: Callable[[Cell], Awaitable[CellRun]] | None = None
    ) -> None:
        self.live = live
        self.notebook = notebook
        self.emit = emit
        self.turn = last_turn(notebook) + 1
        self.last: str | None = notebook["cells"][-1]["id"] if notebook["cells"] else None
        self.question_id: str | None = None
        self._run = run or self._run_here
        self._outputs: dict[str, Sequence[Output]] = {}
        self._seconds = 0.0
        self._earlier_writes = live.dispatcher.writes
        self._unused_parameters: dict[str, object] = {}

    @property
    def parameters(self) -> dict[str, object]:
        return parameters.values_of(self.notebook)

    def edit(self, *changes: Edit) -> None:
        edits.apply(self.notebook, changes)
        self.emit(Edited(changes))

    def write(self, role: Role, markdown: str, id: str | None = None, **details: object) -> None:
        cell = new_cell(role, self.turn, clean_markdown(markdown), **details)
        self.edit(self._insert(cell | {"id": id or cell["id"]}))

    def add_after(self, earlier: Cell, cell: Cell) -> None:
        self.edit(self._insert(cell) if earlier["id"] == self.last else Insert(cell, earlier["id"]))

    def add_top_cells(self) -> None:
        self.edit(header.edit_for(self.notebook, self.live.setup.settings.seed, self.turn))
        top = header.own_cell(self.notebook)
        assert top is not None
        if parameters.cell_of(self.notebook) is None:
            self.edit(Insert(new_cell("parameters", self.turn, parameters.HEADING), top["id"]))
        self.last = self.last or self.notebook["cells"][-1]["id"]

    async def catch_up(self) -> None:
        """Run the notebook's cells in a fresh kernel. One that fails keeps the outputs that it had."""
        dispatcher = self.live.dispatcher
        with dispatcher.without_writes(toolcalls.current(self.notebook, dispatcher.entries)):
            self.edit(*await self._run_again())

    async def _run_again(self) -> list[Edit]:
        changes = []
        self._seconds = 0.0
        for index, cell in list(code_cells(self.notebook)):
            if runs(cell):
                run = await run_cell(self.live.kernel, cell["source"])
                self._seconds += run.seconds
                if run.status == "ok":
                    changes.append(self._keep_outputs(cell, run))
                    continue
                text = f"An earlier cell failed, {name_of(index, cell)}: {run.outputs[-1].get('evalue', '')}"
                if self.live.kernel.death is not None:
                    raise Error("cell-failed", f"{text} Mend the cell, or ask in a new notebook.")
                self.emit(Notice(text[:500]))
        return changes

    async def attempt(
        self,
        role: Role,
        source: str,
        shown_as: str | None = None,
        objection: Callable[[str, Mapping[str, Result]], str | None] = lambda source, found: None,
    ) -> Outcome:
        """Run new code. It becomes a cell; or it is undone, and an `attempt` that holds `shown_as` stays."""
        cell = new_cell(role, self.turn, source)
        await self.call("snapshot", name="step")
        await self._seed_for(source)
        self.emit(CellStarted(cell))
        dispatcher = self.live.dispatcher
        writes, dispatcher.unapproved = dispatcher.writes, set()
        try:
            run = await self._run(cell)
            await dispatcher.wait_for_write()
        except BaseException:
            remarks = [f"Its call to {dispatcher.sending} may have been made."] * bool(dispatcher.sending)
            remarks[:0] = _remarks_on(dispatcher.undo_writes(writes))
            self.keep_attempt(shown_as or fenced(source, "python"), "\n".join(["Interrupted.", *remarks]))
            if remarks:
                self.emit(Notice(" ".join(["The step was interrupted.", *remarks])))
            await self.restore("step", source)
            raise
        found = await self.results(analysis.analyse(source).variables) if run.status == "ok" else {}
        if run.status == "ok" and (why := objection(source, found)):
            run = replace(run, status="error", outputs=[*run.outputs, error_output("ResultError", why)])
        succeeded = run.status == "ok" and not run.failed_commands
        self.emit(CellEnded(cell, run, succeeded))
        if succeeded:
            self._commit(cell, run)
            await self.call("forget", name="step")
            return Outcome(cell, run, succeeded, results=found)
        written = dispatcher.undo_writes(writes)
        remarks = [*run.failed_commands, *_remarks_on(written)]
        error = "\n".join([outputs_text(run.outputs, _ATTEMPT_OUTPUT), *remarks]).strip()
        self.keep_attempt(shown_as or fenced(source, "python"), error)
        return replace(await self._undo(cell, run), writes=written, unapproved=sorted(dispatcher.unapproved))

    async def rehearse(self, source: str, values: Mapping[str, object] | None = None) -> Outcome:
        """Run code out of sight, with these further parameters, and undo it whether or not it succeeds.

        It makes no write: the outcome's `writes` are those that it wanted to make.
        """
        await self.call("snapshot", name="step")
        await self._seed_for(source)
        try:
            await self.live.kernel.run(parameters.lines(values or {}), silent=True)
            with self.live.dispatcher.without_writes():
                run = await self.live.kernel.run(source, counted=False)
            wanted = sorted(self.live.dispatcher.missed)
            found = await self.results(analysis.analyse(source).variables) if run.status == "ok" else {}
        except BaseException:
            await self.restore("step", source)
            raise
        undone = await self._undo(new_cell("step", self.turn, source), run)
        return replace(undone, succeeded=run.status == "ok" and not run.failed_commands, results=found, writes=wanted)

    async def results(self, names: Sequence[str]) -> dict[str, Result]:
        wanted = [name for name in names if not name.startswith("_")][-results.MAX_RESULTS :]
        return results.read(await self.call("results", names=wanted), wanted) if wanted else {}

    async def start_over(self, why: str) -> None:
        """This turn's steps and answer become attempts, and a new kernel runs what is left."""
        if written := self.live.dispatcher.undo_writes(self._earlier_writes, final=True):
            why += f" The turn's calls to {', '.join(written)} were made, and are not undone."
        for cell in [each for each in self.notebook["cells"] if ours(each).get("turn") == self.turn]:
            if role_of(cell) == "step":
                kept = new_cell(
                    "attempt", self.turn, clean_markdown(attempt_text(fenced(cell["source"], "python"), why))
                )
                self.edit(Insert(kept, cell["id"]))
            if role_of(cell) in ("step", "answer"):
                self.edit(Remove(cell["id"], cell["source"]))
        self.last, self._outputs = self.notebook["cells"][-1]["id"], {}
        await self.live.restart()
        await self.catch_up()

    async def restore(self, snapshot: str, source: str) -> list[str]:
        """Go back to a snapshot and drop it. Returns what `source` may have changed and is not restored."""
        left = await self.call("restore", name=snapshot, source=source)
        await self.call("forget", name=snapshot)
        return [str(each)[:80] for each in left[:20]] if isinstance(left, list) else ["the variables"]

    async def _run_here(self, cell: Cell) -> CellRun:
        return await self.live.kernel.run(cell["source"], lambda _, message: self.emit(CellOutput(cell, message)))

    def keep_attempt(self, code: str, why: str) -> None:
        self.write("attempt", attempt_text(code, why))

    async def set_parameters(self, values: dict[str, object]) -> None:
        """Raises ValueError for a change that would alter what earlier cells give."""
        known, taken = self.parameters, await self.names()
        new = {name: value for name, value in values.items() if name not in known or known[name] != value}
        for name in new:
            if name in known and name not in self._unused_parameters:
                raise ValueError(f"`{name}` is set already and can't change; use another name")
            if name in taken and name not in known:
                raise ValueError(f"`{name}` is a variable already; use another name")
        if new:
            cell = parameters.cell_of(self.notebook)
            assert cell is not None
            await self.live.kernel.run(parameters.lines(new), silent=True)
            self.edit(Replace(cell["id"], cell["source"], parameters.merged(cell["source"], new, known)))
            self._unused_parameters |= new

    async def provide(self, packages: Sequence[str]) -> None:
        """What our own cells need goes into a layer, and is there again at the project's next start."""
        if missing := [name for name in packages if not self.live.setup.environment.provides(name)]:
            self.emit(Notice(f"Adding {', '.join(missing)} in a layer of its own; your environment is not changed."))
            await self.live.install(missing)
            pins.remember_packages(self.live.setup.project.root, missing)

    async def names(self) -> set[str]:
        names = await self.call("names")
        return set(map(str, names)) if isinstance(names, list) else set()

    async def parameter_reprs(self) -> dict[str, str]:
        names = list(self.parameters)
        found = await self.call("reprs", names=names)
        reprs = {name: found.get(name) for name in names} if isinstance(found, dict) else {}
        return {name: text for name, text in reprs.items() if isinstance(text, str) and " at 0x" not in text}

    def file_names(self) -> list[str]:
        """Nearest to the notebook first."""
        project = self.live.setup.project
        files = map(Path, project.survey().files)
        hidden = self.live.workspace.hide
        paths = (path for path in files if path.suffix not in (".ipynb", ".pyc") and path not in hidden)
        names = [os.path.relpath(path, project.folder) for path in paths]
        return sorted(names, key=lambda name: (name.startswith(".."), name.count("/"), name))

    async def live_run(self) -> LiveRun:
        return LiveRun(
            self._outputs, await finish_run(self.live.kernel), self._seconds, (), list(self.live.dispatcher.entries)
        )

    async def call(self, function: str, **arguments: object) -> Any:
        """None if the guest can't answer: the turn goes on without it, and the proof decides."""
        with contextlib.suppress(GuestError):
            return await self.live.kernel.call(function, **arguments)
        return None

    async def _seed_for(self, source: str) -> None:
        """A library's first use adds a statement to the header, which has run already."""
        found, code = header.find(self.notebook), all_code(self.notebook)
        assert found is not None and found.seed is not None
        done = seeding.statements(found.seed, code)
        for statement in seeding.statements(found.seed, f"{code}\n{source}"):
            if statement not in done:
                await self.live.kernel.run(statement, silent=True)

    def _commit(self, cell: Cell, run: CellRun) -> None:
        self._seconds += run.seconds
        self._unused_parameters = {}
        seeds = header.edit_for(self.notebook, 0, new_code=cell["source"])
        self.edit(seeds, self._insert(cell), self._keep_outputs(cell, run), *self._keep_calls(cell))

    def _keep_calls(self, cell: Cell) -> list[Edit]:
        """At once, so that a notebook whose command is killed knows the writes that it has made."""
        new, source = (
            toolcalls.current({"cells": [cell], "metadata": {}}, self.live.dispatcher.entries),
            digest(cell["source"]),
        )
        others = [each for each in toolcalls.recorded(self.notebook) if each.source != source]
        return [toolcalls.edit_for([*others, *new])] if new else []

    async def _undo(self, cell: Cell, run: CellRun) -> Outcome:
        if self.live.kernel.death is None:
            return Outcome(cell, run, False, await self.restore("step", cell["source"]))
        if self.live.workspace.grants.network:
            raise Error(
                "kernel-died",
                f"The kernel {self.live.kernel.death}. With the network granted, the earlier cells are not run "
                "again unasked. The work so far is kept: ask again to go on.",
            )
        self.emit(Notice("Starting the kernel again, and running the earlier cells to get the variables back."))
        await self.live.restart()
        await self.catch_up()
        return Outcome(cell, run, False, restarted=True)

    def _insert(self, cell: Cell) -> Edit:
        after, self.last = self.last, cell["id"]
        return Insert(cell, after)

    def _keep_outputs(self, cell: Cell, run: CellRun) -> Edit:
        self._outputs[cell["id"]] = run.outputs
        return run_edits.output_edit(cell, run.outputs, run.count, self.live.setup.settings.output_allow)


def _remarks_on(written: Sequence[str]) -> list[str]:
    return [f"Its call to {tool} was made, and is not undone." for tool in written]


def attempt_text(code: str, why: str) -> str:
    return f"Attempt, not part of the run:\n\n{code}\n\n{fenced(why, 'text')}"
