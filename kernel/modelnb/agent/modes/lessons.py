"""The mode `lessons`: after a step fails, a call in a fresh context writes a lesson for the retry."""

from modelnb.agent.memory import Memory
from modelnb.agent.prompting import render
from modelnb.agent.replies import one_line
from modelnb.model import Message, Options
from modelnb.notebook.cells import fenced, role_of
from modelnb.subkernel.refusals import is_refusal
from modelnb.text import clip_middle
from modelnb.turn.model_view import as_data
from modelnb.turn.observation import Observation

from .mode import Mode


class Lessons(Mode):
    # The code and the error of the step that has just failed.
    _failure: tuple[str, str] | None = None

    def observe(self, observation: Observation) -> None:
        outcome = observation.outcome
        if outcome is None or outcome.succeeded or role_of(outcome.cell) != "step":
            return
        if not any(map(is_refusal, outcome.run.outputs)):
            self._failure = outcome.cell["source"], observation.text

    async def before_reply(self) -> None:
        if self._failure is None:
            return
        (code, error), self._failure = self._failure, None
        prompt = render(
            "lesson", code=fenced(clip_middle(self.turn.view.mask(code), 4000), "python"), error=as_data(error)
        )
        options = Options(stop=("\n",), max_tokens=60, purpose="lesson")
        if lesson := one_line((await self.writer.caller.reply([Message("user", prompt)], options)).text):
            self.turn.notebook.notify(f"Lesson: {lesson}")
            self.conversation.extend_last("lesson", lesson)
            if self.writer.remembers:
                Memory(self.turn.door.live.setup.project).keep_lesson(lesson)
