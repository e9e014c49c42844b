"""Asking the embedded model: its replies are started for it, their slips fixed, and their typed results bound."""

import ast
import contextlib
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from modelnb.agent.caller import Caller
from modelnb.agent.conversation import Conversation
from modelnb.agent.replies import ParsedReply
from modelnb.agent.writer import Writer
from modelnb.model import Options, Reply
from modelnb.notebook import analysis, answer, parameters
from modelnb.notebook.cells import fenced
from modelnb.text import clip_middle
from modelnb.turn.actions import Action
from modelnb.turn.observation import Observation, Opening, Variable
from modelnb.turn.rendering import few_values
from modelnb.turn.turn import Turn

from . import code_fixes
from .answer_format import slots_in
from .binding import with_fields
from .code_fixes import Column
from .recipes import examples, recipes_for

WINDOW = 4000
OUTPUT_LIMIT = 1200
# A small model that has failed so often rarely recovers, and each try is slow.
MAX_ATTEMPTS = 4
_DETAILED_COLUMNS, _MAX_NOTES = 4, 3


class SmallWriter(Writer):
    is_small = True

    def __init__(self, turn: Turn, conversation: Conversation, caller: Caller) -> None:
        super().__init__(turn, conversation, caller)
        self._question = turn.request.question
        self._slots = slots_in(self._question)
        self.wanted = [slot.variable for slot in self._slots]
        self._columns: list[Column] = []
        # The names in the kernel before the last step, and the variables that this turn's steps have set.
        self._names: set[str] = set()
        self._results: dict[str, Variable] = {}
        # How a reply with a step starts. Told to plan once more, the model goes on to make up the results too.
        self._step_start = "```python\n" if "plan" in self.modes else "Plan:"
        self._prefill = self._step_start
        self._failures = 0
        self._slots_are_filled = False

    def open(self, opening: Opening, memory: str) -> None:
        view, variables = self.turn.view, opening.variables
        self._columns = _columns_in(variables)
        columns = [each if view.shows_values else replace(each, values=()) for each in self._columns]
        parts: dict[str, Any] = {"wanted": self.wanted, "recipes": recipes_for(self._question, columns)}
        parts["notes"] = [clip_middle(note, view.limit // 8) for note in opening.data_notes[:_MAX_NOTES]]
        if "DataFrame" in view.variables(variables, 0):
            # Shown a path, the model loads the file again instead of using the table.
            variables = [each for each in variables if not str(each.get("name")).endswith("_path")]
            parts |= {"files": [], "parameters": ""}
        parts["variables"] = view.variables(variables, _DETAILED_COLUMNS)
        self.conversation.open(opening, memory, "system-small", examples(), **parts)

    def observe(self, observation: Observation) -> None:
        outcome = observation.outcome
        if outcome and outcome.succeeded:
            self._results |= outcome.variables
            self._prefill, self._slots_are_filled = "```answer\n", bool(self._slots)
            if self.turn.view.shows_values:
                text = "\n".join([observation.text, self.turn.view.new_variables(outcome.variables)])
                observation = replace(observation, text=text.strip("\n"))
        super().observe(observation)
        if (outcome and not outcome.succeeded) or observation.kind in ("refused", "repeated"):
            self._try_again(observation.text)
        elif observation.kind in ("unsupported", "uncited", "review", "unproved"):
            self._failures += 1
            self._prefill = self._step_start
            if observation.kind == "unproved":
                self._results = {}

    def send_back(self, reply: ParsedReply) -> None:
        self._try_again("a reply that is too long or empty")

    async def next_reply(self) -> ParsedReply:
        if not self._slots_are_filled:
            return await super().next_reply()
        # The question shows the answer's format, so no call is needed.
        self._slots_are_filled = False
        lines = ("".join(map(answer.spelt, slot.filled(self._results[slot.variable]))) for slot in self._slots)
        action = Action("answer", "\n\n".join(lines))
        return ParsedReply(self._bound(action), said=fenced(action.text, "answer"))

    async def draw(self, variant: int = 0) -> ParsedReply:
        reply = await super().draw(variant)
        if reply.fault or reply.action is None:
            return reply
        if reply.action.kind in ("answer", "prose"):
            return replace(reply, action=self._bound(reply.action))
        if reply.action.kind == "python":
            reply = await self._with_fixed_code(reply, reply.action.text)
        return replace(reply, check=self._check_step)

    async def request(self, variant: int) -> Reply:
        if "tools" in self.modes:
            return await super().request(variant)
        options = Options(
            self._prefill,
            # At its most likely words it would fail in the same way again.
            variant=variant + 16 * self._failures,
            stop=("\n```\n",),
            max_tokens=400,
            purpose="candidate" if variant else "step",
        )
        reply = await self.caller.reply(self.conversation.messages, options)
        if reply.finish_reason == "stop" and reply.text.count("```") % 2:
            return replace(reply, text=reply.text.rstrip() + "\n```")
        return reply

    def _try_again(self, mistake: str) -> None:
        """Take out the last reply, which the model would only repeat, and add the mistake to what it was asked."""
        self._failures += 1
        self.conversation.drop_last_reply()
        if mistake:
            self.conversation.extend_last("mistake", " ".join(mistake.split())[-300:])

    def _bound(self, action: Action) -> Action:
        return with_fields(action, self._question, self._results, self.turn.notebook.parameters)

    def _check_step(self, source: str, variables: Mapping[str, Variable]) -> str | None:
        used = set(re.findall(r"\w+", source)) - set(self.turn.notebook.parameters)
        if self._slots and self._columns and self._names and self._names.isdisjoint(used):
            return "the code must compute its result from the table"
        found = {**self._results, **variables}
        return next(filter(None, (slot.misfit(found.get(slot.variable)) for slot in self._slots)), None)

    async def _with_fixed_code(self, reply: ParsedReply, code: str) -> ParsedReply:
        notebook, code = self.turn.notebook, await self._completed(reply.prose, code)
        await self.turn.resume()
        self._names, known = await notebook.names(), notebook.parameters
        other_files = set(notebook.file_names()) - set(map(str, known.values()))
        code = code_fixes.without_parameters(code_fixes.fixed(code, self._names, self._columns, other_files), known)
        code, values = code_fixes.with_parameters_lifted(code, self._question, {*self._names, *self.wanted}, known)
        lines = "\n".join(filter(None, [reply.parameters, parameters.lines(values)]))
        return replace(reply, parameters=lines, action=Action("python", code or "pass"))

    async def _completed(self, prose: str, code: str) -> str:
        """Have the model write one more line for each wanted variable that its code doesn't set."""
        code = code_fixes.without_constants(code, self.wanted)
        for slot in self._slots:
            analysed = analysis.analyse(code)
            if analysed.error or slot.variable in (*analysed.variables, *self._results):
                continue
            start = (
                f"{slot.variable} = {parameters.literal(slot.choices[0])} if" if slot.choices else f"{slot.variable} ="
            )
            prefill = f"{prose}\n\n```python\n{code}".strip() + f"\n{start}"
            options = Options(prefill, stop=("\n",), max_tokens=80, purpose="completion")
            line = start + (await self.caller.reply(self.conversation.messages, options)).text[len(prefill) :]
            if analysis.analyse(line).error is None:
                code = code_fixes.without_constants(f"{code}\n{line}", self.wanted)
        return code


def _columns_in(variables: Any) -> list[Column]:
    """Return the columns in the guest's untrusted description of the variables."""
    found = []
    with contextlib.suppress(TypeError, KeyError):
        for table in (each["table"] for each in variables if "table" in each):
            for column in (*table["columns"], *({"name": name, "type": ""} for name in table["more"])):
                with contextlib.suppress(ValueError, SyntaxError):
                    if isinstance(name := ast.literal_eval(column["name"][:200]), str):
                        numeric = re.match(r"(?i)u?int|float", column["type"]) is not None
                        values = tuple(str(each).strip("'") for each in few_values(column.get("values", ())))
                        found.append(Column(name, numeric, bool(column.get("asked")), "amounts" in column, values))
    return list(dict.fromkeys(found))
