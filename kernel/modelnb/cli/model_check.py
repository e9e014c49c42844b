"""`modelnb doctor --model`: one small real turn with the chosen model, on a made-up table."""

import asyncio
import re
import tempfile
from dataclasses import replace
from pathlib import Path

from modelnb.ask_result import AskResult
from modelnb.config import Settings
from modelnb.errors import Error, UnavailableError
from modelnb.events import Notice
from modelnb.file_door import ask
from modelnb.model import choose_endpoint
from modelnb.turn.events import Event

from .printing import tell

_AMOUNTS = (137, 241, 359)
_QUESTION = "What is the sum of the column amount?"
_MOST_STEPS = 5


def try_model(settings: Settings) -> str:
    """Return a line about a turn that went well. Otherwise raise an error that gives the cause and the fix."""
    endpoint = choose_endpoint(settings)
    try:
        result = _ask(settings)
        _check(result)
    except Error as error:
        raise UnavailableError(error.code, f"{endpoint.describe()}\n{error.message}") from None
    return f"It answered a test question (model calls: {result.usage.calls}, tokens: {result.usage.total_tokens:,})."


def _ask(settings: Settings) -> AskResult:
    # Of the modes, only `tools` changes what each request needs of the model. The others add calls, or ask the user.
    modes = tuple(mode for mode in settings.mode if mode == "tools")
    settings = replace(settings, mode=modes, max_steps=_MOST_STEPS, reply_cache=False, memory=False, proof="never")
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "amounts.csv")
        table.write_text("item,amount\n" + "".join(f"item{row},{each}\n" for row, each in enumerate(_AMOUNTS)))
        return asyncio.run(ask(_QUESTION, [table], Path(folder, "check.ipynb"), settings, _show))


def _check(result: AskResult) -> None:
    if result.status == "interrupted":
        raise KeyboardInterrupt
    if result.status != "answered":
        problem = f"It gave no answer to a test question. {result.reason}"
    elif result.unsupported_numbers or not re.search(rf"\b{sum(_AMOUNTS)}\b", result.answer or ""):
        problem = f"It was asked for a sum, and did not compute {sum(_AMOUNTS)}."
    else:
        return
    raise UnavailableError("model-reply", f"{problem} The connection works, so choose a more capable model.")


def _show(event: Event) -> None:
    if isinstance(event, Notice):
        tell(event.text)
