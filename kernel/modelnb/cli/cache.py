"""`modelnb cache`."""

import argparse

from modelnb import caching
from modelnb.config import cache_folder, load_settings, values
from modelnb.config.settings import parse
from modelnb.files import format_size

from .printing import show, show_json

_RECORDED = "store"
_TITLES = {
    "runs": "Cached runs",
    "replies": "Cached replies",
    "received": "Cluster inputs",
    "documents": "Search indexes",
    _RECORDED: "Recorded data",
}


def run(arguments: argparse.Namespace) -> int:
    given = getattr(arguments, "max_size", None)
    limit = load_settings().cache_size if given is None else parse("the size", values.size, given, "--max-size")
    removed = []
    if arguments.action == "prune":
        removed = caching.prune(0 if arguments.all else limit)
        removed += caching.prune(0, [_RECORDED]) if arguments.recorded_data else []
    parts = {kind: _measured(caching.entries([kind])) for kind in _TITLES}
    if arguments.json:
        show_json({"folder": cache_folder(), "limit": limit, **parts, "removed": _measured(removed)})
        return 0
    if arguments.action == "prune":
        show(f"Removed {len(removed):,} entries, {format_size(_measured(removed)['size'])}.")
    for kind, part in parts.items():
        show(f"{_TITLES[kind] + ':':<16} {part['entries']:>7,} {format_size(part['size']):>10}")
    show(f"In {cache_folder()}. The first four are kept under {format_size(limit)} (cache_size).")
    return 0


def _measured(entries: list[caching.Entry]) -> dict[str, int]:
    return {"entries": len(entries), "size": sum(each.size for each in entries)}
