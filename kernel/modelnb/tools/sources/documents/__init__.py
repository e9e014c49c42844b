"""The `search` tool, over the folders that the user names under [documents]."""

import time
from typing import Annotated, Any

from pydantic import Field

from modelnb.tools.tool import Limits, Tool, from_function

from .collection import collections_of
from .library import Library

# Indexing stops this early, so that the call can still answer before the host ends it.
_SHARE_OF_TIME = 0.7
_CONTEXT_SECONDS = 3


def load(config: Any, limits: Limits) -> list[Tool]:
    if not (collections := collections_of(config)):
        return []
    library, seconds = Library(collections), limits.seconds * _SHARE_OF_TIME

    def search(
        query: Annotated[str, Field(max_length=2000)],
        collection: str | None = None,
        count: Annotated[int, Field(ge=1, le=100)] = 5,
    ) -> list[dict[str, str]]:
        """Search the user's documents, in one collection or all. `query` is plain words, with no operators.

        Returns the best passages first, as dicts with `file`, `place`, `text` and `collection`.
        Cite the file and place of each passage that the answer uses.
        """
        return library.search(query, collection, count, time.monotonic() + seconds)

    def context() -> str:
        return library.describe(time.monotonic() + min(seconds, _CONTEXT_SECONDS))

    return [from_function(search, "read", context=context)]
