"""The proof that ends a turn, and taking out the steps that it shows to be wrong."""

import functools
from dataclasses import dataclass, replace

from modelnb.notebook import answer, revisions
from modelnb.notebook.cells import Cell, Notebook, code_cells, fenced, new_cell, ours, role_of
from modelnb.notebook.edits import Insert, Remove
from modelnb.notebook.graph import Graph
from modelnb.proof import prove
from modelnb.proof.baseline import stops
from modelnb.proof.prove import LiveRun, Proof
from modelnb.proof.runner import finish_run
from modelnb.sanitize import clean_markdown
from modelnb.subkernel.setup import Setup

from .approval import Approvals
from .auditing import Auditor
from .events import Proving, confirm_repeat
from .live_notebook import LiveNotebook
from .steps import StepRunner, attempt_text

CUT_SHORT = "The turn ended before its proof."
_MAX_PROOFS = 3
_KEPT_CHANGING = "Another program saved the notebook during each clean run. `modelnb replay` checks it as it is."


@dataclass(frozen=True)
class Repair:
    """A proof that has failed or has findings, and the turn's steps and answer that must be written again."""

    proof: Proof
    cells: list[Cell]
    # The id of the earlier cell that is at fault, if this turn has revised it or run it again.
    revised: str | None = None
    is_of_audit: bool = False
    # The earlier turn whose reworded answer the audit is about.
    answered_in: int | None = None

    @property
    def steps(self) -> list[Cell]:
        return [cell for cell in self.cells if role_of(cell) == "step"]


class Prover:
    def __init__(self, notebook: LiveNotebook, steps: StepRunner, approvals: Approvals, auditor: Auditor) -> None:
        self._notebook = notebook
        self._door = notebook.door
        self._steps = steps
        self._approvals = approvals
        self._auditor = auditor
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
                audit=self._notebook.settings.audit,
            )
            proof = await self._auditor.check(proof, document)
            if not door.changed_since(document):
                return proof, document
        document = await door.start_proof()
        proof = await prove.leave_unproved(document, self._setup(), self._live_run(document), _KEPT_CHANGING)
        return await self._auditor.check(proof, document), document

    async def cut_short(self) -> Proof:
        """Pin the work so far without a clean run. Hashes are left out, since they may wait for the network."""
        self._modules |= await finish_run(self._door.live.kernel)
        document = self._notebook.document
        return await prove.leave_unproved(document, self._setup(), self._live_run(document), CUT_SHORT, hashes=False)

    def plan_repair(self, proof: Proof, document: Notebook) -> Repair | None:
        """Return what to write again, or None if all is well, or the fault is not this turn's to repair."""
        own = self._door.own_cells("step", "answer")
        ids = [cell["id"] for cell in own]
        wrong = next((cell.id for cell in proof.result.cells if cell.status in ("differs", "error")), None)
        if not self._can_rewrite(document):
            return None
        if wrong is None and self._auditor.unsent():
            return Repair(
                proof, self._door.own_cells("answer"), is_of_audit=True, answered_in=self._door.state.answered_in
            )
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
        if repair.is_of_audit:
            self._fold_answer(repair, f"Sent back by the audit.\n\n{self._auditor.withdraw()}")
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

    def _can_rewrite(self, document: Notebook) -> bool:
        own = self._door.own_cells("step", "answer")
        sources = {cell["id"]: cell["source"] for cell in document["cells"]}
        edited = self._door.state.edited_by_user
        user_has_edited = any(sources.get(cell["id"]) != cell["source"] or cell["id"] in edited for cell in own)
        # With the network granted, steps that are written again could repeat a write.
        return not user_has_edited and not self._door.live.workspace.grants.network

    def _fold_answer(self, repair: Repair, why: str) -> None:
        """Keep the answer as an attempt. It stands again if the author gives no other."""
        state, cells = self._door.state, self._notebook.document["cells"]
        answers = [each for each in cells if role_of(each) == "answer"]
        reworded = [each for each in answers if ours(each).get("turn") == repair.answered_in]
        cell = (repair.cells or reworded)[-1]
        template = answer.template_in(cell["source"]) or ""
        state.sent_back = ["answer", template, "" if cell in repair.cells else cell["id"]]
        self._steps.add_attempt(fenced(template, "markdown"), why)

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
