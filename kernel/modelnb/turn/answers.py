"""The rules for an answer: its numbers need support and its words a guard, it cites, and it may be reviewed."""

import contextlib
import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import PurePath
from typing import Literal

from modelnb.notebook import answer, answer_basis, header, helper_source
from modelnb.notebook.answer_basis import Basis, Examined
from modelnb.notebook.cells import Cell, Output, code_cells, errors_in, ours, role_of
from modelnb.notebook.edits import Replace
from modelnb.notebook.helpers.answer_template import Tag
from modelnb.proof import toolcalls
from modelnb.text import clip
from modelnb.tools.calls import CallRecord
from modelnb.trace import Trace

from . import grounding
from .actions import Action, Review
from .approval import Approvals
from .expectations import used_columns
from .live_notebook import LiveNotebook
from .observation import Observation
from .steps import StepRunner

Objection = Literal["unsupported", "false", "typed-parameter", "unguarded", "uncited", "review", "false-earlier"]
_REASONS: dict[Objection, str] = {
    "unsupported": "Nothing supports {}.",
    "false": "A claim is false: {}",
    "typed-parameter": "Only its wording uses {}, while the code has the value typed in.",
    "unguarded": "It types {} outside a field, branch or claim.",
    "uncited": "It cites none of {}.",
    "false-earlier": "The revision has left a false claim in an earlier answer: cell {}.",
    "review": "The reviewer objects: {}",
}
_MAX_NAMED_FILES, _MAX_NAMED_WORDS = 5, 20


class Answers:
    def __init__(self, notebook: LiveNotebook, steps: StepRunner, approvals: Approvals, trace: Trace) -> None:
        self._notebook = notebook
        self._state = notebook.state
        self._steps = steps
        self._approvals = approvals
        self._trace = trace
        self._shows_values = notebook.settings.privacy != "schema"

    async def submit(self, action: Action, review: Review | None, *, may_send_back: bool) -> Observation:
        """Send the answer back, or run it as a cell with its unsupported numbers marked."""
        source = await self.write(action, review, may_send_back=may_send_back)
        if isinstance(source, Observation):
            return source
        outcome = await self._steps.run("answer", source, action.as_markdown)
        if outcome.succeeded:
            self.accept(outcome.run.outputs, _marked_numbers(outcome.cell))
            # Without a rehearsal, only this run has shown which fields have no value.
            complete = answer.with_options(source, missing=answer.missing_in(outcome.run.outputs))
            if complete != source:
                self._notebook.change_options(Replace(outcome.cell["id"], source, complete))
        return Observation("ran", outcome=outcome)

    async def write(
        self, action: Action, review: Review | None, *, may_send_back: bool, replacing: Cell | None = None
    ) -> str | Observation:
        """Return the source of the answer's cell, or send the answer back. The kernel must be as above that cell."""
        template, document = _template_of(action), self._notebook.document
        basis = self._basis(template, replacing)
        found, outputs = await self._examine(basis), list[Output]()
        if self._needs_rehearsal(action, template, review if may_send_back else None):
            outputs = await self._rehearse(template, in_revision=replacing is not None)
        unsupported = self._unsupported(template, outputs)
        # An answer that fails goes back with its error.
        if may_send_back and not errors_in(outputs):
            objections = self._objections(action, basis, found, outputs, unsupported)
            if sent_back := await self._object(action, objections, review, outputs):
                return sent_back
        source = answer.source(
            template,
            written_for=found.written_for,
            names=found.names,
            computes=basis.computes(),
            missing=answer.missing_in(outputs),
            ignores=basis.ignored_parameters(),
            unsupported=unsupported,
            computed=action.computed,
        )
        top = header.own_cell(document)
        if top is not None and helper_source.variable_of("notes") in top["source"]:
            source = answer.with_table_notes(source, await used_columns(self._notebook, source))
        for name in basis.typed_parameters():
            self._notebook.notify(f"The answer ignores `{name}`. {_REASONS['typed-parameter'].format('it')}")
        return source

    def outline(self, action: Action, replacing: Cell) -> str:
        """Return a cell that names all the variables which `write` will need in the place of an earlier answer."""
        template = _template_of(action)
        examined = self._basis(template, replacing).examined_names()
        return answer.source(template, written_for=dict.fromkeys(examined, ""))

    def accept(self, outputs: list[Output], unsupported: Iterable[str]) -> None:
        """Make these outputs the turn's answer. The faults that it has left in earlier answers count against it."""
        result, earlier = self._state.result, [number for cell in self._revised() for number in _marked_numbers(cell)]
        result.status, result.unsupported_numbers = "answered", list(dict.fromkeys([*unsupported, *earlier]))
        result.answer = answer.text_in(outputs) or ""
        result.false_claims = answer.false_claims_in([*outputs, *self._revised_outputs()])

    def marked_earlier(self) -> list[Cell]:
        """Return the answers that this turn's revisions have left with marks, as far as the author may know of them."""
        return [
            cell
            for cell in self._revised()
            if answer.false_claims_in(cell["outputs"])
            or _marked_numbers(cell)
            # That a typed word is marked would tell that the data has it.
            or (self._shows_values and answer.unchecked_claims_in(cell["outputs"]))
        ]

    def update_earlier(self) -> None:
        """Tell the earlier answers of this turn's parameters. In the user's kernel, the next recorded run does that."""
        notebook = self._notebook
        if not self._state.parameters or notebook.door.kernel_is_users:
            return
        for edit in answer_basis.parameter_edits(notebook.document):
            notebook.change_options(edit)

    def _revised(self) -> list[Cell]:
        cells = self._notebook.document["cells"]
        return [cell for cell in cells if role_of(cell) == "answer" and cell["id"] in self._state.revised]

    def _revised_outputs(self) -> list[Output]:
        return [output for cell in self._revised() for output in cell["outputs"]]

    def _basis(self, template: str, replacing: Cell | None) -> Basis:
        document = self._notebook.document
        cells = [cell for _, cell in code_cells(document)]
        if replacing is None:
            return Basis(document, cells, template, self._state.number)
        return Basis(document, cells[: cells.index(replacing)], template, ours(replacing).get("turn"))

    async def _rehearse(self, template: str, *, in_revision: bool) -> list[Output]:
        source = answer.source(template, rehearsal=True)
        if in_revision:
            return (await self._notebook.live.kernel.run(source, counted=False)).outputs
        return (await self._steps.rehearse(source, {})).run.outputs

    def _needs_rehearsal(self, action: Action, template: str, review: Review | None) -> bool:
        """What the expressions give may support a number, name a file, or show a claim to be false."""
        if not answer.expressions_of(template) or not self._approvals.needs_none(action):
            return False
        if review and "review" not in self._state.objections:
            return True
        has_claim = any(isinstance(part, Tag) and part.word == "claim" for part in answer.parts_of(template))
        return has_claim or bool(self._unsupported(template, []) or self._uncited(action.text))

    def _unsupported(self, template: str, outputs: list[Output]) -> list[str]:
        notebook, state = self._notebook.as_run(), self._state
        return grounding.unsupported_in_answer(template, outputs, notebook, state.parameters, state.described_numbers)

    async def _examine(self, basis: Basis) -> Examined:
        code = basis.examining_code()
        await self._notebook.define_helpers([code])
        run = await self._notebook.live.kernel.run(code, silent=True)
        found = answer_basis.examined(run.outputs)
        if found is None:
            self._notebook.notify("The answer's data could not be examined, so its typed words count as unchecked.")
        # No later run can match this.
        return found or Examined({"None": "not examined"}, [], [])

    def _objections(
        self, action: Action, basis: Basis, found: Examined, outputs: list[Output], unsupported: list[str]
    ) -> dict[Objection, tuple[str, str]]:
        """Return each objection's detail for the user, and as the author may see it."""
        numbers, claims = ", ".join(unsupported), " ".join(answer.false_claims_in(outputs))
        # Typed numbers have a rule of their own, and without data no word can go out of date.
        words = [word for word in found.typed if found.written_for and (word in found.names or not word[0].isdigit())]
        if not self._shows_values:
            # To object to a name would tell that the data has it.
            words = [word for word in words if word not in found.names]
        if self._searched_files():
            # The words are those of a passage, which no expression can follow.
            words = []
        uncited = self._uncited(action.text) and self._uncited(answer.text_in(outputs) or action.text)
        contradicted = [cell["id"] for cell in self._revised() if answer.false_claims_in(cell["outputs"])]
        details: dict[Objection, str] = {
            "unsupported": numbers,
            "false": claims,
            "typed-parameter": ", ".join(f"`{name}`" for name in basis.typed_parameters()),
            "unguarded": ", ".join(f'"{clip(word, 60)}"' for word in words[:_MAX_NAMED_WORDS]),
            "uncited": ", ".join(uncited),
            "false-earlier": "" if action.is_revision else ", ".join(contradicted),
        }
        shown = dict(details)
        if not self._shows_values:
            # A field may give a number that an earlier step typed in sight of the data.
            typed = (number if number in action.text else "the value of a field" for number in unsupported)
            shown |= {"unsupported": ", ".join(dict.fromkeys(typed)), "false": "(the data is private)"}
        return {name: (detail, shown[name]) for name, detail in details.items() if detail}

    async def _object(
        self, action: Action, objections: dict[Objection, tuple[str, str]], review: Review | None, outputs: list[Output]
    ) -> Observation | None:
        """Send the answer back with the first objection that this turn has not made yet."""
        for objection, (detail, shown) in objections.items():
            if self._is_first(objection):
                if objection == "unsupported" and "unguarded" in objections:
                    # The author is told of both at once.
                    self._is_first("unguarded")
                return replace(self._send_back(action, objection, detail), text=shown)
        if review and self._is_first("review"):
            remark = await review((self._shows_values and answer.text_in(outputs)) or action.text)
            self._trace.add("check", "objected" if remark else "agreed", check="review")
            if remark:
                return self._send_back(action, "review", remark)
        return None

    def _uncited(self, text: str) -> list[str]:
        """Return the files that this turn's searches found, if `text` names none of them."""
        if not self._shows_values:
            return []
        files = self._searched_files()
        if any(PurePath(name).name in text.replace("\\", "") for name in files):
            return []
        return files[:_MAX_NAMED_FILES]

    def _searched_files(self) -> list[str]:
        steps = self._notebook.door.own_cells("step")
        return _files_found(toolcalls.made_by(steps, self._notebook.live.dispatcher.entries))

    def _is_first(self, objection: Objection) -> bool:
        if objection in self._state.objections:
            return False
        self._state.objections.append(objection)
        return True

    def _send_back(self, action: Action, objection: Objection, detail: str) -> Observation:
        why = _REASONS[objection].format(detail)
        self._state.sent_back = [action.kind, action.text, action.replaces or ""]
        self._state.result.attempts += 1
        # Reset repeat detection, so that the same answer can be sent again.
        self._state.tried = {}
        self._trace.add("refusal", objection, reason=why)
        self._steps.add_attempt(action.as_markdown, f"Sent back. {why}")
        self._notebook.notify(f"The answer is sent back. {why}", is_told_to_author=True)
        return Observation(objection, detail)


def _marked_numbers(cell: Cell) -> list[str]:
    return list(map(str, (answer.options_in(cell["source"]) or {}).get("unsupported", ())))


def _template_of(action: Action) -> str:
    return answer.cleaned(answer.as_template(action.text) if action.kind == "prose" else action.text)


def _files_found(calls: Iterable[CallRecord]) -> list[str]:
    files: list[str] = []
    for call in calls:
        if call.tool == "search" and not call.failed:
            with contextlib.suppress(ValueError, TypeError, LookupError):
                files += [str(passage["file"]) for passage in json.loads(call.content() or "")]
    return list(dict.fromkeys(files))
