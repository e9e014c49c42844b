"""The help that the embedded model gets with each reply."""

import ast
import contextlib
import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from modelnb.model import Options, Reply
from modelnb.notebook import analysis, answer, parameters
from modelnb.notebook.answer import Field, Part
from modelnb.notebook.cells import fenced

from . import grounding, mending, slots
from .guides import Guide, for_variant
from .prompting import recipes
from .replies import Action, ParsedReply
from .results import Result
from .workbench import Outcome


class SmallGuide(Guide):
    """Opens each reply, mends common slips, lifts parameters, and turns typed results into fields."""

    def begin(self, variables: Any) -> None:
        self._slots = slots.slots_in(self._question)
        self.wanted = [slot.variable for slot in self._slots]
        self._columns = _columns_in(variables)
        shown = self._conversation.sight.shows_values
        self.recipes = recipes(self._question, [each if shown else replace(each, values=()) for each in self._columns])
        self._results: dict[str, Result] = {}
        # Told to plan once more, it goes on to make up the results too.
        self._prefill = self._opening = "```python\n" if "plan" in self._modes else "Plan:"
        self._failures = 0
        self._ready = False
        self._names: set[str] = set()

    async def propose(self, variant: int = 0) -> Reply:
        if "tools" in self._modes:
            return await super().propose(variant)
        # At its most likely words it would fail in the same way again.
        options = Options(self._prefill, variant=variant + 16 * self._failures, stop=("\n```\n",), max_tokens=400)
        reply = await self._caller.reply(self._conversation.messages, for_variant(options, variant))
        open_fence = reply.finish_reason == "stop" and reply.text.count("```") % 2
        return replace(reply, text=reply.text.rstrip() + "\n```") if open_fence else reply

    async def polish(self, reply: ParsedReply) -> ParsedReply:
        if reply.action is None or reply.action.kind != "python":
            return reply
        bench, code = self._bench, await self._completed(reply)
        names = self._names = await bench.names()
        others = set(bench.file_names()) - set(map(str, bench.parameters.values()))
        code = mending.without_parameters(mending.mended(code, names, self._columns, others), bench.parameters)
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
        runs = itertools.groupby(bound, key=lambda part: isinstance(part, str))
        return [each for is_text, run in runs for each in (["".join(map(str, run))] if is_text else run)]

    def unsupported(self, parts: list[Part], fields: Sequence[str]) -> list[str]:
        guessed = grounding.guessed(parts, self._bench.notebook)
        return list(dict.fromkeys([*super().unsupported(parts, fields), *guessed]))

    def objection(self, source: str, results: Mapping[str, Result]) -> str | None:
        used = set(re.findall(r"\w+", source)) - set(self._bench.parameters)
        if self._slots and self._columns and self._names and self._names.isdisjoint(used):
            return "the code must compute its result from the table"
        found = {**self._results, **results}
        return next(filter(None, (slot.misfit(found.get(slot.variable)) for slot in self._slots)), None)

    def succeeded(self, outcome: Outcome) -> None:
        self._results |= outcome.results
        self._prefill, self._ready = "```answer\n", bool(self._slots)

    def failed(self, why: str, *, anew: bool = True) -> None:
        self._failures += 1
        if anew:
            self._conversation.retry(why and f"Avoid this mistake: {' '.join(why.split())[-300:]}")
        else:
            self._prefill = self._opening

    def start_over(self) -> None:
        self._failures += 1
        self._results, self._prefill = {}, self._opening

    async def _completed(self, reply: ParsedReply) -> str:
        """Have it write one more line for each wanted variable that its code doesn't set."""
        assert reply.action is not None
        code = mending.without_constants(reply.action.text, self.wanted)
        for slot in self._slots:
            if slot.variable not in (*analysis.analyse(code).variables, *self._results) and analysis.analyse(code).tree:
                start = f"{slot.variable} =" + "".join(f" {parameters.literal(word)} if" for word in slot.choices[:1])
                opening = f"{reply.prose}\n\n```python\n{code}".strip() + f"\n{start}"
                options = Options(opening, stop=("\n",), max_tokens=80, purpose="completion")
                line = start + (await self._caller.reply(self._conversation.messages, options)).text[len(opening) :]
                code = (
                    mending.without_constants(f"{code}\n{line}", self.wanted) if analysis.analyse(line).tree else code
                )
        return code


def _columns_in(variables: Any) -> list[mending.Column]:
    found = []
    with contextlib.suppress(TypeError, KeyError):
        for table in (each["table"] for each in variables if "table" in each):
            for column in (*table["columns"], *({"name": name, "type": ""} for name in table["more"])):
                with contextlib.suppress(ValueError, SyntaxError):
                    if isinstance(name := ast.literal_eval(column["name"][:200]), str):
                        numeric = re.match(r"(?i)u?int|float", column["type"]) is not None
                        values = tuple(str(each).strip("'") for each in column.get("values", ()))
                        found.append(
                            mending.Column(name, numeric, bool(column.get("asked")), "amounts" in column, values)
                        )
    return list(dict.fromkeys(found))
