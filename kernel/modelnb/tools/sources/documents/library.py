"""The user's collections: describing them to the model, and searching one or all of them."""

import heapq
import itertools
import sqlite3
from typing import TYPE_CHECKING, NamedTuple

from modelnb.tools.tool import ToolError

from .collection import Collection, Model
from .folder import FolderError
from .index import Storage, Unfinished, refresh
from .ranking import Hit, best, reranked

if TYPE_CHECKING:
    from .models import Network

_NAMED_PROBLEMS = 5


class _Found(NamedTuple):
    hits: list[Hit]
    problems: dict[str, str]


class Library:
    def __init__(self, collections: list[Collection]) -> None:
        self._collections = {each.name: each for each in collections}
        self._storage = {each.name: Storage(each.folder) for each in collections}

    def describe(self, deadline: float) -> str:
        lines = [
            f"- {name!r}: {each.description + ' ' if each.description else ''}{self._state(each, deadline)}"
            for name, each in self._collections.items()
        ]
        return "\n".join(["Collections of documents:", *lines])

    def search(self, query: str, name: str | None, count: int, deadline: float) -> list[dict[str, str]]:
        if name is not None and name not in self._collections:
            raise ToolError(f"There is no collection {name[:80]!r}. Use one of {list(self._collections)}, or None.")
        if not any(map(str.isalnum, query)):
            raise ToolError("The query has no words. Give some that the passage is likely to hold.")
        found = {each: self._search_one(each, query, deadline) for each in ([name] if name else self._collections)}
        passages = _merged(found, count)
        if not passages and any(each.problems for each in found.values()):
            unread = " ".join(f"In {key!r}: {_listed(each.problems)}" for key, each in found.items() if each.problems)
            raise ToolError(f"Nothing was found. Try other words, or tell the user what was not searched. {unread}")
        return passages

    def _state(self, collection: Collection, deadline: float) -> str:
        def work(database: sqlite3.Connection) -> str:
            problems = refresh(database, collection.folder, deadline)
            (count,) = database.execute("SELECT count(DISTINCT file) FROM passages").fetchone()
            way = "meaning and keywords" if collection.embedding_model else "keywords"
            unread = f" Not searched: {_listed(problems)}" if problems else ""
            return f"({count:,} {'file' if count == 1 else 'files'}, by {way}){unread}"

        try:
            return self._storage[collection.name].use(work, deadline)
        except Unfinished as progress:
            return f"(still being indexed: {progress})"
        except FolderError as fault:
            return f"(can't be searched: its folder {fault})"

    def _search_one(self, name: str, query: str, deadline: float) -> _Found:
        collection = self._collections[name]

        def work(database: sqlite3.Connection) -> _Found:
            problems = refresh(database, collection.folder, deadline)
            return _Found(best(database, query, _network(collection.embedding_model, deadline), deadline), problems)

        try:
            hits, problems = self._storage[name].use(work, deadline)
            reranker = _network(collection.rerank_model, deadline)
        except Unfinished as progress:
            # Results from a part of the files would differ from one run to the next.
            raise ToolError(
                f"The collection {name!r} is not ready yet ({progress}). Call search again: it goes on from there."
            ) from None
        except FolderError as fault:
            others = " Until then, name another collection." if len(self._collections) > 1 else ""
            raise ToolError(
                f"The folder of {name!r} {fault}. The user must correct documents.{name}.folder.{others}"
            ) from None
        return _Found(reranked(hits, query, reranker) if reranker else hits, problems)


def _network(model: Model | None, deadline: float) -> "Network | None":
    if model is None:
        return None
    from .models import network

    return network(model, deadline)


def _merged(found: dict[str, _Found], count: int) -> list[dict[str, str]]:
    """Merge the rankings. Scores of two indexes can't be compared, so the hit with more of the words goes next."""
    queues = [[(-hit.matched, rank, key, hit) for rank, hit in enumerate(each.hits)] for key, each in found.items()]
    return [
        {"file": hit.file, "place": hit.place, "text": hit.text, "collection": name}
        for _, _, name, hit in itertools.islice(heapq.merge(*queues), count)
    ]


def _listed(problems: dict[str, str]) -> str:
    named = [f"{file[-120:]!r} {problem}" for file, problem in sorted(problems.items())[:_NAMED_PROBLEMS]]
    more = len(problems) - len(named)
    return "; ".join(named) + (f"; and {more:,} more." if more else ".")
