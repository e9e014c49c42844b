"""Adding layers of packages to the import path, and listing what has been imported."""

from __future__ import annotations

import importlib
import site
import sys
from collections.abc import Collection


def add_layer(folder: str) -> None:
    """Put a folder of packages ahead of the installed ones, and behind the standard library."""
    before = sys.path[:] = [path for path in sys.path if path != folder]
    site.addsitedir(folder)
    added = [path for path in sys.path if path not in before]
    standard = [index for index, path in enumerate(before) if path.endswith("lib-dynload")]
    place = standard[0] + 1 if standard else 0
    sys.path[:] = before[:place] + added + before[place:]
    importlib.invalidate_caches()


def imported(already: Collection[str]) -> dict[str, str]:
    """Return the file of each new module. Three levels of a name are enough to tell namespace packages apart."""
    found = {}
    for name, module in list(sys.modules.items()):
        # A deeper `popen_` module shows that joblib has started workers.
        if name not in already and (name.count(".") < 3 or ".popen_" in name):
            # Not getattr: that would wake a lazy module.
            try:
                file = object.__getattribute__(module, "__dict__").get("__file__")
            except AttributeError:
                continue
            if isinstance(file, str):
                found[name] = file
    return found
