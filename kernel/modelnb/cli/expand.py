"""`modelnb expand`."""

import argparse

from modelnb.config import load_settings
from modelnb.notebook.expand import expand

from .printing import show, show_json, tell


def run(arguments: argparse.Namespace) -> int:
    result = expand(arguments.notebook, arguments.output or arguments.notebook, load_settings().output_allow)
    for note in result.notes:
        tell(note)
    if arguments.json:
        show_json(result)
    elif result.turns:
        show(
            f"Expanded {result.notebook} (turns: {result.turns}). Reload it if it is open; `modelnb replay` checks it."
        )
    else:
        show(
            f"{arguments.notebook} has no answered %%ask cell."
            + f" It is copied to {result.notebook}." * bool(arguments.output)
        )
    return 1 if result.open else 0
