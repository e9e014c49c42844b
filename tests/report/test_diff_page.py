import re
from html.parser import HTMLParser
from pathlib import Path

import nbformat
import pandas as pd
import pytest

import modelnb
from modelnb.errors import InputError
from modelnb.report import html
from modelnb.report.diff import page
from reports import png, wide_table
from support import write_notebook

MARKUP = '"></pre><script>alert(1)</script><img src=x onerror=alert(1)>{{ 7 * 7 }}'


class Parsed(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(Path("r.html").read_text())
        self.images = [attributes.get("src") for tag, attributes in self.tags if tag == "img"]

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def display(kind, content):
    return nbformat.v4.new_output("display_data", {kind: content, "text/plain": "<object>"})


def page_of(old, new, source="x"):
    for name, outputs in (("old", old), ("new", new)):
        write_notebook(f"{name}.ipynb", nbformat.v4.new_code_cell(source, outputs=outputs, execution_count=1))
    modelnb.diff("old.ipynb", "new.ipynb", report="r.html")
    return Parsed()


def assert_inert(parsed):
    assert not {tag for tag, _ in parsed.tags} & {"script", "svg"} and "\x1b" not in parsed.text
    assert not any("onerror" in attributes for _, attributes in parsed.tags)
    assert all(source.startswith("data:") for source in filter(None, parsed.images))
    assert any(attributes.get("content", "").startswith("default-src 'none'") for _, attributes in parsed.tags)


def test_a_notebooks_text_stays_text(project):
    def table(value):
        frame = pd.DataFrame({MARKUP: [MARKUP + value]}, index=pd.Index([MARKUP], name=MARKUP))
        return display("text/html", frame.to_html())

    outputs = [display(kind, MARKUP) for kind in ("text/html", "text/markdown", "image/svg+xml", "image/png")]
    outputs += [nbformat.v4.new_output("stream", text=f"\x1b[31m{MARKUP}")]
    outputs += [nbformat.v4.new_output("error", ename=MARKUP, evalue="", traceback=[])]
    parsed = page_of([table("1")], [table("2"), *outputs], MARKUP)
    assert_inert(parsed)
    assert f"{MARKUP}: {MARKUP}1 → {MARKUP}2" in parsed.text

    page.write(Path("r.html"), [page.Refused(Path(MARKUP), InputError("usage", MARKUP))] * 2)
    assert_inert(parsed := Parsed())
    assert "2 notebooks: 2 not run." in parsed.text and MARKUP in parsed.text


def test_the_old_image_stands_before_the_new_one(project):
    parsed = page_of([display("image/png", "AAAA\n")], [display("image/png", "BBBB")])
    assert parsed.images == ["data:image/png;base64,AAAA", "data:image/png;base64,BBBB"]


def test_long_text_is_cut(project):
    long = nbformat.v4.new_output("stream", text="x" * (html.MAX_TEXT + 5))
    assert "[… 5 characters left out …]" in page_of([], [long]).text


def test_of_a_long_table_only_the_changed_rows_are_shown(project):
    old = pd.DataFrame({"n": range(500)}, index=[f"r{n}" for n in range(500)])
    page_of(*([display("text/html", each.to_html())] for each in (old, old.replace(400, -1))))
    marked = Path("r.html").read_text().partition("As each run shows it")[0]
    assert "<del>400</del> <ins>-1</ins>" in marked and "r399" not in marked and "left out here: 499" in marked


def test_the_page_is_no_more_open_than_its_notebooks(project):
    path = write_notebook("a.ipynb", "1")
    path.chmod(0o600)
    modelnb.diff(path, path, report="r.html")
    assert Path("r.html").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("name", ["n.ipynb", "data.csv", "notebook.html", "link.html", "folder.html", "absent/r.html"])
def test_only_a_page_is_overwritten(project, name):
    page_of([], [])
    page.check_destination(Path("r.html"))
    Path("notebook.html").write_text('{"cells": []}')
    Path("link.html").symlink_to("r.html")
    Path("folder.html").mkdir()
    with pytest.raises(InputError):
        page.check_destination(Path(name))


def test_a_changed_attachment_is_a_difference(project):
    for name, colour in (("old", "red"), ("new", "blue")):
        attached = {"a.png": {"image/png": png(colour)}}
        write_notebook(f"{name}.ipynb", nbformat.v4.new_markdown_cell("![](attachment:a.png)", attachments=attached))
    assert modelnb.diff("old.ipynb", "new.ipynb", report="r.html").verdict == "differs"
    assert "An attached image has changed" in Parsed().text


def test_a_change_in_the_last_column_of_a_wide_table_is_on_paper(project):
    old, new = wide_table(), wide_table()
    new.iloc[1, -1] = 5
    page_of(*([display("text/html", each.to_html())] for each in (old, new)))
    shown = Path("r.html").read_text().partition('<details class="fold"><summary>As each')[0]
    blocks = re.findall(r'(?s)class="table small on-paper".*?</table>', shown)
    assert len(blocks) > 1 and "<del>701039</del> <ins>5</ins>" in blocks[-1]
    assert all("Books" in block for block in blocks)


def test_the_page_does_not_name_the_notebooks_folder(project):
    page_of(*([display("text/markdown", f"Read {project}/{name}.csv")] for name in ("may", "june")))
    modelnb.diff(project / "old.ipynb", project / "new.ipynb", report="r.html")
    assert "…/june.csv" in Parsed().text and str(project) not in Path("r.html").read_text()
