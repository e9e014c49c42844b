"""Whether an answer names the documents that its turn has searched."""

import contextlib
import json
from collections.abc import Iterable
from pathlib import PurePath

from modelnb.tools.calls import CallRecord

_NAMED = 5


def uncited(answer: str, calls: Iterable[CallRecord]) -> list[str]:
    """The files that were found, if the answer names none of them. It may also fill a name in from a passage."""
    files: list[str] = []
    for entry in calls:
        if entry.tool == "search" and not entry.failed:
            with contextlib.suppress(ValueError, TypeError, LookupError):
                files += [str(passage["file"]) for passage in json.loads(entry.content() or "")]
    cited = any(PurePath(name).name in answer.replace("\\", "") for name in files)
    return [] if cited else list(dict.fromkeys(files))[:_NAMED]
