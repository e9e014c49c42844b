"""An author's revision as an action of the turn: what is counted and kept of it, and what the author is told."""

import re
from dataclasses import replace

from modelnb.notebook import answer, questions, revisions
from modelnb.notebook.cells import Cell, ours, role_of
from modelnb.text import clip
from modelnb.trace import Trace

from . import actions, revision_rules
from .actions import Action, Review
from .answers import Answers
from .expectations import Expectations
from .live_notebook import LiveNotebook
from .model_view import ModelView
from .observation import Observation
from .rendering import outputs_text
from .revising import Done, Failed, Reviser
from .steps import StepRunner

_QUERY_RESULT = re.compile(r"(?m)^(\w+) = (?:duckdb_frame|modelnb_tools\.sql)\(")
_MAX_ERROR = 4000


class _SentBack(Exception):
    def __init__(self, observation: Observation) -> None:
        self.observation = observation


class RevisionActions:
    def __init__(
        self,
        notebook: LiveNotebook,
        reviser: Reviser,
        steps: StepRunner,
        answers: Answers,
        expectations: Expectations,
        view: ModelView,
        trace: Trace,
    ) -> None:
        self._notebook = notebook
        self._state = notebook.state
        self._reviser = reviser
        self._steps = steps
        self._answers = answers
        self._expectations = expectations
        self._view = view
        self._trace = trace

    async def submit(self, action: Action, review: Review | None, *, is_last: bool) -> Observation:
        """Carry out a revision, or raise Refused. An answer that `is_last` is not sent back, and ends the turn."""
        try:
            done = await self._carry_out(action, review, may_send_back=not is_last)
        except _SentBack as sent_back:
            return sent_back.observation
        except Failed as failure:
            return self._report_failure(action, failure)
        outcome, state = done.outcome, self._state
        code = outcome.cell["source"] if outcome else action.text
        self._trace.add("step", "ok", outcome.run.seconds if outcome else 0.0, code=code, revises=action.replaces)
        state.tried = {}
        if any(role_of(cell) == "loader" for cell in done.event.ran):
            self._expectations.forget_profiles()
        if action.kind == "answer" and outcome:
            state.sent_back = []
            if is_last or self._is_the_answer(outcome.cell):
                self._end_with(outcome.cell)
                return Observation("ran", outcome=outcome)
        state.result.steps += 1
        told = self._view.revised(done.event, self._answers.marked_earlier())
        if outcome is None or action.kind == "answer":
            return Observation("revised", revision=told)
        return Observation("ran", self._view.outcome(outcome), outcome, revision=told)

    async def _carry_out(self, action: Action, review: Review | None, *, may_send_back: bool) -> Done:
        reviser = self._reviser
        if action.kind == "retract":
            return await reviser.retract(action.text)
        if action.kind == "parameters":
            return await reviser.change_parameters(action.text)
        old = revision_rules.target(self._notebook, action.replaces or "", action.kind)
        if action.is_step:
            return await reviser.replace(old, await reviser.permitted(old, await self._source_of(action, old)))
        action = replace(action, text=await reviser.permitted(old, action.text))

        async def write() -> str:
            written = await self._answers.write(action, review, may_send_back=may_send_back, replacing=old)
            if isinstance(written, Observation):
                raise _SentBack(written)
            await self._notebook.define_helpers([written])
            return written

        return await reviser.replace(old, self._answers.outline(action, old), write)

    async def _source_of(self, step: Action, old: Cell) -> str:
        """A query's result keeps the name that later cells know it by."""
        notebook = self._notebook
        await notebook.provide(actions.packages_for(step))
        named = _QUERY_RESULT.search(old["source"])
        name = named[1] if named else actions.unused_name("result", await notebook.names())
        return actions.source_of(step, notebook.parameters, name)

    def _is_the_answer(self, cell: Cell) -> bool:
        """Return whether a reworded answer is the last word: the turn has no steps, and no other is marked."""
        others = [each for each in self._answers.marked_earlier() if each["id"] != cell["id"]]
        return not others and not self._notebook.door.own_cells("step")

    def _end_with(self, cell: Cell) -> None:
        """Let a reworded answer be this turn's too, and say so below the question."""
        turn = ours(cell).get("turn")
        self._answers.accept(cell["outputs"], (answer.options_in(cell["source"]) or {}).get("unsupported", ()))
        self._state.answered_in = turn
        cells = self._notebook.document["cells"]
        asked = [each["source"] for each in cells if role_of(each) == "question" and ours(each).get("turn") == turn]
        text = "**Revised.** An answer above now follows this request."
        if asked:
            quoted = questions.escaped(clip(" ".join(questions.unescaped(asked[0]).split()), 300))
            text = f"**Revised.** This is answered above, under the question: {quoted}"
        self._notebook.add_markdown("plan", text, status=revisions.REVISED)

    def _report_failure(self, action: Action, failure: Failed) -> Observation:
        outcome = failure.outcome
        error = "\n".join([outputs_text(outcome.run.outputs, _MAX_ERROR), *outcome.run.failed_commands]).strip()
        why = "The new code failed" if failure.is_new else f"Cell {outcome.cell['id']} failed when it ran again"
        self._state.result.attempts += 1
        self._trace.add("step", "failed", outcome.run.seconds, code=action.text, revises=action.replaces)
        self._steps.add_attempt(action.as_markdown, f"{why}, so the revision is undone.\n{error}")
        self._notebook.notify(f"{why}, so the revision is undone.\n{clip(error, 500)}", is_told_to_author=True)
        return Observation("revision-failed", self._view.failed_revision(outcome, is_new=failure.is_new))
