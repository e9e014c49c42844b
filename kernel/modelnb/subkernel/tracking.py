"""Asks the guest to track a cell, and reads what it reports."""

from modelnb.notebook import analysis
from modelnb.notebook.effects import Effects

from .wire import Json, Message

MAX_KEYS = 10_000


def request_metadata(source: str) -> Json:
    return {"modelnb_track": list(analysis.analyse(source).read)}


def effects_in(reply: Message | None) -> Effects | None:
    """Return the effects that a reply reports, which are untrusted. None leaves the cell to be judged by its source."""
    match reply and reply.metadata.get("modelnb_effects"):
        case {"reads": list(reads), "changes": list(changes), "replaces": list(replaces), "unsure": list(unsure)}:
            keys = [*reads, *changes, *replaces, *unsure]
            if len(keys) <= MAX_KEYS and all(isinstance(key, str) for key in keys):
                return Effects(frozenset(reads), frozenset(changes), frozenset(replaces), unsure=frozenset(unsure))
    return None
