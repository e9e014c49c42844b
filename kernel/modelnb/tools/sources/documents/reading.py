"""Reading a file of any known format into passages."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from modelnb.files import format_size, open_beneath

from .passages import Passage, headings_of, spans
from .text import Pdf, Unreadable, text_of, tidy
from .webpage import page_text

MOST_TEXT = 10_000_000
# PDFs and notebooks are mostly pictures.
MOST_BYTES = 100_000_000
_ENDINGS = {
    "markdown": ".md .markdown .mdown .mdx .qmd .rmd",
    "text": ".txt .text .rst",
    "plain": ".csv .tsv .log",
    "asciidoc": ".adoc .asciidoc",
    "org": ".org",
    "tex": ".tex",
    "html": ".html .htm .xhtml",
    "notebook": ".ipynb",
    "pdf": ".pdf",
}
_KINDS = {ending: kind for kind, endings in _ENDINGS.items() for ending in endings.split()}
_USUAL_NAMES = re.compile(r"readme|licen[cs]e|copying|changelog|changes|news|notes|notice|faq|todo", re.IGNORECASE)


class Document(NamedTuple):
    """`page` gives the passages of one page, or None if it can't be read. Only a PDF has several pages."""

    pages: int
    page: Callable[[int], list[Passage] | None]


def kind_of(path: PurePath) -> str | None:
    """Return the format that a file's name shows, or None if it is no document."""
    return "text" if _USUAL_NAMES.fullmatch(path.name) else _KINDS.get(path.suffix.lower())


def read(root: Path, path: PurePath) -> Document:
    """Open a document beneath `root`. Raises Unreadable or OSError."""
    kind = kind_of(path) or "text"
    limit = MOST_BYTES if kind in ("pdf", "notebook") else MOST_TEXT
    with open_beneath(root, path) as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise Unreadable(f"is larger than {format_size(limit)}")
    if kind == "pdf" or data.startswith(b"%PDF-"):
        return _pdf(Pdf(data))
    passages = _notebook(data) if kind == "notebook" else _html(data) if kind == "html" else _text(data, kind)
    return Document(1, lambda _: passages)


def _text(data: bytes, kind: str) -> list[Passage]:
    text = tidy(text_of(data))
    return [span.at(span.lines) for span in spans(text, headings_of(text, kind))]


def _html(data: bytes) -> list[Passage]:
    text = page_text(data)
    return [span.at(f"passage {number}") for number, span in enumerate(spans(text, headings_of(text, "markdown")), 1)]


def _pdf(pdf: Pdf) -> Document:
    def page(index: int) -> list[Passage] | None:
        text = pdf.text(index)
        if text is None or len(text) > MOST_TEXT:
            return None
        return [span.at(f"page {index + 1}") for span in spans(text, {})]

    return Document(pdf.count, page)


def _notebook(data: bytes) -> list[Passage]:
    cells = _cells(text_of(data))
    if sum(map(len, cells)) > MOST_TEXT:
        raise Unreadable(f"holds more than {format_size(MOST_TEXT)} of text")
    return [span.at(f"cell {number}") for number, text in enumerate(cells, 1) for span in spans(text, {})]


def _cells(text: str) -> list[str]:
    import nbformat

    try:
        notebook = nbformat.convert(nbformat.reader.reads(text), 4)
        return [tidy("\n\n".join([cell.source, *_outputs(cell)])) for cell in notebook.cells]
    # A broken file is met with whatever the code that walks it happens to raise.
    except Exception:
        raise Unreadable("is damaged, or is no notebook") from None


def _outputs(cell: Any) -> Iterator[str]:
    for output in cell.get("outputs", []):
        data = output.get("data", {})
        yield output.get("text") or data.get("text/markdown") or data.get("text/plain") or output.get("evalue", "")
