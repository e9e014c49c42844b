"""The embedded model's turn: calculations are tried until two agree, or else the user is told what was tried."""

import ast
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass

from modelnb.agent.caller import Caller
from modelnb.agent.conversation import Conversation
from modelnb.agent.replies import ParsedReply
from modelnb.agent.writer import Writer
from modelnb.model import Message, Options
from modelnb.notebook import analysis, parameters
from modelnb.notebook.cells import role_of
from modelnb.turn.actions import Action, unused_name
from modelnb.turn.observation import Observation, Opening
from modelnb.turn.turn import Turn

from . import checks, notebook_code, query
from .tables import Tables, profile, tables_in
from .wording import described

WINDOW, OUTPUT_LIMIT, MAX_ATTEMPTS = 4000, 1200, 8
# Each try's language, and its seed. With 0 the model takes its most likely words.
TRIES = (("SQL", 0), ("pandas", 0), ("pandas", 1), ("SQL", 1), ("pandas", 2))
# Statistics that the query can't express, so that only other pandas code can confirm them.
_BEYOND_SQL = re.compile(r"stats\.|\.(skew|kurt|kurtosis|quantile|var)\(")
_ALONE = "No other way gave the same result."
_ADVICE = "Can you ask again, naming the columns and what to compute? A larger model may also manage it."


@dataclass
class Calculation:
    """One try. Its `source` is empty if the reply was no code, and `problem` says why it can't be the answer."""

    language: str
    source: str
    result: checks.Result | None = None
    problem: str | None = None

    @property
    def is_ranking(self) -> bool:
        return self.language == "SQL" and self.source.endswith('keep="all")')

    @property
    def can_be_answer(self) -> bool:
        return self.problem is None and (self.language == "SQL" or _BEYOND_SQL.search(self.source) is not None)

    def is_confirmed_by(self, other: "Calculation") -> bool:
        if not (self.can_be_answer and self.result and other.result) or other is self or other.language == "SQL":
            return False
        return other.result.confirms(self.result, is_ranking=self.is_ranking)


class SmallWriter(Writer):
    is_small = True

    def __init__(self, turn: Turn, conversation: Conversation, caller: Caller) -> None:
        super().__init__(turn, conversation, caller)
        self.remembers = False
        self._question = turn.request.question
        self._tables: Tables = {}
        self._observation, self._actions = Observation("no-action"), self._work()
        # The kernel's variables before the first try, and the one that the result is given.
        self._names: set[str] = set()
        self._result = "result"

    def open(self, opening: Opening, memory: str) -> None:
        view = self.turn.view
        self._tables = tables_in(view.visible(opening.variables))
        questions = [cell for cell in opening.earlier_cells if role_of(cell) == "question"]
        parts = {"files": [], "notes": [], "earlier": self.conversation.briefing.describe_cells(questions[-2:])}
        # The paths tell several tables apart.
        parts["parameters"] = view.parameters() if len(self._tables) > 1 else ""
        parts["variables"] = profile(self._tables, self._question)
        self.conversation.open(opening, memory, "system-small", **parts)

    def observe(self, observation: Observation) -> None:
        super().observe(observation)
        self._observation = observation

    async def next_reply(self) -> ParsedReply:
        return await anext(self._actions, ParsedReply(Action("stop", "The embedded model has no other answer.")))

    async def _work(self) -> AsyncIterator[ParsedReply]:
        """Yield each action of the turn. When it goes on, `_observation` says what came of that action."""
        if not self._tables:
            yield ParsedReply(Action("ask", "I can only compute from a pandas table. Which data file should I use?"))
            return
        self._names, messages = await self.turn.notebook.names(), list(self.conversation.messages)
        self._result = unused_name("result", self._names)
        tried: list[Calculation] = []
        agreed, given_up = None, set()
        for language, seed in TRIES:
            has_nothing_to_confirm = seed and language == "pandas" and not any(each.can_be_answer for each in tried)
            if language in given_up or has_nothing_to_confirm:
                continue
            new = await self._write(messages, language, seed)
            if new is None:
                given_up.add(language)
            if new is None or not new.source or (language, new.source) in [(t.language, t.source) for t in tried]:
                continue
            source = new.source + checks.PRINT_RESULT.format(self._result, language)
            trial = ParsedReply(Action("python", notebook_code.with_imports(source, self._names)))
            if self.turn.can_rehearse(trial.action):
                outcome = await self.turn.rehearse(trial)
            else:
                yield trial
                outcome = None if self._observation.edited else self._observation.outcome
            # A result that was only typed in is a guess.
            if not analysis.analyse(new.source).read.isdisjoint(self._tables):
                new.result = checks.result_of(outcome, self._tables)
            new.problem = self._problem(new)
            tried.append(new)
            if agreed := next((each for each in tried if any(map(each.is_confirmed_by, tried))), None):
                break
        if agreed is None:
            yield self._not_sure(tried)
            return
        yield self._step(agreed)
        outcome = self._observation.outcome
        if outcome and self._result in outcome.variables and not self._observation.edited:
            result = notebook_code.stated(self._result, outcome.variables[self._result], is_ranking=agreed.is_ranking)
            if ".plot.hist" in outcome.cell["source"]:
                result = "The histogram is above."
            words = described(outcome.cell["source"], self._result, self.turn.notebook.parameters)
            for table, name in ((table, each.name) for table, columns in self._tables.items() for each in columns):
                if re.search(r"\b\d", name):
                    # Typed out, a number in a column's name would count as unsupported.
                    words = words.replace(f"`{name}`", f"`{{{{ {table}[{name!r}].name }}}}`")
            yield ParsedReply(Action("answer", result, computed=f"{words}."))
        if self._observation.kind != "unproved":
            agreed.problem = "Its step or its answer was changed, or not accepted."
            yield self._not_sure([agreed])

    async def _write(self, messages: list[Message], language: str, seed: int) -> Calculation | None:
        """Ask for a calculation, without showing the others. Return None if the model sees no way."""
        grammar = query.grammar(self._tables, self._question) if language == "SQL" else ""
        # The chart is drawn from the result that was checked.
        stop = ("\n", ".plot(", ".plot.", ".hist(")
        options = Options(f"{language}:", variant=seed, grammar=grammar, stop=stop, max_tokens=140, purpose="candidate")
        reply = await self.caller.reply(messages, options)
        text = reply.text.removeprefix(options.prefill).strip(" `")
        if text == "NONE":
            return None
        try:
            source = f"{self._result} = {text}"
            if language == "SQL":
                source = query.Translation(text, self._tables, self._result, self._names).source
            elif self._result in analysis.names_in(ast.parse(text, mode="eval")):
                source = ""
        except (ValueError, SyntaxError):
            source = ""
        return Calculation(language, source if reply.finish_reason == "stop" else "")

    def _problem(self, calculation: Calculation) -> str | None:
        source, result = calculation.source, calculation.result
        if result is None:
            return "It gave no result from the table."
        if len(result.values) > checks.MAX_ITEMS and not notebook_code.chart(self._question, self._result, source):
            return "It gave a long list."
        if set(result.values) <= {"None", "0"}:
            return "It gave nothing, or zero, as a filter does that matches no row."
        return checks.mismatch(source, self._question, self._tables)

    def _step(self, calculation: Calculation) -> ParsedReply:
        source, values = notebook_code.with_parameters(calculation.source, self._names, self.turn.notebook.parameters)
        last = notebook_code.chart(self._question, self._result, source) or self._result
        source = notebook_code.with_imports(f"{source}\n{last}", self._names)
        return ParsedReply(Action("python", source), parameters=parameters.lines(values))

    def _not_sure(self, tried: list[Calculation]) -> ParsedReply:
        shown = [each for each in tried if each.result or each.language == "SQL"]
        lines = [f"- Tried: {described(each.source, self._result)}. {each.problem or _ALONE}" for each in shown]
        found = "\n".join(lines) or "I found no calculation for it in the table's columns."
        return ParsedReply(Action("ask", f"I am not sure of the answer. {_ADVICE}\n\n{found}"))
