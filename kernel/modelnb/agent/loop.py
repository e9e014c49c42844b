"""The agent loop: ask the model, act on its reply, tell it what happened, until it answers."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Literal

from modelnb.errors import UnavailableError
from modelnb.model import Model, Usage
from modelnb.notebook import analysis, answer, parameters
from modelnb.notebook.cells import Cell, Notebook, Output, fenced, ours, role_of
from modelnb.notebook.edits import SetMetadata
from modelnb.proof import toolcalls
from modelnb.proof.result import ReplayResult
from modelnb.subkernel.refusals import is_refusal
from modelnb.trace import Trace

from . import checks, citations, grounding, loader, opinions, replies, steps
from .asker import Asker
from .calls import Caller, Limit, check_budget
from .conversation import Conversation, Opening
from .datafiles import DataFile
from .events import Notice, Replied
from .gate import Gate, Refused
from .guides import Guide
from .memory import Memory
from .planning import Planner
from .replies import Action, ParsedReply
from .small_guide import SmallGuide
from .workbench import Outcome, Workbench

Status = Literal["answered", "needs-input", "unanswerable", "limit", "interrupted"]
MAX_REPEATS = 2
# A small model that has failed so often rarely recovers, and each try is slow.
MAX_SMALL_ATTEMPTS = 4
_OBJECTIONS = {
    "unsupported": "Nothing supports {}.",
    "uncited": "It cites none of {}.",
    "review": "The reviewer objects: {}",
}
_ENDINGS: dict[str, tuple[Status, str]] = {
    "ask": ("needs-input", "The model asks:"),
    "unanswerable": ("unanswerable", "The data can't answer this."),
}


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
    """With `approve` every step waits for the user; with `fresh` no cached reply is used."""

    def __init__(
        self, question: str, bench: Workbench, model: Model, *, approve: bool = False, fresh: bool = False
    ) -> None:
        setup, small = bench.live.setup, model.endpoint.embedded
        check_budget(setup.settings)
        self.tally = Tally()
        self._question = question
        self._bench = bench
        self._emit = bench.emit
        self._settings = setup.settings
        self._small = small
        self._trace = Trace(
            setup.settings, question=question, model=model.endpoint.label, turn=bench.turn, folder=setup.project.folder
        )
        self._caller = Caller(model, setup.settings, self._trace, bench.emit, fresh=fresh)
        self._conversation = Conversation(bench, small=small)
        self._guide = (SmallGuide if small else Guide)(question, bench, self._conversation, self._caller)
        self._gate = Gate(bench, self._trace, every_step=approve)
        self._asker = Asker(bench, self._conversation, self._guide, self._caller, self._gate, self._trace)
        self._planner = Planner(bench, self._conversation, self._caller, self._gate)
        self._memory = Memory(setup.project)
        self._remembers = setup.settings.memory and self._conversation.sight.shows_values
        self._succeeded: set[str] = set()
        # Code that was tried since the last step that was new: running it again can show nothing more.
        self._tried: Counter[str] = Counter()
        # An answer is sent back at most once for each kind of fault.
        self._objected: set[str] = set()
        # It stands after all, with its marks, if the turn meets a limit before a better one.
        self._sent_back: tuple[list[answer.Part], str] | None = None

    async def run(self, data: Sequence[DataFile] = ()) -> None:
        """The kernel has run the notebook's cells. However this ends, the notebook records the turn."""
        bench, limit = self._bench, self._conversation.sight.limit
        earlier: Notebook = {"cells": list(bench.notebook["cells"])}
        notes = await loader.load(bench, data)
        bench.write("question", self._question, bench.question_id)
        variables = await bench.call("describe", question=self._question) or []
        self._guide.begin(variables)
        memory = [self._memory.notes(2 * limit), self._memory.recall(self._question, limit) if self._remembers else ""]
        known, guide = "\n\n".join(filter(None, memory)), self._guide
        tools = await asyncio.to_thread(bench.live.dispatcher.toolbox.listing)
        for problem in tools.problems:
            self._emit(Notice(problem))
        opening = Opening(self._question, earlier, variables, notes, known, guide.wanted, guide.recipes, tools)
        self._conversation.open(opening)
        await self._converse(plan="plan" in self._settings.mode)

    async def mend(self, proof: ReplayResult) -> bool:
        """Whether the model has tried. A failure in an earlier cell is not the model's to mend, nor to see."""
        wrong = next((cell.id for cell in proof.cells if cell.status in ("differs", "error")), None)
        ours_to_mend = wrong in [cell["id"] for cell in self._cells("step", "answer")]
        spent = self._steps_left < 1 or (self._small and self.tally.attempts + self.tally.steps >= MAX_SMALL_ATTEMPTS)
        if self.tally.status != "answered" or spent or not ours_to_mend:
            return False
        self._emit(Notice(f"{proof.reason} The model gets one try to mend that."))
        self._conversation.object("unproved", self._conversation.sight.proof(proof))
        self._guide.start_over()
        try:
            # The answer is given up only for a model that replies.
            await self._asker.draw_ahead()
        except (Limit, UnavailableError) as reason:
            self._emit(Notice(str(reason)))
            self._record()
            return False
        self._trace.add("proof", proof.verdict, causes=proof.causes)
        await self._bench.start_over(f"Not reproduced. {proof.reason}")
        self.tally = Tally(attempts=self.tally.attempts + self.tally.steps)
        self._succeeded, self._tried, self._sent_back = set(), Counter(), None
        await self._converse(plan=False)
        return True

    def proved(self, proof: ReplayResult) -> None:
        self._trace.add("proof", proof.verdict, causes=proof.causes)
        if self._remembers and proof.verdict == "reproduced" and self.tally.status == "answered" and self.tally.steps:
            code = "\n\n".join(cell["source"] for cell in self._cells("step"))
            self._memory.keep_turn(self._question, fenced(code, "python"))

    async def _converse(self, *, plan: bool) -> None:
        with self._bench.live.dispatcher.in_turn(self._gate.approve_write, self._trace):
            await self._act_until_done(plan=plan)

    async def _act_until_done(self, *, plan: bool) -> None:
        try:
            if plan:
                await self._planner.begin()
            while self.tally.status == "interrupted":
                if self._small and self.tally.attempts >= MAX_SMALL_ATTEMPTS:
                    raise Limit(f"The model failed {MAX_SMALL_ATTEMPTS} times. Ask more simply, or use a larger model.")
                await self._act(await self._asker.next_reply())
        except (Limit, UnavailableError) as stop:
            if self._sent_back:
                self._emit(Notice(f"{stop} The earlier answer stands."))
                self._objected |= {"unsupported", "uncited", "review"}
                await self._answer(*self._sent_back)
            if self.tally.status != "answered":
                if not isinstance(stop, Limit):
                    raise
                self._end("limit", "No answer.", str(stop))
        finally:
            self._record()

    async def _act(self, reply: ParsedReply) -> None:
        action = reply.action
        is_prose = action is None and not reply.parameters
        self._emit(Replied(plan := "" if is_prose else replies.as_markdown(reply.prose)))
        if self._steps_left < (0 if is_prose or (action and action.kind in ("answer", *_ENDINGS)) else 1):
            raise Limit(f"The model had not answered after {self._settings.max_steps} steps (--max-steps).")
        if is_prose:
            return await self._answer([reply.prose], reply.prose)
        if action is not None and self._is_repeat(reply, action):
            return self._object_to_repeat(action)
        if plan:
            self._bench.write("plan", plan)
        if action and action.kind in _ENDINGS:
            return self._end(*_ENDINGS[action.kind], action.text)
        if action and action.kind == "plan":
            self.tally.attempts += 1
            return await self._planner.agree(action.text)
        return await self._carry_out(reply.parameters, action)

    async def _carry_out(self, parameter_lines: str, action: Action | None) -> None:
        try:
            await self._bench.set_parameters(parameters.parse(parameter_lines))
        except ValueError as error:
            why = f"The parameters were refused: {error}."
            return self._refuse("invalid", fenced(parameter_lines, "python"), why)
        if action is None:
            self.tally.attempts += 1
            return self._conversation.object("no-action")
        if problem := checks.problem(action, self._bench):
            return self._refuse("sandbox" if problem[0] == "sandbox" else "invalid", action.shown, problem[1])
        try:
            proposed, action = action, await self._gate.admit(action)
        except Refused as refusal:
            return self._refuse("unapproved", action.shown, str(refusal))
        if action != proposed:
            self._conversation.preface("edited", fenced(action.text, action.kind))
        if action.is_step:
            return await self._step(action)
        try:
            parts = answer.parse(action.text)
        except ValueError as error:
            return self._refuse("invalid", action.shown, f"{error}.")
        return await self._answer(parts, action.text)

    async def _step(self, action: Action) -> None:
        await self._bench.provide(steps.packages_for(action))
        taken = await self._bench.names() if action.kind == "sql" else ()
        source = steps.source_of(action, self._bench.parameters, taken)
        outcome = await self._bench.attempt("step", source, action.shown, self._guide.objection)
        if outcome.succeeded and (essence := analysis.normalised(action.text)) not in self._succeeded:
            self._succeeded.add(essence)
            self._tried = Counter([essence])
        await self._report(outcome)

    async def _answer(self, parts: list[answer.Part], template: str) -> None:
        parts = self._guide.bind(parts)
        reprs, unsupported = await self._bench.parameter_reprs(), self._guide.unsupported(parts, ())
        reviewing = "review" in self._settings.mode and "review" not in self._objected
        shown: list[Output] = []
        calls = toolcalls.current({"cells": self._cells("step"), "metadata": {}}, self._bench.live.dispatcher.entries)
        uncited = citations.uncited(template, calls) if self._conversation.sight.shows_values else []
        if (
            (unsupported or uncited or reviewing)
            and "{{" in template
            and self._gate.is_open_to(Action("answer", template))
        ):
            shown = (await self._bench.rehearse(answer.source(parts, {}))).run.outputs
            unsupported = self._guide.unsupported(parts, answer.computed_in(shown))
            uncited = uncited and citations.uncited(answer.text_in(shown) or "", calls)
        if unsupported and self._may_object("unsupported"):
            return self._send_back("unsupported", parts, template, ", ".join(unsupported))
        if uncited and self._may_object("uncited"):
            return self._send_back("uncited", parts, template, ", ".join(uncited))
        if reviewing and self._may_object("review"):
            self._sent_back = parts, template
            filled = answer.text_in(shown) if self._conversation.sight.shows_values else None
            if why := await self._review(filled or template):
                return self._send_back("review", parts, template, why)
        source = answer.source(parts, reprs, unsupported)
        outcome = await self._bench.attempt("answer", source, fenced(template, "markdown"))
        if not outcome.succeeded:
            return await self._report(outcome)
        self.tally.status, self.tally.unsupported_numbers = "answered", unsupported
        self.tally.answer = answer.text_in(outcome.run.outputs) or ""
        return None

    async def _review(self, text: str) -> str | None:
        cells, mask = self._conversation.cells(self._bench.notebook), self._bench.live.kernel.mask
        why = await opinions.objection(self._caller, mask(self._question), cells, text)
        self._trace.add("check", "objected" if why else "agreed", check="review")
        return why

    def _may_object(self, kind: str) -> bool:
        first = kind not in self._objected
        self._objected.add(kind)
        return first and self._steps_left > 0

    def _send_back(self, kind: str, parts: list[answer.Part], template: str, detail: str) -> None:
        self._sent_back = parts, template
        why = _OBJECTIONS[kind].format(detail)
        self.tally.attempts += 1
        self._trace.add("refusal", kind, reason=why)
        self._bench.keep_attempt(fenced(template, "markdown"), f"Sent back. {why}")
        self._emit(Notice(f"The answer is sent back. {why}"))
        self._conversation.object(kind, detail)
        self._guide.failed(why, anew=False)
        # It may stand by its answer.
        self._tried = Counter()

    def _is_repeat(self, reply: ParsedReply, action: Action) -> bool:
        essence = analysis.normalised(action.text)
        if reply.parameters and self._tried[reply.parameters] == 0:
            self._tried[reply.parameters] = 1
            self._tried[essence] = 0
        self._tried[essence] += 1
        return self._tried[essence] > 1

    def _object_to_repeat(self, action: Action) -> None:
        if self._tried[analysis.normalised(action.text)] > MAX_REPEATS:
            raise Limit("The model repeated the same code again and again, so the turn was stopped.")
        self.tally.attempts += 1
        self._trace.add("refusal", "repeated")
        self._emit(Notice("The model repeated itself; the code was not run again."))
        self._conversation.object("repeated")
        self._guide.failed("")

    def _refuse(self, kind: str, shown: str, why: str) -> None:
        self.tally.attempts += 1
        self._trace.add("refusal", kind, reason=why, code=shown)
        self._bench.keep_attempt(shown, f"Not run. {why}")
        self._emit(Notice(f"Not run. {why}"))
        self._conversation.object("refused", why + " No more steps can be run: answer now." * (self._steps_left <= 0))
        self._guide.failed(why)

    async def _report(self, outcome: Outcome) -> None:
        conversation, source = self._conversation, outcome.cell["source"]
        self.tally.steps += outcome.succeeded
        self.tally.attempts += not outcome.succeeded
        refused = any(map(is_refusal, outcome.run.outputs))
        self._trace.add(
            "step", "ok" if outcome.succeeded else "sandbox" if refused else "failed", outcome.run.seconds, code=source
        )
        conversation.report(outcome, last=self._steps_left <= 0)
        if outcome.succeeded:
            self._guide.succeeded(outcome)
        else:
            self._guide.failed(why := conversation.sight.outcome(outcome))
            if "lessons" in self._settings.mode and not refused and role_of(outcome.cell) == "step":
                await self._learn(self._bench.live.kernel.mask(source), why)
        if "plan" in self._settings.mode and not self._small and self._planner.is_surprised_by(outcome):
            conversation.add(conversation.phrase("surprise"))

    async def _learn(self, code: str, error: str) -> None:
        if lesson := await opinions.lesson(self._caller, code, error):
            self._emit(Notice(f"Lesson: {lesson}"))
            self._conversation.add(self._conversation.phrase("lesson", lesson))
            if self._remembers:
                self._memory.keep_lesson(lesson)

    def _end(self, status: Status, title: str, text: str) -> None:
        tally = self.tally
        tally.status, tally.reason = status, text if status == "limit" else f"{title} {text}"
        if status != "limit":
            tally.unsupported_numbers = grounding.unsupported(text, grounding.evidence_in(self._bench.notebook))
        flag = f"\n\n> Not computed by this notebook: {', '.join(tally.unsupported_numbers)}" * bool(
            tally.unsupported_numbers
        )
        self._bench.write("plan", f"**{title}** {replies.as_markdown(text)}{flag}", status=status)

    def _cells(self, *roles: str) -> list[Cell]:
        cells = self._bench.notebook["cells"]
        return [cell for cell in cells if role_of(cell) in roles and ours(cell).get("turn") == self._bench.turn]

    @property
    def _steps_left(self) -> int:
        return self._settings.max_steps - self.tally.steps - self.tally.attempts

    def _record(self) -> None:
        tally, bench = self.tally, self._bench
        tally.usage = self._caller.usage
        self._trace.close(tally.status)
        entry = {"turn": bench.turn, "model": self._caller.model.endpoint.label, "status": tally.status}
        entry |= {"usage": asdict(tally.usage), "answer": tally.answer, "trace": self._trace.id}
        others = [each for each in ours(bench.notebook).get("turns", []) if each.get("trace") != self._trace.id]
        bench.edit(SetMetadata({"turns": [*others, entry]}))
        for note in self._trace.take_notes():
            self._emit(Notice(note))
