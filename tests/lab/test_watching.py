"""Another program saves the notebook while it is open in the page."""

import nbformat
import pytest
from playwright.sync_api import expect

import modelnb
from jupyterlab_driver import PANEL
from support import answer, python, read, shown

SCRIPT = "<img src='x:' onerror='window.hasRunScript = true'>"


@pytest.fixture
def agent(lab):
    with modelnb.turn(lab.folder / "report.ipynb") as turn:
        yield turn


def sources(lab):
    return [cell.source for cell in lab.cells()]


def index_of(lab, source):
    return lab.until(lambda: [index for index, text in enumerate(sources(lab)) if text == source])[0]


def output_of(lab, source):
    index = index_of(lab, source)
    return shown(lab.cells()[index].outputs).strip()


def of_cell(lab, index, expression):
    return lab.page.evaluate(f"{PANEL}.content.widgets[{index}].{expression}")


def is_dirty(lab):
    return lab.page.evaluate(f"{PANEL}.context.model.dirty")


def told(result):
    return " ".join(result.notes)


def test_the_cells_appear_and_the_agent_gets_what_the_person_saves(lab, agent, model):
    agent.open("What is the total?")
    first = agent.step("rows = [1, 2, 3]").cell
    lab.open()
    notices = lab.notifications()
    second = agent.step("unused = 0").cell
    agent.step("print(sum(rows))")
    assert output_of(lab, "print(sum(rows))") == "6"
    expect(notices.get_by_text("A coding agent is writing here")).to_have_count(1)

    # The person's edits are still unsaved when the next step comes, and they are saved while a later one runs.
    lab.set_source(index_of(lab, "rows = [1, 2, 3]"), "rows = [10, 20]")
    lab.select(index_of(lab, "unused = 0"))
    lab.command("notebook:delete-cell")
    lab.command("notebook:insert-cell-above")
    lab.command("notebook:enter-edit-mode")
    lab.page.keyboard.type("extra = ")
    agent.step("print(len(rows))")
    index_of(lab, "print(len(rows))")
    lab.page.keyboard.type("5")
    assert is_dirty(lab)
    held = "import os, time\nwhile not os.path.exists('go'):\n    time.sleep(0.02)\nprint(max(rows))"
    assert agent.step(held, wait=1).status == "running"
    lab.save()
    (lab.folder / "go").touch()
    assert agent.wait().status == "ok"
    result = agent.step("total = sum(rows) + extra\ntotal")
    assert "35" in result.output
    assert all(words in told(result) for words in (f"edited cell {first}", "added cell", f"removed cell {second}"))
    assert agent.answer("The total is {{ total }}.").verdict == "reproduced"

    expect(lab.page.locator(".modelnb-Badge")).to_have_text("Reproduced (claimed)")
    on_disk = read(lab.folder / "report.ipynb")
    assert [(cell.id, cell.source, shown(cell.get("outputs", []))) for cell in lab.cells()] == [
        (cell.id, cell.source, shown(cell.get("outputs", []))) for cell in on_disk.cells
    ]
    assert output_of(lab, held) == "20"
    assert "unused = 0" not in sources(lab) and not is_dirty(lab)
    assert lab.notebook().metadata.modelnb == on_disk.metadata.modelnb

    # The page's kernel has run none of these cells.
    expect(lab.page.locator(".modelnb-Stale")).to_be_hidden()
    lab.set_source(index_of(lab, "extra = 5"), "extra = 6")
    expect(lab.page.locator(".modelnb-Stale")).to_have_text("Run 3 stale cells")
    lab.command("modelnb:run-stale")
    assert lab.evaluate("total") == "36"
    model.replies += [answer("Twice that is {{ 2 * total }}.")]
    lab.ask("And twice that?")
    lab.page.locator(".jp-Dialog").get_by_role("button", name="Run").click()
    lab.answered(2)
    assert "72" in shown(lab.cells("answer")[-1].outputs)
    assert not lab.errors


def test_both_versions_of_a_cell_stay_and_the_file_gains_no_trust(lab):
    path = lab.folder / "report.ipynb"
    names = ["both", "deleted", "removed", "shown", *(f"filler{number}" for number in range(60))]
    lab.open(*(nbformat.v4.new_code_cell(f"{name} = 0", id=name) for name in names), kernel="python3")
    lab.set_source(3, "shown = 0\nshown")
    lab.run(3)
    lab.until(lambda: lab.cells()[3].outputs)
    lab.save()
    lab.set_source(0, "both = 'mine'")
    lab.set_source(2, "removed = 'mine'")
    lab.select(1)
    lab.command("notebook:delete-cell")

    notebook = read(path)
    html = nbformat.v4.new_output("display_data", {"text/html": f"{SCRIPT}<b>from the file</b>"})
    notebook.metadata.modelnb = {"format": 2}
    notebook.cells[0].source, notebook.cells[1].source = "both = 'theirs'", "deleted = 'theirs'"
    notebook.cells[3].outputs = [html]
    notebook.cells[2] = nbformat.v4.new_code_cell("new = 0", outputs=[html], metadata={"trusted": True})
    path.write_text(nbformat.v4.writes(notebook))
    # The notebook was not ours, so it is the save that finds the change.
    cells = read(lab.save()).cells
    assert [(cell.cell_type, cell.source.splitlines()[-1]) for cell in cells[:6]] == [
        ("code", "both = 'mine'"),
        ("raw", "both = 'theirs'"),
        ("raw", "deleted = 'theirs'"),
        ("code", "new = 0"),
        ("code", "removed = 'mine'"),
        ("code", "shown"),
    ]
    expect(lab.notifications()).to_contain_text("both changed cell 1, 3, 5")
    expect(lab.page.locator(".jp-OutputArea b")).to_have_count(2)
    assert not of_cell(lab, 3, "model.trusted") and not of_cell(lab, 5, "model.trusted")
    assert not lab.page.evaluate("window.hasRunScript")
    assert not lab.server.api(f"contents/{lab.path('report.ipynb')}")["content"]["cells"][5]["metadata"]["trusted"]

    lab.page.evaluate(f"{PANEL}.content.scrollToItem(50, 'center')")
    lab.cell(50).locator(".cm-content").click()
    lab.page.keyboard.type("1")
    height = lab.cell(50).bounding_box()["y"]
    notebook = read(path)
    notebook.cells[:1] = [nbformat.v4.new_code_cell("above = 0\n" * 10) for _ in range(3)]
    nbformat.write(notebook, path)
    index_of(lab, "above = 0\n" * 10)
    lab.page.keyboard.type("2")
    assert sources(lab)[52].endswith(" = 012")
    lab.until(lambda: abs(lab.cell(52).bounding_box()["y"] - height) < 2)

    # The other program had read the file just before this save.
    lab.save()
    notebook.cells.append(nbformat.v4.new_code_cell("crossed = 0"))
    nbformat.write(notebook, path)
    index_of(lab, "crossed = 0")
    assert is_dirty(lab) and read(lab.save()).cells[52].source.endswith(" = 012")

    path.write_text("<<<<<<< not a notebook")
    lab.command("docmanager:save", wait=False)
    expect(lab.page.locator(".jp-Dialog")).to_contain_text("File Changed")
    lab.page.locator(".jp-Dialog").get_by_role("button", name="Overwrite").click()
    lab.until(lambda: "crossed = 0" in path.read_text())
    assert not lab.errors


def test_a_revision_of_an_edited_step_and_a_turn_on_each_side(lab, agent, model):
    agent.open("What is x?", proof="never")
    step = agent.step("x = 1").cell
    lab.open()
    lab.set_source(index_of(lab, "x = 1"), "x = len('ab')")
    assert agent.step("x = len('abc')", replace=step).status == "ok"
    expect(lab.notifications()).to_contain_text("both changed cell 5")
    assert agent.answer("It is {{ x }}.").status == "answered"
    lab.until(lambda: lab.cells("answer"))
    code = [cell.source for cell in lab.cells() if cell.cell_type == "code"]
    assert code[-2] == "x = len('ab')" and "x = len('abc')" not in code
    assert [cell.source.splitlines()[-1] for cell in lab.cells() if cell.cell_type == "raw"] == ["x = len('abc')"]
    lab.save()

    held = "import os, time\nwhile not os.path.exists('go'):\n    time.sleep(0.02)\ny = x + 1"
    model.replies += [python(held), answer("It is {{ y }}.")]
    lab.ask("What is y?")
    lab.page.locator(".jp-Dialog").get_by_role("button", name="Run").click()
    index_of(lab, held)
    agent.open("What is z?", proof="never")
    agent.step("z = x + 2")
    assert agent.answer("It is {{ z }}.").status == "answered"
    lab.command("docmanager:save", wait=False)
    expect(lab.notifications()).to_contain_text("when this turn has ended")
    assert "z = x + 2" not in sources(lab)
    (lab.folder / "go").touch()
    lab.answered(3)
    lab.until(lambda: all(code in (lab.folder / "report.ipynb").read_text() for code in ("y = x + 1", "z = x + 2")))
    saved = read(lab.save())
    questions = [cell for cell in saved.cells if cell.metadata.get("modelnb", {}).get("role") == "question"]
    assert [(cell.metadata.modelnb.turn, cell.source[-2]) for cell in questions] == [(1, "x"), (2, "z"), (3, "y")]
    assert [(turn.turn, turn.answer) for turn in saved.metadata.modelnb.turns][1:] == [(2, "It is 4."), (3, "It is 3.")]
    assert not lab.errors
