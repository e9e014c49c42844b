"""`modelnb cache`: show what the cache folder holds, or prune it."""

import argparse
import time
from collections.abc import Sequence

from modelnb import caching, holders, kept, pins
from modelnb.config import cache_folder, load_settings, values
from modelnb.config.settings import parse
from modelnb.files import format_size

from .printing import show, show_json

_Sized = caching.Entry | pins.Built | holders.Entry
# For each key of the JSON: its title, its folders, and what removes it.
_PARTS = {
    "runs": ("Cached runs", ["runs"], "prune --all"),
    "replies": ("Cached replies", ["replies"], "prune --all"),
    "received": ("Cluster inputs", ["received"], "prune --all"),
    "documents": ("Search indexes", ["documents"], "prune --all"),
    "snapshots": ("File snapshots", ["snapshots"], "prune --all"),
    "turns": ("Agents' turns", ["turns"], "prune --all"),
    "lookups": ("Lookups", caching.LOOKUPS, "prune --all"),
    "store": ("Recorded data", ["store"], "prune --recorded-data"),
    "models": ("Model weights", ["models"], "prune --downloads"),
    "environments": ("Environments", ["envs", "resolved", "uv"], "prune --downloads"),
    "projects": ("Project records", ["kernels", "locks", "origins", "packages", "undo"], "kept"),
}


def run(arguments: argparse.Namespace) -> int:
    given = getattr(arguments, "max_size", None)
    limit = load_settings().cache_size if given is None else parse("the size", values.size, given, "--max-size")
    removed = _total(_prune(arguments, limit) if arguments.action == "prune" else [])
    held = holders.listed()
    parts = {key: _total(_entries(folders)) for key, (_, folders, _) in _PARTS.items()}
    # The other entries of these folders are bookkeeping, and count only by their size.
    parts["environments"]["entries"] = len(pins.list_built())
    displaced = _total(caching.measure(path for path in kept.folder().rglob("*") if path.is_file()))
    if arguments.json:
        outside = {"kept": {"folder": kept.folder(), **displaced}}
        notebooks = [{"notebook": each.notebook, "size": each.size, "seconds_left": _left(each)} for each in held]
        kernels = {**_total(held), "notebooks": notebooks}
        show_json(
            {"folder": cache_folder(), "limit": limit, **parts, "kernels": kernels, **outside, "removed": removed}
        )
        return 0
    if arguments.action == "prune":
        show(f"Removed {removed['entries']:,} entries, {format_size(removed['size'])}.")
    for key, (title, _, remover) in _PARTS.items():
        show(f"{title + ':':<16} {parts[key]['entries']:>7,} {format_size(parts[key]['size']):>10}   ({remover})")
    show(f"In {cache_folder()}. The first six are kept under {format_size(limit)} (cache_size).")
    for each in held:
        ending = f"{format_size(each.size)}, for {_left(each)} s more"
        purpose = "the open turn in" if each.is_open else "follow-ups to"
        show(f"Kernels are kept for {purpose} {each.notebook} ({ending}; prune --kernels).")
    if displaced["entries"]:
        count, size = displaced["entries"], format_size(displaced["size"])
        show(f"Files that were replaced are kept in {kept.folder()} ({count:,}, {size}). Only you delete those.")
    return 0


def _prune(arguments: argparse.Namespace, limit: int) -> list[_Sized]:
    removed: list[_Sized] = [*caching.prune(0 if arguments.all else limit)]
    if arguments.all:
        removed += caching.prune(0, caching.paths_in(*caching.LOOKUPS))
    if arguments.all or arguments.kernels:
        held = holders.listed()
        for each in held:
            each.release(wait=True)
        removed += set(held).difference(holders.listed())
    if arguments.recorded_data:
        removed += caching.prune(0, caching.paths_in("store"))
    if arguments.downloads:
        removed += caching.prune(0, caching.paths_in("models"))
        removed += pins.prune(everything=True)
    return removed


def _left(entry: holders.Entry) -> int:
    return max(0, round(entry.expires - time.time()))


def _entries(folders: Sequence[str]) -> list[caching.Entry]:
    return caching.measure(caching.paths_in(*folders))


def _total(entries: Sequence[_Sized]) -> dict[str, int]:
    return {"entries": len(entries), "size": sum(each.size for each in entries)}
