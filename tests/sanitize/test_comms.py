"""Real ipywidgets, with their messages caught where the kernel would send them."""

import json
import pickle

import comm
import ipywidgets as w
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tqdm.notebook import tqdm

from modelnb.sanitize import WidgetFilter
from sanitize.hostile import URL, junk, threats

IMAGE = f"<img src={URL}>"
CONTROL = {"comm_id": "control", "target_name": "jupyter.widget.control"}


class Wire:
    def __init__(self):
        self.filter = WidgetFilter()
        self.sent = []
        self.passed = []

    def send(self, msg_type, content, buffers=()):
        content = json.loads(json.dumps(content))
        self.sent.append(content)
        self.passed.append(self.filter.clean(msg_type, content, list(buffers)))
        return self.passed[-1]

    def update(self, widget, state, paths=(), buffers=(), method="update"):
        data = {"method": method, "state": state, "buffer_paths": paths}
        return self.send("comm_msg", {"comm_id": widget.model_id, "data": data}, buffers)["data"]

    def state(self, widget):
        """What the browser holds."""
        own = [content for content in self.passed if content and content["comm_id"] == widget.model_id]
        return {key: value for content in own for key, value in content["data"].get("state", {}).items()}

    def reload(self):
        self.filter.saw_from_browser("comm_open", CONTROL)
        w.Widget.handle_control_comm_opened(
            comm.create_comm(**CONTROL, primary=False), {"metadata": {"version": "1.0.0"}}
        )
        w.Widget._handle_control_comm_msg({"content": {"data": {"method": "request_states"}}})
        return self.passed[-1]["data"]

    def changed(self):
        return [sent for sent, passed in zip(self.sent, self.passed, strict=True) if passed is not sent]


@pytest.fixture
def wire(monkeypatch):
    # A reload reports every widget of the process, also those that other tests have left.
    w.Widget.close_all()
    wire = Wire()

    class Comm(comm.base_comm.BaseComm):
        def publish_msg(self, msg_type, data=None, metadata=None, buffers=None, **keys):
            wire.send(msg_type, {"comm_id": self.comm_id, "data": data or {}, **keys}, buffers or ())

    monkeypatch.setattr(comm, "create_comm", Comm)
    monkeypatch.setattr(w.Widget, "_control_comm", None)
    yield wire
    w.Widget.close_all()


class ThirdParty(w.DOMWidget):
    _model_module = _view_module = w.widget.Unicode("anywidget").tag(sync=True)
    _esm = w.widget.Unicode("run()").tag(sync=True)


def test_every_standard_widget_passes_unchanged(wire):
    kinds = {kind for _, kind in w.widget._registry.items()} - {
        w.widget_link.Link,
        w.widget_link.DirectionalLink,
    }
    for kind in kinds:
        if kind.class_traits()["_model_name"].default() != "DOMWidgetModel":
            kind(options=["a", "b"]) if "Selection" in kind.__name__ else kind()
    wire.reload()
    assert len(wire.sent) > 100
    assert wire.changed() == []


def test_ordinary_use_passes_unchanged(wire):
    slider, text = w.IntSlider(description="<lambda> $x$"), w.Text("<b>", layout={"width": "calc(50% - 1px)"})
    w.jslink((slider, "value"), (w.IntText(), "value"))
    w.Image(value=b"\x89PNG").value = b"\x89PNG2"
    w.Image(value=b"<svg/>", format="svg+xml")
    w.Audio(value=b"RIFF1234WAVE")
    w.Output().append_stdout("<script>")
    text.focus()
    for _ in tqdm(range(3), desc="a < b's", mininterval=0):
        slider.value += 1
    wire.reload()
    text.close()
    assert wire.changed() == []


def test_html_is_cleaned_on_every_route(wire):
    widget, output = w.HTML(IMAGE), w.Output()
    assert not threats(wire.state(widget)["value"])
    for method in ("update", "echo_update"):
        assert not threats(wire.update(widget, {"value": IMAGE}, method=method)["state"]["value"])
    assert wire.update(widget, {"value": [IMAGE], "__proto__": {"value": IMAGE}})["state"] == {}
    output.outputs = ({"output_type": "display_data", "data": {"text/html": IMAGE}, "metadata": {}},)
    assert not threats(wire.state(output)["outputs"][0]["data"]["text/html"])
    assert URL not in json.dumps(wire.reload())


def test_a_description_is_cleaned_when_it_becomes_html(wire):
    widget = w.Checkbox(description=IMAGE)
    assert wire.state(widget)["description"] == IMAGE
    widget.description_allow_html = True
    assert not threats(wire.state(widget)["description"])


def test_a_widget_cannot_change_its_kind(wire):
    text = w.Text(IMAGE)
    assert wire.update(text, {"_view_name": "HTMLView", "_view_module": "other"})["state"] == {}
    assert "value" not in wire.update(w.HTML(), {"_model_name": "TextModel", "value": [IMAGE]})["state"]
    opening = next(content for content in wire.sent if content["comm_id"] == text.model_id)
    assert wire.send("comm_open", opening) is None
    assert URL not in wire.state(w.Text(IMAGE, _view_name="HTMLView"))["value"]


def test_an_id_that_the_browser_is_restoring_cannot_be_reused(wire):
    widget = w.HTML()
    comm_id = widget.model_id
    wire.reload()
    widget.close()
    assert wire.state(w.Text(IMAGE, model_id=comm_id)).get("value") != IMAGE


def test_settings_load_nothing_and_hold_no_markup(wire):
    label, slider = w.Label(r"$\href{a}{b}$", style={"background": f"url({URL})"}), w.IntSlider()
    assert "background" not in wire.state(label.style)
    assert r"\href" not in wire.state(label)["value"]
    assert wire.update(slider, {"readout_format": IMAGE, "_dom_classes": ["jp-Dialog"]})["state"] == {}


@pytest.mark.parametrize(
    "make",
    [
        lambda: w.Image.from_url(URL),
        lambda: w.Video.from_url(URL),
        lambda: w.Image(value=b"<svg onload='a()'/>", format="svg+xml"),
        lambda: w.Image(value=b"<script>", format="png,text/html"),
    ],
)
def test_media_that_loads_or_runs_becomes_a_note(wire, make):
    assert "output_allow all" in wire.state(make())["value"]


def test_media_cannot_turn_hostile_later(wire):
    image, svg = w.Image(value=b"<svg onload='a()'/>"), w.Image(value=b"<svg/>", format="svg+xml")
    for name in ("url", "svg+xml"):
        assert wire.update(image, {"format": name})["state"] == {}
    for widget, path, buffer in [
        (svg, ["value"], b"<svg onload='a()'/>"),
        (w.Video(), ["value"], b"#EXTM3U\n"),
        (image, ["__proto__", "a"], b""),
        (w.HTML(), ["value"], b""),
    ]:
        assert wire.update(widget, {}, [path], [buffer])["buffer_paths"] == [["_refused"]]


def test_links_cannot_copy_past_the_filter(wire):
    text, html = w.Text(IMAGE), w.HTML()
    for link in (
        w.jsdlink((text, "value"), (html, "value")),
        w.jslink((html, "value"), (text, "value")),
        w.jsdlink((text, "value"), (w.Image(), "format")),
    ):
        assert "target" not in wire.state(link)
    honest = w.jslink((text, "value"), (w.Text(), "value"))
    assert wire.update(honest, {"target": [f"IPY_MODEL_{html.model_id}", "value"]})["state"] == {}


def test_a_third_party_widget_becomes_a_note(wire):
    widget = ThirdParty()
    widget._esm = "again()"
    assert "_esm" not in wire.state(widget)
    assert "output_allow widgets" in wire.state(widget)["value"]
    assert wire.reload()["states"][widget.model_id]["model_name"] == "HTMLModel"


@pytest.mark.parametrize("setting", ["widgets", "all"])
def test_the_user_can_allow_third_parties(wire, setting):
    wire.filter = WidgetFilter([setting])
    ThirdParty()._esm = "again()"
    comm.create_comm(target_name="other").send({"a": 1})
    wire.reload()
    assert wire.changed() == []


def test_other_comms_are_refused(wire):
    comm.create_comm(target_name="other").send({"a": 1})
    comm.create_comm(target_name="jupyter.widget", target_module="a", data={"state": {}})
    wire.send("comm_close", {"comm_id": "not-the-subkernel's"})
    wire.filter.saw_from_browser("comm_open", {"comm_id": "a", "target_name": "other"})
    wire.send("comm_msg", {"comm_id": "a", "data": {}})
    assert wire.passed == [None] * 5
    assert wire.send("comm_close", {"comm_id": "a"})


def test_closed_widgets_are_forgotten(wire):
    empty = pickle.dumps(wire.filter)
    w.HTML("a"), ThirdParty()
    w.Widget.close_all()
    assert pickle.dumps(wire.filter) == empty


KEYS = ["value", "format", "outputs", "description", "icon", "target", "_options_labels", "_model_name"]


@given(
    st.sampled_from([("HTML", "HTMLView"), ("Image", "ImageView"), ("Link", None)]),
    st.dictionaries(st.sampled_from(KEYS), junk, max_size=3),
    junk,
)
def test_junk_never_raises_and_is_never_shown(kind, state, noise):
    module = "@jupyter-widgets/controls"
    identity = {
        "_model_name": f"{kind[0]}Model",
        "_view_name": kind[1],
        "_model_module": module,
        "_view_module": module,
    }
    wire = Wire()
    wire.filter.saw_from_browser("comm_open", {**CONTROL, "data": noise})
    opening = {"state": {**state, **identity}, "buffer_paths": noise}
    opened = wire.send("comm_open", {"comm_id": "a", "target_name": "jupyter.widget", "data": opening}, [b"a"])
    for data in (
        noise,
        {"method": "update", "state": state, "buffer_paths": [noise]},
        {
            "method": "update_states",
            "states": {"a": opening, "b": noise},
            "buffer_paths": [["a", noise], noise],
        },
    ):
        for comm_id in ("a", "control", noise):
            wire.send("comm_msg", {"comm_id": comm_id, "data": data}, [b"a", b"b"])
    assert not threats(str(opened["data"]["state"].get("value")))
