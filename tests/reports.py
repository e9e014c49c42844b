"""What tests of the reader's pages share."""

import base64
import io
from html.parser import HTMLParser
from pathlib import Path

import pandas
from nbformat.v4 import new_code_cell, new_markdown_cell, new_output
from PIL import Image

from support import write_notebook


def displaying(*bundles, source="show()", **metadata):
    outputs = [new_output("display_data", data=each) for each in bundles]
    return new_code_cell(source, execution_count=1, outputs=outputs, metadata=metadata)


def png(colour="red", size=(8, 8)):
    Image.new("RGB", size, colour).save(content := io.BytesIO(), "PNG")
    return base64.b64encode(content.getvalue()).decode()


class _Words(HTMLParser):
    def __init__(self):
        super().__init__()
        self.parts = []

    def handle_data(self, data):
        if self.cdata_elem != "style":
            self.parts.append(data)


def words(page):
    """All the text of a page or of its file, folded or not."""
    parser = _Words()
    parser.feed(page.read_text() if isinstance(page, Path) else str(page))
    return " ".join("".join(parser.parts).split())


def wide_table(columns=40):
    index = pandas.MultiIndex.from_product([["EMEA", "APAC"], ["Toys", "Books"]], names=["region", "category"])
    heads = pandas.MultiIndex.from_product([["plan", "actual"], range(columns // 2)])
    return pandas.DataFrame([[700_000 + 1000 * row + at for at in range(columns)] for row in range(4)], index, heads)


def hostile_notebook(address, path="hostile.ipynb"):
    """A notebook whose every part tries to run, to load `address`, or to hide the rest of the page."""
    drawing = (
        f'<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" width="90" height="90">'
        f'<script>document.title = "ran"</script><image xlink:href="{address}" width="9" height="9"/>'
        f'<use href="{address}#a"/><style>@import url({address});</style></svg>'
    )
    embedded = f"data:image/svg+xml;base64,{base64.b64encode(drawing.encode()).decode()}"
    markup = (
        f'<script>document.title = "ran"</script><img src="{address}" onerror="document.title = \'ran\'">'
        f'<link rel="stylesheet" href="{address}"><link rel="attachment" href="{address}">'
        f'<a rel="attachment" href="{address}">a</a><iframe src="{address}"></iframe><object data="{address}"></object>'
        f'<meta http-equiv="refresh" content="0; url={address}"><img src="{embedded}">{drawing}'
        f"<style>footer, aside, h1 {{ display: none }} p {{ background: url({address}) }}</style>"
        "</article></main></div></details>"
        '<div style="position: absolute; inset: -2000px; background: white">.</div>'
        "<div hidden><details><table><tr><td><title>"
    )
    return write_notebook(
        path,
        new_markdown_cell(f"# <script>x</script>Title\n\n![a]({address}) $\\href{{{address}}}{{x}}$\n\n{markup}"),
        displaying({"text/html": markup}, {"image/svg+xml": drawing}, {"text/plain": markup}, source=markup),
        displaying({"text/html": wide_table().to_html()}, {"image/png": png(size=(2000, 50))}),
        new_markdown_cell("word" * 100 + "\n\nThe last words."),
    )
