"""Filters Markdown.

Nothing here relies on one parser's reading: whatever any of them could take for an image, a tag or a script link is
disabled where it stands, mostly by an invisible character, and then shows as the text that it is.
"""

import re
from collections.abc import Iterator

from . import notes, tex
from .markup import COMMENT, UncheckableError, repair_until_stable
from .tags import TAG, clean_tag
from .tex import JOINER

MAX_LENGTH = 8_000_000
_EMBEDDED = r"\[[\w .,:-]*+\]\(data:image/(?:png|jpeg|gif|webp|svg\+xml);base64,[a-zA-Z0-9+/=]*+\)"
_IMAGE = re.compile(rf"!(?=\[)(?!{_EMBEDDED})")
# Mermaid diagrams can load images.
_DIAGRAM = re.compile(r"(?<=```|~~~)[^\w\n`~\u2060]*+(?=mermaid)", re.IGNORECASE)
_DESTINATION = re.compile(
    rf"""!{_EMBEDDED}
    | (?P<lead> \][(:] [\s\ufeff>]*+ (?>(?P<angle> <[\s\ufeff]*+ )?) ) (?! https?: | mailto: )
      (?= [a-z0-9+.\\-]*+ (?: &[\#\w] | : (?(angle)|[^ \n]) ) )""",
    re.IGNORECASE | re.VERBOSE,
)
_OPENING = re.compile(r"<(?=[a-zA-Z/!?])")
_AUTOLINK = re.compile(r"<(?:https?://[^\s<>\"'`$\\]*+|(?:mailto:)?[\w.+-]++@[\w.-]++)>")
# Wider than any renderer's idea of an inline tag or autolink, but not as wide as `a<b`.
_TAG_LIKE = re.compile(r"<(?:[!?/]|[\w+.-]++:|[\w\s\ufeff:.-]*+/?[>=])")
# Math is cut out, and containers and tables are split, before tags are read.
_SPLITS_TAG = re.compile(r"[$\\\n\r`|]|@@")
_LINE_MARKERS = " \t>*+-.)0123456789"
_MATH_MARK = re.compile(r"\$|\\\\[()\[\]]|\\(?:begin|end)\{", re.IGNORECASE)
_PARAGRAPH_BREAK = re.compile(r"(\n[ \t]*+\n)")
# The three sources of attributes: links, bare addresses and the language of a fence.
_INTRICATE_LINK = re.compile(r"\]:|\]\((?![\w:/?#=%+.~-]*+\))")
_ADDRESS = re.compile(r"(?:://|www\.)[^ \n]*+", re.IGNORECASE)
_LANGUAGE = re.compile(r"(?:```|~~~)[^\n]*+")
_MAY_STAND_FOR_MATH = re.compile(r"[$\\]|@@")
_FENCE = re.compile(r"(`{3,}+)(?!mermaid)[\w+#-]*+\n", re.IGNORECASE)
_BLANK = re.compile(r"\n(?:[ \t]*+\n)+|\n?\Z")
_SPAN = re.compile(r"(?<!`)(`[^`\n$\\|]++`)(?!`)")
# Outside spans: what could take a backtick for itself.
_RIVAL = re.compile(r"[`~$\\<\[]|://|www\.", re.IGNORECASE)
# Raw HTML, another kind of fence and a link definition can all reach past a blank line.
_FAR_REACHING = re.compile(r"<[a-zA-Z/!?]|```|~~~|\]:|\\\]|\[[^\[\]]*+\Z")


def clean_markdown(text: str) -> str:
    try:
        return repair_until_stable(_repair, text)
    except UncheckableError:
        return notes.UNCHECKED


def _repair(text: str) -> str:
    if len(text) > MAX_LENGTH:
        raise UncheckableError
    math = tex.may_hold_math(text)
    pieces = (piece if is_code else _prose(piece, math) for piece, is_code in _split_code(text))
    return _escape_quotes_in_math("".join(pieces))


def _prose(text: str, math: bool) -> str:
    text = _defuse_tags(text) if "<" in text else text
    text = _IMAGE.sub("!" + JOINER, text)
    text = _DIAGRAM.sub(r"\g<0>" + JOINER, text)
    text = _DESTINATION.sub(lambda found: found[0] + "#" if found["lead"] else found[0], text)
    return tex.defuse(text) if math else text


def _defuse_tags(text: str) -> str:
    """Disable the unsafe tags. Raw HTML is always in the last piece of `_split_code`, so no other piece matters."""
    starts = [found.start() for found in _OPENING.finditer(text)]
    safe = {start for start in starts if _is_safe_tag(text, start)}
    # In an HTML block, and in marked after these inline tags, all text goes to the browser as it is.
    raw = any(
        _may_start_line(text, start) or text[start + 1 : start + 4].lower() in ("pre", "cod", "kbd") for start in safe
    )
    last_closing = text.rfind(">")

    def defuse(opening: re.Match[str]) -> str:
        start = opening.start()
        if start in safe or (not raw and _AUTOLINK.match(text, start)):
            return "<"
        inline = start < last_closing and _TAG_LIKE.match(text, start)
        return "<" + JOINER if raw or inline or _may_start_line(text, start) else "<"

    return _OPENING.sub(defuse, text)


def _is_safe_tag(text: str, start: int) -> bool:
    found = TAG.match(text, start) or COMMENT.match(text, start)
    if not found or _SPLITS_TAG.search(found[0]):
        return False
    return found.re is COMMENT or (found[2].lower() != "style" and clean_tag(found)[0] == found[0])


def _may_start_line(text: str, start: int) -> bool:
    before = text[max(0, start - 40) : start].rstrip(_LINE_MARKERS)[-1:]
    return before in ("", "]") or not before.isprintable()


def _escape_quotes_in_math(text: str) -> str:
    """Escape quotes in math, which JupyterLab pastes into finished HTML, where one could end an attribute."""
    if '"' not in text or not _MATH_MARK.search(text) or not _may_put_math_in_attribute(text):
        return text
    return "".join(_escape_quotes(paragraph) for paragraph in _PARAGRAPH_BREAK.split(text))


def _may_put_math_in_attribute(text: str) -> bool:
    sources = _ADDRESS.findall(text) + _LANGUAGE.findall(text)
    return _INTRICATE_LINK.search(text) is not None or any(map(_MAY_STAND_FOR_MATH.search, sources))


def _escape_quotes(paragraph: str) -> str:
    marks = [mark.start() for mark in _MATH_MARK.finditer(paragraph)]
    if not marks:
        return paragraph
    first, last = marks[0], marks[-1]
    return paragraph[:first] + paragraph[first:last].replace('"', "&quot;") + paragraph[last:]


def _split_code(text: str) -> Iterator[tuple[str, bool]]:
    """Yield all of `text` in pieces, each with whether every renderer takes it for code.

    Renderers disagree at the edges, and JupyterLab cuts out math before it parses. So this knows only the plainest
    forms, and stops for good at the first thing that could change how later text is read.
    """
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
