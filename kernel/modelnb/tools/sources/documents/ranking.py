"""Ranking the passages of one index. Ties go by file and position, never by when a file was indexed."""

import sqlite3
import time
from collections import Counter
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple

from .index import Unfinished
from .words import query_terms

if TYPE_CHECKING:
    from .models import Network

_CANDIDATES = 100
_RERANKED = 30
# The usual constant of reciprocal rank fusion.
_DAMPING = 60


class Hit(NamedTuple):
    file: str
    place: str
    heading: str
    text: str
    # How many of the query's words it has.
    matched: int


def best(database: sqlite3.Connection, query: str, embedder: "Network | None", deadline: float) -> list[Hit]:
    """Return the best passages by keywords, and also by meaning if there is an `embedder`."""
    words = query_terms(query)
    rows = _by_words(database, words)
    if embedder:
        _embed_the_rest(database, embedder, deadline)
        rows = _fused(rows, _by_meaning(database, query, embedder))
    matched = _matched(database, words, rows)
    select = "SELECT file, place, heading, text, ? FROM passages WHERE id = ?"
    return [Hit(*database.execute(select, [matched[row], row]).fetchone()) for row in rows]


def reranked(hits: list[Hit], query: str, reranker: "Network") -> list[Hit]:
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
