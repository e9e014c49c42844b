"""`modelnb expand`: make real cells of the questions that were answered inside a cell."""

import argparse

from modelnb.config import load_settings
from modelnb.notebook.expand import expand

from .printing import show_result


def run(arguments: argparse.Namespace) -> int:
    result = expand(arguments.notebook, arguments.output or arguments.notebook, load_settings().output_allow)
    if result.turns:
        text = (
            f"Expanded {result.notebook} (turns: {result.turns}). Reload it if it is open; `modelnb replay` checks it."
        )
    else:
        text = f"{arguments.notebook} has no answered %%ask cell."
        if arguments.output:
            text += f" It is copied to {result.notebook}."
    show_result(result, text, result.notes, as_json=arguments.json)
    return 1 if result.open else 0
