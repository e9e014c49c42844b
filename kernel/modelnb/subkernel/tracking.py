"""Asks the guest to track a cell, and reads what it reports."""

import ast

from modelnb.notebook import analysis, helper_source
from modelnb.notebook.effects import Effects

from .wire import Json, Message

MAX_KEYS = 10_000


def request_metadata(source: str) -> Json:
    """Return what tells the guest to track a cell: the names whose present values it can read."""
    if helper_source.LOADER in source:
        # The header. Its helpers' text would pass for a query that names each variable with a common name.
        return {}
    code = analysis.analyse(source)
    # A loop that makes no pass leaves its variable as it was.
    has_loop = any(isinstance(each, ast.For) for each in code.statements)
    return {"modelnb_track": list(code.read if has_loop else code.read - code.replaced)}


def effects_in(reply: Message | None) -> Effects | None:
    """Return the effects that a reply reports, which are untrusted. None leaves the cell to be judged by its source."""
    match reply and reply.metadata.get("modelnb_effects"):
        case {"reads": list(reads), "changes": list(changes), "replaces": list(replaces), "unsure": list(unsure)}:
            keys = [*reads, *changes, *replaces, *unsure]
            if len(keys) <= MAX_KEYS and all(isinstance(key, str) for key in keys):
                return Effects(frozenset(reads), frozenset(changes), frozenset(replaces), unsure=frozenset(unsure))
    return None
