"""The proof that ends a turn, and taking out the steps that it shows to be wrong."""

import functools
from dataclasses import dataclass, replace

from modelnb.notebook import revisions
from modelnb.notebook.cells import Cell, Notebook, code_cells, fenced, new_cell, role_of
from modelnb.notebook.edits import Insert, Remove
from modelnb.notebook.graph import Graph
from modelnb.proof import prove
from modelnb.proof.baseline import stops
from modelnb.proof.prove import LiveRun, Proof
from modelnb.proof.runner import finish_run
from modelnb.sanitize import clean_markdown
from modelnb.subkernel.setup import Setup

from .approval import Approvals
from .events import Proving, confirm_repeat
from .live_notebook import LiveNotebook
from .steps import StepRunner, attempt_text

CUT_SHORT = "The turn ended before its proof."
_MAX_PROOFS = 3
_KEPT_CHANGING = "Another program saved the notebook during each clean run. `modelnb replay` checks it as it is."


@dataclass(frozen=True)
class Repair:
    """A failed proof, and the turn's steps and answer that must be written again."""

    proof: Proof
    cells: list[Cell]
    # The id of the earlier cell that is at fault, if this turn has revised it or run it again.
    revised: str | None = None

    @property
    def steps(self) -> list[Cell]:
        return [cell for cell in self.cells if role_of(cell) == "step"]


class Prover:
    def __init__(self, notebook: LiveNotebook, steps: StepRunner, approvals: Approvals) -> None:
        self._notebook = notebook
        self._door = notebook.door
        self._steps = steps
        self._approvals = approvals
        self._modules: dict[str, str] = {}

    async def prove(self) -> tuple[Proof, Notebook]:
        """Prove the document, or say why not. Also return the document that the verdict is about."""
        door = self._door
        self._modules = await finish_run(door.live.kernel)
        for _ in range(_MAX_PROOFS):
            document = await door.start_proof()
            proof = await prove.prove_or_skip(
                document,
                self._setup(),
                self._live_run(document),
                lambda done, total: door.show(Proving(done, total)),
                keep_files=not door.kernel_is_users,
                against_record=door.state.keeps_record,
                confirm=functools.partial(confirm_repeat, door.approve),
                kept=door.kept,
            )
            if not door.changed_since(document):
                return proof, document
        document = await door.start_proof()
        return await prove.leave_unproved(document, self._setup(), self._live_run(document), _KEPT_CHANGING), document

    async def cut_short(self) -> Proof:
        """Pin the work so far without a clean run. Hashes are left out, since they may wait for the network."""
        self._modules |= await finish_run(self._door.live.kernel)
        document = self._notebook.document
        return await prove.leave_unproved(document, self._setup(), self._live_run(document), CUT_SHORT, hashes=False)

    def plan_repair(self, proof: Proof, document: Notebook) -> Repair | None:
        """Return what to write again, or None if the proof holds or its failure is not this turn's to repair."""
        own = self._door.own_cells("step", "answer")
        ids, sources = [cell["id"] for cell in own], {cell["id"]: cell["source"] for cell in document["cells"]}
        wrong = next((cell.id for cell in proof.result.cells if cell.status in ("differs", "error")), None)
        user_has_edited = any(sources.get(cell["id"]) != cell["source"] for cell in own)
        user_has_edited |= not set(ids).isdisjoint(self._door.state.edited_by_user)
        # With the network granted, steps that are written again could repeat a write.
        if user_has_edited or self._door.live.workspace.grants.network:
            return None
        if wrong not in ids:
            # It stays in its place, where the author can replace it once more.
            is_revised = wrong in self._door.state.revised
            return Repair(proof, self._door.own_cells("answer"), wrong) if is_revised else None
        first = ids.index(wrong)
        writes = [*(self._door.state.writes_before[id] for id in ids), self._door.live.dispatcher.writes]
        if writes[0] == writes[-1]:
            agreeing = {cell.id for cell in proof.result.cells if cell.status in ("same", "close")}
            return Repair(proof, _dependent_cells(own[first:], agreeing, Graph(document)))
        # Steps that write go too: the same call then gets its earlier result, and no other write is made.
        first_write = next(place for place in range(len(own)) if writes[place] != writes[place + 1])
        return Repair(proof, own[min(first, first_write) :])

    async def take_out(self, repair: Repair) -> None:
        """Turn the repair's steps into attempts, and bring the kernel back to the cells that are left."""
        door, notebook = self._door, self._notebook
        why = f"Not reproduced. {repair.proof.result.reason}"
        writes_before = door.state.writes_before[repair.cells[0]["id"]] if repair.cells else door.live.dispatcher.writes
        remarks = [cell for cell in door.own_cells("plan") if revisions.is_remark(cell)]
        if written := door.live.dispatcher.undo_writes(writes_before, final=True):
            why += f" The turn's calls to {', '.join(written)} were made, and are not undone."
        for cell in repair.steps:
            text = clean_markdown(attempt_text(fenced(cell["source"], "python"), why))
            door.edit(Insert(new_cell("attempt", door.state.number, text), cell["id"]))
        door.edit(*(Remove(cell["id"], cell["source"]) for cell in (*repair.cells, *remarks)))
        door.position = notebook.document["cells"][-1]["id"]
        cells = await self._steps.cells_to_rerun("\n".join(cell["source"] for cell in repair.cells))
        if door.kernel_is_users and not await self._approvals.approve_rerun(cells):
            cells, door.state.undo_is_incomplete = self._door.own_cells("loader", "step"), True
        await self._steps.rebuild(cells)

    def _setup(self) -> Setup:
        return replace(self._door.live.setup, settings=self._notebook.settings)

    def _live_run(self, document: Notebook) -> LiveRun:
        """Describe what the live kernel did with the cells that `document` has now."""
        door, outputs, ran, seconds = self._door, {}, [], {}
        for _, cell in code_cells(document):
            seconds[cell["id"]] = door.ran.get(cell["id"], 0.0)
            source, run = self._notebook.runs.get(cell["id"], (None, None))
            if run is not None and (source != cell["source"] or stops(cell, run.status)):
                continue
            if run is not None and not door.state.keeps_record:
                outputs[cell["id"]] = run.outputs
            elif cell["id"] in door.ran:
                ran.append(cell["id"])
        calls = list(door.live.dispatcher.entries)
        in_doubt = door.state.undo_is_incomplete or door.state.keeps_record
        total = sum(seconds.values())
        return LiveRun(outputs, self._modules, total, ran, calls, door.knows_all_cells, in_doubt, seconds)


def _dependent_cells(cells: list[Cell], agreeing: set[str], graph: Graph) -> list[Cell]:
    """Return the first cell, the answer, and each step that the clean run or the graph ties to one of them."""
    dependent: list[Cell] = []
    for cell in cells:
        is_tied = not all(graph.commute(each["id"], cell["id"]) for each in dependent)
        if cell["id"] not in agreeing or role_of(cell) == "answer" or is_tied:
            dependent.append(cell)
    return dependent
