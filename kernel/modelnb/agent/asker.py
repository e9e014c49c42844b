"""Getting one usable reply: within the window, whole, and the best of several if that mode is on."""

from modelnb.errors import Error, UnavailableError
from modelnb.model import Reply
from modelnb.sandbox import OUTPUTS
from modelnb.trace import Trace

from . import candidates, native, replies
from .calls import Caller, tokens_in
from .conversation import Conversation
from .events import Notice
from .gate import Gate
from .guides import Guide
from .replies import ParsedReply
from .workbench import Workbench

MAX_UNUSABLE_REPLIES = 3


class Asker:
    def __init__(
        self, bench: Workbench, conversation: Conversation, guide: Guide, caller: Caller, gate: Gate, trace: Trace
    ) -> None:
        self._bench = bench
        self._conversation = conversation
        self._guide = guide
        self._label = caller.model.endpoint.label
        self._gate = gate
        self._trace = trace
        self._modes = bench.live.setup.settings.mode
        self._drawn: Reply | None = None

    async def draw_ahead(self) -> None:
        self._drawn = await self._propose()

    async def next_reply(self) -> ParsedReply:
        if ready := self._guide.answer_at_hand():
            self._conversation.said(ready.said)
            return ready
        for _ in range(MAX_UNUSABLE_REPLIES):
            whole, self._drawn = self._drawn or await self._propose(), None
            reply, fault, detail = await self._read(whole)
            if fault is None:
                return await self._best(whole, reply)
            self._remember(whole, reply)
            self._trace.add("refusal", "invalid", reason=detail or fault)
            self._bench.emit(Notice(f"The model's reply was {fault.replace('-', ' ')}; nothing was run."))
            self._conversation.object(fault, detail)
            self._guide.failed("a reply that is too long or empty")
        raise UnavailableError(
            "model-reply",
            f"{self._label} gave {MAX_UNUSABLE_REPLIES} replies in a row that were malformed, empty or cut "
            "off. Ask again, or choose another model with --model.",
        )

    async def _propose(self) -> Reply:
        conversation = self._conversation
        conversation.fit()
        try:
            return await self._guide.propose()
        except Error as error:
            if error.code != "context-overflow":
                raise
            # The window is smaller than the setting says.
            conversation.window = tokens_in(conversation.messages) * 3 // 4
            if not conversation.fit():
                raise
        return await self._guide.propose()

    async def _read(self, whole: Reply) -> tuple[ParsedReply, str | None, str]:
        """With what is wrong with it, if anything."""
        try:
            reply = replies.parse(native.as_text(whole) if whole.calls else whole.text, plans="plan" in self._modes)
        except ValueError as error:
            return replies.parse(""), "refused", f"{error}."
        if reply.cut_off or (whole.finish_reason == "length" and reply.action is None):
            return reply, "cut-off", ""
        if not (reply.action.text if reply.action else reply.prose or reply.parameters):
            return reply, "empty", ""
        return await self._guide.polish(reply), None, ""

    async def _best(self, whole: Reply, first: ParsedReply) -> ParsedReply:
        drawn = [(whole, first)]

        async def another(variant: int) -> ParsedReply | None:
            reply, fault, _ = await self._read(other := await self._guide.propose(variant))
            drawn.append((other, reply))
            return reply if fault is None and self._can_rehearse(reply) else None

        chosen = first
        if "candidates" in self._modes and self._can_rehearse(first):
            chosen, agreed, count = await candidates.choose(first, another, self._bench, self._guide.wanted)
            self._trace.add("check", "candidates", agreed=agreed, count=count)
            self._bench.emit(Notice(f"Candidates: {agreed} of {count} agree on this step's result."))
        self._remember(next(each for each, reply in drawn if reply is chosen), chosen)
        return chosen

    def _can_rehearse(self, reply: ParsedReply) -> bool:
        """A file that a candidate wrote could not be taken back."""
        action = reply.action
        if action is None or not action.is_step or OUTPUTS in action.text or self._bench.live.workspace.grants.write:
            return False
        return self._gate.is_open_to(action)

    def _remember(self, whole: Reply, reply: ParsedReply) -> None:
        self._conversation.said(reply.prose if whole.calls else reply.said, whole.calls[0] if whole.calls else None)
