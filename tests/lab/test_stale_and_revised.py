import re

from playwright.sync_api import expect

from support import SALES, answer, fence, python, shown

MARKED = """() => jupyterapp.shell.currentWidget.content.widgets.flatMap(
    ({node}, index) => node.matches(%r) ? [index] : [])"""


def marked(lab, selector="[data-modelnb-stale]"):
    return lab.page.evaluate(MARKED % selector)


def contents(lab):
    return [(cell.source, shown(cell.get("outputs", []))) for cell in lab.cells()]


def counts(lab):
    return [cell.get("execution_count") for cell in lab.cells()]


def test_an_edit_marks_its_dependents_and_one_command_runs_what_they_need(lab):
    lab.open("rows = list(range(6))", "k = 7", "rows = [n for n in rows if n > 3]", "print(sum(rows))", "print(k)")
    lab.command("notebook:run-all-cells")
    button = lab.page.locator(".modelnb-Stale")
    lab.set_source(2, "rows = [n for n in rows if n > 1]")
    expect(button).to_have_text("Run 2 stale cells")
    assert marked(lab) == [2, 3]
    assert "stale" not in lab.save().read_text().lower()

    button.click()
    expect(button).to_be_hidden()
    assert counts(lab) == [6, 2, 7, 8, 5] and shown(lab.cells()[3].outputs).strip() == "14"

    lab.select(1)
    lab.command("notebook:delete-cell")
    lab.until(lambda: marked(lab) == [3])
    lab.command("modelnb:run-stale")
    assert lab.cells()[3].outputs[0].ename == "NameError"
    expect(button).to_be_hidden()
    assert not lab.errors


def test_a_value_shows_its_cells_and_a_double_click_still_edits(lab, model):
    (lab.folder / "sales.csv").write_text(SALES)
    step = python("total = df[df['amount'] > least]['amount'].sum()")
    model.replies += [fence("parameters", "least = 5") + "\n" + step, python("kinds = df['region'].nunique()")]
    model.replies += [answer("{{ total }} was sold in {{ kinds }} regions.")]
    lab.open("%%ask --data sales.csv\nHow much was sold?")
    lab.run(0)
    lab.answered()
    roles, panel = lab.roles(), lab.page.locator(".modelnb-Origins")
    first, last = roles.index("step"), roles.index("answer")
    words = lab.cell(last).locator(".jp-RenderedMarkdown p").first
    words.click(position={"x": 12, "y": 10})
    inputs = ["amount", "sales.csv", "data_path", "least"]
    expect(panel.locator("dd button")).to_have_text(
        [re.compile("parameters"), re.compile("df = "), re.compile("total = "), *inputs]
    )
    assert marked(lab, ".modelnb-Origin") == [roles.index("parameters"), roles.index("loader"), first]
    assert marked(lab) == []
    panel.get_by_role("button", name="least", exact=True).click()
    assert marked(lab, ".jp-mod-active") == [roles.index("parameters")]
    lab.page.keyboard.press("Escape")
    expect(panel).to_be_hidden()

    lab.select(last)
    lab.cell(last).focus()
    lab.page.keyboard.press("Alt+o")
    expect(panel.get_by_label("Value", exact=True)).to_be_focused()
    lab.page.keyboard.press("ArrowDown")
    expect(panel).to_contain_text("kinds = ")
    assert marked(lab, ".modelnb-Origin") == [roles.index("parameters"), roles.index("loader"), first + 1]

    words.dblclick(position={"x": 12, "y": 10})
    expect(lab.page.locator(".modelnb-AnswerEditor")).to_be_visible()
    assert panel.count() == 0 and not lab.errors


def test_a_revision_is_shown_as_a_diff_and_can_be_undone(lab, model):
    mine = "base = 10  # <img src=x>"
    model.replies += [fence("parameters", "n = 2") + "\n" + python("total = base * n"), answer("It is {{ total }}.")]
    lab.open(mine, "%%ask\nMultiply")
    lab.run(0)
    lab.run(1)
    lab.answered()
    before = contents(lab)
    id = next(cell.id for cell in lab.cells() if cell.source == mine)
    lab.add("print(total)")

    model.replies += [fence("parameters replace", "n = 3"), fence(f"python replace={id}", "base = 20  # <b>new</b>")]
    model.replies += [answer("Now it is {{ total }}.")]
    lab.select(len(before) - 1)
    lab.command("modelnb:ask")
    lab.set_source(len(before), "%%ask\nUse 3 and 20")
    lab.run(len(before))
    approval = lab.page.locator(".modelnb-Approval")
    expect(approval.locator(".modelnb-Diff-removed")).to_have_text(f"-{mine}")
    expect(approval.locator(".modelnb-Diff-added")).to_have_text("+base = 20  # <b>new</b>")
    approval.get_by_role("button", name="Run").click()
    lab.answered(2)
    diffs = lab.page.locator(".modelnb-Revision")
    expect(diffs.locator(".modelnb-Diff-added")).to_have_text(["+n = 3", "+base = 20  # <b>new</b>"])
    assert diffs.locator("img, b").count() == 0
    assert shown(lab.cells("answer")[0].outputs).strip() == "It is 60."
    lab.until(lambda: marked(lab) == [len(lab.cells()) - 1])

    diffs.first.get_by_role("button", name="Undo This Turn").click()
    lab.until(lambda: len(lab.cells("answer")) == 1)
    # The header is written anew by the proof that follows.
    assert contents(lab)[1 : len(before)] == before[1:]
    assert lab.evaluate("n, base, total") == "(2, 10, 20)"
    expect(diffs).to_have_count(0)
    expect(lab.page.locator(".modelnb-Stale")).to_be_hidden()
    assert not lab.errors
