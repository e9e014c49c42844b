"""`modelnb replay`."""

import argparse
import asyncio

from modelnb.config import load_settings
from modelnb.errors import Error
from modelnb.proof.replay import replay

from .printing import fail, show, show_json


def run(arguments: argparse.Namespace) -> int:
    """One notebook's trouble doesn't stop the others; the exit code is the worst of them."""
    settings = load_settings(cell_timeout=arguments.cell_timeout)
    worst = 0
    for path in arguments.notebooks:
        try:
            result = asyncio.run(replay(path, settings, data=arguments.data))
        except Error as error:
            worst = max(worst, fail(error, as_json=arguments.json, notebook=path))
            continue
        if arguments.json:
            show_json(result)
        else:
            show(f"{path}: {result.describe()}")
        worst = max(worst, int(result.verdict != "reproduced"))
    return worst
