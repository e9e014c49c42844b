import io
from xml.etree import ElementTree

import pandas as pd
import pytest
from hypothesis import given
from IPython.display import Audio
from matplotlib.figure import Figure

from modelnb.sanitize import markup, notes
from modelnb.sanitize.css import SCOPE
from modelnb.sanitize.markup import clean_html, clean_svg
from sanitize.hostile import HTML, URL, tangles, threats

TABLE = pd.DataFrame({"a": [1.5, None], "b": ["<x> & \"y\" 'z'", r"C:\data\class $5"]})
NUMBERS = pd.DataFrame({"a": [1, -2], "b": [3, 4]})


@pytest.mark.parametrize(
    "shown",
    [
        TABLE,
        TABLE.set_index(["a", "b"]).T,
        pd.DataFrame({"a": range(100)}),
        NUMBERS.style.background_gradient().bar().highlight_max().set_caption("a < b"),
        NUMBERS.style.set_sticky().set_properties(**{"font-family": '"Fira Sans", serif'}),
        NUMBERS.style.set_tooltips(NUMBERS.astype(str)),
        NUMBERS.style.set_table_styles([{"selector": "th, td:hover", "props": "color: rgba(0, 0, 0, .5)"}]),
        Audio([0, 1, 0, -1] * 9, rate=8000),
    ],
)
def test_library_html_keeps_its_bytes(shown):
    assert clean_html(shown._repr_html_()) == shown._repr_html_()


@pytest.mark.parametrize(
    "text",
    [
        "<a href='https://example.org/?a=1&copy=2' target=_blank>a</a> <a href=outputs.csv>b</a>",
        '<a href="#top">a</a><a href="mailto:a@example.org">b</a><a href="outputs/R&D.csv">c</a>',
        '<img src="data:image/png;base64,AAAA" width=10><BR/><!-- note -->1 < 2 &nbsp;',
        '<p style="background: url(data:image/png;base64,AAAA)">$\\frac{a}{b}$</p>',
    ],
)
def test_honest_html_keeps_its_bytes(text):
    assert clean_html(text) == text


def test_matplotlib_svg_keeps_its_bytes():
    figure, saved = Figure(), io.StringIO()
    axes = figure.subplots()
    axes.imshow([[1, 2]])
    axes.bar([0], [1], hatch="/")
    axes.set_title(r"$\alpha < 1$")
    figure.savefig(saved, format="svg")
    assert clean_svg(saved.getvalue()) == saved.getvalue()


@pytest.mark.parametrize("text", HTML)
def test_hostile_markup_is_made_harmless(text):
    assert not threats(clean_html(text))
    assert not threats(clean_svg(text))


def test_the_judge_sees_most_hostile_markup():
    assert sum(bool(threats(text)) for text in HTML) > 0.75 * len(HTML)


@given(tangles)
def test_any_markup_is_made_harmless_in_one_go(text):
    for clean in (clean_html, clean_svg):
        assert not threats(clean(text))
        assert clean(clean(text)) == clean(text)


def test_cleaned_svg_is_well_formed_and_says_what_happened():
    svg = f'<svg onload="a()"><script/><image href="{URL}"/><text><![CDATA[a<b]]></text></svg>'
    image, text, note = ElementTree.fromstring(clean_svg(svg))
    assert (image.attrib, text.text) == ({}, "a<b")
    assert "output_allow all" in note.text


def test_svg_cannot_define_entities_or_name_a_style_sheet():
    svg = f'<?xml-stylesheet href="{URL}"?><!DOCTYPE svg [<!ENTITY a "b">]><svg/>'
    assert "stylesheet" not in clean_svg(svg)
    assert "ENTITY" not in clean_svg(svg)


@pytest.mark.parametrize(
    ("sheet", "kept"),
    [
        (".jp-Dialog, #T_a td{color:red}", f"{SCOPE} .jp-Dialog, #T_a td{{color:red}}"),
        (".dataframe-not{color:red}", f"{SCOPE} .dataframe-not{{color:red}}"),
        ("@media print{p{color:red}}", f"@media print{{{SCOPE} p{{color:red}}}}"),
        (":root{--a:red}", f"{SCOPE} > *{{--a:red}}"),
        ("~ *{color:red}", ""),
        (f"{SCOPE} ~ *{{color:red}}", f"{SCOPE} {SCOPE} ~ *{{color:red}}"),
        (".dataframe{body:has(&){color:red}}", ".dataframe{}"),
        (".dataframe{position:fixed;top:0}", ".dataframe{top:0}"),
        (".dataframe{p\\6fsition:var(--a)}", ".dataframe{}"),
        ("@keyframes a{to{top:0}}", ""),
        ("p{top:" + "(" * 5000, ""),
    ],
    ids=lambda text: text[:30],
)
def test_styles_stay_inside_the_output(sheet, kept):
    assert clean_html(f"<style>{sheet}</style>") == f"<style>{kept}</style>"


def test_the_interface_cannot_be_imitated_or_covered():
    text = '<div class="a jp-Dialog" id="jp-top-panel" style="POSITION: fixed" popover>x</div>'
    assert clean_html(text) == "<div>x</div>"


def test_a_large_table_and_a_large_image_pass():
    text = "<tr><td>1</td></tr>" * 500_000 + f'<img src="data:image/png;base64,{"A" * 10_000_000}">'
    assert clean_html(text) == text


@pytest.mark.parametrize("limit", ["MAX_LENGTH", "MAX_MARKUP"])
def test_markup_over_a_limit_becomes_a_note(monkeypatch, limit):
    monkeypatch.setattr(markup, limit, 1000)
    assert notes.UNCHECKED in clean_html("<p id=a>" * 200)
    assert notes.UNCHECKED in clean_svg("<g id='a'/>" * 200)
