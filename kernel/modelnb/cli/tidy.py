"""`modelnb tidy`: save a proved copy with only what the answers need."""

import argparse
import asyncio

from modelnb.config import load_settings
from modelnb.proof.tidy import tidy

from .printing import show_result


def run(arguments: argparse.Namespace) -> int:
    settings = load_settings(cell_timeout=arguments.cell_timeout, repeat_effects=arguments.repeat_effects)
    result = asyncio.run(tidy(arguments.notebook, arguments.output, settings, arguments.data))
    text = f"Saved {result.notebook} (cells removed: {len(result.removed)}). A clean run gives the same answers."
    show_result(result, text, result.notes, as_json=arguments.json)
    return 0
