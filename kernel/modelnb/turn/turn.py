"""One turn: from a question, through the author's actions, to an answer and its proof."""

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import TracebackType
from typing import Self, cast

from modelnb import sources
from modelnb.errors import Error
from modelnb.notebook import analysis, parameters, questions
from modelnb.notebook.cells import Cell, Notebook, fenced, ours
from modelnb.notebook.edits import SetMetadata
from modelnb.notebook.helpers.answers import UNSUPPORTED_MARK
from modelnb.notebook.turn_entries import short_digest
from modelnb.proof import toolcalls
from modelnb.proof.prove import Proof
from modelnb.sandbox import OUTPUTS
from modelnb.subkernel.refusals import is_refusal
from modelnb.trace import Trace

from . import actions, checks, grounding, loading
from .actions import Action, Kind, Proposal, Review
from .answers import Answers
from .approval import Approvals, Refused
from .auditing import Auditor
from .catch_up import catch_up, files_of_edited_cells
from .door import Door, Request
from .events import Replied
from .expectations import Expectations
from .live_notebook import LiveNotebook
from .model_view import view_for
from .observation import Observation, Opening, Outcome
from .proving import Prover, Repair
from .rendering import as_markdown
from .revising import Reviser
from .revision_actions import RevisionActions
from .state import Status
from .steps import StepRunner, restore

MAX_REPEATS = 2
MAX_PLANS = 5
UNDONE = "The last turn is undone."
_ENDINGS: dict[Kind, tuple[Status, str]] = {
    "ask": ("needs-input", "The model asks:"),
    "unanswerable": ("unanswerable", "The data can't answer this."),
}


@dataclass(frozen=True)
class Author:
    """Who submits the actions: its name, the characters that it is shown of one output, and how often it may fail."""

    name: str
    output_limit: int = 6000
    max_attempts: int | None = None
    # Whether it can judge a finding of the audit.
    mends_findings: bool = True


class Turn:
    """Enter it, call `begin`, and `submit` actions until it has `ended`. However it ends, the notebook records it."""

    def __init__(self, request: Request, door: Door, author: Author) -> None:
        settings, folder = request.settings, door.live.setup.project.folder
        self.request = request
        self.door = door
        self.state = door.state
        self.notebook = LiveNotebook(door, settings)
        self.view = view_for(self.notebook, author.output_limit)
        self.trace = Trace(
            settings, question=request.question, model=author.name, turn=door.state.number, folder=folder
        )
        self._author = author
        self._approvals = Approvals(self.notebook, request, self.trace)
        self._steps = StepRunner(self.notebook, self._approvals, author.output_limit)
        self._answers = Answers(self.notebook, self._steps, self._approvals, self.trace)
        self._expectations = Expectations(self.notebook)
        self._auditor = Auditor(self.notebook)
        self._prover = Prover(self.notebook, self._steps, self._approvals, self._auditor)
        reviser = Reviser(self.notebook, self._steps, self._approvals, request.question)
        self._revisions = RevisionActions(
            self.notebook, reviser, self._steps, self._answers, self._expectations, self.view, self.trace
        )
        # Open while the turn has the kernel: tools then ask this turn's user, and write to its trace.
        self._holding = contextlib.AsyncExitStack()
        # The cells that a proof or its audit faults. They are given up only once the author sends something else.
        self._repair: Repair | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        await self.close(is_cut_short=isinstance(error, Error | asyncio.CancelledError))

    async def close(self, *, is_cut_short: bool) -> None:
        """Give the kernel back, and record the turn. One that `is_cut_short` is pinned as far as it has come."""
        if self.state.result.status == "interrupted":
            self._expectations.update_from_profiles()
        await self._holding.aclose()
        if self._repair is not None:
            self._conclude(self._repair.proof, self.notebook.document)
        elif is_cut_short and not self.door.kernel_is_users:
            proof = await self._prover.cut_short()
            self.door.edit(*proof.edits)
            self.state.result.verdict_reason = proof.result.reason

    @property
    def ended(self) -> bool:
        return self.state.ended

    @property
    def steps_left(self) -> int:
        return self.request.settings.max_steps - self.state.result.steps - self.state.result.attempts

    @property
    def awaits_repair(self) -> bool:
        """Whether the proof has failed or has findings, and the author has sent nothing since."""
        return self._repair is not None

    @property
    def has_fallback(self) -> bool:
        """Whether an earlier answer stands if the author stops now."""
        return bool(self.state.sent_back) or self._repair is not None

    async def begin(self) -> Opening:
        """Catch the kernel up, load the data, and add the question's cell, unless the turn `goes_on`."""
        await self._approvals.install_approved()
        setup, files = self.door.live.setup, self.door.files
        if renewed := sources.refresh(setup.project, setup.settings):
            for note in (*renewed, "Variables may still hold the earlier data: run the cells that load it again."):
                self.notebook.notify(note)
        stale = files_of_edited_cells(self.notebook) if self.door.repeats_cells else ()
        repeating = files.repeating(whole_notebook=True, has_failed=lambda: self.state.keeps_record, stale=stale)
        with repeating if self.door.repeats_cells else files.running():
            await catch_up(self.notebook)
        earlier_cells = self.notebook.as_run()["cells"]
        if self.door.kernel_is_users:
            await self.notebook.call("snapshot", name="turn")
        data_notes = await self._load_data()
        paths = [value for value in self.notebook.parameters.values() if isinstance(value, str)]
        for note in sources.notes_on(paths, setup.project, setup.settings):
            self.notebook.notify(note)
        if self.request.goes_on:
            self._take_up()
        else:
            self.notebook.add_markdown("question", questions.escaped(self.request.question), self.door.question_id)
        self._hold_kernel()
        return await self.describe(earlier_cells, data_notes)

    async def describe(self, earlier_cells: Sequence[Cell], data_notes: Sequence[str]) -> Opening:
        """Return an opening with these cells and notes, and with the variables and tools as they are now."""
        variables = await self.notebook.call("describe", question=self.request.question)
        # A table of this turn's steps may hold a number that was only typed.
        if self.view.shows_values and not self.door.own_cells("step"):
            self.state.described_numbers = grounding.numbers_in_profiles(variables)
        tools = await asyncio.to_thread(self.door.live.dispatcher.toolbox.listing)
        for problem in tools.problems:
            self.notebook.notify(problem)
        return Opening(earlier_cells, variables if isinstance(variables, list) else [], data_notes, tools)

    async def submit(self, proposal: Proposal) -> Observation:
        """Carry out an action. One that ends the turn is followed by the proof, which may open it once more."""
        result, limit = self.state.result, self._author.max_attempts
        if proposal.action and proposal.action.kind == "stop":
            observation = await self._stop(proposal.action.text)
        elif proposal.action and self._gives_reasons(proposal.action):
            observation = await self._take_reasons(proposal.action.text)
        else:
            await self.resume()
            observation = await self._carry_out(proposal)
        if result.status == "interrupted" and limit is not None and result.attempts >= limit:
            observation = await self._stop(f"The model failed {limit} times. Ask more simply, or use a larger model.")
        if result.status == "interrupted" or self.ended or self.awaits_repair:
            return observation
        return await self._prove()

    def can_rehearse(self, action: Action | None) -> bool:
        """Return whether a step can be tried out of sight: it needs no approval, and can leave no file behind."""
        if action is None or not action.is_step or action.is_revision:
            return False
        may_write = OUTPUTS in action.text or bool(self.door.live.workspace.grants.write)
        return not may_write and self._approvals.needs_none(action)

    async def rehearse(self, proposal: Proposal) -> Outcome | None:
        """Run a step out of sight, and undo it. Return None for one that can't be rehearsed, or would be refused."""
        step = proposal.action
        if proposal.changed_parameters:
            return None
        if step is None or not self.can_rehearse(step) or checks.find_problem(step, self.notebook):
            return None
        try:
            values = parameters.parse(proposal.parameters)
        except ValueError:
            return None
        await self.resume()
        return await self._steps.rehearse(await self._source_of(step, values), values)

    async def look(self, proposal: Proposal) -> Observation:
        """Run a step under the usual rules, show what it gives, and keep nothing of it. It counts as no step."""
        step = proposal.action
        assert step is not None and step.is_step
        await self.resume()
        if problem := checks.find_problem(step, self.notebook):
            return Observation("refused", problem.text)
        try:
            values = parameters.parse(proposal.parameters)
            step = await self._approvals.admit(step)
        except ValueError as error:
            return Observation("refused", f"The parameters were refused: {error}.")
        except Refused as refusal:
            return Observation("refused", str(refusal))
        outcome = await self._steps.rehearse(await self._source_of(step, values), values, shows_tables=True)
        self.trace.add(
            "check", "ok" if outcome.succeeded else "failed", outcome.run.seconds, check="scratch", code=step.text
        )
        return Observation("ran", self.view.outcome(outcome), outcome)

    async def take_back(self, inverse: Action) -> Observation:
        """Carry out the revision that undoes the author's last step. That step then counts as an attempt."""
        await self.resume()
        observation = await self._check_and_run(inverse, Proposal(inverse))
        if observation.revision:
            result = self.state.result
            result.steps, result.attempts = max(0, result.steps - 2), result.attempts + 1
        return observation

    async def resume(self) -> None:
        """Take out the cells that a proof or its audit faults, so that the kernel is ready for their successors."""
        repair, self._repair = self._repair, None
        if repair is None:
            return
        result, state = self.state.result, self.state
        result.status, result.answer, result.unsupported_numbers = "interrupted", None, []
        result.false_claims, state.answered_in = [], None
        result.steps -= len(repair.steps)
        result.attempts += len(repair.steps)
        state.succeeded, state.tried, state.sent_back = [], {}, []
        self.trace.add("proof", repair.proof.result.verdict, causes=repair.proof.result.causes)
        await self._prover.take_out(repair)

    def _take_up(self) -> None:
        """Fit a saved state to a new kernel, which has run the turn's steps again."""
        state, steps = self.state, self.door.own_cells("step")
        state.undo_is_incomplete, state.tried = False, {}
        state.writes_before = dict.fromkeys((cell["id"] for cell in steps), self.door.live.dispatcher.writes)
        # This kernel can't give a rewritten step the result of a write that the old one made.
        if any(each.is_write for each in toolcalls.made_by(steps, self.door.live.dispatcher.entries)):
            state.repair_offered = True

    async def _load_data(self) -> list[str]:
        """Add a loader and expectations for each new file. Return the loaders' notes."""
        notes: list[str] = []
        for file in self.request.data:
            count = len(self.door.own_cells("loader"))
            notes += await loading.load(self.notebook, self._steps, [file])
            for loader in self.door.own_cells("loader")[count:]:
                await self._expectations.add_for(loader)
        return notes

    async def _carry_out(self, proposal: Proposal) -> Observation:
        action = proposal.action
        plan = as_markdown(proposal.prose)
        self.door.show(Replied(plan))
        if self.steps_left < (0 if action and action.ends_turn else 1):
            return await self._stop_at_step_limit()
        if action and (tries := self._count_try(action, proposal.parameters + proposal.changed_parameters)) > 1:
            return await self._refuse_repeat(tries)
        if plan:
            self.notebook.add_markdown("plan", plan)
        if action and action.kind in _ENDINGS:
            return self._end_without_answer(action)
        if action and action.kind == "plan":
            return await self._agree_on_plan(action.text)
        try:
            await self.notebook.set_parameters(parameters.parse(proposal.parameters))
        except ValueError as error:
            why = f"The parameters were refused: {error}."
            return self._refuse("invalid", fenced(proposal.parameters, "python"), why)
        if proposal.changed_parameters:
            return await self._change_parameters_first(proposal)
        if action is None:
            self.state.result.attempts += 1
            return Observation("no-action")
        return await self._check_and_run(action, proposal)

    async def _change_parameters_first(self, proposal: Proposal) -> Observation:
        """Revise the parameters. The action, which counts on their new values, follows only if that works."""
        first = await self._check_and_run(Action("parameters", proposal.changed_parameters), proposal)
        if proposal.action is None:
            return first
        if first.kind != "revised":
            return replace(first, text=f"{first.text}\nThe action after the parameters was not run.")
        then = await self._check_and_run(proposal.action, proposal)
        return replace(then, revision=f"{first.revision}\n{then.revision}".strip(), edited=then.edited or first.edited)

    async def _check_and_run(self, action: Action, proposal: Proposal) -> Observation:
        if problem := checks.find_problem(action, self.notebook):
            return self._refuse(problem.kind, action.as_markdown, problem.text)
        try:
            admitted = await self._approvals.admit(action)
        except Refused as refusal:
            return self._refuse("unapproved", action.as_markdown, str(refusal))
        if admitted.is_step and not admitted.is_revision:
            observation = await self._run_step(admitted, proposal)
        elif admitted != action and (problem := checks.find_problem(admitted, self.notebook)):
            observation = self._refuse(problem.kind, admitted.as_markdown, problem.text)
        elif admitted.is_revision:
            observation = await self._revise(admitted, proposal.review, is_last=self.steps_left <= 0)
        else:
            observation = await self._answers.submit(admitted, proposal.review, may_send_back=self.steps_left > 0)
            if observation.outcome and not observation.outcome.succeeded:
                observation = self._report(observation.outcome)
        return replace(observation, edited=fenced(admitted.text, admitted.kind) if admitted != action else "")

    async def _revise(self, action: Action, review: Review | None, *, is_last: bool) -> Observation:
        try:
            return await self._revisions.submit(action, review, is_last=is_last)
        except Refused as refusal:
            return self._refuse("invalid", action.as_markdown, str(refusal))

    async def _run_step(self, step: Action, proposal: Proposal) -> Observation:
        source = await self._source_of(step, {})
        outcome = await self._steps.run("step", source, step.as_markdown, proposal.check)
        if not outcome.succeeded and await self._approvals.offer_missing_package(outcome.run):
            outcome = await self._steps.run("step", source, step.as_markdown, proposal.check)
        code = analysis.normalised(step.text)
        if outcome.succeeded and code not in self.state.succeeded:
            self.state.succeeded.append(code)
            self.state.tried = {code: 1}
        return self._report(outcome)

    async def _source_of(self, step: Action, more_parameters: dict[str, object]) -> str:
        await self.notebook.provide(actions.packages_for(step))
        taken = await self.notebook.names() if step.kind == "sql" else ()
        return actions.source_of(step, self.notebook.parameters | more_parameters, actions.unused_name("result", taken))

    def _report(self, outcome: Outcome) -> Observation:
        if outcome.succeeded:
            self.state.result.steps += 1
            status = "ok"
        else:
            self.state.result.attempts += 1
            status = "sandbox" if any(map(is_refusal, outcome.run.outputs)) else "failed"
        self.trace.add("step", status, outcome.run.seconds, code=outcome.cell["source"])
        return Observation("ran", self.view.outcome(outcome), outcome)

    def _refuse(self, kind: str, code: str, why: str) -> Observation:
        self.state.result.attempts += 1
        self.trace.add("refusal", kind, reason=why, code=code)
        self._steps.add_attempt(code, f"Not run. {why}")
        self.notebook.notify(f"Not run. {why}", is_told_to_author=True)
        return Observation("refused", why)

    def _count_try(self, action: Action, parameter_lines: str) -> int:
        """Return how often this was submitted since the last new step. With new parameters it is a first try."""
        if action.kind in ("prose", "plan"):
            return 1
        tried, code = self.state.tried, (action.replaces or "") + analysis.normalised(action.text)
        if parameter_lines and parameter_lines not in tried:
            tried[parameter_lines], tried[code] = 1, 0
        tried[code] = tried.get(code, 0) + 1
        return tried[code]

    async def _refuse_repeat(self, tries: int) -> Observation:
        if tries > MAX_REPEATS:
            return await self._stop("The model repeated the same code again and again, so the turn was stopped.")
        self.state.result.attempts += 1
        self.trace.add("refusal", "repeated")
        self.notebook.notify("The model repeated itself; the code was not run again.", is_told_to_author=True)
        return Observation("repeated")

    async def _agree_on_plan(self, plan: str) -> Observation:
        """Ask the user about a plan. With nobody to ask it stands, since it is only words."""
        self.state.plans += 1
        if self.state.has_plan:
            self.state.result.attempts += 1
        decision = await self._approvals.ask(plan, "This is the model's plan.")
        if decision is not None and not decision.run:
            if not decision.remark or self.state.plans >= MAX_PLANS:
                return await self._stop("The plan was not approved.")
            return Observation("plan-rejected", decision.remark)
        self.state.has_plan = True
        edited = (decision.code or "") if decision and decision.code != plan else ""
        text = as_markdown(edited or plan)
        self.door.show(Replied(text))
        self.notebook.add_markdown("plan", text or "(no plan)")
        return Observation("plan-approved", edited)

    def _gives_reasons(self, action: Action) -> bool:
        """Bare prose in reply to findings is about them, and must not take the answer's place."""
        is_reply = self._repair is not None and self._repair.is_of_audit
        return action.kind == "intended" or (action.kind == "prose" and is_reply)

    async def _take_reasons(self, text: str) -> Observation:
        """Keep why findings are intended. Once each has a reason, the answer stands with its proof."""
        self.door.show(Replied(""))
        repair, lacking = self._repair, self._auditor.note_reasons(text)
        self.trace.add("check", "intended", check="audit", reason=text)
        if repair is not None and repair.is_of_audit and not lacking:
            await self._holding.aclose()
            self._conclude(repair.proof, self.notebook.document)
            return Observation("ended")
        self.state.result.attempts += 1
        if self.steps_left < 0:
            return await self._stop_at_step_limit()
        if not self.state.sent_findings:
            return Observation("refused", "The audit has sent you no finding.")
        if lacking:
            return Observation("intended", f"Noted. Mend finding {', '.join(map(str, lacking))}, or give its reason.")
        return Observation("intended", "Noted. The turn is still open, and needs an answer.")

    async def _stop_at_step_limit(self) -> Observation:
        limit = self.request.settings.max_steps
        return await self._stop(f"The model had not answered after {limit} steps (--max-steps).")

    def _end_without_answer(self, action: Action) -> Observation:
        result, (status, title) = self.state.result, _ENDINGS[action.kind]
        result.status, result.reason = status, f"{title} {action.text}"
        result.unsupported_numbers = grounding.unsupported(action.text, grounding.known_numbers(self.notebook.as_run()))
        text = f"**{title}** {as_markdown(action.text)}"
        if result.unsupported_numbers:
            text += f"\n\n> {UNSUPPORTED_MARK}{', '.join(result.unsupported_numbers)}"
        self.notebook.add_markdown("plan", text, status=status)
        return Observation("ended")

    async def _stop(self, reason: str) -> Observation:
        """End the turn at a limit. An answer that was sent back, or that failed its proof, then stands as it is."""
        result = self.state.result
        if self._repair is not None:
            self.notebook.notify(reason)
            await self._holding.aclose()
            self._conclude(self._repair.proof, self.notebook.document)
        elif self.state.sent_back:
            self.notebook.notify(f"{reason} The earlier answer stands.")
            kind, text, replaces = self.state.sent_back
            if replaces:
                await self._revise(Action("answer", text, replaces=replaces), None, is_last=True)
            else:
                await self._answers.submit(Action(cast(Kind, kind), text), None, may_send_back=False)
        if result.status != "answered":
            result.status, result.reason = "limit", reason
            self.notebook.add_markdown("plan", f"**No answer.** {as_markdown(reason)}", status="limit")
        return Observation("ended")

    async def _prove(self) -> Observation:
        """Run the proof. If it faults this turn's own cells, the author gets one try to write them again."""
        await self._expectations.update()
        self._answers.update_earlier()
        await self._holding.aclose()
        proof, document = await self._prover.prove()
        repair = self._prover.plan_repair(proof, document)
        if repair is None or not self._may_repair(repair) or not self.door.resume():
            self._conclude(proof, document)
            return Observation("ended")
        self._repair = repair
        self._hold_kernel()
        if repair.is_of_audit:
            return self._send_findings()
        self.state.repair_offered = True
        self.notebook.notify(f"{proof.result.reason} The model gets one try to mend that.", is_told_to_author=True)
        return Observation("unproved", self.view.failed_proof(proof.result, repair.steps, repair.revised))

    def _send_findings(self) -> Observation:
        numbered = self._auditor.send()
        self.trace.add("check", "objected", check="audit")
        found = " ".join(each.message for each in numbered.values())
        self.notebook.notify(f"The audit sends the answer back. {found}", is_told_to_author=True)
        return Observation("audited", self.view.findings(numbered, self._auditor.names))

    def _may_repair(self, repair: Repair) -> bool:
        result, limit = self.state.result, self._author.max_attempts
        if result.status != "answered" or self.steps_left < 1:
            return False
        if repair.is_of_audit:
            return self._author.mends_findings
        if self.state.repair_offered:
            return False
        return limit is None or result.attempts + len(repair.steps) < limit

    def _conclude(self, proof: Proof, document: Notebook) -> None:
        result = self.state.result
        self._repair, self.state.ended = None, True
        result.verdict, result.causes = proof.result.verdict, proof.result.causes
        result.verdict_reason = proof.result.reason
        audit = {"audited": self._auditor.has_audited, "findings": len(self._auditor.findings)}
        self.trace.add("proof", result.verdict, causes=result.causes, **audit)
        self.door.findings = self._auditor.findings
        self.door.finish_proof(self._auditor.stored_with(proof, document), self._auditor.paragraphs())

    def _hold_kernel(self) -> None:
        self._holding.push_async_callback(self._release_kernel)
        self._holding.enter_context(self.door.live.dispatcher.in_turn(self._approvals.approve_write, self.trace))

    async def _release_kernel(self) -> None:
        """Write the turn into the notebook's metadata, and mark where its changes to the variables end."""
        result = self.state.result
        self.trace.close(result.status)
        entry = {"turn": self.state.number, "model": self._author.name, "status": result.status}
        entry |= {"usage": dict(result.usage), "answer": result.answer, "trace": self.trace.id}
        if self.state.answered_in is not None:
            entry["answered_in"] = self.state.answered_in
        written = self.door.own_cells("loader", "question", "plan", "step", "attempt", "answer")
        entry["sources"] = [short_digest(cell) for cell in written if cell["id"] not in self.state.edited_by_user]
        others = [each for each in ours(self.door.notebook).get("turns", []) if each.get("trace") != self.trace.id]
        if self.request.goes_on:
            others = [each for each in others if each["turn"] != self.state.number]
        self.door.edit(SetMetadata({"turns": [*others, entry]}))
        for note in self.trace.take_notes():
            self.notebook.notify(note)
        if self.door.kernel_is_users:
            await self.notebook.call("seal", name="turn")


async def undo_turn(door: Door) -> str:
    """Undo what a finished turn did to the user's variables and files. Return a sentence on how far that went."""
    notebook = LiveNotebook(door, door.live.setup.settings)
    steps = door.own_cells("step")
    revised = [cell for cell in door.notebook["cells"] if cell["id"] in door.state.revised]
    left = await restore(notebook, "turn", "\n".join(cell["source"] for cell in (*revised, *steps)))
    left += door.files.undo_turn()
    text = f"The last turn is undone, except for {', '.join(left)}." if left else UNDONE
    calls = toolcalls.made_by(steps, door.live.dispatcher.entries)
    if written := sorted({each.tool for each in calls if each.is_write}):
        text += f" Its calls to {', '.join(written)} were made, and stay made."
    return text
