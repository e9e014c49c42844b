"""`modelnb record`."""

import argparse
import asyncio

from modelnb.config import load_settings
from modelnb.proof.record import record

from .printing import show, show_json, tell


def run(arguments: argparse.Namespace) -> int:
    settings = load_settings(seed=arguments.seed, cell_timeout=arguments.cell_timeout)
    destination = arguments.output or arguments.notebook
    result = asyncio.run(
        record(
            arguments.notebook,
            destination,
            settings,
            data=arguments.data,
            allow_errors=arguments.allow_errors,
        )
    )
    for note in result.notes:
        tell(note)
    if arguments.json:
        show_json(result)
    else:
        counts = {"cells": result.cells, "errors": len(result.errors), "pins": len(result.pins)}
        counts |= {"files read": len(result.read), "files written": len(result.written)}
        show(f"Recorded {result.notebook} ({', '.join(f'{name}: {count}' for name, count in counts.items())}).")
    return 0
