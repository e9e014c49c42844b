"""Cutting text at its headings, and then into passages that can be read and cited alone."""

import functools
import itertools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

# About the 256 tokens on which small embedding models are trained.
LONGEST = 1000
_LONGEST_HEADING = 80
# By the index of their first line.
Headings = dict[int, str]
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n[\w-]+:.*?\n(?:---|\.\.\.)[ \t]*\n", re.DOTALL)
_RULE = re.compile(r"""([=\-~^"'`#*+])\1{2,}""")
_PREFIXED = {
    "asciidoc": re.compile(r"={1,6}\s+(\S.*)"),
    "org": re.compile(r"\*{1,6}\s+(\S.*)"),
    "tex": re.compile(r"\s*\\(?:part|chapter|(?:sub){0,2}section)\*?\{([^}]+)\}"),
}


class Passage(NamedTuple):
    place: str
    heading: str
    text: str


class Span(NamedTuple):
    """A piece of a text, with the numbers of its first and last line, counted from 1."""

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
    """Yield all of the text but white space, in order. No span runs past a heading."""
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
    """Return the best place between the two to cut: after a paragraph, else a sentence, a line or a word."""
    for mark in ("\n\n", ".\n", ". ", "。", "\n", " ", "\t", ","):
        if (at := text.rfind(mark, earliest, latest)) >= 0:
            return at + len(mark)
    return latest


def headings_of(text: str, kind: str) -> Headings:
    """Return the headings of a text in the markup language `kind`."""
    if kind == "markdown":
        return _markdown(text)
    lines = text.split("\n")
    if kind in _PREFIXED:
        return {at: found[1] for at, line in enumerate(lines) if (found := _PREFIXED[kind].match(line))}
    return _underlined([line.strip() for line in lines]) if kind == "text" else {}


def _markdown(text: str) -> Headings:
    # Its closing dashes would make a heading of the front matter.
    if front := _FRONT_MATTER.match(text):
        text = "\n" * front[0].count("\n") + text[front.end() :]
    tokens = _parser().parse(text)
    return {
        token.map[0]: tokens[at + 1].content
        for at, token in enumerate(tokens)
        if token.type == "heading_open" and token.level == 0
    }


@functools.cache
def _parser() -> Any:
    from markdown_it import MarkdownIt

    return MarkdownIt().disable(["inline", "reference"])


def _underlined(lines: list[str]) -> Headings:
    found = {}
    for at, (above, title, below) in enumerate(zip(["", *lines], lines, lines[1:], strict=False)):
        if title and _RULE.fullmatch(below) and not _RULE.fullmatch(title) and above in ("", below):
            found[at - bool(above)] = title
    return found
