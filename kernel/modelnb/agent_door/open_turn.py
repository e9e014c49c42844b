"""An open turn with its kernel. It makes actions of an author's commands, and results of the turn's observations."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from modelnb.agent.briefing import Briefing
from modelnb.agent.memory import Memory
from modelnb.file_door import FileDoor
from modelnb.notebook import parameters, revisions
from modelnb.notebook.cells import Cell, Notebook, ours, role_of
from modelnb.turn.actions import Action, Kind, Proposal
from modelnb.turn.observation import Observation, Opening
from modelnb.turn.turn import Turn

from . import figures, replies, writes
from .results import AnswerResult, OpenResult, StepResult
from .saved import SavedTurn, Undoable, digests

OUTPUT_LIMIT = 6000
_WINDOW = 64_000
_MAX_LISTED_CELLS = 500
_STATUSES: dict[str, Literal["ok", "failed", "refused"]] = {"revised": "ok", "revision-failed": "failed"}


class OpenTurn:
    """`closing` ends the turn's kernel, or leaves it to be kept."""

    def __init__(
        self, path: Path, door: FileDoor, turn: Turn, saved: SavedTurn, closing: contextlib.AsyncExitStack
    ) -> None:
        self.door = door
        self.turn = turn
        self.saved = saved
        self.closing = closing
        self._path = path
        self._view = turn.view
        self._briefing = Briefing(turn, _WINDOW, commands=True)
        door.live.dispatcher.on_write = functools.partial(writes.add, path)

    @property
    def has_saved_answer(self) -> bool:
        return all(cell["id"] in self.saved.cells for cell in self.door.own_cells("answer"))

    def save(self) -> None:
        self.saved.cells = digests(self.door.notebook)
        self.saved.write(self._path)

    def recall_writes(self) -> None:
        """Let each write whose step is gone answer an equal call, whichever kernel has made it."""
        self.door.live.dispatcher.set_undone(writes.without_cell(self._path, self.door))

    def fits(self, document: Notebook) -> bool:
        """Return whether the kernel can go on: it is alive, and no other run has been recorded in the notebook."""
        # A proof closes the kernel, and its repair starts another.
        is_alive = self.door.live.kernel.death is None or self.turn.awaits_repair
        return is_alive and ours(document).get("verdict") == ours(self.door.notebook).get("verdict")

    def is_whole(self, ran_before: set[str]) -> bool:
        """Return whether an interrupt has left the kernel as the cells make it. It may have cut a rebuild short."""
        door = self.door
        lost = ran_before.intersection(cell["id"] for cell in door.notebook["cells"]) - door.ran.keys()
        return not lost and not door.state.undo_is_incomplete and door.live.kernel.death is None

    def opened(self, opening: Opening) -> OpenResult:
        notes = Memory(self.door.live.setup.project).notes(2 * OUTPUT_LIMIT)
        parts = [self._briefing.instructions("rules", opening.tools), self._briefing.question(opening, notes)]
        revisable = [cell for cell in self.door.notebook["cells"] if self._view.label(cell)]
        cells = [{"id": cell["id"], "role": role_of(cell)} for cell in revisable[-_MAX_LISTED_CELLS:]]
        return OpenResult("open", self._path, self._view.mask("\n\n".join(parts)), cells, self._steps_left)

    def describe(self, cells: Sequence[Cell]) -> str:
        """Return these cells as the author may see them."""
        return self._briefing.describe_cells(cells)

    async def step(self, code: str, kind: Kind, plan: str, lines: str, replaces: str | None) -> StepResult:
        cell = parameters.cell_of(self.door.notebook)
        if replaces is not None and replaces in ("parameters", cell and cell["id"]):
            # Either argument may have the new values.
            action, lines = Action("parameters", f"{code}\n{lines}".strip()), ""
        else:
            action = Action(kind, code, replaces=replaces)
        before = {each["id"]: each for each in self.door.notebook["cells"]}
        values = self.turn.notebook.parameters
        observation = await self.turn.submit(Proposal(action, plan, lines))
        result = self._step_result(observation)
        if result.status == "ok":
            self._note_undoable(action, result.cell, before, values)
        return result

    async def look(self, code: str, kind: Kind, lines: str) -> StepResult:
        observation = await self.turn.look(Proposal(Action(kind, code), parameters=lines))
        return replace(self._step_result(observation, is_scratch=True), cell=None)

    async def answer(self, text: str, kind: Kind, plan: str, lines: str, replaces: str | None) -> AnswerResult:
        observation = await self.turn.submit(Proposal(Action(kind, text, replaces=replaces), plan, lines))
        result = self.turn.state.result
        if self.turn.ended:
            return self._final_result()
        sent_back = AnswerResult(
            status="sent-back",
            notebook=self._path,
            steps=result.steps,
            attempts=result.attempts,
            reason=self._told(observation),
        )
        if observation.kind != "revised":
            return sent_back
        self.saved.undoable.append(Undoable(""))
        reason = f"{sent_back.reason}\nThe turn is still open, and needs an answer."
        return replace(sent_back, status="revised", reason=reason)

    async def undo(self) -> StepResult | None:
        """Take back the last action that still stands. Return None if there is none."""
        await self.turn.resume()
        undoable, cell = self.saved.undoable, None
        while undoable and undoable[-1].cell and (cell := self._present_id(undoable[-1].cell)) is None:
            undoable.pop()
        if not undoable:
            return None
        last = undoable[-1]
        if not last.kind:
            text = "A retraction or a rewording can't be undone. Add the step again, or reword the answer again."
            return StepResult("refused", self._path, output=text, steps_left=self._steps_left)
        if last.kind == "retract":
            inverse, text = Action("retract", cell or ""), ""
        elif last.kind == "parameters":
            inverse, text = Action("parameters", last.text), "The parameters have their earlier values again."
        else:
            inverse, text = Action("python", last.text, replaces=cell), f"Cell {cell} has its earlier code again."
        result = self._step_result(await self.turn.take_back(inverse))
        if result.status != "ok":
            return result
        undoable.pop()
        self.recall_writes()
        self.turn.state.unused_parameters += last.parameters
        return replace(result, cell=cell, output=f"{text}\n{result.output}".strip())

    @property
    def _steps_left(self) -> int:
        return 0 if self.turn.ended else max(0, self.turn.steps_left)

    def _told(self, observation: Observation, *, is_scratch: bool = False) -> str:
        return self._view.mask(self._briefing.result(observation, is_scratch=is_scratch))

    def _step_result(self, observation: Observation, *, is_scratch: bool = False) -> StepResult:
        outcome = observation.outcome
        result = StepResult("refused", self._path, steps_left=self._steps_left)
        if self.turn.ended:
            final = self._final_result()
            return replace(result, output=f"That was not run, and the turn has ended as {final.status}. {final.reason}")
        if outcome is None:
            return replace(result, status=_STATUSES.get(observation.kind, "refused"), output=self._told(observation))
        output = self._told(observation, is_scratch=is_scratch)
        paths = figures.save(self._path, self._view, outcome.run.outputs)
        if not outcome.succeeded:
            return replace(result, status="failed", output=output, figures=paths)
        return replace(result, status="ok", cell=outcome.cell["id"], output=output, figures=paths)

    def _final_result(self) -> AnswerResult:
        result = AnswerResult(**vars(self.door.result([])))
        if not self._view.shows_values:
            return replies.private(result, self.turn.state.result.reason)
        outputs = [output for cell in self.door.own_cells("answer") for output in cell["outputs"]]
        return replace(result, figures=figures.save(self._path, self._view, outputs))

    def _note_undoable(
        self, action: Action, cell: str | None, before: dict[str, Cell], values: dict[str, object]
    ) -> None:
        now = self.turn.notebook.parameters
        added = [name for name in now if name not in values]
        if action.kind == "parameters":
            changed = {name: value for name, value in values.items() if repr(now.get(name)) != repr(value)}
            undoable = Undoable("parameters", text=parameters.lines(changed))
        elif action.replaces in before:
            undoable = Undoable("replace", action.replaces, revisions.wording_of(before[action.replaces]), added)
        elif cell is not None:
            undoable = Undoable("retract", cell, parameters=added)
        else:
            undoable = Undoable("")
        self.saved.undoable.append(undoable)

    def _present_id(self, id: str) -> str | None:
        """Return the id of the cell that has this one's place after all revisions, or None if it is gone."""
        cells = self.door.notebook["cells"]
        successors = {ours(cell).get("was"): ours(cell).get("replaced_by") for cell in cells}
        present = {cell["id"] for cell in cells}
        found: str | None = id
        while found is not None and found not in present:
            found = successors.pop(found, None)
        return found
