"""Python environments: the user's own, layers of ours on top of it, and pinned ones."""

from importlib import import_module
from typing import TYPE_CHECKING

from .environment import Environment
from .store import Built, list_built, prune
from .user import forget_packages, remember_packages, user_environment, with_packages

if TYPE_CHECKING:
    from .hashes import hashes_for
    from .imports import needed
    from .pinned import contradicted, describe, mismatches, pinned_environment
    from .requirements import as_pin, is_installed
else:
    # A kernel imports this package as it starts, and needs none of these by then.
    _LAZY = {
        "hashes": ("hashes_for",),
        "imports": ("needed",),
        "pinned": ("contradicted", "describe", "mismatches", "pinned_environment"),
        "requirements": ("is_installed", "as_pin"),
    }

    def __getattr__(name: str) -> object:
        for module, names in _LAZY.items():
            if name in names:
                return getattr(import_module(f".{module}", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
