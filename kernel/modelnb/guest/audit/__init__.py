"""Watches a run for analyses that raise no error and may still be wrong.

Each module of `kinds/` finds one kind, through the `Watcher` that its `install` gets.
"""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Collection
from typing import Any

from . import kinds, unwatched
from .watcher import Watcher


def install(namespace: dict[str, Any], readings: Collection[str] = ()) -> Watcher:
    """Start watching. The findings whose keys are in `readings` get their other reading."""
    watcher = Watcher(namespace, readings)
    for module in pkgutil.iter_modules(kinds.__path__):
        importlib.import_module(f"{kinds.__name__}.{module.name}").install(watcher)
    unwatched.install(watcher)
    return watcher
