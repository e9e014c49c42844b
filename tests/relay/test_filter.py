import pytest

from kernels import TIMEOUT, kernel

HOSTILE = '<b>kept</b><img src="tracker.png" onerror="run()"><script>run()</script>'
SETUP = f"""
import ipywidgets
from IPython.display import HTML
text = {HOSTILE!r}
bundle = {{"text/plain": "plain", "text/html": text}}
get_ipython().enable_html_pager = True
get_ipython().object_inspect_mime = lambda *args, **options: bundle
"""
CHARTS = {"application/vnd.plotly.v1+json": {"data": []}, "application/vnd.vegalite.v5+json": {"mark": "bar"}}
THIRD_PARTY = """
import ipywidgets, traitlets
class Own(ipywidgets.DOMWidget):
    _model_module = traitlets.Unicode("own").tag(sync=True)
Own()
"""


def states(exchange, type):
    return [content["data"]["state"] for content in exchange.of(type)]


def html_by_route(client):
    assert client.run(SETUP).status == "ok"
    shown = client.run("display(HTML(text), display_id=True).update(HTML(text)); HTML(text)")
    bundles = {type: shown.of(type)[0]["data"] for type in ("display_data", "update_display_data", "execute_result")}

    paged = client.run("get_ipython().payload_manager.write_payload({'source': 'page', 'data': bundle})")
    bundles["payload"] = paged.reply["content"]["payload"][0]["data"]
    evaluated = client.run("", user_expressions={"a": "HTML(text)"})
    bundles["user expression"] = evaluated.reply["content"]["user_expressions"]["a"]["data"]
    bundles["inspect reply"] = client.client.inspect("text", reply=True, timeout=TIMEOUT)["content"]["data"]
    appended = client.run("ipywidgets.Output().append_display_data(HTML(text))")
    bundles["Output widget"] = states(appended, "comm_msg")[-1]["outputs"][0]["data"]

    widget = client.run("ipywidgets.HTML(text).value += ' '")
    return {route: bundle["text/html"] for route, bundle in bundles.items()} | {
        "new widget": states(widget, "comm_open")[-1]["value"],
        "changed widget": states(widget, "comm_msg")[-1]["value"].strip(),
    }


def test_every_route_is_filtered(project):
    with kernel() as client:
        for route, html in html_by_route(client).items():
            assert "<b>kept</b>" in html and "output_allow all" in html, route
            assert "run()" not in html and "tracker" not in html, route


def test_allowing_all_opens_every_route(project, monkeypatch):
    monkeypatch.setenv("MODELNB_OUTPUT_ALLOW", "all")
    with kernel() as client:
        for route, html in html_by_route(client).items():
            assert html == HOSTILE, route


@pytest.mark.parametrize(
    ("name", "types", "module"),
    [("plotly", ["application/vnd.plotly.v1+json"], "@jupyter-widgets/controls"), ("widgets", [], "own")],
)
def test_a_name_opens_only_its_own_kind(project, monkeypatch, name, types, module):
    monkeypatch.setenv("MODELNB_OUTPUT_ALLOW", name)
    with kernel() as client:
        shown = client.run(f"display({CHARTS!r}, raw=True)").of("display_data")[0]["data"]
        assert list(shown) == [*types, "text/plain"]
        assert states(client.run(THIRD_PARTY), "comm_open")[-1]["_model_module"] == module
