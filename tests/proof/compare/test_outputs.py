"""Tables of noise, rounding and real changes; stored outputs of all ages; the digest."""

import copy
import hashlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelnb.proof.compare import Masks, compare, compare_with_digest, outputs_digest

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
WIDGET = "application/vnd.jupyter.widget-view+json"
ID, OTHER_ID = "0b9f1c52-6a1e-4d0c-9f55-1c2d3e4f5a6b", "77e3a0d4-2b8c-4e1f-8a90-aabbccddeeff"


def out(text, name="stdout"):
    return [{"output_type": "stream", "name": name, "text": text}]


def shown(data):
    return [{"output_type": "display_data", "data": data, "metadata": {}}]


def html(text):
    return shown({"text/html": text})


def data(value):
    return shown({"application/json": value})


def error(name, message, traceback=()):
    return [{"output_type": "error", "ename": name, "evalue": message, "traceback": list(traceback)}]


def verdict(old, new):
    """Also checks what must hold for any pair."""
    old, new = (out(each) if isinstance(each, str) else each for each in (old, new))
    found = compare(old, new)
    assert compare(new, old).status == found.status
    assert (outputs_digest(old) == outputs_digest(new)) == (found.status == "same") == (not found.diff)
    assert len(found.diff.splitlines()) <= 20
    assert all(len(line) <= 200 and line.isprintable() for line in found.diff.split("\n"))
    return found.status


NOISE = [
    ("<A object at 0x7f3a2c1d9e50>", "<A object at 0x000001D2C3B4A5F0>"),
    ('<code object f at 0x7f3a2c1d9e50, file "a">', '<code object f at 0x7f0000000010, file "a">'),
    ("Generator(PCG64) at 0x7F3A2C1D9E50", "Generator(PCG64) at 0x7F0000000010"),
    (html("<td>&lt;A at 0x7f3a2c1d9e50&gt;</td>"), html("<td>&lt;A at 0x7f0000000010&gt;</td>")),
    ("/tmp/tmpab_12xyz/a.csv", "/scratch/me/modelnb-1000/k3j2/tmp/tmp0099aabb/a.csv"),
    ("/var/folders/zz/k_1/T/tmpab_12xyz.csv", "/tmp/modelnb-0/x/tmp/tmp0099aabb.csv"),
    ("/tmp/ipykernel_12/345.py:1: UserWarning: a", "<ipython-input-3-0a1b2c3d4e5f>:1: UserWarning: a"),
    ("/a/lib/python3.11/site-packages/p/q.py:7: FutureWarning: a", "/b/dist-packages/p/q.py:7: FutureWarning: a"),
    ("a.py:6: DeprecationWarning: This process (pid=12)", "a.py:6: DeprecationWarning: This process (pid=9)"),
    (
        "CPU times: user 2 µs, sys: 0 ns, total: 2 µs\nWall time: 5.01 µs\n",
        "CPU times: user 1min 2s, sys: 1e+03 ns, total: 1min 2s\nWall time: 1min 3s\nParser   : 0.11 s\n",
    ),
    ("9 ns ± 1 ns per loop (mean ± std. dev. of 7 runs, 1,000 loops each)\n", "10 loops, best of 3: 2 ms per loop\n"),
    ("\r 0%|  | 0/2 [00:00<?, ?it/s]\r100%|██| 2/2 [00:00<00:00, 9.1it/s]\n", "100%|█| 2/2 [00:04<00:00,  2.01s/it]\n"),
    ("a\n\rone\x1b[A\n\rtwo\x1b[A\n", "a\n\rtwo\x1b[A\n"),
    ("long frame\r\x1b[Kdone\n", "done\n"),
    ("\x1b[31mred\x1b[0m\r\n", "red\n"),
    ("modelnb: a note\nx\n", "x\n"),
    (out("a") + out("w", "stderr") + out("b\n"), out("w", "stderr") + out("ab\n")),
    (out(["a\n", "b"]), out("a\nb") + out("", "stderr")),
    (error("KeyError", "'a'", ["Cell In[1]"]), error("KeyError", "'a'", ["Cell In[2]"])),
    (error("SyntaxError", "bad (1234567.py, line 1)"), error("SyntaxError", "bad (<ipython-input-1-ab>, line 1)")),
    (shown({WIDGET: {"model_id": "a"}}), shown({WIDGET: {"model_id": "b", "version_major": 2}})),
    (html(f'<p id="{ID}"/><script>f("{ID}")</script>'), html(f'<p id="{OTHER_ID}"/><script>f("{OTHER_ID}")</script>')),
    (data({"a": 1.0, "b": 2}), data({"b": 2, "a": 1})),
    ([{"output_type": "pyout", "png": f"{PIXEL[:20]}\n{PIXEL[20:]}\n"}], shown({"image/png": PIXEL})),
    ([{"output_type": "stream", "stream": "stderr", "text": ["a"]}], out("a", "stderr")),
]
ROUNDING = [
    ("0.3", "0.30000000000000004"),
    ("mean is 12.500000000001.", "mean is 12.5."),
    ("0", "1e-17"),
    ("-0.00", "0.00"),
    ("2.2e-16", "-1.1e-16"),
    ("(1+0j)", "(1-1.2e-16j)"),
    ("[0.         0.33333333]", "[1.00000000e-17 3.33333333e-01]"),
    ("   a\n----\n 0.3\n", "                  a\n-------------------\n0.30000000000000004\n"),
    (data({"a": [3.0]}), data({"a": [3.0000000000000004]})),
    (shown({"text/plain": "1"}), shown({"text/plain": "1", "text/html": "<b>1</b>"})),
]
TABLE = '<table border="1" class="dataframe">\n  <tr>\n    <th>a</th>\n    <td>{}</td>\n  </tr>\n</table>'
STYLE = "<style scoped>\n    .dataframe thead th {\n        text-align: right;\n    }\n</style>\n"
WARNING = "/a/site-packages/p/q.py:{}: {}Warning: {}\n  warn(message)\n"


def frame(value, style=STYLE):
    return html(f"<div>\n{style}{TABLE.format(value)}\n</div>")


def warned(*parts, line=7, rest=""):
    return out(WARNING.format(line, *parts) + rest, "stderr")


DRESS = [
    (frame(1.5), frame(1.5, style="")),
    (frame(0.3), html(f'<div style="overflow:auto;">{TABLE.format(0.1 + 0.2)}<p>1 rows × 1 columns</p></div>')),
    ("0.56995037049068364", "0.5699503704906836"),
    ("0.10000000000000001", "0.1"),
    ("array([ 1.,  2.5])", "array([1. , 2.5])"),
    ("{'a': np.float64(1.0), 'b': np.int64(-3)}", "{'a': 1.0, 'b': -3}"),
    ("[np.True_, np.str_('a')]", "[True, u'a']"),
    ("Name: a, dtype: object", "Name: a, dtype: str"),
    ("dtype: datetime64[ns]", "dtype: datetime64[us]"),
    ("Int64Index([1, 2], dtype='int32')", "Index([1, 2], dtype='int64')"),
    ("<AxesSubplot:xlabel='a'>", "<Axes: xlabel='a'>"),
    (out("1\n"), out("1\n") + warned("User", "new,\n\nand in three lines")),
    (warned("User", "3 rows"), warned("User", "3 rows", line=9)),
    (warned("Future", "gone in 3.0"), warned("Future", "removed soon")),
]
CHANGES = [
    (frame(1.5), frame(1.6, style="")),
    (frame(1.5), frame("<b>1.5</b>")),
    (frame('<div style="width:40%"></div>'), frame('<div style="width:90%"></div>')),
    tuple(html(f'<div style="color:{each}">{TABLE}</div>') for each in ("red", "green")),
    tuple(html(TABLE.replace("<tr>", f'<tr class="{each}">')) for each in ("passed", "failed")),
    tuple(frame(1, f"<style>.dataframe tr:nth-child({row}) {{background: red}}</style>") for row in (1, 2)),
    tuple(out(f"{count} rows [cell]:1: UserWarning: a\n  warn()\n", "stderr") for count in (3, 5)),
    (html("<style>#a {color: red}</style>" + TABLE), html("<style>#a {color: green}</style>" + TABLE)),
    ("np.float64(1.0)", "1.1"),
    ("np.float64(1.0)", "1"),
    ("np.str_('1')", "1"),
    ("dtype: int64", "dtype: object"),
    ("[1 2]", "[12]"),
    ("[ 1.  -2.]", "[1. 2.]"),
    (warned("User", "3 rows"), warned("User", "5 rows")),
    (warned("User", "a", rest="3\n"), out("5\n", "stderr")),
    (out("1\n"), out("1\n") + out("3 rows were dropped\n", "stderr")),
    ("2024-01-02 10:00:01,123 INFO a", "2024-01-02 10:00:02,456 INFO a"),
    ("100% ▕████▏", " 50% ▕██  ▏"),
    ("0.51", "0.52"),
    ("3", "3.0"),
    ("123456789012345", "123456789012346"),
    ("1234567890.12", "1234567890.13"),
    ("1700000000.1234567", "1700000000.9234567"),
    ("p = 1e-20", "p = 1e-50"),
    ("1e-9", "0"),
    ("nan", "0.0"),
    ("Python 3.1", "Python 3.10"),
    ("1.2.30000000000", "1.2.30000000001"),
    ("2024-01-02", "2024-01-03"),
    ("10:00:01.000000000001", "10:00:01.000000000002"),
    ("fault at 0xdeadbeef, stop", "fault at 0xdeadbee0, stop"),
    (html("<p>fault at 0xdeadbeef</p>"), html("<p>fault at 0xdeadbee0</p>")),
    ("1e999", "2e999"),
    (ID, OTHER_ID),
    (html(f'<p id="{ID}">{ID}</p>'), html(f'<p id="{OTHER_ID}">{OTHER_ID}</p>')),
    (html('<p id="intro">'), html('<p id="outro">')),
    (html(f'<p id="{ID}"><p id="{OTHER_ID}"><a href="#{ID}">'), html(f'<p id="{ID}"><p id="{OTHER_ID}"><a href="#a">')),
    ("/tmp/a.csv", "/tmp/b.csv"),
    ("pid=1", "pid=2"),
    ("Wall time: 3 s", "Wall time: 4 s"),
    ("2/2 [00:00<00:00, 9.1it/s, loss=0.5]", "2/2 [00:00<00:00, 9.1it/s, loss=0.6]"),
    ("a.py:1: UserWarning: one", "a.py:1: UserWarning: two"),
    ("a b 0.5", "a  b 0.5"),
    ("a\n", "a"),
    ("a\nb\n", "b\na\n"),
    (out("a"), out("a", "stderr")),
    (error("KeyError", "'a'"), error("KeyError", "'b'")),
    (error("KeyError", "a"), error("IndexError", "a")),
    (data([1]), data([True])),
    (data([10**15]), data([10**15 + 1])),
    (html("a") + html("b"), html("b") + html("a")),
    (html("a"), []),
    (shown({"text/plain": "<Figure>", "image/png": PIXEL}), shown({"text/plain": "<Figure>"})),
    (shown({"text/plain": "<HTML object>", "text/html": "a"}), shown({"text/plain": "<HTML object>"})),
]


@pytest.mark.parametrize(("old", "new"), NOISE)
def test_noise_is_the_same(old, new):
    assert verdict(old, new) == "same"


@pytest.mark.parametrize(("old", "new"), ROUNDING)
def test_rounding_is_close(old, new):
    assert verdict(old, new) == "close"


@pytest.mark.parametrize(("old", "new"), DRESS)
def test_the_same_values_in_another_dress_are_close(old, new):
    assert verdict(old, new) == "close"


def test_a_new_warning_is_close_to_a_digest():
    recorded = outputs_digest(out("1\n"))
    assert compare_with_digest(recorded, warned("User", "a") + out("1\n"), Masks()).status == "close"
    assert compare_with_digest(recorded, warned("User", "a") + out("2\n"), Masks()).status == "differs"


def test_duckdbs_progress_bar_is_noise():
    bar = f"\r  0% ▕{' ' * 38}▏{' ' * 27}\r100% ▕{'█' * 38}▏ (00:00:02.11 elapsed)     \n"
    assert verdict(f"a\n{bar}b\n", "a\nb\n") == "same"


@pytest.mark.parametrize(("old", "new"), CHANGES)
def test_a_real_change_differs(old, new):
    assert verdict(old, new) == "differs"


def test_a_diff_shows_the_change():
    lines = [f"line {number}\n" for number in range(5000)]
    assert compare(out(lines), out([*lines[:3000], "new\n", *lines[3000:]])).diff == "stdout:\n+new"
    assert compare(out("0.3\n1\n"), out("0.30000000000000004\n2\n")).diff == "stdout:\n-1\n+2"
    assert "xxxNEW" in compare(out("x" * 9000 + "OLD"), out("x" * 9000 + "NEW")).diff
    assert "$.a[1].b: 1 → 2" in compare(data({"a": [0, {"b": 1}]}), data({"a": [0, {"b": 2}]})).diff


def test_the_digest_is_the_documented_one():
    """Notebooks hold these digests for good."""
    outputs = out("<A at 0x7f3a2c1d9e50>\n") + shown({"image/png": PIXEL}) + data({"b": 1.0}) + error("E", "m")
    pixels = hashlib.sha256(b"1x1x4;\xff\x00\x00\xff").hexdigest()
    form = {
        "shown": [{"image/png": {"content": f"pixels:{pixels}"}}, {"application/json": '{"b":1}'}, {"error": "E: m"}],
        "streams": {"stdout": "<A at 0x…>\n"},
    }
    assert outputs_digest(outputs) == hashlib.sha256(json.dumps(form, separators=(",", ":")).encode()).hexdigest()


def test_the_masks_stay_as_they_are():
    digests = "".join(outputs_digest(out(old) if isinstance(old, str) else old) for old, _ in NOISE)
    assert (
        hashlib.sha256(digests.encode()).hexdigest()
        == "b657e07fb239d118b2f050382896047f97657f212b189a9801eb0b9ce51e309a"
    )


@pytest.mark.parametrize(
    "unit",
    [
        "x",
        "1",
        " ",
        "1.5 ",
        "\r",
        "a\r",
        "\b",
        "\x1b[",
        "/a",
        "<a ",
        "<!--",
        "<style",
        "%|",
        "[1",
        "np.int8(",
        ".dataframe{}",
    ],
)
def test_a_huge_line_gets_a_verdict(unit):
    """Anything quadratic would run into the suite's timeout."""
    signs = "/modelnb- ipykernel_ CPU times:  per loop (mean Warning: [tqdm % ▕ class='dataframe' <style>\r\n"
    line = signs + unit * (10_000_000 if unit == "1" else 200_000)
    old, new = (shown({"text/plain": line + end, "text/html": line + end}) for end in ("\nold", "\nnew"))
    found = compare(old, new)
    assert found.status == "differs"
    assert len(found.diff) < 4100


pieces = st.sampled_from(
    [each for pair in NOISE + ROUNDING + DRESS + CHANGES for each in pair if isinstance(each, str)]
)
texts = st.lists(pieces | st.sampled_from(["\n", "\r", " ", "\ud800", "<tr><td>", "</td>"]), max_size=3).map("".join)
junk = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4) | texts | st.just(PIXEL),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=3),
    max_leaves=4,
)
kinds = st.sampled_from(["text/plain", "text/html", "image/png", "image/svg+xml", "application/json", "png", WIDGET])
any_outputs = st.lists(
    junk
    | st.fixed_dictionaries(
        {"output_type": st.sampled_from(["stream", "error", "display_data", None])},
        optional={"name": junk, "text": junk, "evalue": junk, "data": junk | st.dictionaries(kinds, junk, max_size=2)},
    ),
    max_size=2,
)


@given(any_outputs, any_outputs)
def test_junk_gets_a_consistent_verdict_and_is_left_alone(old, new):
    before = repr(old)
    verdict(old, new)
    assert verdict(old, copy.deepcopy(old)) == "same"
    assert repr(old) == before


@given(texts, texts, st.integers(0, 80))
def test_chunking_never_counts(text, other, cut):
    assert verdict(out(text[:cut]) + out(text[cut:]), other) == verdict(text, other)


@given(st.floats(1e-9, 1e9))
def test_the_tolerance(value):
    assert verdict(repr(value), repr(value * (1 + 4e-16))) == "close"
    assert verdict(repr(value), repr(value * (1 + 1e-4))) == "differs"
