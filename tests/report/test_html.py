import logging
import random
import re
from html.parser import HTMLParser

import pandas
import pytest

from modelnb.report import html
from reports import png, wide_table, words


def display(data, **metadata):
    return html.output({"output_type": "display_data", "data": data, "metadata": metadata})


def test_markdown_has_tables_marks_and_formulas_but_prices_stay_text():
    page = html.markdown("| a |\n|---|\n| 1 |\n\nFrom $5 to $10, <mark>marked</mark>: $x^2$\n\n$$\\frac{a}{b}$$")
    assert '<td class="number">1</td>' in page and "<mark>marked</mark>" in page
    assert "From $5 to $10" in words(page)
    assert re.findall(r'<img src="data:image/svg\+xml;[^"]+" alt="([^"]+)"', page) == ["x^2", "\\frac{a}{b}"]


def test_a_formula_that_cannot_be_drawn_is_shown_as_text_and_logging_is_left_alone(monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    assert "\\left( <b>" in words(html.markdown("$\\left( <b>$ and $y_7$"))
    assert logging.root.handlers == []


def test_an_attachment_is_embedded_and_a_linked_image_is_named():
    source = '![a](attachment:my%20plot.png) <img src="attachment:my plot.png"> ![chart](https://example.invalid/c.png)'
    page = html.markdown(source, {"my plot.png": {"image/png": png()}})
    assert page.count(f"data:image/png;base64,{png()}") == 2
    assert "[chart: not stored in the notebook]" in page and "example.invalid" not in page


def test_only_links_that_work_for_the_reader_stay():
    page = html.markdown('[a](https://example.org) [b](/home/me/data.csv) <a href="javascript:alert(1)">c</a>')
    assert re.findall(r'href="([^"]*)"', page) == ["https://example.org"]


def test_numbers_are_aligned_by_column_and_the_index_name_joins_the_head():
    frame = pandas.DataFrame({"name": ["7", "x"], "sum": [1.5, None]}, pandas.Index(["a", "b"], name="key"))
    page = display({"text/html": frame._repr_html_()})
    assert re.findall(r'class="number">([^<]*)', page) == ["sum", "1.5", "NaN"]
    assert page.count("<tr") == 3 and words(page).startswith("key name sum") and "<style>" not in page


def test_a_styler_keeps_its_colours():
    page = display({"text/html": pandas.DataFrame({"a": [1, 2]}).style.highlight_max(color="gold").to_html()})
    [cell] = re.findall(r"#(T_\w+) \{\s*background-color: gold", page)
    assert re.search(rf'<td id="{cell}"[^>]*>2</td>', page)


def test_an_outputs_style_sheet_reaches_only_its_own_box():
    page = html.markup("<style>td { display: none }</style>")
    [own] = re.findall(r"<style>\.([\w-]+) td", page)
    assert own in page.partition(">")[0] and own not in html.markup("<table><tr><td>1</td></tr></table>")


def test_a_wide_table_is_cut_into_blocks_for_paper_that_have_each_value_once():
    frame = wide_table()
    _, *blocks = display({"text/html": frame.to_html()}).split("on-paper")
    assert len(blocks) > 2
    assert sorted(map(int, re.findall(r">(7\d{5})<", "".join(blocks)))) == sorted(frame.to_numpy().flat)
    for block in blocks:
        assert block.count(">EMEA<") == 1 and block.count(">Toys<") == 2
        spans = re.findall(r'colspan="(\d+)"[^>]*>(?:plan|actual)<', block)
        assert 4 * sum(map(int, spans)) == len(re.findall(r">7\d{5}<", block))


@pytest.mark.parametrize(
    ("data", "shown"),
    [
        ({"text/plain": "<b>\x1b[31mred"}, "<b>red"),
        ({"text/plain": "<IPython.core.display.HTML object>"}, ""),
        ({"application/json": {"a": "<i>"}}, '{ "a": "<i>" }'),
        ({"image/png": '"><script>'}, "An image is left out: it is too large, or not valid."),
        ({"application/vnd.plotly.v1+json": {}}, "An interactive output is left out. The notebook has it."),
        ({"text/html": "<script>x()</script>"}, "A part that needs a script or another file is left out."),
    ],
)
def test_what_an_output_shows(data, shown):
    assert words(display(data)) == shown


class Nesting(HTMLParser):
    def __init__(self):
        super().__init__()
        self.open, self.tags = [], []

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        assert not [name for name, _ in attrs if name.startswith("on")]
        if tag not in ("img", "br", "hr", "col"):
            self.open.append(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag


def test_any_markup_comes_out_balanced_and_inside_its_box():
    tags = [
        "article",
        "div",
        "table",
        "tr",
        "td",
        "th",
        "thead",
        "p",
        "li",
        "details",
        "svg",
        "style",
        "script",
        "title",
    ]
    pieces = [form.format(tag) for tag in tags for form in ("<{}>", "</{}>", "<{} onclick=x colspan=900 rowspan=2>")]
    pieces += ["<", ">", '"', "<!--", "-->", "&lt;", "text", "$", "\n\n", "`", "<img src=x>", "1" * 130]
    chance = random.Random(0)
    for _ in range(300):
        source = "".join(chance.choices(pieces, k=20))
        for page in (html.markup(source), html.markdown(source)):
            parser = Nesting()
            parser.feed(str(page))
            assert not parser.open and parser.tags.count("article") <= 1, source
            assert {"script", "title"}.isdisjoint(parser.tags), source
