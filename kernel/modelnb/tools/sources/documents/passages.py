"""Cutting text into passages that can be read and cited alone."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from .headings import Headings

# About the 256 tokens on which small embedding models are trained.
LONGEST = 1000
_LONGEST_HEADING = 80


class Passage(NamedTuple):
    place: str
    heading: str
    text: str


class Span(NamedTuple):
    """Lines count from 1."""

    first: int
    last: int
    heading: str
    text: str

    @property
    def lines(self) -> str:
        return f"line {self.first}" if self.first == self.last else f"lines {self.first}-{self.last}"

    def at(self, place: str) -> Passage:
        return Passage(f"{place}, under {self.heading}" if self.heading else place, self.heading, self.text)


def spans(text: str, headings: Headings) -> Iterator[Span]:
    """All of the text but white space, in order. None runs past a heading."""
    lines = text.split("\n")
    for start, end in itertools.pairwise(sorted({0, *headings, len(lines)})):
        heading = " ".join(headings.get(start, "").split())[:_LONGEST_HEADING]
        section, number = "\n".join(lines[start:end]), start + 1
        for piece in _pieces(section):
            if body := piece.strip():
                first = number + piece[: piece.index(body[0])].count("\n")
                yield Span(first, first + body.count("\n"), heading, body)
            number += piece.count("\n")


def _pieces(text: str) -> Iterator[str]:
    start = 0
    while len(text) - start > LONGEST:
        end = _break(text, start + LONGEST // 3, start + LONGEST)
        yield text[start:end]
        start = end
    yield text[start:]


def _break(text: str, earliest: int, latest: int) -> int:
    for mark in ("\n\n", ".\n", ". ", "。", "\n", " ", "\t", ","):
        if (at := text.rfind(mark, earliest, latest)) >= 0:
            return at + len(mark)
    return latest
