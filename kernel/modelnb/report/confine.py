"""Rebuilds filtered HTML so that it stays inside its own box on a page.

The output filter removes what could run or load. It leaves tags unbalanced, with which an output could swallow the rest
of a page, or end its own box and cover our warnings.
"""

import base64
import html
import re
from html.parser import HTMLParser
from xml.etree.ElementTree import Element, SubElement

MAX_DEPTH = 100
_VOID = frozenset({"br", "col", "hr", "img", "wbr"})
# The page's own frame is made of these, so no end tag in an output can close a part of it.
_FRAME = frozenset({"article", "aside", "footer", "header", "main", "nav", "section"})
# Their content stays. Controls do nothing without a script, and a `title` would take the rest of the page for its text.
_UNWRAPPED = frozenset({"audio", "button", "input", "label", "nobr", "source", "title", "video"})
# The open elements that a start tag ends, where HTML lets the end tag be left out.
_ENDS = {"td": ("td", "th"), "th": ("td", "th"), "tr": ("td", "th", "tr"), "li": ("li",), "p": ("p",)}
_OUTSIDE_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
_DRAWING = re.compile(r"<svg\b(?:(?!<svg\b).)*?</svg>", re.DOTALL | re.IGNORECASE)
_PANDAS_SHEET = re.compile(r"\s*\.dataframe\b")


def parse(filtered: str, *, keep_links: bool = False) -> Element:
    """Return the tree of HTML that has passed the output filter. Links to files stay only with `keep_links`."""
    parser = _TreeBuilder(keep_links)
    parser.feed(_DRAWING.sub(_as_image, filtered))
    parser.close()
    return parser.root


def write(parent: Element) -> str:
    """Return the HTML of an element's content."""
    parts = [html.escape(parent.text or "", quote=False)]
    for element in parent:
        if element.tag == "style":
            sheet = element.text or ""
            # Our own rules for tables take the place of pandas'.
            if "<" not in sheet and not _PANDAS_SHEET.match(sheet):
                parts.append(f"<style>{sheet}</style>")
        else:
            attributes = "".join(f' {name}="{html.escape(value)}"' for name, value in element.items())
            parts.append(f"<{element.tag}{attributes}>")
            if element.tag not in _VOID:
                parts.append(f"{write(element)}</{element.tag}>")
        parts.append(html.escape(element.tail or "", quote=False))
    return "".join(parts)


def svg_address(drawing: str) -> str:
    """Return an SVG as an image's address. In an image, a browser runs no script and fetches nothing."""
    if "xmlns=" not in drawing:
        drawing = drawing.replace("<svg", '<svg xmlns="http://www.w3.org/2000/svg"', 1)
    if "xlink:" in drawing and "xmlns:xlink=" not in drawing:
        drawing = drawing.replace("<svg", '<svg xmlns:xlink="http://www.w3.org/1999/xlink"', 1)
    return "data:image/svg+xml;base64," + base64.b64encode(drawing.encode("utf-8", "replace")).decode()


def _as_image(drawing: re.Match[str]) -> str:
    return f'<img src="{svg_address(drawing[0])}" alt="A drawing">'


class _TreeBuilder(HTMLParser):
    def __init__(self, keep_links: bool) -> None:
        super().__init__()
        self._keep_links = keep_links
        self.root = Element("div")
        self._open = [self.root]
        self._text: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = {name: value or "" for name, value in attrs if name not in ("rel", "target", "download")}
        if tag == "img" and "src" not in attributes:
            self.handle_data(f"[{attributes.get('alt') or 'An image'}: not stored in the notebook]")
            return
        if tag in _UNWRAPPED or len(self._open) > MAX_DEPTH:
            return
        # A file beside the notebook is not sent with the page.
        if not self._keep_links and not _OUTSIDE_LINK.match(attributes.get("href", "")):
            attributes.pop("href", None)
        self._add_text()
        while self._open[-1].tag in _ENDS.get(tag, ()):
            self._open.pop()
        element = SubElement(self._open[-1], _name(tag), attributes)
        if tag not in _VOID:
            self._open.append(element)

    def handle_endtag(self, tag: str) -> None:
        for depth in range(len(self._open) - 1, 0, -1):
            if self._open[depth].tag == _name(tag):
                self._add_text()
                del self._open[depth:]
                return

    def handle_data(self, data: str) -> None:
        self._text.append(data)

    def close(self) -> None:
        super().close()
        self._add_text()

    def _add_text(self) -> None:
        parent, data = self._open[-1], "".join(self._text)
        self._text.clear()
        if len(parent):
            parent[-1].tail = (parent[-1].tail or "") + data
        else:
            parent.text = (parent.text or "") + data


def _name(tag: str) -> str:
    return "div" if tag in _FRAME else tag
