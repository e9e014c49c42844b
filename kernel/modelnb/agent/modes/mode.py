"""The three points at which a mode can act in the agent's loop."""

from modelnb.agent.replies import ParsedReply
from modelnb.agent.writer import Writer
from modelnb.turn.actions import Proposal
from modelnb.turn.observation import Observation


class Mode:
    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        self.turn = writer.turn
        self.conversation = writer.conversation

    async def before_reply(self) -> Proposal | None:
        """Act before the model is asked for an action. A proposal that is returned takes that action's place."""
        return None

    async def after_reply(self, reply: ParsedReply) -> ParsedReply:
        """Return the reply that is to be submitted."""
        return reply

    def observe(self, observation: Observation) -> None:
        """Act after the model has been told what came of its action."""
