"""`modelnb audit`: find what runs without an error and may be wrong, and whether it moves an answer."""

import argparse
import asyncio

from modelnb.audit.auditing import audit
from modelnb.audit.describing import describe
from modelnb.config import load_settings

from .printing import show_result, tell


def run(arguments: argparse.Namespace) -> int:
    settings = load_settings(cell_timeout=arguments.cell_timeout, repeat_effects=arguments.repeat_effects)
    result = asyncio.run(audit(arguments.notebook, settings, arguments.data, tell))
    show_result(result, describe(result, with_quiet=arguments.all), result.notes, as_json=arguments.json)
    return 1 if any(each.moves for each in result.findings) else 0
