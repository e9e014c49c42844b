"""Refusing work that would fill the disk."""

import shutil
from pathlib import Path

from modelnb.errors import UnavailableError
from modelnb.files import format_size


def require_space(folder: Path, needed: int) -> None:
    if (free := shutil.disk_usage(folder).free) < needed:
        raise UnavailableError(
            "model-weights",
            f"The model needs {format_size(needed)} of disk space in {folder.parent}, and "
            f"{format_size(free)} is free. Free some, or point XDG_CACHE_HOME at another disk.",
        )
