"""Finds the code in Markdown that every renderer takes for code.

Renderers disagree at the edges, and JupyterLab cuts out math before it parses. So this knows only the
plainest forms, and stops for good at the first thing that could change how later text is read.
"""

import re
from collections.abc import Iterator

_FENCE = re.compile(r"(`{3,}+)(?!mermaid)[\w+#-]*+\n", re.IGNORECASE)
_BLANK = re.compile(r"\n(?:[ \t]*+\n)+|\n?\Z")
_SPAN = re.compile(r"(?<!`)(`[^`\n$\\|]++`)(?!`)")
# Outside spans: what could take a backtick for itself.
_RIVAL = re.compile(r"[`~$\\<\[]|://|www\.", re.IGNORECASE)
# Raw HTML, another kind of fence and a link definition can all reach past a blank line.
_FAR_REACHING = re.compile(r"<[a-zA-Z/!?]|```|~~~|\]:|\\\]|\[[^\[\]]*+\Z")


def split_code(text: str) -> Iterator[tuple[str, bool]]:
    """All of `text` in pieces, each with whether it is certain to be code."""
    start = 0
    while start < len(text) and (block := _fence(text, start) or _paragraph(text, start)):
        yield from block
        start += sum(len(piece) for piece, _ in block)
    yield text[start:], False


def _fence(text: str, start: int) -> list[tuple[str, bool]] | None:
    opening = _FENCE.match(text, start)
    if not opening:
        return None
    marks = opening[1]
    closing = text.find(marks, opening.end())
    blank = _BLANK.match(text, closing + len(marks)) if closing > 0 and text[closing - 1] == "\n" else None
    return [(text[start : blank.end()], True)] if blank else None


def _paragraph(text: str, start: int) -> list[tuple[str, bool]] | None:
    blank = _BLANK.search(text, start)
    paragraph = text[start : blank.end() if blank else None]
    pieces = _SPAN.split(paragraph)
    prose, code = " ".join(pieces[::2]), "".join(pieces[1::2])
    if _RIVAL.search(prose) or any(mark in prose and mark in code for mark in "*_"):
        pieces, prose = [paragraph], paragraph
    if _FAR_REACHING.search(prose) or "\r" in paragraph:
        return None
    return [(piece, index % 2 == 1) for index, piece in enumerate(pieces)]
