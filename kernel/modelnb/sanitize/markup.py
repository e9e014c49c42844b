"""Filters HTML and SVG.

In the result, each `<` that could open anything starts an allowed tag in strict form, a plain comment, or a checked
style sheet, and none of these holds another. So safety does not depend on the tree that a parser builds, and all that
needs no change keeps its bytes.
"""

import re
from collections.abc import Callable

from . import notes, tex
from .tags import TAG, clean_tag

MAX_LENGTH = 64_000_000
# Characters in tags and style sheets, apart from embedded images and the bare tags of tables.
MAX_MARKUP = 8_000_000
REMOVED = "scripts or linked resources from this output"
# `<` before another tag counts too: it would open whatever follows, once that tag is removed.
_OPENING = re.compile(r"<(?!/?t[dhr]>)(?=<?[a-zA-Z/!?])")
COMMENT = re.compile(r"<!--[^<>]*+(?<=--)(?<!<!--)(?<!<!---)>")
_PROLOG = re.compile(
    r"""<\?xml(?:\s++[a-z]++=["'][\w.-]*+["'])*\s*+\?>"""
    r"""|<!DOCTYPE\s++(?:html|svg\s++PUBLIC\s++"[\w/. -]*+"\s++"http://www\.w3\.org/[\w/.-]*+")>"""
)
_DECLARATION = re.compile(r"<[!?][^<>]*+>")
_END_OF = {
    name: re.compile(rf"</{name}\s*+>", re.IGNORECASE | re.ASCII)
    for name in ("script", "style", "iframe", "template", "noembed", "noframes")
}
_CDATA = re.compile(r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)", re.DOTALL)
_BASE64 = re.compile(r";base64,[\w+/\s]*+", re.ASCII)
_CSS_RESOURCE = re.compile(r"@import|url\(\s*+[\"']?(?:https?:|/)")
ROUNDS = 5


def clean_html(text: str, note: str = notes.note(REMOVED)) -> str:
    """Return safe HTML, with `note` in front if a script or a resource was removed."""
    repair = _Repair(confine=True)
    try:
        text = repair_until_stable(repair, text)
        return repair_until_stable(repair, notes.as_html(note) + text) if repair.lost else text
    except UncheckableError:
        return notes.as_html(notes.UNCHECKED)


def clean_svg(text: str) -> str:
    """Return safe SVG. Its selectors stay as they are, since JupyterLab shows it as an image."""
    repair = _Repair(confine=False)
    try:
        text = repair_until_stable(repair, text)
        drawing, end, rest = text.rpartition("</svg>")
        if repair.lost and end:
            return repair_until_stable(repair, drawing + notes.as_svg(notes.note(REMOVED)) + end + rest)
    except UncheckableError:
        frame = '<svg xmlns="http://www.w3.org/2000/svg" width="600" height="14">{}</svg>'
        return frame.format(notes.as_svg(notes.UNCHECKED))
    return text


class _Repair:
    """Each call makes one pass over a text. `lost` tells whether any pass removed a script or a resource."""

    def __init__(self, *, confine: bool) -> None:
        self.confine = confine
        self.lost = False
        self.budget = MAX_MARKUP

    def __call__(self, text: str) -> str:
        if len(text) > MAX_LENGTH:
            raise UncheckableError
        self.budget = MAX_MARKUP
        pieces: list[str] = []
        copied = end = 0
        while opening := _OPENING.search(text, end):
            start = opening.start()
            kept, end = self._construct(text, start)
            self._spend(kept)
            if len(kept) != end - start or not text.startswith(kept, start):
                pieces += text[copied:start], kept
                copied = end
        text = "".join([*pieces, text[copied:]])
        return tex.defuse(text) if self.confine and tex.may_hold_math(text) else text

    def _spend(self, markup: str) -> None:
        self.budget -= max(8, len(_BASE64.sub("", markup) if len(markup) > 200 else markup))
        if self.budget < 0:
            raise UncheckableError

    def _construct(self, text: str, start: int) -> tuple[str, int]:
        """Return what stays of the tag, comment or declaration at `start`, and where it ends."""
        if tag := TAG.match(text, start):
            return self._element(tag)
        if harmless := COMMENT.match(text, start) or _PROLOG.match(text, start):
            return harmless[0], harmless.end()
        if text.startswith("<!--", start):
            end = text.find("-->", start + 2)
            return "", len(text) if end < 0 else end + 3
        if cdata := _CDATA.match(text, start):
            return cdata[1].replace("&", "&amp;").replace("<", "&lt;"), cdata.end()
        if declaration := _DECLARATION.match(text, start):
            return "", declaration.end()
        return "&lt;", start + 1

    def _element(self, tag: re.Match[str]) -> tuple[str, int]:
        if len(tag[0]) > MAX_MARKUP and len(_BASE64.sub("", tag[0])) > MAX_MARKUP:
            raise UncheckableError
        kept, lost = clean_tag(tag)
        self.lost |= lost
        name = tag[2].lower()
        if name not in _END_OF:
            return kept, tag.end()
        if tag[1] or tag[3].endswith("/"):
            return "", tag.end()
        closing = _END_OF[name].search(tag.string, tag.end())
        stop, end = closing.span() if closing else (len(tag.string),) * 2
        if not kept:
            return "", end
        return f"{kept}{self._sheet(tag.string[tag.end() : stop])}</{tag[2]}>", end

    def _sheet(self, sheet: str) -> str:
        from . import css

        if len(sheet) > self.budget:
            raise UncheckableError
        kept = css.clean_sheet(_CDATA.sub(r"\1", sheet), confine=self.confine)
        self.lost |= len(_CSS_RESOURCE.findall(kept)) < len(_CSS_RESOURCE.findall(sheet))
        return kept


class UncheckableError(Exception):
    """The text is over a size limit, or its repairs never stop changing it."""


def repair_until_stable(repair: Callable[[str], str], text: str) -> str:
    """Repeat a repair until it changes nothing, since one repair may uncover or create another problem.

    This is also what makes every filter idempotent.
    """
    for _ in range(ROUNDS):
        repaired = repair(text)
        if repaired == text:
            return text
        text = repaired
    raise UncheckableError
