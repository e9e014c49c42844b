import nbformat
from playwright.sync_api import expect

import modelnb
from jupyterlab_driver import PANEL
from kernels import count_doors
from scripted import Hang, Status
from support import SALES, answer, fence, python, shown

TOP = ["header", "parameters"]
TURN = ["question", "step", "answer"]


def last_sent(model):
    return "\n".join(message["content"] for message in model.requests[-1]["messages"])


def sources(lab):
    return [cell.source for cell in lab.cells()]


def test_ask_again_replaces_a_turn_only_with_a_new_one(lab, model):
    doors = count_doors(lab.server.home / "jupyter")
    model.replies += [fence("parameters", "n = 1") + "\n" + python("old = n + 1"), answer("{{ old }}")]
    lab.open("%%ask\nPick a number")
    lab.run(0)
    lab.answered()
    lab.set_source(2, "Pick another number")
    lab.page.wait_for_selector(".modelnb-Badge[data-state='fresh']")
    before, turns = sources(lab), lab.notebook().metadata.modelnb.turns

    def old_turn_stands(why):
        lab.until(lambda: why in sources(lab)[3])
        assert [*sources(lab)[:3], *sources(lab)[4:]] == before
        assert lab.evaluate("n, old, 'half' in globals()") == "(1, 2, False)"
        assert lab.notebook().metadata.modelnb.turns == turns

    model.replies += [Status(401)]
    lab.change_turn("ask-again", 3)
    old_turn_stands("401")
    model.replies += [fence("parameters", "n = 7") + "\n" + python("half = n / 2"), hang := Hang()]
    lab.command("modelnb:ask-again", wait=False)
    lab.until(hang.started.is_set)
    lab.command("notebook:interrupt-kernel")
    old_turn_stands("stopped")

    model.replies += [fence("parameters", "n = 3") + "\n" + python("new = n + 1"), answer("{{ new }}")]
    lab.select(2)
    lab.cell(2).locator("[data-command='modelnb:ask-again']").dblclick()
    lab.until(lambda: lab.roles() == [*TOP, *TURN] and sources(lab)[3] == "new = n + 1")
    assert lab.evaluate("new, 'old' in globals()") == "(4, False)"
    assert lab.roles() == [*TOP, *TURN] and len(model.requests) == 7
    assert "Pick another number" in last_sent(model) and "old = " not in last_sent(model)
    assert len(lab.notebook().metadata.modelnb.turns) == 1

    model.replies += [python("later = new * 2"), answer("{{ later }}")]
    lab.set_source(3, "new = 5 * 10")
    lab.run(3)
    lab.ask("Double it")
    lab.answered(2)
    assert "new = 5 * 10" in last_sent(model) and "new = n + 1" not in last_sent(model)
    assert shown(lab.cells()[-1].outputs).strip() == "100"
    assert doors() == 1

    lab.select(6)
    lab.command("notebook:copy-cell")
    lab.command("notebook:paste-cell-below")
    lab.set_source(7, "mine = 1")
    lab.change_turn("undo", 6)
    assert lab.roles() == [*TOP, *TURN, "attempt", None] and sources(lab)[5:] == ["Double it", "mine = 1"]
    assert len(lab.notebook().metadata.modelnb.turns) == 1
    assert lab.evaluate("new, 'later' in globals()") == "(50, False)"

    model.replies += ["Words alone."]
    lab.change_turn("ask-again", 2)
    assert lab.roles() == [*TOP, "question", "answer", None, "attempt", None] and sources(lab)[4] == "new = 5 * 10"
    assert not lab.errors


def test_an_undone_turn_replays_and_is_asked_again_only_on_request(lab, model, proving):
    (lab.folder / "sales.csv").write_text(SALES)
    replies = [python("rows = len(df)"), answer("{{ rows }} rows")]
    model.replies += replies
    lab.open("%%ask --data sales.csv\nHow many?")
    lab.run(0)
    expect(lab.page.locator(".modelnb-Badge")).to_have_attribute("data-verdict", "reproduced")
    lab.change_turn("undo", 4)
    assert lab.roles() == [*TOP, "attempt"] and "sales.csv" not in sources(lab)[1]
    assert modelnb.replay(lab.save()).verdict == "reproduced"
    expect(lab.cell(2).locator(".jp-RenderedMarkdown")).to_have_text("How many?")
    lab.command("notebook:run-all-cells")
    assert len(model.requests) == 2

    model.replies += replies
    lab.change_turn("ask-again", 2)
    assert [role for role in lab.roles() if role] == [*TOP, "loader", "expectations", *TURN]
    assert shown(lab.cells("answer")[0].outputs) == "4 rows"

    # A turn from an earlier version has no digests of its cells.
    lab.page.wait_for_selector(".modelnb-Badge[data-state='fresh'][data-verdict='reproduced']")
    stored = lab.notebook().metadata.modelnb
    del stored.turns[0]["sources"]
    lab.page.evaluate(f"stored => {PANEL}.content.model.setMetadata('modelnb', stored)", stored)
    for choice, turns in (("Cancel", 1), ("Remove", 0)):
        lab.select(4)
        lab.command("modelnb:undo", wait=False)
        lab.page.locator(".jp-Dialog").get_by_role("button", name=choice).click()
        lab.evaluate("0")
        lab.answered(turns)
    assert not lab.errors


def test_fix_this_keeps_the_tags_and_undo_brings_the_cell_back_also_later(lab, model):
    model.replies += [python("print(len('new') + 1)"), "The name was misspelt.", "Unknown."]
    lab.open(nbformat.v4.new_code_cell("print(nwe + 1)", metadata={"tags": ["report"]}))
    lab.run(0)
    lab.cell(0).locator("[data-command='modelnb:fix']").click()
    lab.answered()
    assert "NameError" in last_sent(model)
    assert lab.roles() == [*TOP, "attempt", *TURN]
    assert shown(lab.cells()[4].outputs).strip() == "4"
    assert lab.cells()[4].metadata.tags == ["report"]

    lab.ask("Anything else?")
    lab.answered(2)
    model.replies += [python("print(4)"), "Simpler."]
    lab.change_turn("ask-again", 4)
    assert lab.roles() == [*TOP, "attempt", *TURN, "question", "answer"]
    assert (lab.cells()[4].source, lab.cells()[4].metadata.tags) == ("print(4)", ["report"])

    lab.save()
    lab.clear()
    lab.server.reset()
    lab.open()
    lab.change_turn("undo", 4)
    assert lab.roles() == [*TOP, None, "question", "answer"]
    failed = lab.cells()[2]
    assert (failed.source, failed.metadata.tags) == ("print(nwe + 1)", ["report"])
    assert [output.ename for output in failed.outputs] == ["NameError"]
    assert not lab.errors
