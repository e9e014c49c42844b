import re
from pathlib import Path

import pytest

import modelnb
from jupyterlab_driver import CHROMIUM, chromium
from modelnb.report.sweep_pages import SweepPages
from modelnb.sweep.results import RunResult
from reports import hostile_notebook

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="install chromium with `apt-get install chromium`")

ON_TOP = """element => {
    element.scrollIntoView({block: "center"});
    const box = element.getBoundingClientRect();
    return element.contains(document.elementFromPoint(box.x + 5, box.y + box.height / 2));
}"""


def test_pages_fit_a_phone_run_no_script_and_make_no_request(project, listener):
    report = modelnb.report(hostile_notebook(listener.url)).output
    # Each of the two defences must be enough.
    bare = Path("bare.html")
    bare.write_text(re.sub(r'<meta http-equiv="Content-Security-Policy"[^>]*>', "", report.read_text()))
    unfiltered = Path("unfiltered.html")
    planted = f'<script>document.title = "ran"</script><img src="{listener.url}" width="1"></main>'
    unfiltered.write_text(report.read_text().replace("</main>", planted))
    runs = [RunResult({"n": n, "name": planted}, "ok", answer=planted, fields={planted * 3: n * n}) for n in range(9)]
    index = Path("index.html")
    index.write_bytes(SweepPages(Path("hostile.ipynb")).index([(run, "run/report.html") for run in runs]))

    with chromium() as browser:
        for path in (report, bare, unfiltered, index):
            tab, requests = browser.new_page(viewport={"width": 375, "height": 700}), []
            tab.on("request", lambda request, requests=requests: requests.append(request.url))
            tab.goto(path.resolve().as_uri())
            tab.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
            assert tab.evaluate("document.documentElement.scrollWidth") == 375, path
            assert tab.title() != "ran" and listener.asked == []
            if path != unfiltered:
                assert tab.locator("script").count() == 0 and requests == [path.resolve().as_uri()]
            for own in ("header > h1", "main > footer"):
                assert tab.locator(own).evaluate(ON_TOP), (path, own)
            table = tab.locator(".table:visible").last
            assert table.evaluate("box => (box.scrollLeft = 50, box.scrollLeft)") == 50
