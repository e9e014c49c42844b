"""Revising: replacing or retracting cells, and changing parameters. The notebook changes only once all has run."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field

from modelnb.notebook import answer, answer_basis, edits, header, parameters, questions, revisions, turn_entries
from modelnb.notebook.cells import Cell, Notebook, code_cells, copy_of, new_cell, ours, role_of, tags_of
from modelnb.notebook.edits import Edit, Insert, Remove, Replace, SetMetadata
from modelnb.notebook.effects import describe
from modelnb.proof import run_edits, toolcalls
from modelnb.proof.baseline import stops
from modelnb.sanitize import clean_markdown
from modelnb.subkernel.repeats import RepeatRefused
from modelnb.text import clip

from . import revision_rules as rules
from .approval import Approvals, Refused
from .door import Revision
from .events import Revised, not_approved
from .live_notebook import LiveNotebook
from .observation import Outcome
from .rerun import Rerunner, Results, Writers
from .rerun_plan import Planner
from .steps import StepRunner, remarks_on

_MAX_QUOTED_QUESTION = 300


class Failed(Exception):
    """A cell has failed, and the revision is undone. It `is_new` if it has the author's code."""

    def __init__(self, outcome: Outcome, *, is_new: bool) -> None:
        self.outcome = outcome
        self.is_new = is_new


@dataclass(frozen=True)
class Done:
    """What a revision did. `outcome` is that of the new cell, if there is one."""

    event: Revised
    outcome: Outcome | None


@dataclass(frozen=True)
class _Change:
    # Each cell that goes, with the one that takes its place.
    cells: Sequence[tuple[Cell, Cell | None]] = ()
    values: Mapping[str, object] = field(default_factory=dict)
    # The edits that give the parameters those values.
    settings: Sequence[Replace] = ()
    writers: Writers = field(default_factory=dict)


class Reviser:
    """Its methods raise Refused before anything has changed, and Failed once all is undone."""

    def __init__(self, notebook: LiveNotebook, steps: StepRunner, approvals: Approvals, question: str) -> None:
        self._notebook = notebook
        self._door = notebook.door
        self._state = notebook.state
        self._steps = steps
        self._approvals = approvals
        self._question = question
        self._rerunner = Rerunner(notebook, steps, approvals)

    async def permitted(self, old: Cell, code: str) -> str:
        """Return the code that may take a cell's place. For a cell of the user's, that is what they approve."""
        if not rules.is_users(self._notebook, old):
            return code
        reason = f"This {'changes' if code else 'retracts'} a cell that you wrote or edited."
        decision = await self._approvals.ask(code, reason, editable=bool(code), replaces=revisions.wording_of(old))
        if decision is None:
            raise Refused(
                f"The user wrote or edited cell {old['id']}, so a change needs approval, and there is nobody to ask. "
                "Add a step, or say what they should edit."
            )
        if not decision.run:
            raise Refused(not_approved(decision.remark))
        return decision.code or code

    async def replace(self, old: Cell, source: str, write: Callable[[], Awaitable[str]] | None = None) -> Done:
        """Put new code in a cell's place. `write` gives its final source, once the kernel is as above the cell."""
        id = self._notebook.id_for(old["id"] + source)
        new = revisions.successor(old, id, source, self._state.number)
        return await self._revise(_Change([(old, new)], writers={id: write} if write else {}))

    async def retract(self, text: str) -> Done:
        ids = dict.fromkeys(word.strip("`") for word in text.replace(",", " ").split() if word not in ("-", "*"))
        cells = [rules.target(self._notebook, id, "retract") for id in ids or [""]]
        change = _Change([(cell, None) for cell in cells])
        if reader := self._planner(change, self._draft(change)).reader_of_gone():
            id, key = reader
            # Code can name a file after a value.
            is_withheld = key.startswith("file:") and self._notebook.settings.privacy == "schema"
            what = "a file" if is_withheld else describe(key)
            raise Refused(f"Cell {id} still needs it, since it reads {what}. Revise or retract that cell too.")
        for cell in cells:
            await self.permitted(cell, "")
        return await self._revise(change)

    async def change_parameters(self, text: str) -> Done:
        notebook = self._notebook
        values, settings = rules.changed_values(notebook, text), []
        for cell in [each for _, each in code_cells(notebook.document) if "parameters" in tags_of(each)]:
            if (source := rules.with_values(cell, values)) == cell["source"]:
                continue
            if not self._door.can_change(cell):
                raise Refused("The parameters can't be changed in this client. Say what the user should edit.")
            settings.append(Replace(cell["id"], cell["source"], await self.permitted(cell, source)))
        # The user's version may set other values.
        before, after = notebook.parameters, parameters.values_of(self._draft(_Change(settings=settings)))
        values = {name: after.get(name) for name in before | after if repr(before.get(name)) != repr(after.get(name))}
        return await self._revise(_Change(values=values, settings=settings))

    async def _revise(self, change: _Change) -> Done:
        draft = self._draft(change)
        changed = [*(new["id"] for _, new in change.cells if new), *(each.id for each in change.settings)]
        plan = self._planner(change, draft).plan(changed, change.values)
        cells = self._in_kernel(draft, change)
        again = [cell for cell in cells if cell["id"] in plan.ids and cell["id"] not in changed]
        if not await self._approvals.approve_rerun(again, "This revision needs these cells to run again."):
            raise Refused("Other cells would have to run again, and the user has not approved that.")
        try:
            results = await self._rerunner.run(plan, draft, cells, change.writers)
        except RepeatRefused as refusal:
            raise Refused(refusal.message) from None
        if (failed := results.failed) is not None:
            source, run = results.runs[failed["id"]]
            outcome = Outcome(failed | {"source": source}, run, False, writes=results.writes)
            raise Failed(outcome, is_new=any(new and new["id"] == failed["id"] for _, new in change.cells))
        event = self._commit(change, results, list(plan.dropped))
        new = next((new for _, new in event.changes if new and change.cells), None)
        if new is None or new["id"] not in results.runs:
            return Done(event, None)
        run = results.runs[new["id"]][1]
        # Later cells may have changed its variables, so they are described only if none has run.
        variables = await self._steps.describe(new["source"], run) if new["id"] == cells[-1]["id"] else {}
        return Done(event, Outcome(new, run, True, variables))

    def _draft(self, change: _Change) -> Notebook:
        draft = copy_of(self._notebook.document)
        for old, new in change.cells:
            edits.apply(draft, [*([Insert(new, old["id"])] if new else []), Remove(old["id"], old["source"])])
        edits.apply(draft, change.settings)
        edits.apply(draft, answer_basis.parameter_edits(draft))
        edits.apply(draft, [header.edit_for(draft, 0, keep_statements=True)])
        return draft

    def _in_kernel(self, document: Notebook, change: _Change) -> list[Cell]:
        """Return the cells that have run, and those of the change. The user may have left others out."""
        ids = {*self._door.ran, *(each.id for each in change.settings)}
        ids.update(cell["id"] for pair in change.cells for cell in pair if cell)
        return [cell for _, cell in code_cells(document) if cell["id"] in ids and role_of(cell) != "header"]

    def _planner(self, change: _Change, draft: Notebook) -> Planner:
        before, after = self._in_kernel(self._notebook.document, change), self._in_kernel(draft, change)
        successors = {old["id"]: new["id"] if new else None for old, new in change.cells}
        observed = self._rerunner.observed()
        for each in change.settings:
            observed.pop(each.id, None)
        return Planner(before, after, successors, observed, has_files=self._rerunner.has_files())

    def _commit(self, change: _Change, results: Results, dropped: Sequence[str]) -> Revised:
        notebook, state = self._notebook, self._state
        before = copy_of(notebook.document)
        texts = {cell["id"]: answer.text_in(cell.get("outputs", ())) for cell in notebook.as_run()["cells"]}
        self._door.edit(*change.settings)
        for old, new in change.cells:
            source, run = results.runs.get(new["id"], (new["source"], None)) if new else ("", None)
            if run is not None and role_of(old) == "answer":
                source = answer.with_options(source, missing=answer.missing_in(run.outputs))
            self._swap(old, new and new | {"source": source})
        self._door.edit(header.edit_for(notebook.document, 0, keep_statements=True))
        ran = [cell for _, cell in code_cells(notebook.document) if cell["id"] in results.runs]
        for cell in [each for each in ran if role_of(each) == "answer" and each["id"] in texts]:
            self._door.edit(Replace(cell["id"], cell["source"], results.runs[cell["id"]][0]))
        for edit in answer_basis.parameter_edits(notebook.document):
            notebook.change_options(edit)
        for cell in ran:
            notebook.note_run(cell, results.runs[cell["id"]][1])
        self._store_outputs(ran)
        answers = [cell for cell in ran if role_of(cell) == "answer"]
        moved = [cell for cell in answers if answer.text_in(cell["outputs"]) != texts.get(cell["id"])]
        self._note_below_questions(moved)
        self._record(before)
        state.unused_parameters = []
        state.parameters += [name for name in change.values if name not in state.parameters]
        state.revised += [cell["id"] for cell in ran if cell["id"] not in state.revised]
        state.dropped += dropped
        now, old_cells = ({cell["id"]: cell for cell in each["cells"]} for each in (notebook.document, before))
        changes = [(old, new and now[new["id"]]) for old, new in change.cells]
        changes += [(old_cells[each.id], now[each.id]) for each in change.settings]
        if notebook.live.workspace.grants.write:
            notebook.notify("A revision writes to no granted folder. `modelnb record` writes the files there anew.")
        self._door.show(event := Revised(changes, ran, moved))
        return event

    def _swap(self, old: Cell, new: Cell | None) -> None:
        """Fold a cell's code, and put the new cell below it."""
        door, entries = self._door, self._notebook.live.dispatcher.entries
        writes = [each for each in toolcalls.current(door.notebook | {"cells": [old]}, entries) if each.is_write]
        kept = {each.key for each in toolcalls.made_by([new] if new else [], entries)}
        remarks = remarks_on(sorted({each.tool for each in writes if each.key not in kept}))
        folded = revisions.folded(old, new, self._state.number, remarks)
        changes: list[Edit] = [Insert(folded | {"source": clean_markdown(folded["source"])}, old["id"])]
        if new is not None:
            changes += [Insert(new, folded["id"]), *self._steps.call_edits(new)]
            self._state.writes_before[new["id"]] = self._state.writes_before.get(old["id"], 0)
        door.edit(*changes, Remove(old["id"], old["source"]))
        if door.position == old["id"]:
            door.position = (new or folded)["id"]
        for remark in remarks:
            self._notebook.notify(f"Cell {old['id']} is out of the run. {remark}")

    def _store_outputs(self, ran: Sequence[Cell]) -> None:
        notebook = self._notebook
        latest = [
            (cell, notebook.runs[cell["id"]][1]) for cell in notebook.cells_that_ran() if cell["id"] in notebook.runs
        ]
        if self._state.keeps_record and not any(stops(cell, run.status) for cell, run in latest):
            # The cell that failed is mended, so all outputs are this run's again.
            self._state.keeps_record, ran = False, [cell for cell, _ in latest]
        self._door.edit(*(notebook.output_edit(cell, notebook.runs[cell["id"]][1]) for cell in ran))

    def _note_below_questions(self, answers: Sequence[Cell]) -> None:
        """An earlier question's words may no longer fit its answer, so the reader is told what was asked since."""
        cells, number = self._notebook.document["cells"], self._state.number
        asked = questions.escaped(clip(" ".join(self._question.split()), _MAX_QUOTED_QUESTION))
        text = clean_markdown(f"**Revised.** The answer below follows a later request: {asked}")
        for turn in {ours(cell).get("turn") for cell in answers}:
            own = [cell for cell in cells if ours(cell).get("turn") == turn]
            above = [cell for cell in own if role_of(cell) == "question" or revisions.is_note(cell)]
            if above and ours(above[-1]).get("revised_in") != number:
                note = new_cell("plan", turn or 0, text, status=revisions.REVISED, revised_in=number)
                self._door.edit(Insert(note, above[-1]["id"]))

    def _record(self, before: Notebook) -> None:
        """Enter the new cells and answers in their turns' metadata, and keep the edits for Undo."""
        document, known = self._notebook.document, {cell["id"] for cell in before["cells"]}
        added = [cell for cell in document["cells"] if cell["id"] not in known]
        self._door.edit(SetMetadata({"turns": turn_entries.with_cells(document, added) or None}))
        self._door.edit(turn_entries.answers_edit(document))
        if made := self._edits(before, document):
            self._door.revisions.append(Revision(made, self._edits(document, before)))

    def _edits(self, start: Notebook, end: Notebook) -> list[Edit]:
        """Return the edits from one state of the earlier turns' cells to another."""
        old, new = ({cell["id"]: cell for cell in self._door.earlier_cells(each)} for each in (start, end))
        changes: list[Edit] = []
        for above, cell in zip([None, *end["cells"]], end["cells"], strict=False):
            id = cell["id"]
            if id not in new:
                continue
            if id not in old:
                bare = cell | {"outputs": []} if "outputs" in cell else dict(cell)
                changes.append(Insert(bare, above and above["id"]))
            elif old[id]["source"] != cell["source"]:
                changes.append(Replace(id, old[id]["source"], cell["source"]))
            if "outputs" in cell and old.get(id) != cell:
                # Outputs from a file are unfiltered, and a page trusts those that we send.
                allowed = self._notebook.settings.output_allow
                changes.append(run_edits.output_edit(cell, cell["outputs"], cell["execution_count"], allowed))
        return changes + [Remove(id, cell["source"]) for id, cell in old.items() if id not in new]
