"""The mode `plan`: no step runs before the user has seen the plan."""

from modelnb.model import Options

from . import gate, replies
from .calls import Caller, Limit
from .conversation import Conversation
from .events import Replied
from .workbench import Outcome, Workbench

MAX_PLANS = 5


class Planner:
    def __init__(self, bench: Workbench, conversation: Conversation, caller: Caller, gatekeeper: gate.Gate) -> None:
        self._bench = bench
        self._conversation = conversation
        self._caller = caller
        self._gate = gatekeeper
        self._plans = 0

    async def begin(self) -> None:
        self._conversation.add(self._conversation.phrase("plan-first"))
        await self.agree(await self._draft())

    async def agree(self, plan: str) -> None:
        """With nobody to ask, the plan stands: it is only words."""
        while True:
            self._plans += 1
            self._bench.emit(Replied(""))
            decision = await self._gate.decide(plan, "This is the model's plan.")
            if decision is None or decision.run:
                break
            if not decision.remark or self._plans >= MAX_PLANS:
                raise Limit("The plan was not approved.")
            self._conversation.object("plan-rejected", decision.remark)
            plan = await self._draft()
        edited = decision.code if decision and decision.code not in (None, plan) else ""
        self._bench.emit(Replied(text := replies.as_markdown(edited or plan)))
        self._bench.write("plan", text or "(no plan)")
        self._conversation.object("plan-approved", edited or "")

    def is_surprised_by(self, outcome: Outcome) -> bool:
        broken = any(output.get("ename") == "AssertionError" for output in outcome.run.outputs)
        void = self._conversation.sight.shows_values and any(each.void for each in outcome.results.values())
        return self._plans < MAX_PLANS and (broken or void)

    async def _draft(self) -> str:
        options = Options("1.", stop=("```", "\n\n\n"), max_tokens=100, purpose="plan")
        reply = replies.parse((await self._caller.reply(self._conversation.messages, options)).text, plans=True)
        plan = reply.action.text if reply.action and reply.action.kind == "plan" else reply.prose
        self._conversation.said(plan)
        return plan
