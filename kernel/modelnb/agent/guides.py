"""How the loop draws a reply from its model. A capable model needs no help, so most of these do nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from modelnb.model import Options, Reply
from modelnb.notebook import answer
from modelnb.notebook.answer import Part

from . import grounding, native
from .calls import Caller
from .conversation import Conversation
from .replies import ParsedReply
from .results import Result
from .workbench import Outcome, Workbench


class Guide:
    wanted: Sequence[str] = ()
    recipes: Sequence[str] = ()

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
        return await self._caller.reply(self._conversation.messages, for_variant(options, variant))

    async def polish(self, reply: ParsedReply) -> ParsedReply:
        return reply

    def answer_at_hand(self) -> ParsedReply | None:
        """An answer that needs no model call."""
        return None

    def bind(self, parts: list[Part]) -> list[Part]:
        return parts

    def unsupported(self, parts: list[Part], fields: Sequence[str]) -> list[str]:
        return grounding.unsupported(answer.wording(parts), [*grounding.evidence_in(self._bench.notebook), *fields])

    def objection(self, source: str, results: Mapping[str, Result]) -> str | None:
        """Why a step that ran should count as failed."""
        return None

    def succeeded(self, outcome: Outcome) -> None:
        """Called after the model has been told of it."""

    def failed(self, why: str, *, anew: bool = True) -> None:
        """Called after the model has been told of it. `anew`: the last reply has had no effect."""

    def start_over(self) -> None:
        """The turn's steps are taken out."""


def for_variant(options: Options, variant: int) -> Options:
    return replace(options, purpose="candidate") if variant else options
