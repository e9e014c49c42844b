"""The mode `vision`: the model is shown each step's last figures."""

from modelnb.model import Message
from modelnb.turn.observation import Observation

from .mode import Mode


class Vision(Mode):
    def observe(self, observation: Observation) -> None:
        if observation.outcome is None or self.writer.is_small:
            return
        if images := self.turn.view.images(observation.outcome.run.outputs):
            self.conversation.messages.append(Message("user", "The step's figures:", images))
