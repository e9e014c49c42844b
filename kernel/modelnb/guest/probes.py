"""Watches a sweep's run for what it depends on besides its files, which the sandbox watches."""

from __future__ import annotations

import functools
import importlib.util
import sys


@functools.cache
def install() -> None:
    """Put the hooks in place. A fork server does so before its imports, which keep references to what is hooked."""
    # The live kernel imports this module too, and needs none of these.
    from . import clocks, file_facts, hooks, sql_clocks

    sys.meta_path.insert(0, hooks.Finder())
    for each in (clocks, sql_clocks, file_facts):
        each.install()


def watch(roots: list[str]) -> None:
    """Start watching a run. `roots` are the project and the granted paths."""
    from . import clocks, file_facts, preloads

    install()
    # Imports list the working folder once. Done now, that is not taken for the notebook's own listing.
    importlib.util.find_spec("_modelnb_nothing")
    clocks.begin()
    file_facts.begin(roots)
    preloads.begin()


def found() -> dict[str, object]:
    """Return what the run has done so far."""
    from . import clocks, file_facts, hooks

    return {
        "unrepeatable": clocks.reason(),
        "excused_program": clocks.seen.excused_program,
        "file_times": sorted(file_facts.times),
        "knows_place": bool(file_facts.asked_place),
        "missing_modules": sorted(hooks.wanted_modules - sys.modules.keys()),
    }
