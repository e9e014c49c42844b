"""Python environments: the user's own, layers of ours on top of it, and pinned ones."""

from importlib import import_module
from typing import TYPE_CHECKING

from .environment import Distribution, Environment
from .store import Built, list_built, prune
from .user import forget_packages, remember_packages, user_environment, with_packages

if TYPE_CHECKING:
    from .hashes import Hashes, hashes_for
    from .imports import Needed, needed
    from .pinned import Mismatch, describe, mismatches, pinned_environment
    from .requirements import as_pin, is_installed
else:
    # A kernel imports this package as it starts, and needs none of these by then.
    _LAZY = {
        "hashes": ("Hashes", "hashes_for"),
        "imports": ("Needed", "needed"),
        "pinned": ("Mismatch", "describe", "mismatches", "pinned_environment"),
        "requirements": ("is_installed", "as_pin"),
    }

    def __getattr__(name: str) -> object:
        for module, names in _LAZY.items():
            if name in names:
                return getattr(import_module(f".{module}", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "Built",
    "Distribution",
    "Environment",
    "Hashes",
    "Mismatch",
    "Needed",
    "as_pin",
    "describe",
    "forget_packages",
    "hashes_for",
    "is_installed",
    "list_built",
    "mismatches",
    "needed",
    "pinned_environment",
    "prune",
    "remember_packages",
    "user_environment",
    "with_packages",
]
