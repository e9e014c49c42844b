"""How the loop draws a reply from its model. A capable model needs no help; the embedded one gets a good deal."""

import ast
import contextlib
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from modelnb.model import Options, Reply
from modelnb.notebook import answer, parameters, syntax
from modelnb.notebook.answer import Field, Part
from modelnb.notebook.cells import fenced, ours, role_of

from . import grounding, mending, native, slots
from .calls import Caller
from .conversation import Conversation
from .replies import Action, ParsedReply
from .results import Result
from .workbench import Outcome, Workbench

MAX_SMALL_RETRIES = 3


class Guide:
    wanted: Sequence[str] = ()

    def __init__(self, question: str, bench: Workbench, conversation: Conversation, caller: Caller) -> None:
        self._question = question
        self._bench = bench
        self._conversation = conversation
        self._caller = caller
        self._modes = bench.live.setup.settings.mode

    def begin(self, variables: Any) -> None:
        """`variables` is the guest's description of them."""

    async def propose(self, variant: int = 0) -> Reply:
        options = Options(tools=native.TOOLS if "tools" in self._modes else (), variant=variant)
        return await self._caller.reply(self._conversation.messages, _for_variant(options, variant))

    async def polish(self, reply: ParsedReply) -> ParsedReply:
        return reply

    def answer_at_hand(self) -> ParsedReply | None:
        """An answer that needs no model call."""
        return None

    def bind(self, parts: list[Part]) -> list[Part]:
        return parts

    def succeeded(self, outcome: Outcome) -> None:
        """Called after the model has been told of it."""

    def failed(self, why: str, *, anew: bool = True) -> None:
        """Called after the model has been told of it. `anew`: the last reply has had no effect."""


class SmallGuide(Guide):
    """Opens each reply, mends common slips, lifts parameters, and turns typed results into fields."""

    def begin(self, variables: Any) -> None:
        self._slots = slots.slots_in(self._question)
        self.wanted = [slot.variable for slot in self._slots]
        self._columns = _column_names(variables)
        self._results: dict[str, Result] = {}
        self._prefill = "Plan:"
        self._failures = 0
        self._ready = False

    async def propose(self, variant: int = 0) -> Reply:
        if "tools" in self._modes:
            return await super().propose(variant)
        # At its most likely words it would fail in the same way again.
        options = Options(
            self._prefill, variant=variant + 16 * max(0, self._failures - 1), stop=("\n```\n",), max_tokens=500
        )
        reply = await self._caller.reply(self._conversation.messages, _for_variant(options, variant))
        open_fence = reply.finish_reason == "stop" and reply.text.count("```") % 2
        return replace(reply, text=reply.text.rstrip() + "\n```") if open_fence else reply

    async def polish(self, reply: ParsedReply) -> ParsedReply:
        if reply.action is None or reply.action.kind != "python":
            return reply
        bench, code = self._bench, await self._completed(reply)
        names = await bench.names()
        code = mending.without_parameters(
            mending.mended(code, names, self._columns, bench.live.setup.project.folder), bench.parameters
        )
        code, values = mending.lifted(code, self._question, {*names, *self.wanted}, bench.parameters)
        lines = "\n".join(filter(None, [reply.parameters, parameters.lines(values)]))
        return replace(reply, parameters=lines, action=Action("python", code or "pass"))

    def answer_at_hand(self) -> ParsedReply | None:
        if not self._ready:
            return None
        self._ready = False
        lines = ("".join(map(answer.spelt, slot.filled(self._results[slot.variable]))) for slot in self._slots)
        action = Action("answer", "\n\n".join(lines))
        return ParsedReply("", "", action, fenced(action.text, "answer"))

    def bind(self, parts: list[Part]) -> list[Part]:
        """What it has copied from a variable stays true only as a field."""
        texts = {name: each.text for name, each in self._results.items() if each.kind == "str" and len(each.text) > 1}
        texts = {name: str(value) for name, value in self._bench.parameters.items() if len(str(value)) > 1} | texts
        numbers = {name: each for name, each in self._results.items() if each.kind in ("int", "float")}
        names = {text: name for name, text in reversed(texts.items())}
        pattern = "|".join([*map(re.escape, sorted(names, key=len, reverse=True)), r"-?\d[\d,]*(?:\.\d+)?"])

        def field(text: str) -> Part:
            if text in names:
                return Field(names[text])
            style = "," * ("," in text) + f".{len(text.partition('.')[2])}f"
            same = [name for name, each in numbers.items() if format(float(each.text), style) == text]
            return Field(same[0], style) if len(same) == 1 and grounding.unsupported(text, [self._question]) else text

        bound: list[Part] = []
        for part in parts:
            pieces = re.split(rf"(?<![\w.])({pattern})(?<!,)(?!\w)", part) if isinstance(part, str) else []
            with contextlib.suppress(ValueError):
                bound += (
                    [field(each) if place % 2 else each for place, each in enumerate(pieces) if each]
                    if pieces
                    else [part]
                )
                continue
            bound.append(part)
        return bound

    def succeeded(self, outcome: Outcome) -> None:
        self._results |= outcome.results
        self._prefill = "```answer\n"
        if not self._slots:
            return
        wrong = [name for name in self.wanted if not _fits(self._results.get(name))]
        self._ready = not wrong or (self._failures >= MAX_SMALL_RETRIES and self._results.keys() >= set(self.wanted))
        if not self._ready:
            self._failures += 1
            self._prefill = "```python\n"
            self._conversation.add(f"Set {', '.join(wrong)} to a single value that is not NaN.")

    def failed(self, why: str, *, anew: bool = True) -> None:
        self._failures += 1
        if anew:
            self._conversation.retry(why and f"Avoid this mistake: {' '.join(why.split())[-300:]}")
        else:
            self._prefill = "Plan:"
        steps = (each for each in self._bench.notebook["cells"] if role_of(each) == "step")
        if not any(ours(each)["turn"] == self._bench.turn for each in steps):
            self._results, self._prefill = {}, "Plan:"

    async def _completed(self, reply: ParsedReply) -> str:
        """Have it write one more line for each wanted variable that its code doesn't set."""
        assert reply.action is not None
        code = reply.action.text
        for name in self.wanted:
            if name not in syntax.assigned(code) and not _fits(self._results.get(name)) and syntax.tree(code):
                opening = f"{reply.prose}\n\n```python\n{code}\n{name} =".lstrip()
                options = Options(opening, stop=("\n",), max_tokens=80, purpose="completion")
                line = (await self._caller.reply(self._conversation.messages, options)).text.removeprefix(opening)
                code += f"\n{name} ={line}" if syntax.tree(f"{name} ={line}") else ""
        return code


def _for_variant(options: Options, variant: int) -> Options:
    return replace(options, purpose="candidate") if variant else options


def _fits(result: Result | None) -> bool:
    return result is not None and (result.kind in ("list", "dict") or (result.single and not result.void))


def _column_names(variables: Any) -> list[str]:
    names = []
    with contextlib.suppress(TypeError, KeyError):
        for table in (each["table"] for each in variables if "table" in each):
            for text in (*(column["name"] for column in table["columns"]), *table["more"]):
                with contextlib.suppress(ValueError, SyntaxError):
                    names.append(ast.literal_eval(text[:200]))
    return list(dict.fromkeys(name for name in names if isinstance(name, str)))
