"""Watches a sweep's run for what it depends on besides its files, which the sandbox watches."""

from __future__ import annotations

import functools
import importlib.util
import sys

from . import after_import


@functools.cache
def install() -> None:
    """Put the hooks in place. A fork server does so before its imports, which keep references to what is hooked."""
    # The live kernel imports this module too, and needs none of these.
    from . import clocks, file_facts, sql_clocks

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
    from . import clocks, file_facts

    return {
        "unrepeatable": clocks.reason(),
        "excused_program": clocks.seen.excused_program,
        "file_times": sorted(file_facts.times),
        "knows_place": bool(file_facts.asked_place),
        "missing_modules": sorted(after_import.wanted - sys.modules.keys()),
    }
