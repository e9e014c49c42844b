"""Finding a kept file the way a user does: from what they were told."""

import re
from pathlib import Path

from modelnb import kept


def kept_in(notes):
    """Return the one place in the folder of kept files that the notes name."""
    (path,) = set(re.findall(rf"{re.escape(str(kept.folder()))}\S*", "\n".join(notes)))
    return Path(path)
