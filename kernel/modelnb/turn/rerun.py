"""Running a revision's cells out of sight, as one unit: all of them succeed, or variables and files are put back."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from modelnb.notebook import answer, header, seeding
from modelnb.notebook.cells import Cell, Notebook, code_cells, errors_in, role_of
from modelnb.notebook.effects import ANY_FILE, Effects
from modelnb.proof import provenance, toolcalls
from modelnb.proof.baseline import runs, stops
from modelnb.proof.runner import run_cell
from modelnb.snapshots.history import Snapshot
from modelnb.subkernel.kernel import CellRun, error_output

from . import grounding
from .approval import Approvals
from .catch_up import guarded
from .live_notebook import LiveNotebook
from .rerun_plan import Plan, whole_plan
from .steps import StepRunner, restore

# By a cell's id, what gives its source once the kernel is as above that cell.
Writers = Mapping[str, Callable[[], Awaitable[str]]]
_KEPT = "_modelnb_kept"


@dataclass
class Results:
    """The source and the run of each cell by its id. `writes` names the tools that the `failed` cell was refused."""

    runs: dict[str, tuple[str, CellRun]] = field(default_factory=dict)
    failed: Cell | None = None
    writes: list[str] = field(default_factory=list)


class Rerunner:
    def __init__(self, notebook: LiveNotebook, steps: StepRunner, approvals: Approvals) -> None:
        self._notebook = notebook
        self._door = notebook.door
        self._live = notebook.live
        self._files = notebook.door.files
        self._steps = steps
        self._approvals = approvals

    def observed(self) -> dict[str, Effects]:
        """Return what the cells were seen to do when they last ran."""
        known = ((cell, self._live.effects.get(cell["id"])) for cell in self._notebook.cells_that_ran())
        return {cell["id"]: seen[1] for cell, seen in known if seen and seen[0] == cell["source"]}

    def has_files(self) -> bool:
        """Return whether the notebook's code has left a file in outputs/."""
        history = self._files.history
        return any(each.is_own and history.in_outputs(path) for path, each in history.snapshot().entries.items())

    async def run(self, plan: Plan, revised: Notebook, cells: Sequence[Cell], writers: Writers) -> Results:
        """Carry out a plan for `cells`, which are code cells of the notebook `revised`."""
        notebook, entries = self._notebook, self._live.dispatcher.entries
        source = "\n".join(cell["source"] for cell in cells if cell["id"] in plan.ids)
        restarts = plan.is_whole and not self._door.kernel_is_users
        if not restarts:
            await notebook.define_helpers([source])
            await notebook.call("snapshot", name="revision", source=source)
            await self._steps.seed_for(source)
        files, calls = self._files.history.snapshot(), list(entries)
        set_aside = self._set_aside(plan, files)

        async def undo(*, may_run: bool) -> None:
            # A run that broke off must not count as its cell's latest, or the cell's writes would be forgotten.
            entries.clear()
            entries.extend(calls)
            try:
                left = ["the variables"] if restarts else await restore(notebook, "revision", source)
            finally:
                self._files.tell_left("The revision", self._files.undo(files, "the revision", set_aside))
            if left:
                await self._rebuild(left, may_run=may_run)

        try:
            results = await self._run(plan, revised, cells, writers, restarts=restarts)
        except BaseException as error:
            # After an interrupt the user wants to stop, so no cell runs again.
            await undo(may_run=isinstance(error, Exception))
            raise
        if results.failed is not None:
            await undo(may_run=True)
            return results
        await notebook.call("forget", name="revision")
        self._files.accept_revision(files, set_aside, self._paths_written(plan, cells))
        return results

    async def _run(
        self, plan: Plan, document: Notebook, cells: Sequence[Cell], writers: Writers, *, restarts: bool
    ) -> Results:
        dispatcher, results = self._live.dispatcher, Results()
        staying = {cell["id"] for cell in cells if cell["id"] not in plan.ids}
        earlier = [cell for cell in self._notebook.cells_that_ran() if cell["id"] not in staying]
        calls = toolcalls.current(self._notebook.document | {"cells": earlier}, dispatcher.entries)
        await (self._restart(document) if restarts else self._rewind(plan, document))
        with dispatcher.without_writes(calls):
            async with guarded(self._notebook):
                for cell in cells:
                    if names := plan.kept.get(cell["id"]):
                        await self._silently(_putting_back(names))
                    if cell["id"] not in plan.ids or not runs(cell):
                        continue
                    source = await writers[cell["id"]]() if cell["id"] in writers else cell["source"]
                    run = await self._run_cell(source)
                    if role_of(cell) == "answer" and run.status == "ok":
                        grounded = self._grounded(cell, source, run, document, results)
                        source, run = grounded, run if grounded == source else await self._run_cell(grounded)
                    results.runs[cell["id"]] = source, run
                    if self._fails_anew(cell, run) or dispatcher.missed:
                        return replace(results, failed=cell, writes=sorted(dispatcher.missed))
        await self._silently(f"globals().pop({_KEPT!r}, None)")
        return results

    async def _run_cell(self, source: str) -> CellRun:
        run = await run_cell(self._live.kernel, source, track=True)
        return _refusing_writes(run, self._live.dispatcher.missed)

    def _grounded(self, cell: Cell, source: str, run: CellRun, document: Notebook, results: Results) -> str:
        """Return an answer's source with marks for those of its fields that the revised steps only type."""
        template, options = answer.template_in(source), answer.options_in(source)
        if template is None or options is None or cell["id"] not in self._door.ran:
            return source
        latest = self._notebook.runs | results.runs
        above = [
            each | {"outputs": latest[each["id"]][1].outputs} if each["id"] in latest else each
            for each in document["cells"][: document["cells"].index(cell)]
        ]
        found = grounding.unsupported_in_answer(template, run.outputs, document | {"cells": above}, ())
        # A number in the wording keeps the mark that it had. The answer itself tells when that is out of date.
        typed = [number for number in options.get("unsupported", ()) if str(number) in template]
        return answer.with_options(source, unsupported=[*typed, *(each for each in found if each not in template)])

    def _fails_anew(self, cell: Cell, run: CellRun) -> bool:
        """A cell that failed before may fail again, or no notebook with two such cells could be mended."""
        if cell["id"] not in self._door.ran:
            return stops(cell, run.status) or bool(run.failed_commands)
        _, last = self._notebook.runs.get(cell["id"], (None, None))
        has_failed = bool(errors_in(last.outputs if last else cell["outputs"]))
        return stops(cell, run.status) and not (has_failed and run.status == "error")

    async def _restart(self, document: Notebook) -> None:
        await self._live.restart()
        if top := header.own_cell(document):
            self._notebook.note_run(top, await self._live.kernel.run(top["source"]))

    async def _rewind(self, plan: Plan, document: Notebook) -> None:
        """Set the variables aside that must last, remove those that must not, and seed if the plan says so."""
        kept = [name for names in plan.kept.values() for name in names]
        await self._silently(f"{_KEPT} = {{n: v for n, v in globals().items() if n in {kept!r}}}")
        await self._notebook.drop(plan.dropped)
        if plan.is_whole:
            sources = [cell["source"] for cell in self._notebook.cells_that_ran()]
            await self._notebook.call("rewind_process", sources=sources)
        found = header.find(document)
        if plan.reseeds and found and found.seed is not None:
            code = [cell["source"] for _, cell in code_cells(document) if role_of(cell) != "header"]
            statements = seeding.statements(found.seed, *code, workers=found.seed_workers)
            await self._notebook.call("seed", source="\n".join(statements), keep=[])

    async def _rebuild(self, left: list[str], *, may_run: bool) -> None:
        """Run the notebook as it was, since the snapshot has not brought back all of it."""
        notebook = self._notebook
        cells = [cell for cell in notebook.cells_that_ran() if role_of(cell) != "header"]
        restarts = self._live.kernel.death is not None or not self._door.kernel_is_users
        if not may_run or not (restarts or await self._approvals.approve_rerun(cells)):
            notebook.state.undo_is_incomplete = True
            if self._door.kernel_is_users:
                notebook.notify(f"The revision is undone, except for {', '.join(left)}.")
            return
        notebook.notify("Running the earlier cells again, to undo the revision.")
        plan, files = whole_plan(cells, cells, self.observed()), self._files.history.snapshot()
        set_aside = self._set_aside(plan, files)
        try:
            results = await self._run(plan, notebook.document, cells, {}, restarts=restarts)
        finally:
            self._files.tell_left("What ran again", self._files.undo(files, "the cells that ran again", set_aside))
        notebook.state.undo_is_incomplete |= results.failed is not None

    def _set_aside(self, plan: Plan, files: Snapshot) -> list[str]:
        """Remove the notebook's own files that the plan's cells will write, so that none is added to twice."""
        paths = self._paths_in(plan.files)
        entries = {path: each for path, each in files.entries.items() if ANY_FILE in plan.files or path in paths}
        return self._files.history.set_aside_own(replace(files, entries=entries))

    def _paths_written(self, plan: Plan, cells: Sequence[Cell]) -> set[str]:
        """Return the files that the cells which have run again or are gone are known to have written before."""
        staying = {cell["id"] for cell in cells if cell["id"] not in plan.ids}
        ids = {cell["id"] for cell in self._notebook.cells_that_ran()} - staying
        records = provenance.recorded(self._notebook.document) or ()
        recorded = [f"file:{each.path}" for each in records if each.access == "written" and each.cell in ids]
        return self._paths_in([*plan.files, *recorded]) | self._files.changed_by(ids)

    def _paths_in(self, keys: Collection[str]) -> set[str]:
        return {str(self._live.setup.project.place(key.removeprefix("file:"))) for key in keys if key != ANY_FILE}

    async def _silently(self, code: str) -> None:
        await self._live.kernel.run(code, silent=True)


def _putting_back(names: Sequence[str]) -> str:
    return "\n".join(
        f"globals().update({{{name!r}: {_KEPT}[{name!r}]}}) if {name!r} in {_KEPT} else globals().pop({name!r}, None)"
        for name in names
    )


def _refusing_writes(run: CellRun, tools: Collection[str]) -> CellRun:
    """Make a cell fail that has caught the refusal of a write."""
    if not tools or run.status != "ok":
        return run
    error = error_output("ToolError", f"A revision makes no write, and this calls {', '.join(sorted(tools))}.")
    return replace(run, status="error", outputs=[*run.outputs, error])
