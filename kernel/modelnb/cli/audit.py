"""`modelnb audit`: find what runs without an error and may be wrong, and whether it moves an answer."""

import argparse
import asyncio

from modelnb.audit.accepting import accept
from modelnb.audit.describing import describe, describe_acceptance
from modelnb.config import Settings, load_settings
from modelnb.events import Notice
from modelnb.report.audits import audit_file

from .printing import show_result, tell


def run(arguments: argparse.Namespace) -> int:
    settings = load_settings(cell_timeout=arguments.cell_timeout, repeat_effects=arguments.repeat_effects)
    if arguments.accept or arguments.unaccept:
        return _accept(arguments, settings)
    result = asyncio.run(audit_file(arguments.notebook, settings, arguments.data, tell))
    show_result(result, describe(result, with_quiet=arguments.all), result.notes, as_json=arguments.json)
    return 1 if any(each.moves and not each.accepted for each in result.findings) else 0


def _accept(arguments: argparse.Namespace, settings: Settings) -> int:
    from modelnb.file_door import own_notebook

    path, ids, unaccept = arguments.notebook, arguments.accept, arguments.unaccept
    lock = own_notebook(path, "", lambda event: tell(event.text) if isinstance(event, Notice) else None)
    result = asyncio.run(accept(path, settings, ids, unaccept, lock, arguments.data, tell))
    show_result(result, describe_acceptance(result, ids, unaccept), result.notes, as_json=arguments.json)
    return 0
