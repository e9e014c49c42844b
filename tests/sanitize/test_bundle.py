import copy
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelnb.sanitize import ALLOWABLE, clean_bundle, clean_output
from sanitize.hostile import junk

PLOTLY = "application/vnd.plotly.v1+json"
BOKEH = "application/vnd.bokehjs_exec.v0+json"
SCRIPT = "application/javascript"
TYPES = [
    "text/plain",
    "text/html",
    "text/markdown",
    "text/latex",
    "image/svg+xml",
    "image/png",
    PLOTLY,
    SCRIPT,
]


def test_plain_types_pass_as_they_are():
    bundle = {
        "text/plain": ["<script>\n", "a"],
        "image/png": "AAAA",
        "application/json": {"a": "<script>"},
        "application/scrapbook.scrap.json+json": {"data": 1},
        "application/papermill.record+json": {"a": 1},
        "application/vnd.jupyter.widget-view+json": {"model_id": "a"},
    }
    assert clean_bundle(bundle) == bundle


@pytest.mark.parametrize(
    ("bundle", "setting"),
    [
        ({PLOTLY: {}}, "plotly"),
        ({"application/vnd.vegalite.v5+json": {}, "text/plain": "<VegaLite>"}, "vega"),
        ({"application/vnd.vegalite.v6.json": {}}, "vega"),
        ({SCRIPT: "a()", BOKEH: ""}, "bokeh"),
        ({SCRIPT: "a()"}, "all"),
        ({"application/pdf": "AAAA"}, "all"),
        ({"application/geo+json": {}}, "all"),
    ],
)
def test_the_note_names_the_setting_that_works(bundle, setting):
    cleaned = clean_bundle(bundle)
    assert list(cleaned) == ["text/plain"]
    assert cleaned["text/plain"].endswith(f"next kernel start, run: modelnb config output_allow {setting}")
    assert clean_bundle(bundle, [setting]) == bundle
    assert clean_bundle(bundle, set(ALLOWABLE) - {setting, "all"}) == cleaned


def test_a_chart_made_of_a_script_names_both_ways_out():
    shown = clean_bundle({"text/html": "<div></div><script>vegaEmbed()</script>"}, ["vega"])["text/html"]
    assert "output_allow all" in shown
    assert 'alt.renderers.enable("png")' in shown


@pytest.mark.parametrize("html", ["<div></div>", "<script>a()</script>"])
def test_html_that_would_hide_the_note_carries_it(html):
    assert clean_bundle({PLOTLY: {}, "text/html": html})["text/html"].count("output_allow plotly") == 1


def test_a_spare_format_goes_without_a_note():
    assert clean_bundle({"application/pdf": "AAAA", "image/png": "AAAA"}) == {"image/png": "AAAA"}


def test_lines_are_checked_as_one_text():
    assert "<img>" in clean_bundle({"text/html": ["<im", "g src=a>"]})["text/html"]


def test_metadata_cannot_name_a_file_or_break_out_of_a_size():
    metadata = {"filenames": {"image/png": "a"}, "image/png": {"width": '1"', "height": 2}, "a": "b"}
    assert clean_output({"metadata": metadata}) == {"metadata": {"image/png": {"height": 2}, "a": "b"}}


def test_streams_and_errors_pass():
    for output in ({"name": "stdout", "text": "<script>"}, {"ename": "E", "traceback": ["\x1b[0m<img>"]}):
        assert clean_output(output) == output


@given(st.dictionaries(st.sampled_from(TYPES) | st.text(max_size=5), junk, max_size=4) | junk, junk)
def test_any_output_is_cleaned_in_one_go_and_left_untouched(data, metadata):
    output = {"output_type": "display_data", "data": data, "metadata": metadata}
    before = copy.deepcopy(output)
    cleaned = clean_output(output)
    assert output == before
    assert clean_output(cleaned) == cleaned
    assert SCRIPT not in cleaned["data"]


def test_plain_output_imports_no_parser():
    code = (
        "import sys, modelnb.sanitize as s; s.clean_bundle({'text/plain': 'a', 'image/png': 'AAAA'});"
        "sys.exit('tinycss2' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
