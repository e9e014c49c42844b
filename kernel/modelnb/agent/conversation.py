"""The messages of one turn. They are only added to, so that a server's prefix cache keeps hitting.

When they outgrow the model's window, the older half is summarised in one go, and the prefix is stable again.
"""

from dataclasses import replace

from modelnb.model import Message
from modelnb.notebook import analysis
from modelnb.text import clip_middle
from modelnb.turn.model_view import as_data
from modelnb.turn.observation import Observation, Opening, Outcome
from modelnb.turn.turn import Turn

from .briefing import Briefing, latest
from .caller import tokens_in
from .prompting import render
from .replies import ParsedReply


class Conversation:
    """`window` is the number of tokens that the model can read."""

    def __init__(self, turn: Turn, window: int) -> None:
        self.window = window
        self.messages: list[Message] = []
        self.briefing = Briefing(turn, window)
        self._view = turn.view
        # The number of messages at the start that are never summarised.
        self._fixed = 0
        # What the next message to the model starts with.
        self._preface: list[str] = []
        # A line for each step, by the place of its result in `messages`; those that are summarised have place 0.
        self._summaries: list[tuple[int, str]] = []

    def open(self, opening: Opening, memory: str, system: str = "system", **parts: object) -> None:
        """Write the system prompt and the question. `parts` replace or add values of the question's template."""
        self.briefing.shows_ids = system == "system"
        self.messages = [Message("system", self.briefing.instructions(system, opening.tools))]
        self._add_text(self.briefing.question(opening, memory, **parts))
        self._fixed = len(self.messages)

    def add_reply(self, reply: ParsedReply) -> None:
        text = clip_middle(reply.said, self.window)
        if reply.call is None:
            self.messages.append(Message("assistant", text or "(nothing)"))
        else:
            self.messages.append(Message("assistant", text, calls=(reply.call,)))
        if reply.has_more:
            self._preface.append(self.briefing.phrase("more-actions"))

    def add_observation(self, observation: Observation) -> None:
        if observation.revision:
            self._summaries.append((len(self.messages), observation.revision.partition("\n")[0]))
        if observation.outcome is not None:
            self._summaries.append((len(self.messages), _summary_of(observation.outcome, observation.text)))
        self._add_text(self.briefing.result(observation))

    def tell(self, kind: str, detail: str = "") -> None:
        """Answer the model's last reply with one of the phrases in prompts/phrases.md."""
        self._add_text(self.briefing.phrase(kind, detail))

    def extend_last(self, kind: str, detail: str = "") -> None:
        """Add a phrase to the last message, which the model has not yet answered."""
        last = self.messages.pop()
        phrase = self._view.mask(self.briefing.phrase(kind, detail))
        self.messages.append(replace(last, content=f"{last.content}\n{phrase}"))

    def fit(self) -> bool:
        """Summarise the older steps if the messages fill three quarters of the window. Return whether it did."""
        if tokens_in(self.messages) <= self.window * 3 // 4:
            return False
        starts = [
            place for place, each in enumerate(self.messages) if each.role == "assistant" and place >= self._fixed
        ]
        room = (self.window * 3 // 4 - tokens_in(self.messages[: self._fixed])) // 3
        cut = next((place for place in starts if tokens_in(self.messages[place:]) <= room), starts[-1] if starts else 0)
        if cut <= self._fixed + 2:
            return False
        old = [text for place, text in self._summaries if place < cut]
        summary = render("summary", steps=as_data(latest(old, max(600, 2 * room), "\n")))
        head = [Message("assistant", "(My earlier steps are left out.)"), Message("user", self._view.mask(summary))]
        self.messages[self._fixed : cut] = head
        shift = cut - self._fixed - len(head)
        self._summaries = [(place - shift if place >= cut else 0, text) for place, text in self._summaries]
        return True

    def _add_text(self, text: str) -> None:
        calls = self.messages[-1].calls
        text, self._preface = self._view.mask("\n".join([*self._preface, text])), []
        self.messages.append(Message("tool", text, call_id=calls[0].id) if calls else Message("user", text))


def _summary_of(outcome: Outcome, output: str) -> str:
    source = outcome.cell["source"]
    code, result = (" ".join(text.split()) for text in (source, output))
    if not outcome.succeeded:
        return f"Failed: {code[:100]} → {result[-100:]}"
    names = ", ".join(analysis.analyse(source).defined[:12]) or "nothing"
    return f"Set {names} in cell {outcome.cell['id']}: {code[:120]} → {result[:120]}"
