"""The headings of marked-up text, by the index of their first line."""

import functools
import re
from typing import Any

Headings = dict[int, str]
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n[\w-]+:.*?\n(?:---|\.\.\.)[ \t]*\n", re.DOTALL)
_RULE = re.compile(r"""([=\-~^"'`#*+])\1{2,}""")
_PREFIXED = {
    "asciidoc": re.compile(r"={1,6}\s+(\S.*)"),
    "org": re.compile(r"\*{1,6}\s+(\S.*)"),
    "tex": re.compile(r"\s*\\(?:part|chapter|(?:sub){0,2}section)\*?\{([^}]+)\}"),
}


def headings_of(text: str, kind: str) -> Headings:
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
