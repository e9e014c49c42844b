"""No model is configured in these tests, once the notebook has been written."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

import modelnb
from jupyterlab_driver import PANEL
from modelnb.notebook import answer as answer_cell
from support import SALES, answer, ask, editing, python, read, shown

WORDS = "The total is {{ total }}.\n\n{{ wide }}"
STEP = "total = df['amount'].sum()\nwide = df.assign(**{f'column_{n}': 'some words' for n in range(14)})"
FORMAT_1 = Path(__file__).parents[1] / "released/format-1/project"


@pytest.fixture
def asked(lab, monkeypatch):
    monkeypatch.chdir(lab.folder)
    (lab.folder / "sales.csv").write_text(SALES)
    ask([python(STEP), answer(WORDS)], "What is the total?", data="sales.csv")
    return lab.folder / "report.ipynb"


def the_answer(lab):
    index = lab.roles().index("answer")
    lab.page.evaluate(f"index => {PANEL}.content.scrollToItem(index).catch(() => null)", index)
    return lab.cell(index)


def editor(lab):
    return lab.page.locator(".modelnb-AnswerEditor .cm-content")


def problem(lab):
    return lab.page.locator(".modelnb-AnswerEditor-problem")


def write(lab, text):
    expect(editor(lab)).to_be_focused()
    lab.page.keyboard.press("Control+a")
    lab.page.keyboard.insert_text(text)
    lab.page.keyboard.press("Shift+Enter")


def start_editing(lab):
    lab.select(lab.roles().index("answer"))
    lab.command("modelnb:edit-answer")


def markdown(lab):
    return answer_cell.template_in(lab.cells("answer")[0].source)


def stored_answer(lab):
    return lab.notebook().metadata.modelnb.turns[0].answer


def test_an_answer_is_edited_as_markdown_in_a_fresh_kernel(lab, asked):
    lab.open()
    cell, keyboard, first = the_answer(lab), lab.page.keyboard, lab.cells("answer")[0]
    table = cell.locator("table")
    assert table.evaluate("node => node.scrollWidth > node.clientWidth")
    assert lab.page.locator(".jp-WindowedPanel-outer").evaluate("node => node.scrollWidth <= node.clientWidth")
    table.get_by_text("Books").dblclick()
    assert lab.page.evaluate("getSelection().toString().trim()") == "Books"

    cell.get_by_text("The total is").dblclick()
    expect(editor(lab).locator(".cm-line")).to_have_text(WORDS.split("\n"))
    keyboard.type("Oh. ")
    keyboard.press("Control+z")
    expect(editor(lab)).not_to_contain_text("Oh.")
    keyboard.type("A draft. ")
    keyboard.press("Escape")
    expect(editor(lab)).to_have_count(0)
    assert lab.cells("answer") == [first]
    lab.page.get_by_role("button", name="Edit Again").click()
    expect(editor(lab)).to_contain_text("A draft. The total is")
    lab.page.get_by_role("button", name="Cancel").click()

    keyboard.press("Enter")
    for mistake, cause in [("{{ total + }}", "not a field"), ("{{ totl }}", "totl")]:
        write(lab, f"We sold:\n\n{mistake}")
        expect(problem(lab)).to_contain_text(cause)
        expect(problem(lab)).to_contain_text("line 3")
        expect(editor(lab)).to_contain_text(mistake)
        assert lab.cells("answer") == [first]
    write(lab, 'We sold """{{ total:.2f }}""" in all.')
    expect(editor(lab)).to_have_count(0)
    expect(cell).to_contain_text('We sold """143.50""" in all.')
    assert stored_answer(lab) == 'We sold """143.50""" in all.'
    expect(lab.page.locator(".modelnb-Badge")).to_have_attribute("data-state", "stale")

    keyboard.press("Control+z")
    expect(cell).to_contain_text("The total is 143.5")
    assert lab.cells("answer")[0].source == first.source
    assert stored_answer(lab).startswith("The total is 143.5")

    keyboard.press("Enter")
    write(lab, "Toys sold the most. All made {{ total }}.")
    expect(cell).to_contain_text("All made 143.5")
    lab.command("modelnb:verify")
    expect(lab.page.locator(".modelnb-Badge[data-state='fresh']")).to_have_text("Reproduced")
    assert not answer_cell.unchecked_claims_in(lab.cells("answer")[0].outputs)
    assert modelnb.replay(lab.save()).verdict == "reproduced"
    assert not lab.errors


def test_new_words_are_for_the_values_that_their_author_has_seen(lab, asked):
    lab.open()
    cell, badge = the_answer(lab), lab.page.locator(".modelnb-Badge")
    (lab.folder / "sales.csv").write_text(SALES.replace("99", "95"))
    start_editing(lab)
    write(lab, "Toys sold the most. All made {{ total }}.")
    expect(problem(lab)).to_contain_text("other values")
    expect(cell).to_contain_text("The total is 139.5")
    assert markdown(lab) == WORDS
    lab.page.keyboard.press("Shift+Enter")
    expect(cell).to_contain_text("All made 139.5")
    expect(cell.locator("mark")).to_have_count(0)

    (lab.folder / "sales.csv").write_text(SALES.replace("99", "9"))
    lab.command("notebook:run-all-cells")
    expect(cell.locator("mark").first).to_contain_text("Toys sold the most")
    expect(cell.get_by_role("button", name="Accept the Present Inputs")).to_be_visible()

    lab.command("modelnb:verify")
    expect(badge).to_have_text("Reproduced: a statement is unchecked")
    assert "All made 53.5" in stored_answer(lab)

    start_editing(lab)
    write(lab, markdown(lab))
    expect(editor(lab)).to_have_count(0)
    expect(cell.locator("mark").first).to_contain_text("Toys sold the most")
    start_editing(lab)
    write(lab, "Toys sold the most. Together they made {{ total }}.")
    expect(problem(lab)).to_contain_text('not checked for this data: "Toys sold the most."')
    lab.page.keyboard.press("Escape")

    # The kernel's variable is no longer the one that a run from the top gives the answer.
    lab.add("total, rows = -1, 0")
    assert lab.evaluate("total") == "-1"
    start_editing(lab)
    write(lab, "Books sold the most. We took {{ total }}, in {{ rows }} rows.")
    expect(problem(lab)).to_contain_text("rows")
    write(lab, "Books sold the most. We took {{ total }}.")
    expect(cell).to_contain_text("Books sold the most. We took 53.5")
    expect(editor(lab)).to_have_count(0)
    expect(cell.locator("mark, .modelnb-Accept")).to_have_count(0)
    expect(cell).not_to_contain_class("jp-mod-dirty")
    assert lab.evaluate("total") == "-1"


def test_an_answer_is_filled_in_by_the_kernel_that_has_run_the_cells(lab, asked):
    lab.open()
    lab.command("notebook:run-all-cells")
    start_editing(lab)
    write(lab, "{{ id(total) }}")
    expect(editor(lab)).to_have_count(0)
    assert stored_answer(lab) == lab.evaluate("id(total)")

    start_editing(lab)
    write(lab, "{% claim total > 1000 %}It was a record.{% endclaim %}")
    expect(the_answer(lab).locator("mark")).to_contain_text("no longer true")
    lab.command("modelnb:verify")
    expect(lab.page.locator(".modelnb-Badge[data-warning]")).to_have_text("Reproduced: a statement is false")


def test_a_format_1_answer_is_upgraded_by_its_first_edit(lab):
    shutil.copytree(FORMAT_1, lab.folder, dirs_exist_ok=True)
    lab.open(name="asked.ipynb")
    start_editing(lab)
    expect(editor(lab)).to_contain_text("{{")
    expect(editor(lab)).not_to_contain_text("show_answer")
    lab.page.keyboard.type("In short: ")
    lab.page.keyboard.press("Shift+Enter")
    expect(editor(lab)).to_have_count(0)
    assert markdown(lab).startswith("In short: ")
    assert "format_1" not in lab.cells("answer")[0].source
    lab.command("notebook:run-all-cells")
    assert shown(lab.cells("answer")[0].outputs).startswith("In short: ")


def test_a_read_only_answer_says_so(lab, asked):
    with editing(asked) as notebook:
        notebook.cells[-1].metadata.editable = False
    lab.open()
    the_answer(lab).get_by_text("The total is").dblclick()
    expect(lab.page.get_by_role("alert").get_by_text("cell is read-only")).to_be_visible()
    lab.page.evaluate(f"{PANEL}.context.model.readOnly = true")
    start_editing(lab)
    expect(lab.page.get_by_role("alert").get_by_text("notebook is read-only")).to_be_visible()
    expect(editor(lab)).to_have_count(0)


def test_on_a_stock_kernel_the_markdown_is_edited_in_the_source(lab, asked):
    with editing(asked) as notebook:
        notebook.metadata.kernelspec.name = "python3"
    lab.open()
    cell = the_answer(lab)
    cell.locator(".jp-InputPlaceholder .jp-Placeholder-content").click()
    cell.locator(".cm-line").get_by_text("The total is").click()
    lab.page.keyboard.press("Home")
    lab.page.keyboard.type("Good news. ")
    lab.command("notebook:run-all-cells")
    expect(cell.locator(".jp-OutputArea")).to_contain_text("Good news. The total is 143.5")
    assert answer_cell.template_in(read(lab.save()).cells[lab.roles().index("answer")].source) == f"Good news. {WORDS}"
