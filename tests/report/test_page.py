from html.parser import HTMLParser
from pathlib import Path

import pytest

from modelnb.errors import InputError
from modelnb.proof.result import CellResult, ReplayResult
from modelnb.report import page

MARKUP = '"></pre><script>alert(1)</script><img src=x onerror=alert(1)>{{ 7 * 7 }}'


class Parsed(HTMLParser):
    def __init__(self, *results):
        super().__init__()
        self.tags, self.text = [], ""
        page.write(Path("r.html"), results)
        self.feed(Path("r.html").read_text())
        self.images = [attributes["src"] for tag, attributes in self.tags if tag == "img"]

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def display(kind, content):
    return {"output_type": "display_data", "data": {kind: content, "text/plain": "<object>"}, "metadata": {}}


def differing(expected, actual, text="x"):
    cell = CellResult(1, text, "differs", text, text, expected, actual)
    return ReplayResult(Path(text), "differs", ["code"], [cell], text, [text], [text])


def test_a_notebooks_text_stays_text(project):
    outputs = [display(kind, MARKUP) for kind in ("text/html", "text/markdown", "image/svg+xml", "image/png")]
    outputs += [{"output_type": "stream", "text": f"\x1b[31m\ud800{MARKUP}"}, {"output_type": "error", "ename": MARKUP}]
    parsed = Parsed(differing([], outputs, MARKUP), page.Refused(Path("b.ipynb"), InputError("usage", MARKUP)))
    assert parsed.text.count(MARKUP) == 13 and "\x1b" not in parsed.text
    assert not {tag for tag, _ in parsed.tags} & {"script", "svg"}
    assert [source.partition(",")[0] for source in parsed.images] == ["data:image/svg+xml;base64"]
    assert any(attributes.get("content", "").startswith("default-src 'none'") for _, attributes in parsed.tags)
    assert "2 notebooks: 1 differs, 1 not run." in parsed.text


def test_the_stored_image_stands_before_the_new_one(project):
    parsed = Parsed(differing([display("image/png", "AAAA\n")], [display("image/png", "BBBB")]))
    assert parsed.images == ["data:image/png;base64,AAAA", "data:image/png;base64,BBBB"]


def test_long_text_is_cut(project):
    assert "[… 5 characters left out …]" in Parsed(differing([], [], "x" * (page.MAX_TEXT + 5))).text


@pytest.mark.parametrize("name", ["n.ipynb", "data.csv", "notebook.html", "link.html", "folder.html", "absent/r.html"])
def test_only_a_page_is_overwritten(project, name):
    Parsed(differing([], []))
    page.check_destination(Path("r.html"))
    Path("notebook.html").write_text('{"cells": []}')
    Path("link.html").symlink_to("r.html")
    Path("folder.html").mkdir()
    with pytest.raises(InputError):
        page.check_destination(Path(name))
