import contextlib
import statistics
import time
from pathlib import Path

import nbformat

from jupyterlab_driver import CHROMIUM, PANEL, Lab, Server, chromium
from scripted import ScriptedModel
from support import answer, python

from .measure import Row, side_by_side

TURN = ["Firstword of a plan.\n\n" + python("total = 6 * 7\ntotal"), answer("It is {{ total }}.")]
# Resolves to the wall clock, in seconds. The second frame starts once the first is painted.
WATCH_FOR_TOKEN = f"""() => {{
    window.seen = new Promise(done => {{
        const look = () => [...{PANEL}.node.querySelectorAll('.jp-RenderedMarkdown')]
            .some(node => node.textContent.includes('Firstword') && node.checkVisibility())
            ? requestAnimationFrame(() => done(Date.now() / 1000)) : requestAnimationFrame(look);
        look();
    }})
}}"""
RUN_TURN = f"""async () => {{
    const cells = {PANEL}.content.model.cells, index = {PANEL}.content.activeCellIndex, id = cells.get(index).id;
    const started = performance.now();
    await new Promise(done => {{
        const look = () => [...cells].some(cell => cell.id === id && cell.type === 'markdown') && done();
        cells.changed.connect(look);
        jupyterapp.commands.execute('notebook:run-cell');
    }});
    return (performance.now() - started) / 1000;
}}"""
REOPEN_QUESTION = f"""index => {{
    const model = {PANEL}.content.model.sharedModel;
    model.insertCell(index, {{cell_type: 'code', source: '%%ask\\n' + model.cells[index].source}});
    model.deleteCell(index + 1);
}}"""

# What JupyterLab alone takes to show as many cells as the turn has.
INSERT_CELLS = f"""async () => {{
    const model = {PANEL}.content.model.sharedModel, count = model.cells.length, started = performance.now();
    const frame = () => new Promise(done => requestAnimationFrame(() => setTimeout(done)));
    for (const cell_type of ['markdown', 'code', 'code', 'markdown']) {{
        model.insertCell(model.cells.length, {{cell_type, source: 'x = 1'}});
        await frame();
        await frame();
    }}
    const seconds = (performance.now() - started) / 1000;
    model.deleteCellRange(count, count + 4);
    return seconds;
}}"""


class TimedModel(ScriptedModel):
    seconds_to_first_word = 0

    def next_reply(self, path, headers, body):
        reply = super().next_reply(path, headers, body)
        if reply == TURN[0]:
            time.sleep(self.seconds_to_first_word)
            self.first_token = time.time()
        return reply


@contextlib.contextmanager
def tabs(*sizes):
    """For each size, a tab on a notebook with so many cells, which have run, and one turn."""
    with Server(Path.cwd()) as server, chromium() as browser, TimedModel() as model:
        server.configure(model="scripted", base_url=model.url, proof="never", reply_cache=False)
        labs = []
        for size in sizes:
            (folder := server.root / str(size)).mkdir()
            labs.append(lab := Lab(server, browser, folder, height=900))
            note = nbformat.v4.new_markdown_cell
            cells = [note(f"Note {n}") if n % 2 else f"x{n} = {n}\nx{n}" for n in range(size)]
            lab.write(*cells, "%%ask\nWhat is the total?")
            # Tabs that share a workspace would restore each other's notebooks.
            lab.open(route=f"lab/workspaces/{size}/tree")
            model.replies += TURN
            lab.command("notebook:run-all-cells")
            lab.answered()
            lab.page.wait_for_selector(".modelnb-Badge[data-state='fresh']")
        yield model, *labs


def turn(model, lab, watch=False):
    """Undoes the last turn, and asks again."""
    lab.select(lab.roles().index("question"))
    lab.command("modelnb:undo")
    lab.answered(0)
    lab.page.wait_for_selector(".modelnb-Badge[data-state='fresh']")
    lab.select(undone := lab.roles().index("attempt"))
    lab.page.evaluate(REOPEN_QUESTION, undone)
    lab.select(undone)
    lab.page.evaluate(f"() => {PANEL}.content.scrollToItem({PANEL}.content.activeCellIndex, 'center')")
    if watch:
        lab.page.evaluate(WATCH_FOR_TOKEN)
    model.replies += TURN
    seconds = lab.page.evaluate(RUN_TURN)
    lab.page.wait_for_selector(".modelnb-Badge[data-state='fresh']")
    return lab.page.evaluate("window.seen") - model.first_token if watch else seconds


def bench_jupyterlab():
    if CHROMIUM is None:
        print("JupyterLab's rows need chromium on PATH.")
        return
    with tabs(0, 500) as (model, empty, long):
        # A model that replies at once has its whole reply on the way while the page still shows the question.
        for name, wait, pause in (("50 words a second, after 0.3 s", 0.3, 0.02), ("all words at once", 0, 0)):
            model.seconds_to_first_word, model.seconds_between_words = wait, pause
            delay = statistics.median(turn(model, empty, watch=True) for _ in range(7))
            yield Row(f"JupyterLab: first token shown, {name}", delay * 1000, None, 100, "ms")
        yield side_by_side(
            "JupyterLab: a turn under 500 cells / in an empty notebook",
            lambda: turn(model, long),
            lambda: turn(model, empty),
            1.5,
            rounds=9,
        )
        yield side_by_side(
            "JupyterLab alone: four new cells under 500 / in an empty one",
            lambda: long.page.evaluate(INSERT_CELLS),
            lambda: empty.page.evaluate(INSERT_CELLS),
            None,
        )
