"""The door for Ask Again. The earlier turn stays until the new one has ended, and stands if that is cut short."""

from modelnb.notebook import expectations, parameters
from modelnb.notebook.cells import Cell, new_cell, ours, role_of
from modelnb.notebook.edits import Edit, Insert, Remove, Replace, SetMetadata
from modelnb.relay.door import StartJob
from modelnb.subkernel.wire import Message
from modelnb.turn.live_notebook import LiveNotebook
from modelnb.turn.rendering import as_markdown
from modelnb.turn.turn import undo_turn
from modelnb.turn.turn_files import TurnFiles

from .document import EarlierTurn
from .door import LabDoor
from .journal import as_json
from .service import Lab


class AgainDoor(LabDoor):
    """`undoable` is the earlier turn's own door, if its variables can still be restored."""

    def __init__(
        self, lab: Lab, request: Message, start_job: StartJob, earlier: EarlierTurn, undoable: LabDoor | None
    ) -> None:
        super().__init__(lab, request, start_job, earlier.document, earlier.question)
        self.notebook["cells"] = [cell for cell in self.notebook["cells"] if cell not in earlier.own]
        self.position = self.notebook["cells"][-1]["id"] if self.notebook["cells"] else None
        self.has_replaced = False
        self._earlier = earlier
        self._undoable = undoable
        # The files of the earlier turn, once they have been undone.
        self._undone_files: TurnFiles | None = None
        self._undone_revisions: list[Edit] = []
        self._fixing = earlier.fixed_cell
        # The state to go back to, if there is no new turn.
        self._ran_before = dict(self.ran)
        self._earlier_log = self.log_before
        self._writes_before = self.live.dispatcher.writes
        self._earlier_parameters = self._parameters_before
        self._earlier_sources = {cell["id"]: cell["source"] for cell in self.notebook["cells"]}
        self._earlier_expectations = ours(self.notebook).get("expectations")

    async def prepare(self) -> None:
        await super().prepare()
        self._earlier_parameters = self._parameters_before
        undoable, self._undoable = self._undoable, None
        await self._call("snapshot", name="again")
        if undoable is not None:
            await undo_turn(undoable)
            self._undone_files = undoable.files
            await self._call("snapshot", name="turn")
            self._undone_revisions = [edit for revision in undoable.revisions for edit in revision.made]
            self.edit(*undoable.revisions_undone())
            self.edit(*undoable.parameters_undone())
            self.position = self.notebook["cells"][-1]["id"] if self._undone_revisions else self.position
            self._parameters_before = self._parameters_source()
            self.session.log.undo_turn(undoable.log_before)
            self.log_before = list(self.session.log.entries)

    async def settle(self) -> None:
        """Bring the earlier turn's variables and files back, unless it has been replaced."""
        if not self.has_replaced:
            left = self.files.undo_turn() + (self._undone_files.redo_turn() if self._undone_files else [])
            self.files.tell_left("The unfinished turn", left)
        self._undone_files = None
        if not self.has_replaced and await self._call("restore", name="again", source="") is not None:
            await self._call("seal", name="turn")
            self.ran.clear()
            self.ran.update(self._ran_before)
            self.session.log.entries = list(self._earlier_log)
        await self._call("forget", name="again")

    def _finish_cells(self, question: Cell | None) -> None:
        # The record of a tool's write must stay, so a turn that has made one counts however it ended.
        has_written = self.live.dispatcher.writes != self._writes_before
        if self.state.result.status == "interrupted" and not has_written and not self.has_replaced:
            self._keep_earlier_turn()
            return
        if not self.has_replaced:
            self.has_replaced = True
            self._link.edit(*self._earlier.cell_removals())
            self.edit(self._earlier.entry_removal(self.notebook))
            known = {cell["id"] for cell in (*self.notebook["cells"], *self._earlier.own)}
            below = [cell for cell in self._earlier.document["cells"] if cell["id"] not in known]
            self.edit(*expectations.without_unused(self.notebook | {"cells": [*self.notebook["cells"], *below]}))
        super()._finish_cells(question)

    def _keep_earlier_turn(self) -> None:
        self.edit(*self.revisions_undone(), *self._undone_revisions)
        new = self.own_cells("loader", "expectations", "plan", "step", "attempt", "findings", "answer")
        self.edit(*(Remove(cell["id"], cell["source"]) for cell in new), SetMetadata({"turns": self._turns_before}))
        for each in [each for each in self.notebook["cells"] if role_of(each) == "expectations"]:
            self.edit(Replace(each["id"], each["source"], self._earlier_sources.get(each["id"], each["source"])))
        self.edit(SetMetadata({"expectations": self._earlier_expectations}))
        if cell := parameters.cell_of(self.notebook):
            self.edit(Replace(cell["id"], cell["source"], self._earlier_parameters))
        text = f"**No new answer.** {as_markdown(self._failure)} Ask Again tries once more."
        remark = new_cell("plan", self._earlier.number, text, notice=True) | {"id": f"again-{self._asking['id']}"[:64]}
        remove_last = {"op": "remove", "id": remark["id"], "expected": None}
        self._link.edit(remove_last, as_json(Insert(remark, self._asking["id"])))

    async def _call(self, function: str, **arguments: object) -> object:
        return await LiveNotebook(self, self.live.setup.settings).call(function, **arguments)
