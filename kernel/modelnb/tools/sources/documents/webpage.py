"""Turning HTML into readable text, with headings and lists as in markdown and a table row on one line.

markdownify, inscriptis and turbohtml all read 10<sup>2</sup> as 102. Under 5,000 open tags the first overflows the
stack, and the second silently drops the rest of the page.
"""

import contextlib
import re
from html.parser import HTMLParser
from urllib.parse import urljoin

from .text import text_of, tidy

_CHARSET = re.compile(rb"""<(?:meta[^<>]{0,200}?charset|\?xml[^<>]{0,50}?encoding)\s*=\s*["']?([\w-]+)""", re.I)
_UNSEEN = ("script", "style", "template", "svg", "iframe")
_PARAGRAPH = re.compile(r"p|h[1-6]|title|pre|table|[uod]l|blockquote|section|article|header|footer|nav|main|hr")
_LINE = re.compile(r"br|div|li|tr|d[td]|caption|figcaption|option|aside|address|form|summary|details|button")


def page_text(data: bytes, declared: str | None = None, url: str | None = None) -> str:
    """Return the page's text. `declared` is the server's charset. Links are kept if the page's `url` is given."""
    # A label that can be read as ASCII is not in UTF-16, whatever it says.
    if not declared and (label := _CHARSET.search(data[:4096])) and not label[1].lower().startswith(b"utf"):
        declared = label[1].decode()
    reader = _Reader(url)
    reader.feed(tidy(text_of(data, declared)))
    # A browser drops a tag or comment that never ends; older Pythons would take quadratic time over it.
    if not reader.rawdata.startswith("<"):
        reader.close()
    return tidy("".join(reader.written)).strip()


class _Reader(HTMLParser):
    def __init__(self, url: str | None) -> None:
        super().__init__()
        self.written: list[str] = []
        self._url = url
        self._unseen: list[str] = []
        self._preformatted = self._in_cell = self._row_begun = False
        # Owed before the next text, so that empty elements leave nothing.
        self._breaks, self._prefix = 0, ""
        self._link: tuple[str, int] | None = None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in (self._unseen[:1] or _UNSEEN):
            self._unseen.append(tag)
        if self._unseen:
            return
        self._edge(tag, opening=True)
        if re.fullmatch(r"h[1-6]|li", tag) and not self._in_cell:
            self._prefix = "- " if tag == "li" else "#" * int(tag[1]) + " "
        elif tag in ("td", "th"):
            self._write(" | " if self._row_begun else "")
            self._in_cell = self._row_begun = True
        elif tag == "sup":
            # Else 10<sup>2</sup> would read as 102.
            self._write("^")
        elif tag == "img":
            self.handle_data(f" {alt} " if (alt := dict(attrs).get("alt")) else "")
        elif tag == "a":
            self._link = (dict(attrs).get("href") or "#", len(self.written))

    def handle_endtag(self, tag: str) -> None:
        if tag in self._unseen[:1]:
            self._unseen.pop()
        elif tag == "a" and not self._unseen:
            self._close_link()
        elif not self._unseen:
            self._edge(tag, opening=False)

    def handle_data(self, data: str) -> None:
        if self._unseen:
            return
        if not self._preformatted:
            data = re.sub(r"\s+", " ", data)
            if self._breaks or not self.written or self.written[-1].endswith(" "):
                data = data.lstrip()
        self._write(data)

    def parse_marked_section(self, i: int, report: int = 1) -> int:
        """The base class of older Pythons raises on a section that it doesn't know."""
        end = self.rawdata.find(">", i)
        return end + 1 if end >= 0 else -1

    def _edge(self, tag: str, *, opening: bool) -> None:
        if tag == "pre":
            self._preformatted = opening
        if tag in ("tr", "table"):
            self._in_cell = self._row_begun = False
        if not opening and re.fullmatch(r"h[1-6]|li", tag):
            self._prefix = ""
        breaks = 2 if _PARAGRAPH.fullmatch(tag) else 1 if _LINE.fullmatch(tag) else 0
        if breaks and self._in_cell:
            self.handle_data(" ")
        else:
            self._breaks = max(self._breaks, breaks)

    def _write(self, text: str) -> None:
        if text:
            text = text.lstrip() if text == " | " and self.written and self.written[-1].endswith(" ") else text
            self.written.append("\n" * self._breaks + self._prefix + text)
            self._breaks, self._prefix = 0, ""

    def _close_link(self) -> None:
        link, self._link = self._link, None
        if self._url and link and len(self.written) > link[1] and not link[0].startswith("#"):
            with contextlib.suppress(ValueError):
                if (target := urljoin(self._url, link[0].strip())).startswith(("http://", "https://")):
                    self.written.append(f" <{target}>")
