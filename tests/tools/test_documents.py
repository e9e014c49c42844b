import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import filelock
import nbformat
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import modelnb
from modelnb.config import cache_folder, config_file
from modelnb.errors import InputError, UnavailableError
from modelnb.tools.sources import documents
from modelnb.tools.sources.documents import collection, folder, models, passages, reading
from modelnb.tools.sources.documents.webpage import page_text
from modelnb.tools.tool import Limits, ToolError
from pdfs import SCAN, pdf
from scripted import use_real_models
from support import answer, ask, python

POLICY = """# Shipping

Parcels leave within two days.

## Refunds

A refund is paid within 14 days.
Ask at the café in Malmö.
"""
REFUND = {
    "file": "policy.md",
    "place": "lines 5-8, under Refunds",
    "text": POLICY[POLICY.index("## Refunds") :].strip(),
    "collection": "handbook",
}


@pytest.fixture(autouse=True)
def own_cache(isolated_user, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def shelf(tmp_path):
    return fill(tmp_path / "shelf", {"policy.md": POLICY})


def fill(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


class Search:
    def __init__(self, root, seconds=60, others=None, **options):
        config = {"handbook": {"folder": str(root), **options}, **(others or {})}
        (self.tool,) = documents.load(config, Limits(seconds, 10**7))
        self.context = self.tool.context

    def __call__(self, query, **arguments):
        return self.tool.run(self.tool.check({"query": query, **arguments}), None)

    def files(self, query, **arguments):
        return [each["file"] for each in self(query, **arguments)]

    def places(self, query):
        return [(each["file"], each["place"]) for each in self(query)]

    def patiently(self, query):
        """The result, and the errors that came before it."""
        errors = []
        while len(errors) < 100:
            try:
                return self(query), errors
            except ToolError as error:
                errors.append(str(error))
        raise AssertionError(errors[-1])


def in_another_process(root, query, before=""):
    code = f"""import json, sys
from modelnb.tools.sources import documents
from modelnb.tools.tool import Limits
{before}
(tool,) = documents.load({{"handbook": {{"folder": sys.argv[1]}}}}, Limits(60, 10**7))
print(json.dumps(tool.run({{"query": sys.argv[2]}}, None)))"""
    return subprocess.Popen([sys.executable, "-c", code, root, query], stdout=subprocess.PIPE)


def test_a_passage_comes_with_its_file_and_place(shelf):
    search = Search(shelf, description="Rules of the shop.")
    assert search("How are refunds paid?") == [REFUND]
    assert search("zebra") == []
    assert (search.tool.name, search.tool.effect) == ("search", "read")
    assert search.context() == "Collections of documents:\n- 'handbook': Rules of the shop. (1 file, by keywords)"


def test_each_format_names_its_places(tmp_path):
    output = nbformat.v4.new_output("stream", text="\x1b[31mquince\x1b[0m")
    cells = [nbformat.v4.new_markdown_cell("Notes"), nbformat.v4.new_code_cell("print(x)", outputs=[output])]
    old = {"nbformat": 3, "metadata": {}, "worksheets": [{"cells": [{"cell_type": "markdown", "source": ["lime"]}]}]}
    cases = {
        "apple": ("a/b/c.PDF", pdf("Cover", None, "An apple"), "page 3"),
        "quince": ("new.ipynb", nbformat.writes(nbformat.v4.new_notebook(cells=cells)), "cell 2"),
        "lime": ("old.ipynb", json.dumps(old), "cell 1"),
        "pear": ("r.rst", "Intro\n\n=====\nTrees\n=====\n\npear", "lines 3-7, under Trees"),
        "plum": ("m.md", "Trees\n---\n```\n# no heading\n```\nplum", "lines 1-6, under Trees"),
        "kiwi": ("front.md", "---\ntitle: x\n---\nkiwi", "lines 1-4"),
        "fig": ("t.tex", "x\n\\section{Trees}\nfig", "lines 2-3, under Trees"),
        "date": ("d.adoc", "== Trees\ndate", "lines 1-2, under Trees"),
        "lemon": ("h.html", "<p>x<script>apple</script><h2>Trees</h2>lemon", "passage 2, under Trees"),
        "mango": ("README", "\n\x0c\nmango\n", "line 3"),
    }
    search = Search(fill(tmp_path / "shelf", {file: content for file, content, _ in cases.values()}))
    assert {word: search.places(word) for word in cases} == {word: [(a, b)] for word, (a, _, b) in cases.items()}


@pytest.mark.parametrize(
    ("encoding", "ending"),
    [("utf-8", "\r"), *((each, "\r\n") for each in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"))],
)
def test_encodings_and_line_endings_change_nothing(shelf, encoding, ending):
    fill(shelf, {"policy.md": POLICY.replace("\n", ending).encode(encoding)})
    assert Search(shelf)("malmo cafe") == [REFUND]


@pytest.mark.parametrize(
    ("encoding", "text", "query"),
    [
        ("cp1251", "Возврат денег производится в течение четырнадцати дней после покупки товара.", "возврат"),
        ("cp932", "返金は商品の購入から十四日以内に行われます。詳しくはお問い合わせください。", "返金"),
        ("gb18030", "退款将在购买商品后的十四天内支付。如果您有任何问题，请与我们联系。", "退款"),
    ],
)
def test_code_pages_of_other_scripts_are_detected(shelf, encoding, text, query):
    assert Search(fill(shelf, {"x.txt": text.encode(encoding)}))(query)[0]["text"] == text


@pytest.mark.parametrize(
    ("old", "new"), [("\n", " \n"), (" the ", "\xa0the\xa0"), ("Ask", "\0Ask"), ("\n", "\r\r\n"), ("é", "e\u0301")]
)
def test_what_is_not_seen_changes_nothing(shelf, old, new):
    assert Search(fill(shelf, {"policy.md": POLICY.replace(old, new)}))("refund") == [REFUND]


def test_a_stray_byte_after_a_byte_order_mark_does_not_garble_the_rest(shelf):
    fill(shelf, {"x.txt": "Größe für Übergänge ".encode("utf-8-sig") + b"\x80 5"})
    assert Search(shelf)("grosse")[0]["text"] == "Größe für Übergänge \ufffd 5"


def test_words_are_found_however_they_are_spelled(tmp_path):
    texts = {
        "running": "She runs.",
        "ZU\u0308RICH": "Zürich",
        "lodz": "Łódź",
        "office": "o\ufb03ce",
        "reimbursement": "reim-\nbursement",
        "12500": "It costs 12,500.",
        "東京": "本社は東京都にあります",
        "猫": "我的猫很好",
        "환불": "환불은 가능합니다",
        "किताब": "यह किताब है",
        "คืนเงิน": "การคืนเงินภายใน",
        "gpu": "新しいGPUを",
    }
    search = Search(fill(tmp_path / "shelf", {f"{n}.txt": text for n, text in enumerate(texts.values())}))
    assert {query: [each["text"] for each in search(query)] for query in texts} == {q: [t] for q, t in texts.items()}


def test_a_query_is_never_syntax(shelf):
    search = Search(shelf)

    @settings(max_examples=60)
    @given(st.lists(st.sampled_from([*"\"'*^-+:(){}\0", "NOT ", "NEAR(", "AND ", "body:"]) | st.text(max_size=3)))
    def check(noise):
        assert REFUND in search(f"{''.join(noise)} refund {''.join(noise)}")

    check()


@given(st.lists(st.sampled_from(["\n", "\n\n", "# H\n", "===\n", " ", "word. ", "x" * 700, "é\x0c", "a b " * 90])))
def test_passages_hold_all_the_text_at_the_lines_they_name(parts):
    text = "".join(parts)
    spans = list(passages.spans(text, passages.headings_of(text, "markdown")))
    assert "".join("".join(span.text.split()) for span in spans) == "".join(text.split())
    for span in spans:
        assert len(span.text) <= passages.LONGEST
        assert span.text in "\n".join(text.split("\n")[span.first - 1 : span.last])


@given(st.lists(st.sampled_from(["<![x[", "<!", "<td>", "</a>", "<a href='//['>", "<pre>", "</svg>", "&#", "<", ">"])))
def test_broken_html_keeps_the_text_before_it(parts):
    assert page_text(f"<p>Start {''.join(parts)}".encode(), url="http://example.test/").startswith("Start")


@pytest.mark.timeout(30)
def test_tags_that_never_end_take_no_time():
    assert page_text(b"Start " + b"<a " * 100_000) == "Start"
    assert page_text(b"<svg><svg></svg><style>x</style>x</svg>Start" + b"<svg></p>" * 50_000) == "Start"


def test_the_best_passage_leads_across_collections(shelf, tmp_path):
    other = fill(tmp_path / "other", {"a.txt": "Paid leave.", "b.txt": "Other words."})
    search = Search(shelf, others={"a": {"folder": str(other)}})
    assert search.files("refund paid") == ["policy.md", "a.txt"]
    assert search.files("refund paid", count=1) == ["policy.md"]
    assert search.files("refund paid", collection="a") == ["a.txt"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"query": "x", "collection": "../shelf"}, r"Use one of \['handbook'\]"),
        ({"query": " *?"}, "no words"),
        ({"query": "x" * 3000}, "at most 2000"),
        ({"query": "x", "count": -1}, "count"),
    ],
)
def test_wrong_arguments_are_explained(shelf, arguments, message):
    with pytest.raises(ToolError, match=message):
        Search(shelf)(**arguments)


def test_the_index_follows_the_folder_and_forgets_its_history(shelf):
    search = Search(fill(shelf, {"c.txt": "same words", "gone.txt": "same thing", "edit.txt": "older text"}))
    assert search.files("same") == ["c.txt", "gone.txt"]
    before = (shelf / "edit.txt").stat()
    fill(shelf, {"a.txt": "same words", "edit.txt": "same words"})
    os.utime(shelf / "edit.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    (shelf / "gone.txt").unlink()
    assert search.files("same older") == ["a.txt", "c.txt", "edit.txt"]
    followed = search("same refund")
    shutil.rmtree(cache_folder())
    assert search("same refund") == followed


def test_unchanged_files_are_not_read_again(shelf, monkeypatch):
    Search(shelf).context()
    monkeypatch.delattr(reading, "open_beneath")
    assert Search(shelf)("refund") == [REFUND]


@pytest.mark.parametrize(
    "damage", [lambda data: b"junk" * 999, lambda data: data[:5000], lambda data: data[:8192].ljust(len(data), b"\7")]
)
def test_a_damaged_index_is_built_again(shelf, damage):
    search = Search(shelf)
    search.context()
    (index,) = cache_folder().glob("documents/*/index.sqlite")
    index.write_bytes(damaged := damage(index.read_bytes()))
    assert search("refund") == [REFUND]
    assert index.read_bytes() != damaged
    assert index.parent.stat().st_mode & 0o077 == 0


def test_search_works_without_a_cache(shelf, tmp_path):
    (tmp_path / "cache").write_text("a file is in the way")
    search = Search(fill(shelf, {"a.txt": "one", "b.txt": "two"}), seconds=1e-9)
    assert search.patiently("refund")[0] == [REFUND]


def test_processes_share_an_index(shelf):
    fill(shelf, {f"{number:03}.txt": f"note {number}" for number in range(200)})
    results = [json.loads(each.communicate()[0]) for each in [in_another_process(shelf, "note") for _ in range(2)]]
    assert results == [Search(shelf)("note")] * 2
    assert [each["file"] for each in results[0]] == [f"00{number}.txt" for number in range(5)]
    with filelock.FileLock(*cache_folder().glob("documents/*/lock")), pytest.raises(ToolError, match="another process"):
        Search(shelf, seconds=0.05)("note")


def test_indexing_goes_on_where_time_ran_out(shelf):
    fill(shelf, {"a.txt": "note", "long.pdf": pdf("note one", "note two", "note three")})
    assert "still being indexed: 1 of 3 files done" in Search(shelf, seconds=1e-9).context()
    found, errors = Search(shelf, seconds=1e-9).patiently("note")
    assert [each["place"] for each in found] == ["line 1", "page 1", "page 2", "page 3"]
    assert len(errors) == 3 and "Call search again" in errors[0]


def test_a_page_that_gets_its_process_killed_is_given_up(shelf):
    fill(shelf, {"bad.pdf": pdf("early", "endless")})
    dying = """import os
from modelnb.tools.sources.documents.text import Pdf
text = Pdf.text
Pdf.text = lambda self, page: os.kill(os.getpid(), 9) if page else text(self, page)"""
    for _ in range(2):
        with in_another_process(shelf, "refund", dying) as process:
            assert process.wait() == -signal.SIGKILL
    search = Search(shelf)
    assert sorted(search.files("early refund")) == ["bad.pdf", "policy.md"]
    assert "'bad.pdf' takes too long to read from page 2 on" in search.context()


def test_hidden_files_links_and_fifos_are_never_read(shelf, tmp_path):
    outside = fill(tmp_path / "outside", {"secret.txt": "canary"})
    fill(shelf, {".secret.txt": "canary", ".git/a.txt": "canary", "keys.json": "canary"})
    (shelf / "file.txt").symlink_to(outside / "secret.txt")
    (shelf / "folder").symlink_to(outside)
    (shelf / "dot.txt").symlink_to(".secret.txt")
    (shelf / "loop").symlink_to("loop")
    os.mkfifo(shelf / "pipe.txt")
    search = Search(shelf)
    assert search("canary refund") == [REFUND]
    assert "'file.txt' is a link that leads out of the folder; 'folder' is a link" in search.context()


@pytest.mark.parametrize(
    ("file", "content", "problem"),
    [
        ("x.pdf", pdf("zebra")[:300], "is damaged"),
        ("x.pdf", b"", "is damaged"),
        ("x.pdf", pdf("zebra", password="secret"), "is encrypted"),
        ("x.pdf", pdf(SCAN), "has no readable text (scanned"),
        ("x.pdf", pdf("cover", SCAN, None), "has no readable text on page 2 (scanned"),
        ("x.ipynb", '{"nbformat": 4, "cells": [3]}', "is damaged"),
        ("x.txt", bytes(range(256)), "is not text"),
        ("x.txt", "zebra " * 300, "is larger than 1 KB"),
        ("x.docx", b"PK", "is in a format that is not read"),
        (os.fsdecode(b"\xff.txt"), "zebra", "has a name that is not UTF-8"),
    ],
    ids=lambda value: ascii(value[:12]),
)
def test_what_cannot_be_read_is_named(shelf, monkeypatch, file, content, problem):
    monkeypatch.setattr(reading, "MOST_TEXT", 1000)
    search = Search(fill(shelf, {file: content}))
    assert search("refund") == [REFUND]
    assert problem in search.context()
    with pytest.raises(ToolError, match="Nothing was found") as raised:
        search("zebra")
    assert problem in str(raised.value)


def test_a_pdf_that_opens_without_a_password_is_read(shelf):
    assert Search(fill(shelf, {"x.pdf": pdf("zebra", password="")})).places("zebra") == [("x.pdf", "page 1")]


def test_pdfs_are_named_until_pypdf_is_installed(shelf, monkeypatch):
    fill(shelf, {"x.pdf": pdf("zebra")})
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "pypdf", None)
        patch.setattr("modelnb.tools.sources.documents.index.reader_version", lambda: None)
        assert Search(shelf)("refund") == [REFUND]
        assert 'pip install ".[documents]"' in Search(shelf).context()
    assert Search(shelf).files("zebra") == ["x.pdf"]


def test_a_folder_that_is_gone_or_too_full_is_an_error(shelf, monkeypatch):
    monkeypatch.setattr(folder, "MOST_DOCUMENTS", 1)
    with pytest.raises(ToolError, match="more than 1 documents"):
        Search(fill(shelf, {"a.txt": "x"}))("refund")
    with pytest.raises(ToolError, match=r"correct documents\.handbook\.folder"):
        Search(shelf / "gone")("refund")
    assert "can't be searched" in Search(shelf / "gone").context()


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"folder": "/a"}, r"\[documents.NAME\]"),
        ({"a": {}}, "no folder is named"),
        ({"a": {"folder": "here"}}, "absolute path"),
        ({"a": {"folder": "/a", "embedings": True}}, "embedings is not a setting"),
        ({"a": {"folder": "/a", "rerank": "maybe"}}, "true or false"),
        ({"a": {"folder": "/a", "rerank_model": "a/b"}}, "Add rerank = true"),
        ({"a": {"folder": "/a", "rerank": True, "rerank_model": "./b"}}, "PUBLISHER/NAME"),
    ],
)
def test_a_bad_config_is_explained(config, message):
    with pytest.raises(InputError, match=message) as raised:
        documents.load(config, Limits(1, 1))
    assert raised.value.code == "config-invalid"


def test_embeddings_need_their_extra(shelf, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert Search(shelf)("refund") == [REFUND]
    with pytest.raises(UnavailableError, match=r"onnxruntime.*\[embeddings\]"):
        Search(shelf, embeddings=True)


def test_an_answer_cites_a_passage_and_replays_without_the_folder(shelf, project):
    fill(config_file().parent, {config_file().name: f'[documents.handbook]\nfolder = "{shelf}"'})
    step = python("from modelnb_tools import search\n(found,) = search('refund')\nfound")
    cited = answer("Within two weeks ({{ found['file'] }}, {{ found['place'] }}).")
    result, _, sent = ask([step, answer("Within two weeks."), cited], "When is a refund paid?")
    assert result.answer == "Within two weeks (policy.md, lines 5-8, under Refunds)."
    assert result.unsupported_numbers == []
    assert "'handbook': (1 file, by keywords)" in "".join(sent)
    assert str(shelf) not in "".join(sent) + Path("report.ipynb").read_text()
    shutil.rmtree(shelf)
    assert modelnb.replay("report.ipynb").verdict == "reproduced"


def toy_model(root, table, judging=False):
    """A real ONNX graph that looks each word up in `table`; one that judges adds up what it finds."""
    import onnx

    result = "ReduceSum <keepdims = 0> (found, axes)" if judging else "Identity (found)"
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["" : 13]>
        toy (int64[1, n] input_ids) => (float[{"1, 1" if judging else "1, n, d"}] out) <int64[1] axes = {{1}}> {{
            found = Gather (table, input_ids)
            out = {result}
        }}""")
    rows = np.array(list(table.values()), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.vstack([rows[:1] * 0, rows]), "table"))
    vocabulary = {word: number for number, word in enumerate(["?", *table])}
    tokenizer = {
        "version": "1.0",
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "?"},
    }
    return str(fill(root, {"model.onnx": model.SerializeToString(), "tokenizer.json": json.dumps(tokenizer)}))


@pytest.fixture
def pets(tmp_path):
    return fill(tmp_path / "pets", {"1.txt": "a car", "2.txt": "a dog", "3.txt": "code X17"})


@pytest.fixture
def embedder(tmp_path):
    return toy_model(tmp_path / "embedder", {"dog": [1, 0], "puppy": [1, 0.1], "car": [-1, 1]})


def test_meaning_and_keywords_both_count(pets, embedder):
    search = Search(pets, seconds=1e-9, embeddings=True, embedding_model=embedder)
    found, errors = search.patiently("puppy")
    assert found[0]["file"] == "2.txt" and "passages left to embed" in errors[-1]
    assert search.files("puppy X17") == ["3.txt", "2.txt", "1.txt"]
    fill(pets, {"3.txt": "puppy"})
    assert search.files("dog") == ["2.txt", "3.txt", "1.txt"]


def test_a_reranker_has_the_last_word(pets, embedder, tmp_path):
    judge = toy_model(tmp_path / "judge", {"dog": [5], "car": [1]}, judging=True)
    assert Search(pets).files("a") == ["1.txt", "2.txt"]
    assert Search(pets, rerank=True, rerank_model=judge).files("a") == ["2.txt", "1.txt"]
    with pytest.raises(ToolError, match="must name a cross-encoder"):
        Search(pets, rerank=True, rerank_model=embedder)("a")
    with pytest.raises(ToolError, match="must name an embedding model"):
        Search(pets, embeddings=True, embedding_model=judge)("a")


@pytest.mark.parametrize(
    ("files", "message"), [({}, r"needs tokenizer\.json"), ({"tokenizer.json": "", "model.onnx": ""}, "Can't load")]
)
def test_a_folder_that_holds_no_model_is_explained(pets, tmp_path, files, message):
    with pytest.raises(ToolError, match=message):
        Search(pets, embeddings=True, embedding_model=str(fill(tmp_path / "model", files)))("dog")


def test_a_download_waits_for_a_search_and_outlives_it(pets, embedder, monkeypatch):
    asked, release = [], threading.Event()

    def download(name, cache):
        asked.append(name)
        if len(asked) == 1:
            raise OSError("no route")
        release.wait(30)
        return Path(embedder)

    monkeypatch.setattr(models, "_download", download)
    assert "by meaning" in Search(pets, embeddings=True).context()
    assert Search(pets, embeddings=False, embedding_model="a/b").files("dog") == ["2.txt"] and not asked
    with pytest.raises(ToolError, match=r"Can't download .*no route"):
        Search(pets, embeddings=True)("puppy")
    with pytest.raises(ToolError, match="is being downloaded"):
        Search(pets, seconds=0.05, embeddings=True)("puppy")
    release.set()
    assert Search(pets, embeddings=True).files("puppy")[0] == "2.txt"
    assert asked == [collection.EMBEDDING_MODEL] * 2


@pytest.mark.real_model
def test_the_default_model_finds_by_meaning_and_then_works_offline(shelf, monkeypatch):
    use_real_models()
    fill(shelf, {"a.txt": "Staff may park behind the warehouse.", "b.txt": "Dogs must stay outside."})
    assert Search(shelf)("money back") == []
    assert Search(shelf, seconds=280, embeddings=True)("money back")[0] == REFUND
    models._downloads.clear()
    monkeypatch.setattr("huggingface_hub.model_info", None)
    assert Search(shelf, embeddings=True).files("pets")[0] == "b.txt"


def exported_reranker(root):
    """The default reranker's weights in the default embedder's graph: both are the same six layers.

    Mirrors of the hub may hold a model's safetensors and not its ONNX file.
    """
    import huggingface_hub as hub
    import onnx

    cache = cache_folder() / "models" / "search"
    weights = hub.hf_hub_download(collection.RERANK_MODEL, "model.safetensors", cache_dir=cache / "tests")
    data = Path(weights).read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    index = json.loads(data[8:start])

    def tensor(name, own_name):
        first, last = index[name]["data_offsets"]
        values = np.frombuffer(data[start + first : start + last], np.float32).reshape(index[name]["shape"])
        return onnx.numpy_helper.from_array(values.T if "MatMul" in own_name else values, own_name)

    embedder = models._download(collection.EMBEDDING_MODEL, cache)
    model = onnx.load_from_string((embedder / "onnx/model.onnx").read_bytes())
    graph, node = model.graph, onnx.helper.make_node
    matrices = {each.input[1]: each.name for each in graph.node if each.op_type == "MatMul"}
    for each in (each for each in graph.initializer if each.data_type == onnx.TensorProto.FLOAT):
        name = matrices.get(each.name, each.name).strip("/").replace("/MatMul", ".weight").replace("/", ".")
        each.CopyFrom(tensor(f"bert.{name}", each.name))
    head = [f"{layer}.{part}" for layer in ("bert.pooler.dense", "classifier") for part in ("weight", "bias")]
    graph.initializer.extend([*map(tensor, head, head), onnx.numpy_helper.from_array(np.array(0), "first")])
    graph.node.append(node("Gather", [graph.output.pop().name, "first"], ["token"], axis=1))
    graph.node.append(node("Gemm", ["token", *head[:2]], ["dense"], transB=1))
    graph.node.append(node("Tanh", ["dense"], ["pooled"]))
    graph.node.append(node("Gemm", ["pooled", *head[2:]], ["logits"], transB=1))
    graph.output.append(onnx.helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, ["batch", 1]))
    tokenizer = Path(hub.hf_hub_download(collection.RERANK_MODEL, "tokenizer.json", cache_dir=cache / "tests"))
    return fill(root, {"model.onnx": model.SerializeToString(), "tokenizer.json": tokenizer.read_bytes()})


@pytest.mark.real_model
def test_a_real_reranker_prefers_the_passage_that_answers(tmp_path):
    use_real_models()
    texts = {"a.txt": "People love live music in Berlin.", "b.txt": "Berlin has 3.5 million registered inhabitants."}
    shelf, query = fill(tmp_path / "shelf", texts), "How many people live in Berlin?"
    assert Search(shelf).files(query) == ["a.txt", "b.txt"]
    judge = exported_reranker(tmp_path / "judge")
    assert Search(shelf, rerank=True, rerank_model=str(judge)).files(query) == ["b.txt", "a.txt"]
