"""Python environments: the user's own, layers of ours on top of it, and pinned ones."""

from importlib import import_module
from typing import TYPE_CHECKING

from .environment import Distribution, Environment
from .user import user_environment

if TYPE_CHECKING:
    from .hashes import Hashes, hashes_for
    from .imports import Needed, needed
    from .requirements import check_pin
else:
    # A kernel imports this package as it starts, and needs none of these by then.
    _LAZY = {
        "hashes": ("Hashes", "hashes_for"),
        "imports": ("Needed", "needed"),
        "requirements": ("check_pin",),
    }

    def __getattr__(name: str) -> object:
        for module, names in _LAZY.items():
            if name in names:
                return getattr(import_module(f".{module}", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "Distribution",
    "Environment",
    "Hashes",
    "Needed",
    "check_pin",
    "hashes_for",
    "needed",
    "user_environment",
]
