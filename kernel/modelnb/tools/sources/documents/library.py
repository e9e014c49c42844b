"""The user's collections: describing them to the model, and searching one or all of them.

Ties in a ranking go by file and position, never by when a file was indexed.
"""

import heapq
import itertools
import sqlite3
import time
from collections import Counter
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple

from modelnb.tools.tool import ToolError

from .collection import Collection, Model
from .folder import FolderError
from .index import Storage, Unfinished, refresh
from .words import query_terms

if TYPE_CHECKING:
    from .models import Network

_CANDIDATES = 100
_RERANKED = 30
# The usual constant of reciprocal rank fusion.
_DAMPING = 60
_NAMED_PROBLEMS = 5


class Hit(NamedTuple):
    file: str
    place: str
    heading: str
    text: str
    # How many of the query's words it has.
    matched: int


def _best(database: sqlite3.Connection, query: str, embedder: "Network | None", deadline: float) -> list[Hit]:
    """Return the best passages by keywords, and also by meaning if there is an `embedder`."""
    words = query_terms(query)
    rows = _by_words(database, words)
    if embedder:
        _embed_the_rest(database, embedder, deadline)
        rows = _fused(rows, _by_meaning(database, query, embedder))
    matched = _matched(database, words, rows)
    select = "SELECT file, place, heading, text, ? FROM passages WHERE id = ?"
    return [Hit(*database.execute(select, [matched[row], row]).fetchone()) for row in rows]


def _reranked(hits: list[Hit], query: str, reranker: "Network") -> list[Hit]:
    front = hits[:_RERANKED]
    front.sort(key=lambda hit: -round(reranker.relevance(query, _headed(hit.heading, hit.text)), 3))
    return front + hits[_RERANKED:]


def _by_words(database: sqlite3.Connection, words: list[str]) -> list[int]:
    select = """SELECT id FROM words JOIN passages ON id = words.rowid WHERE words MATCH ?
        ORDER BY bm25(words), file, id LIMIT ?"""
    return [row for (row,) in database.execute(select, [" OR ".join(words), _CANDIDATES])] if words else []


def _matched(database: sqlite3.Connection, words: list[str], rows: list[int]) -> Counter[int]:
    select = f"SELECT rowid FROM words WHERE words MATCH ? AND +rowid IN ({','.join(map(str, rows))})"
    return Counter(row for word in words for (row,) in database.execute(select, [word]))


def _embed_the_rest(database: sqlite3.Connection, embedder: "Network", deadline: float) -> None:
    select = "SELECT id FROM passages WHERE id NOT IN (SELECT id FROM vectors WHERE model = ?)"
    waiting = database.execute(select, [embedder.identity]).fetchall()
    for done, (row,) in enumerate(waiting):
        if done and time.monotonic() > deadline:
            raise Unfinished(f"{len(waiting) - done:,} passages left to embed")
        passage = database.execute("SELECT heading, text FROM passages WHERE id = ?", [row]).fetchone()
        vector = embedder.embed(_headed(*passage)).tobytes()
        with database:
            database.execute("INSERT INTO vectors VALUES (?, ?, ?)", [row, embedder.identity, vector])


def _by_meaning(database: sqlite3.Connection, query: str, embedder: "Network") -> list[int]:
    import numpy as np

    wanted = embedder.embed(query)
    select = "SELECT file, id, vector FROM vectors JOIN passages USING (id) WHERE model = ?"
    scored = [
        (-round(float(np.frombuffer(vector, np.float32) @ wanted), 4), file, row)
        for file, row, vector in database.execute(select, [embedder.identity])
    ]
    return [row for _, _, row in sorted(scored)[:_CANDIDATES]]


def _fused(*rankings: list[int]) -> list[int]:
    """Merge rankings by reciprocal rank fusion."""
    scores: dict[int, Fraction] = {}
    for ranking in rankings:
        for rank, row in enumerate(ranking, 1):
            scores[row] = scores.get(row, 0) + Fraction(1, _DAMPING + rank)
    return sorted(scores, key=lambda row: -scores[row])


def _headed(heading: str, text: str) -> str:
    return text if heading in text else f"{heading}\n{text}"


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
            return _Found(_best(database, query, _network(collection.embedding_model, deadline), deadline), problems)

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
        return _Found(_reranked(hits, query, reranker) if reranker else hits, problems)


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
