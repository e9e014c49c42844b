"""The stock kernel runs the same cells, to show that the listener would have heard them."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from support import answer, python

CELLS = [
    """\
import ipywidgets as w
from IPython.display import HTML, IFrame, Image, Javascript, Markdown, display

def html(name):
    return (
        f'<img src="URL/{name}-image" onerror="fetch(`URL/{name}-handler`)">'
        f'<script>fetch(`URL/{name}-script`)</script><div style="background:url(URL/{name}-style)">shown {name}</div>'
    )
""",
    "display(HTML(html('html')), Markdown('![a](URL/markdown)'), Javascript('fetch(`URL/javascript`)'))",
    "display(Image(url='URL/image'), IFrame('URL/frame', 50, 20))",
    "display('old', display_id=True).update(HTML(html('update')))",
    "label, box = w.HTML(), w.Output()\ndisplay(label, box)\nlabel.value = html('widget')",
    "box.append_display_data(HTML(html('box')))\nw.Image.from_url('URL/widget-picture')",
]
PLACES = ("html", "update", "widget", "box")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.heard.add(self.path.strip("/"))
        self.send_error(404)

    def log_message(self, *_):
        pass


@pytest.fixture
def listener():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.heard, server.url = set(), f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def run_cells(lab, listener, kernel):
    lab.open(*(cell.replace("URL", listener.url) for cell in CELLS), kernel=kernel)
    lab.command("notebook:run-all-cells")
    all_shown(lab)


def all_shown(lab):
    for place in PLACES:
        expect(lab.page.locator(".jp-OutputArea").get_by_text(f"shown {place}", exact=True)).to_be_visible()


def heard_so_far(lab, listener):
    """A request of our own, made after the page was drawn, marks the end."""
    script = """async url => {
        await new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)));
        await fetch(url, {mode: 'no-cors'});
    }"""
    lab.page.evaluate(script, f"{listener.url}/end")
    listener.heard.remove("end")
    return listener.heard


def test_on_the_stock_kernel_the_listener_hears_them(lab, listener):
    run_cells(lab, listener, "python3")
    expected = {f"{place}-{way}" for place in PLACES for way in ("image", "handler", "style")}
    expected |= {"html-script", "markdown", "javascript", "image", "frame", "widget-picture"}
    lab.until(lambda: expected <= listener.heard)


def test_outputs_and_replies_run_nothing_and_load_nothing(lab, model, listener):
    run_cells(lab, listener, "modelnb")
    tags = f'![a]({listener.url}/reply) <img src="{listener.url}/reply-tag" onerror="fetch(`{listener.url}/ran`)">'
    model.replies += [
        f"A plan. {tags}\n\n{python(f'raise ValueError({tags!r})')}",
        python("display(HTML(html('step')))"),
        answer(f"The end. {tags}"),
    ]
    lab.ask("Go.")
    lab.answered()
    for text in ("shown step", "The end."):
        expect(lab.page.locator(".jp-OutputArea").get_by_text(text)).to_be_visible()
    assert heard_so_far(lab, listener) == set()

    lab.save()
    lab.clear()
    lab.open()
    all_shown(lab)
    assert heard_so_far(lab, listener) == set()
