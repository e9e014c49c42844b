import json

import nbformat
from hypothesis import given
from hypothesis import strategies as st
from nbformat import v4

from modelnb.notebook import nbjson

texts = st.text("a\u00e9\n\r\x0c ", max_size=6)
TEXT_TYPES = ["text/plain", "text/html", "image/svg+xml", "image/png", "application/javascript"]
bundles = st.builds(
    dict.__or__,
    st.dictionaries(st.sampled_from(TEXT_TYPES), texts, max_size=3),
    st.dictionaries(st.sampled_from(["application/json", "application/x+json"]), texts | st.lists(texts, max_size=2)),
)
outputs = st.one_of(
    texts.map(lambda text: v4.new_output("stream", text=text)),
    bundles.map(lambda data: v4.new_output("display_data", data)),
    texts.map(lambda text: v4.new_output("error", ename="E", evalue=text, traceback=[text, text])),
)
cells = st.one_of(
    st.builds(v4.new_code_cell, texts, outputs=st.lists(outputs, max_size=2), metadata=st.just({"trusted": True})),
    st.builds(v4.new_markdown_cell, texts, attachments=st.dictionaries(st.just("a"), bundles)),
)


@given(st.lists(cells, max_size=3))
def test_nbformat_writes_and_reads_the_same(cells):
    notebook = v4.new_notebook(cells=cells, metadata={"signature": "old"})
    text = nbjson.dumps(notebook)
    assert text == nbformat.writes(notebook) + "\n"
    loaded = nbjson.loaded(json.loads(text))
    nbjson.validate(loaded)
    assert loaded == nbformat.reads(text, as_version=4)
