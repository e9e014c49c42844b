import asyncio
import json
import random
import re
from pathlib import Path

from modelnb.config import load_settings
from modelnb.report import plot, sweep_pages
from modelnb.report.sweep_pages import SweepPages
from modelnb.sweep.batch import Request, batch
from modelnb.sweep.destination import page_of
from modelnb.sweep.results import RunResult
from reports import words
from support import answer, ask, command, fence, python
from sweeps import parameterised, sweep

INDEX = Path("out/index.html")


def rows(page):
    return [words(row) for row in re.findall(r"(?s)<tr>.*?</tr>", page)]


def index_of(runs):
    return SweepPages(Path("report.ipynb")).index([(run, "run/report.html") for run in runs]).decode()


def test_a_sweep_gets_an_index_and_a_page_for_each_run_also_when_it_is_cached(project):
    step = fence("parameters", "n = 2") + "\n" + python("share = 1 / n")
    ask([step, answer("{% claim share > 0.3 %}It is large{% endclaim %}: {{ share:.0% }}.")])
    arguments = ("batch", "report.ipynb", "-p", "n", 1, 2, 0, 4, "-j", 1, "-o", "out", "--report", "--json")
    done = command(*arguments)
    assert (done.returncode, json.loads(done.stdout)["report"]) == (1, str(INDEX))
    first = INDEX.read_text()
    _, one, two, zero, four = rows(first)
    assert (one, two) == ("1 ok 100% It is large: 100%.", "2 ok 50% It is large: 50%.")
    assert zero.startswith("0 failed Error: ZeroDivisionError") and four.startswith("4 failed 25% No longer true: It")
    assert "2 runs failed" in words(first) and first.count("<circle") == 3 and first.count('fill="white"') == 1
    pages = [INDEX.parent / link for link in re.findall(r'href="([^"]+)"', first)]
    for page, shown in zip(pages, ("100%", "50%", "ZeroDivisionError", "is no longer true"), strict=True):
        assert shown in words(page) and "badge good" not in page.read_text()

    [run] = sweep({"n": [2]}, output="other", report=True).runs
    assert run.cached and run.notebook.with_name("report.html").read_text() == pages[1].read_text()


def test_a_stopped_sweep_has_an_index_and_its_resumed_runs_get_their_pages(project):
    notebook = parameterised("n = 1", "print(n * 111)")

    def stop(*_):
        raise asyncio.CancelledError

    request = Request(notebook, {"n": [1, 2]}, Path("out"), jobs=1, cache=False, pages=SweepPages(notebook))
    page = asyncio.run(batch(request, load_settings(), stop)).runs[0].notebook.with_name("report.html")
    assert rows(INDEX.read_text())[1:] == ["1 ok", "2 not run"]
    page.unlink()
    assert sweep({"n": [1, 2]}, cache=False, report=True).runs[0].cached
    assert rows(INDEX.read_text())[1:] == ["1 ok", "2 ok"] and "111" in words(page)


def test_the_index_says_that_an_earlier_answer_ignores_the_parameter(project):
    ask([python("total = 6 * 7"), answer("{{ total }} in all.")], proof="never")
    ask([fence("parameters", "n = 2") + "\n" + python("part = total / n"), answer("{{ part }} each.")], proof="never")
    sweep({"n": [2, 3]}, report=True)
    _, default, other = rows(INDEX.read_text())
    assert "ignores" not in default and "An answer ignores n" in other


def test_old_pages_go_when_their_runs_are_replaced_and_a_users_own_is_kept(project):
    parameterised("n = 1", "x = n")
    page = sweep({"n": [1]}, report=True).runs[0].notebook.with_name("report.html")
    assert page.exists() and INDEX.exists()
    assert sweep({"n": [1]}).report is None
    assert not page.exists() and not INDEX.exists()
    INDEX.write_text("my own")
    sweep({"n": [1]})
    assert INDEX.read_text() == "my own"
    [note] = [note for note in sweep({"n": [1]}, report=True).notes if "kept as" in note]
    assert Path(note.rpartition(" kept as ")[2]).read_text() == "my own"


def test_only_a_numeric_parameter_is_plotted_with_a_line_for_each_other_value():
    assert "<svg" not in index_of([RunResult({"on": on}, "ok", fields={"x": int(on)}) for on in (True, False)])
    runs = [RunResult({"kind": kind, "n": n}, "ok", fields={"x": n}) for kind in "ab" for n in (1, 3, 2)]
    page = index_of([*runs, RunResult({"kind": "a", "n": 2.5}, "not-run")])
    assert [path.count("M") for path in re.findall(r'<path d="([^"]*)"', page)] == [2, 1]
    assert "kind: a" in words(page) and "1 run did not start" in words(page)


def test_a_large_sweep_is_bounded_and_still_lists_its_failures(monkeypatch):
    monkeypatch.setattr(sweep_pages, "MAX_ROWS", 20)
    runs = [RunResult({"n": n}, "ok", fields={f"x{at}": n * at for at in range(1, 31)}) for n in range(99)]
    page = index_of([*runs, RunResult({"n": 99}, "failed", error="Out of memory in /mnt/private/x.py")])
    assert rows(page)[-1] == "99 failed Error: Out of memory in …/x.py" and len(rows(page)) == 21
    assert "lists 20 of the 100 runs" in words(page) and "18 more values" in words(page)
    assert page.count("<svg") == sweep_pages.MAX_PLOTS


def test_any_numbers_are_drawn_inside_the_plot_and_in_their_order():
    chance = random.Random(0)
    for _ in range(500):
        scale, base = 10.0 ** chance.randint(-90, 90), chance.choice([0, 1, -1e6])
        xs = sorted({10.0 ** chance.randint(-4, 4) * chance.choice([1, 1, 1, -1]) for _ in range(5)})
        ys = [scale * (base + chance.choice([0, 1, chance.uniform(-1, 1)])) for _ in xs]
        drawn = plot.plot({"": list(map(plot.Point, xs, ys))})
        [(_, points)] = drawn.series
        assert all(drawn.left <= x <= plot.RIGHT and plot.TOP <= y <= plot.BOTTOM for x, y, _ in points)
        heights = [point.y for _, point in sorted(zip(ys, points, strict=True))]
        assert heights == sorted(heights, reverse=True)
        assert len({label for _, label in drawn.y_ticks}) == len(drawn.y_ticks)


def test_neither_the_links_nor_the_plots_show_what_the_table_hides(project):
    Path("in.csv").touch()
    hidden = {"url": "https://hidden:hid@den@example.com/x?api_key=hidden", "path": str(project / "in.csv")}
    runs = [RunResult({"pin_secret": pin, **hidden}, "ok", fields={"x": 1}) for pin in (7351, 7352)]
    pages, links = SweepPages(Path("report.ipynb")), [page_of(run.parameters) for run in runs]
    for link in links:
        pages.for_run({"cells": [], "metadata": {}}, link)
    page = pages.index(list(zip(runs, links, strict=True))).decode().partition("</style>")[2]
    assert len(set(links)) == 2 and all(f'href="{link}"' in page for link in links)
    assert "<svg" not in page and not re.search(f"hidden|den@|735[12]|{project.name}", page)
    assert links[0].startswith("https_example_com_x_api_key_in_csv-")


def test_no_page_quotes_a_secret_in_a_note_or_an_error(project):
    ask([python("total = 6 * 7"), answer("{{ total }} in all.")], proof="never")
    step = "assert len(db_token) < 12, f'https://example.com/?token={db_token}'"
    ask([fence("parameters", "db_token = 'canary*1*'") + "\n" + python(step), answer("Done.")], proof="never")
    sweep({"db_token": ["canary2", "canary3-too-long"]}, report=True)
    pages = [page.read_text() for page in Path("out").rglob("*.html")]
    assert len(pages) == 3 and all("ignores" in page and "canary" not in page for page in pages)
    assert "token=…" in INDEX.read_text()
