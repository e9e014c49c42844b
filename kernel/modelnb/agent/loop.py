"""The agent loop: ask the model, act on its reply, tell it what happened, until it answers."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import asdict, dataclass, field
from typing import Literal

from modelnb.errors import UnavailableError
from modelnb.model import Model, Options, Reply, Restart, Token, Usage
from modelnb.notebook import answer, parameters
from modelnb.notebook.cells import Notebook, fenced, ours
from modelnb.notebook.edits import SetMetadata

from . import gate, grounding, loader, replies, steps
from .conversation import Conversation
from .datafiles import DataFile
from .events import Drafted, Notice, Replied
from .replies import Action, ParsedReply
from .workbench import Outcome, Workbench

Status = Literal["answered", "needs-input", "unanswerable", "limit", "interrupted"]
MAX_UNUSABLE_REPLIES = 3
MAX_REPEATS = 2


@dataclass
class Tally:
    """A turn is `interrupted` until it ends in another way. `reason` says why there is no answer."""

    status: Status = "interrupted"
    answer: str | None = None
    reason: str = ""
    steps: int = 0
    attempts: int = 0
    unsupported_numbers: list[str] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)


class Turn:
    def __init__(self, question: str, bench: Workbench, model: Model, *, approve: bool = False) -> None:
        self._approve = approve
        self.tally = Tally()
        self._question = question
        self._bench = bench
        self._model = model
        self._emit = bench.emit
        self._max_steps = bench.live.setup.settings.max_steps
        self._conversation = Conversation(bench, small=model.endpoint.embedded)
        self._succeeded: set[str] = set()
        # Code that was tried since the last step that was new: running it again can show nothing more.
        self._tried: Counter[str] = Counter()

    async def run(self, data: Sequence[DataFile] = ()) -> None:
        """The kernel has run the notebook's cells. However this ends, the notebook records the turn."""
        earlier: Notebook = {"cells": list(self._bench.notebook["cells"])}
        await loader.load(self._bench, data)
        self._bench.write("question", self._question, self._bench.question_id)
        self._conversation.open(self._question, earlier, await self._bench.call("describe") or [])
        before = self._model.usage
        try:
            while self.tally.status == "interrupted":
                await self._act(await self._next_reply())
        finally:
            spent = asdict(self._model.usage).items()
            self.tally.usage = Usage(**{name: count - getattr(before, name) for name, count in spent})
            self._record()

    async def _act(self, reply: ParsedReply) -> None:
        action = reply.action
        if action is None and not reply.parameters:
            self._emit(Replied(""))
            await self._answer([reply.prose], reply.prose)
            return
        self._emit(Replied(plan := replies.as_markdown(reply.prose)))
        if self._steps_left < (0 if action and action.kind == "answer" else 1):
            self._give_up(f"The model had not answered after {self._max_steps} steps (--max-steps).")
        elif action is not None and self._is_repeat(reply, action):
            self._object_to_repeat(reply, action)
        else:
            if plan:
                self._bench.write("plan", plan)
            await self._carry_out(reply.parameters, action)

    async def _carry_out(self, parameter_lines: str, action: Action | None) -> None:
        try:
            await self._bench.set_parameters(parameters.parse(parameter_lines))
        except ValueError as error:
            return self._refuse(fenced(parameter_lines, "python"), f"The parameters were refused: {error}.")
        if action is None:
            self.tally.attempts += 1
            return self._conversation.object("no-action")
        try:
            proposed, action = action, await gate.admit(action, self._bench, every_step=self._approve)
        except gate.Refused as refusal:
            return self._refuse(_shown(action), str(refusal))
        if action != proposed:
            self._conversation.edited(fenced(action.text, action.kind))
        if action.kind != "answer":
            return await self._step(action)
        try:
            parts = answer.parse(action.text)
        except ValueError as error:
            return self._refuse(_shown(action), f"{error}.")
        return await self._answer(parts, action.text)

    async def _step(self, action: Action) -> None:
        await self._bench.provide(steps.PACKAGES.get(action.kind, ()))
        taken = await self._bench.names() if action.kind == "sql" else ()
        source = steps.source_of(action, self._bench.parameters, taken)
        outcome = await self._bench.attempt("step", source, _shown(action))
        if outcome.succeeded and _essence(action.text) not in self._succeeded:
            self._succeeded.add(_essence(action.text))
            self._tried = Counter([_essence(action.text)])
        self._report(outcome)

    async def _answer(self, parts: Sequence[answer.Part], template: str) -> None:
        unsupported = grounding.unsupported(answer.wording(parts), grounding.evidence_in(self._bench.notebook))
        source = answer.source(parts, await self._bench.parameter_reprs(), unsupported)
        outcome = await self._bench.attempt("answer", source, fenced(template, "markdown"))
        if outcome.succeeded:
            self.tally.status, self.tally.unsupported_numbers = "answered", unsupported
            self.tally.answer = answer.text_in(outcome.run.outputs) or ""
        else:
            self._report(outcome)

    async def _next_reply(self) -> ParsedReply:
        for _ in range(MAX_UNUSABLE_REPLIES):
            whole = await self._stream()
            reply = replies.parse(whole.text)
            self._conversation.said(reply.said)
            if reply.cut_off or (whole.finish_reason == "length" and reply.action is None):
                fault = "cut-off"
            elif not (reply.action.text if reply.action else reply.prose or reply.parameters):
                fault = "empty"
            else:
                return reply
            self._emit(Notice(f"The model's reply was {fault.replace('-', ' ')}; nothing was run."))
            self._conversation.object(fault)
        raise UnavailableError(
            "model-reply",
            f"{self._model.endpoint.label} gave {MAX_UNUSABLE_REPLIES} replies in a row that were empty or cut "
            "off. Ask again, or choose another model with --model.",
        )

    async def _stream(self) -> Reply:
        text = ""
        self._emit(Drafted(text))
        conversation = self._conversation
        async with aclosing(self._model.reply(conversation.messages, Options(conversation.prefill))) as items:
            async for item in items:
                if isinstance(item, Reply):
                    return item
                if isinstance(item, Token | Restart):
                    text = text + item.text if isinstance(item, Token) else ""
                    self._emit(Drafted(text))
                else:
                    self._emit(item)
        raise AssertionError("a stream ends with its reply")

    def _is_repeat(self, reply: ParsedReply, action: Action) -> bool:
        essence = _essence(action.text)
        if reply.parameters and self._tried[reply.parameters] == 0:
            self._tried[reply.parameters] = 1
            self._tried[essence] = 0
        self._tried[essence] += 1
        return self._tried[essence] > 1

    def _object_to_repeat(self, reply: ParsedReply, action: Action) -> None:
        if self._tried[_essence(action.text)] > MAX_REPEATS:
            self._give_up("The model repeated the same code again and again, so the turn was stopped.")
        else:
            self.tally.attempts += 1
            self._emit(Notice("The model repeated itself; the code was not run again."))
            self._conversation.object("repeated")

    def _refuse(self, shown: str, why: str) -> None:
        self.tally.attempts += 1
        self._bench.keep_attempt(shown, f"Not run. {why}")
        self._emit(Notice(f"Not run. {why}"))
        self._conversation.object("refused", why)

    def _report(self, outcome: Outcome) -> None:
        self.tally.steps += outcome.succeeded
        self.tally.attempts += not outcome.succeeded
        self._conversation.report(outcome, last=self._steps_left <= 0)

    def _give_up(self, reason: str) -> None:
        self.tally.status, self.tally.reason = "limit", reason
        self._bench.write("plan", f"**No answer.** {reason}")

    @property
    def _steps_left(self) -> int:
        return self._max_steps - self.tally.steps - self.tally.attempts

    def _record(self) -> None:
        tally = self.tally
        entry = {"turn": self._bench.turn, "model": self._model.endpoint.label, "status": tally.status}
        entry |= {"usage": asdict(tally.usage), "answer": tally.answer}
        self._bench.edit(SetMetadata({"turns": [*ours(self._bench.notebook).get("turns", []), entry]}))


def _shown(action: Action) -> str:
    return fenced(action.text, "markdown" if action.kind == "answer" else action.kind)


def _essence(code: str) -> str:
    """Code without its comment lines, blank lines and trailing space."""
    return "\n".join(line.rstrip() for line in code.splitlines() if not re.fullmatch(r"\s*(#.*)?", line))
