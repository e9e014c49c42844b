"""Calls in a fresh context: a lesson from a failure, and a review of an answer."""

import re

from modelnb.model import Message, Options
from modelnb.notebook.cells import fenced

from .calls import Caller
from .observation import shortened
from .prompting import render
from .replies import without_thoughts
from .sight import as_data

MAX_CHARACTERS = 400


async def lesson(caller: Caller, code: str, error: str) -> str:
    prompt = render("lesson", code=fenced(shortened(code, 4000), "python"), error=as_data(error))
    reply = await caller.reply([Message("user", prompt)], Options(stop=("\n",), max_tokens=60, purpose="lesson"))
    return _brief(reply.text)


async def objection(caller: Caller, question: str, cells: str, answer: str) -> str | None:
    """None unless the reviewer clearly objects."""
    prompt = render("review", question=question, cells=cells, answer=as_data(answer))
    options = Options("Verdict:", stop=("\n\n\n",), max_tokens=60, purpose="review")
    text = without_thoughts((await caller.reply([Message("user", prompt)], options)).text)
    found = re.search(r"(?is)verdict\W*(?:wrong|incorrect)\W*(.*)", text)
    return found and (_brief(found[1]) or "It does not answer the question.")


def _brief(text: str) -> str:
    return " ".join(without_thoughts(text).split())[:MAX_CHARACTERS]
