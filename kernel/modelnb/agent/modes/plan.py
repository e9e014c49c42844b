"""The mode `plan`: no step runs before the user has seen the plan, and a surprise invites a new one."""

from modelnb.agent import replies
from modelnb.agent.replies import ParsedReply
from modelnb.model import Options
from modelnb.turn.actions import Action, Proposal
from modelnb.turn.observation import Observation
from modelnb.turn.turn import MAX_PLANS

from .mode import Mode


class Plan(Mode):
    _needs_plan = True

    async def before_reply(self) -> Proposal | None:
        if not self._needs_plan:
            return None
        if not self.turn.state.plans:
            self.conversation.extend_last("plan-first")
        options = Options("1.", stop=("```", "\n\n\n"), max_tokens=100, purpose="plan")
        reply = replies.parse((await self.writer.caller.reply(self.conversation.messages, options)).text, plans=True)
        plan = reply.action.text if reply.action and reply.action.kind in ("plan", "prose") else reply.prose
        self.conversation.add_reply(ParsedReply(None, said=plan))
        return Proposal(Action("plan", plan))

    def observe(self, observation: Observation) -> None:
        self._needs_plan = observation.kind == "plan-rejected"
        outcome = observation.outcome
        if outcome is None or self.writer.is_small or self.turn.state.plans >= MAX_PLANS:
            return
        assertion_failed = any(output.get("ename") == "AssertionError" for output in outcome.run.outputs)
        came_out_empty = self.turn.view.shows_values and any(each.is_empty for each in outcome.variables.values())
        if assertion_failed or came_out_empty:
            self.conversation.extend_last("surprise")
