"""The mode `review`: a call in a fresh context checks the answer against the cells, and may object once."""

import re
from dataclasses import replace

from modelnb.agent.caller import Limit
from modelnb.agent.prompting import render
from modelnb.agent.replies import ParsedReply, one_line, without_thoughts
from modelnb.errors import UnavailableError
from modelnb.model import Message, Options
from modelnb.turn.model_view import as_data

from .mode import Mode


class Review(Mode):
    async def after_reply(self, reply: ParsedReply) -> ParsedReply:
        return replace(reply, review=self._objection)

    async def _objection(self, answer: str) -> str | None:
        """Return the reviewer's objection, or None unless it clearly has one."""
        cells = self.conversation.briefing.describe_cells(self.turn.notebook.as_run()["cells"])
        question = self.turn.view.mask(self.turn.request.question)
        prompt = render("review", question=question, cells=cells, answer=as_data(answer))
        options = Options("Verdict:", stop=("\n\n\n",), max_tokens=60, purpose="review")
        try:
            reply = await self.writer.caller.reply([Message("user", prompt)], options)
        except (Limit, UnavailableError) as reason:
            self.turn.notebook.notify(f"{reason} The answer stands without a review.")
            return None
        text = without_thoughts(reply.text)
        if found := re.search(r"(?is)verdict\W*(?:wrong|incorrect)\W*(.*)", text):
            return one_line(found[1]) or "It does not answer the question."
        if not re.search(r"(?i)verdict\W*(?:right|correct)", text):
            self.turn.notebook.notify("The reviewer gave no verdict. The answer stands without a review.")
        return None
