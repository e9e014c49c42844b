"""`modelnb ask`."""

import argparse
import asyncio
import contextlib
from typing import TYPE_CHECKING

from modelnb.config import load_settings
from modelnb.config.settings import TURN_OPTIONS
from modelnb.keeper.client import Question

from . import INTERRUPTED
from .printing import exit_code_of_answer, show, show_json, tell

if TYPE_CHECKING:
    from modelnb.ask_result import AskResult

_SETTINGS = (*TURN_OPTIONS, "base_url", "seed", "cell_timeout", "repeat_effects")


def run(arguments: argparse.Namespace) -> int:
    settings = load_settings(**{name: getattr(arguments, name) for name in _SETTINGS})
    question = Question(
        arguments.question, arguments.data, arguments.output, settings, install=arguments.install, fresh=arguments.fresh
    )
    # The turn has begun in its keeper, and need not wait for these.
    from modelnb.notebook import answer, table_notes

    from .terminal import Terminal

    with contextlib.closing(Terminal()) as terminal:
        result = asyncio.run(question.result(terminal.show, terminal.approve))
    _summarise(result)
    if arguments.json:
        show_json(result)
    elif result.answer is not None:
        tell("")
        show(result.answer)
    for line in result.computed:
        tell(f"What was computed: {line}")
    for line in (*table_notes.as_text(result), *answer.marks_as_text(result), *terminal.findings):
        tell(line)
    if result.status == "interrupted":
        return INTERRUPTED
    return exit_code_of_answer(vars(result))


def _summarise(result: "AskResult") -> None:
    if result.status != "answered":
        tell("Interrupted." if result.status == "interrupted" else f"No answer. {result.reason}")
    if result.unsupported_numbers:
        tell("Not computed by the notebook: " + ", ".join(result.unsupported_numbers))
    if result.notebook.exists():
        counts = f"steps: {result.steps}, model calls: {result.usage.calls}, tokens: {result.usage.total_tokens:,}"
        tell(f"Saved {result.notebook} ({counts}).")
