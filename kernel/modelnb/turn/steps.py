"""Running new code. It becomes a cell if it succeeds; otherwise it is undone, and stays only as an attempt."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from modelnb.files import digest
from modelnb.notebook import analysis, answer, header, helper_source, parameters, seeding
from modelnb.notebook.cells import Cell, Role, fenced, new_cell, role_of
from modelnb.notebook.edits import Edit
from modelnb.proof import toolcalls
from modelnb.proof.compare import compare, masks_of
from modelnb.snapshots.history import Snapshot
from modelnb.subkernel.kernel import CellRun, error_output

from . import pickles
from .actions import StepCheck
from .approval import Approvals
from .catch_up import run_again
from .events import CellEnded, CellStarted
from .live_notebook import LiveNotebook
from .observation import Outcome, Variable, read_variables
from .rendering import outputs_text

MAX_DESCRIBED_VARIABLES = 40
_MAX_ATTEMPT_OUTPUT = 4000


class StepRunner:
    """`output_limit` is the number of characters that the author is shown of one output."""

    def __init__(self, notebook: LiveNotebook, approvals: Approvals, output_limit: int) -> None:
        self._notebook = notebook
        self._door = notebook.door
        self._live = notebook.live
        self._files = notebook.door.files
        self._approvals = approvals
        self._output_limit = output_limit

    async def run(self, role: Role, source: str, shown_as: str = "", check: StepCheck | None = None) -> Outcome:
        """Run code as a new cell. If it fails, undo it, and add an attempt that holds the markdown `shown_as`."""
        cell, dispatcher = new_cell(role, self._notebook.state.number, source), self._live.dispatcher
        cell["id"] = self._notebook.id_for(source)
        shown_as = shown_as or fenced(source, "python")
        files = await self._prepare(source)
        self._door.show(CellStarted(cell))
        writes, dispatcher.unapproved = dispatcher.writes, set()
        try:
            if role == "step":
                await self._watch_tables()
            run = await self._door.run_cell(cell)
            await dispatcher.wait_for_write()
            tables = await self._abbreviated_tables() if role == "step" else []
            variables = await self.describe(source, run)
        except BaseException:
            await self._undo_interrupted(source, shown_as, writes, files)
            raise
        if run.status == "ok" and check and (objection := check(source, variables)):
            run = replace(run, status="error", outputs=[*run.outputs, error_output("ResultError", objection)])
        outcome = Outcome(cell, run, run.status == "ok" and not run.failed_commands, variables, tables)
        self._door.show(CellEnded(cell, run, outcome.succeeded))
        if outcome.succeeded:
            written = self._files.accept(files, cell["id"])
            self._commit(cell, run, writes)
            await self._notebook.call("forget", name="step")
            pickled = await pickles.cell_references(self._notebook, written)
            return replace(outcome, pickled=pickled, files=written)
        written = dispatcher.undo_writes(writes)
        error = [outputs_text(run.outputs, _MAX_ATTEMPT_OUTPUT), *run.failed_commands, *remarks_on(written)]
        self.add_attempt(shown_as, "\n".join(error).strip())
        outcome = replace(outcome, variables={}, writes=written, unapproved=sorted(dispatcher.unapproved))
        return await self._undo(outcome, files)

    async def rehearse(self, source: str, values: Mapping[str, object], *, shows_tables: bool = False) -> Outcome:
        """Run code out of sight, with these further parameters, and undo it whether or not it succeeds.

        It makes no write: the outcome's `writes` are those that it wanted to make.
        """
        files = await self._prepare(source)
        try:
            await self._live.kernel.run(parameters.lines(values), silent=True)
            if shows_tables:
                await self._watch_tables()
            try:
                with self._live.dispatcher.without_writes():
                    run = await self._live.kernel.run(source, counted=False)
            finally:
                tables = await self._abbreviated_tables() if shows_tables else []
            wanted = sorted(self._live.dispatcher.missed)
            variables = await self.describe(source, run)
        except BaseException:
            left, _ = await self._restore(source, files)
            self._notebook.state.undo_is_incomplete |= bool(left)
            raise
        cell = new_cell("step", self._notebook.state.number, source)
        succeeded = run.status == "ok" and not run.failed_commands
        return await self._undo(Outcome(cell, run, succeeded, variables, tables, writes=wanted), files)

    def add_attempt(self, code: str, why: str) -> None:
        self._notebook.add_markdown("attempt", attempt_text(code, why))

    async def cells_to_rerun(self, undone: str) -> list[Cell]:
        """Return the cells that must run again for the kernel to be as if the code `undone` had never run."""
        own = self._own_cells()
        if self._door.kernel_is_users and not self._door.revisions:
            source = "\n".join([undone, *(cell["source"] for cell in own)])
            if await self._notebook.call("unrestorable", name="turn", source=source) == []:
                return own
        return self._notebook.cells_that_ran()

    async def rebuild(self, cells: Sequence[Cell]) -> None:
        """Go back to the kernel as it was before the turn, or to a new one, and run `cells`."""
        notebook = self._notebook
        if self._door.kernel_is_users and self._live.kernel.death is None:
            for cell in cells:
                self._door.ran.pop(cell["id"], None)
            await notebook.call("restore", name="turn", source="")
            await notebook.drop(notebook.state.dropped)
            added = {name: value for name, value in notebook.parameters.items() if name in notebook.state.parameters}
            await self._live.kernel.run(parameters.lines(added), silent=True)
            await notebook.define_helpers(header.calling_helpers(notebook.document))
        else:
            await self._live.restart()
            self._door.ran.clear()
            notebook.state.undo_is_incomplete = False
        own = self._own_cells()
        self._files.tell_left("What was taken out", self._files.undo_for_rerun({cell["id"] for cell in own}))
        if earlier := [cell for cell in cells if cell not in own]:
            with self._files.repeating(whole_notebook=not self._door.kernel_is_users or bool(self._door.revisions)):
                await run_again(notebook, earlier)
        if not (own := [cell for cell in cells if cell in own]):
            return
        with self._files.running(own[0]["id"]):
            results = await run_again(notebook, own)
        for cell, run in results:
            # Outputs that still hold stay as they are, since a page's widgets are bound to them.
            if compare(cell["outputs"], run.outputs, masks_of(notebook.document)).status == "differs":
                self._door.edit(notebook.output_edit(cell, run))

    def _own_cells(self) -> list[Cell]:
        """Return this turn's code cells, without the expectations that it has added below an earlier loader."""
        cells = self._door.own_cells("loader", "expectations", "step", "answer")
        return list(itertools.dropwhile(lambda cell: role_of(cell) == "expectations", cells))

    async def _prepare(self, source: str) -> Snapshot:
        """Get the kernel ready for `source`, and take the snapshots that undo it."""
        await self._notebook.define_helpers([source])
        await self._notebook.call("snapshot", name="step", source=source, uses=_names_used(source))
        await self.seed_for(source)
        return self._files.history.snapshot()

    async def seed_for(self, source: str) -> None:
        """Seed each library that `source` is the first to use."""
        cell, found = header.own_cell(self._notebook.document), header.find(self._notebook.document)
        assert cell is not None and found is not None and found.seed is not None
        for statement in seeding.statements(found.seed, source, keep=cell["source"], workers=found.seed_workers)[1:]:
            if statement not in cell["source"]:
                await self._live.kernel.run(f"{helper_source.LOADER}\n{statement}", silent=True)

    async def _watch_tables(self) -> None:
        await self._notebook.call("watch_tables", limit=self._output_limit * 9 // 10)

    async def _abbreviated_tables(self) -> list[tuple[str, str]]:
        found, tables = await self._notebook.call("abbreviated_tables"), []
        for each in found if isinstance(found, list) else ():
            match each:
                case [str(shown), str(fuller)] if shown:
                    tables.append((shown, fuller[: self._output_limit]))
        return tables

    async def describe(self, source: str, run: CellRun) -> dict[str, Variable]:
        names = [name for name in analysis.analyse(source).variables if not name.startswith("_")]
        names = names[-MAX_DESCRIBED_VARIABLES:]
        if run.status != "ok" or not names:
            return {}
        return read_variables(await self._notebook.call("results", names=names), names)

    def _commit(self, cell: Cell, run: CellRun, writes_before: int) -> None:
        notebook = self._notebook
        notebook.note_run(cell, run)
        notebook.state.unused_parameters = []
        notebook.state.writes_before[cell["id"]] = writes_before
        seeds = header.edit_for(notebook.document, 0, new_code=cell["source"], keep_statements=True)
        self._door.edit(seeds, notebook.insertion(cell), notebook.output_edit(cell, run), *self.call_edits(cell))

    def call_edits(self, cell: Cell) -> list[Edit]:
        """Record the cell's tool calls at once, so that a notebook whose command is killed knows its writes."""
        new = toolcalls.made_by([cell], self._live.dispatcher.entries)
        if not new:
            return []
        others = [each for each in toolcalls.recorded(self._notebook.document) if each.source != digest(cell["source"])]
        return [toolcalls.edit_for(self._notebook.document, [*others, *new])]

    async def _undo_interrupted(self, source: str, shown_as: str, writes: int, files: Snapshot) -> None:
        """Undo what the snapshot can. The user wants to stop, so no cell runs again."""
        dispatcher = self._live.dispatcher
        sending = dispatcher.sending
        remarks = remarks_on(dispatcher.undo_writes(writes))
        if sending:
            remarks.append(f"Its call to {sending} may have been made.")
        self.add_attempt(shown_as, "\n".join(["Interrupted.", *remarks]))
        if remarks:
            self._notebook.notify(" ".join(["The step was interrupted.", *remarks]))
        try:
            await self._abbreviated_tables()
        finally:
            left, _ = await self._restore(source, files)
        self._notebook.state.undo_is_incomplete |= bool(left)
        if self._door.kernel_is_users and left:
            self._notebook.notify(f"The interrupted step is undone, except for {', '.join(left)}.")

    async def _restore(self, source: str, files: Snapshot) -> tuple[list[str], list[str]]:
        """Go back to the step's snapshots. Return what is left of it in the kernel, and in files."""
        try:
            # This closes the files that the step left open, so it comes first.
            left = await restore(self._notebook, "step", source)
        finally:
            files_left = self._files.undo(files, "the step")
            self._files.tell_left("The step", files_left)
        return left, files_left

    async def _undo(self, outcome: Outcome, files: Snapshot) -> Outcome:
        """Undo a cell by its snapshot, or where that falls short, by running the earlier cells again."""
        source, death = outcome.cell["source"], self._live.kernel.death
        left, files_left = await self._restore(source, files)
        outcome = replace(outcome, not_undone=files_left)
        if death is not None:
            self._notebook.notify("Starting the kernel again, and running the earlier cells to get the variables back.")
            await self.rebuild(self._notebook.cells_that_ran())
            return replace(outcome, cells_rerun=True)
        if not left:
            return outcome
        cells = await self.cells_to_rerun(source)
        if not await self._approvals.approve_rerun(cells):
            self._notebook.state.undo_is_incomplete = True
            self._notebook.notify(f"The step is undone, except for {', '.join(left)}. Later results may rest on that.")
            return replace(outcome, not_undone=[*left, *files_left])
        self._notebook.notify(f"Running the earlier cells again, to undo what the step did to {', '.join(left)}.")
        await self.rebuild(cells)
        return replace(outcome, cells_rerun=True)


async def restore(notebook: LiveNotebook, snapshot: str, source: str) -> list[str]:
    """Go back to a snapshot and drop it. Return what `source` may have changed and is not restored."""
    left = await notebook.call("restore", name=snapshot, source=source)
    await notebook.call("forget", name=snapshot)
    return [str(each)[:80] for each in left[:20]] if isinstance(left, list) else ["the variables"]


def attempt_text(code: str, why: str) -> str:
    return f"Attempt, not part of the run:\n\n{code}\n\n{fenced(why, 'text')}"


def _names_used(source: str) -> list[str] | None:
    """Return the names whose present values `source` can use, or None if any of its words may be one."""
    code = analysis.analyse(source)
    if not code.is_plain_python or not code.read.isdisjoint(("eval", "exec", "globals", "locals", "vars")):
        return None
    if (template := answer.template_in(source)) is not None:
        # Drawing a figure fills its caches, which is no change to undo.
        return sorted(answer.names_it_may_change(template))
    return sorted(code.read - code.replaced)


def remarks_on(written: Sequence[str]) -> list[str]:
    return [f"Its call to {tool} was made, and is not undone." for tool in written]
