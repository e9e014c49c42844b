from playwright.sync_api import expect

import modelnb
from modelnb.config import config_file
from support import answer, command, python, shown


def last_sent(model):
    return "\n".join(message["content"] for message in model.requests[-1]["messages"])


def test_each_step_is_run_edited_or_rejected_by_keyboard(lab, model):
    model.replies += [python("a = 1"), python("b = 2"), python("c = 3"), answer("{{ a + b }}")]
    approval, keyboard = lab.page.locator(".modelnb-Approval"), lab.page.keyboard

    def go_to(code, tabs):
        expect(approval).to_contain_text(code)
        expect(approval).to_be_focused()
        for _ in range(tabs):
            keyboard.press("Tab")

    lab.open("%%ask\nAdd")
    lab.command("modelnb:toggle-approval")
    lab.cell(0).locator(".cm-content").click()
    keyboard.press("Shift+Enter")

    go_to("a = 1", 2)
    assert not lab.cells("step")
    keyboard.press("Enter")

    go_to("b = 2", 3)
    keyboard.press("Enter")
    keyboard.press("Control+a")
    keyboard.type("b = 20")
    keyboard.press("Tab")
    keyboard.press("Enter")

    go_to("c = 3", 4)
    keyboard.type("no need for c")
    keyboard.press("Enter")

    lab.answered()
    expect(approval).to_have_count(0)
    assert lab.roles() == ["header", "parameters", "question", "step", "step", "attempt", "answer", None]
    assert [cell.source for cell in lab.cells("step")] == ["a = 1", "b = 20"]
    assert shown(lab.cells("answer")[0].outputs).strip() == "21"
    assert "b = 20" in last_sent(model)
    assert "no need for c" in last_sent(model)
    assert lab.evaluate("'c' in globals()") == "False"
    assert not lab.errors


def test_a_grant_forces_approval_which_moves_to_a_new_tab_and_ends_with_stop(lab, model):
    allowed = command("allow", "--env", "DATABASE_NAME", cwd=lab.folder, env=lab.server.env)
    assert allowed.returncode == 0, allowed.stderr
    model.replies += [python("a = 1"), python("b = 2")]
    approval = lab.page.locator(".modelnb-Approval")
    lab.open("%%ask\nAdd")
    lab.run(0)
    expect(approval).to_contain_text("This code can reach DATABASE_NAME.")

    told = lab.notifications()
    lab.new_tab()
    lab.visit("report.ipynb", route="lab/workspaces/second/tree")
    expect(told).to_contain_text("Another page has opened")
    approval = lab.page.locator(".modelnb-Approval")
    approval.get_by_role("button", name="Run").click()
    expect(approval).to_contain_text("b = 2")
    lab.command("notebook:interrupt-kernel")
    lab.answered()
    expect(approval).to_have_count(0)
    assert lab.roles() == ["header", "parameters", "question", "step"]
    assert lab.evaluate("a, 'b' in globals()") == "(1, False)"
    assert not lab.errors


def test_ask_again_undo_edits_and_fix(lab, model):
    model.replies += [python("old = 1"), answer("{{ old }}"), python("new = 2"), answer("{{ new }}")]
    one_turn = ["header", "parameters", "question", "step", "answer"]
    lab.open("%%ask\nPick a number")
    lab.run(0)
    lab.answered()

    lab.set_source(2, "Pick another number")
    lab.select(3)
    lab.command("modelnb:ask-again")
    lab.until(lambda: not model.replies)
    lab.until(lambda: lab.roles() == one_turn and lab.cells()[3].source == "new = 2")
    assert "Pick another number" in last_sent(model)
    assert "old = 1" not in last_sent(model)
    assert lab.evaluate("'old' in globals()") == "False"

    model.replies += [python("later = new * 2"), answer("{{ later }}")]
    lab.set_source(3, "new = 50")
    lab.run(3)
    lab.ask("Double it")
    lab.answered(2)
    assert "new = 50" in last_sent(model)
    assert "new = 2" not in last_sent(model)
    assert shown(lab.cells()[-1].outputs).strip() == "100"

    lab.select(6)
    lab.command("modelnb:undo")
    assert lab.roles() == [*one_turn, None]
    assert lab.cells()[-1].source == "%%ask\nDouble it"
    assert len(lab.notebook().metadata.modelnb.turns) == 1
    assert lab.evaluate("new, 'later' in globals()") == "(50, False)"

    model.replies += [python("print(new + 1)"), "The name was misspelt."]
    lab.set_source(5, "print(nwe + 1)")
    lab.run(5)
    lab.cell(5).locator("[data-command='modelnb:fix']").click()
    lab.answered(2)
    assert "NameError" in last_sent(model)
    assert lab.roles() == [*one_turn, "attempt", "question", "step", "answer"]
    assert shown(lab.cells()[7].outputs).strip() == "51"

    lab.select(7)
    lab.command("modelnb:undo")
    assert [cell.source for cell in lab.cells()[5:]] == ["print(nwe + 1)", "%%ask --fix"]
    assert [output.ename for output in lab.cells()[5].outputs] == ["NameError"]
    assert not lab.errors


def test_a_tools_write_waits_in_the_middle_of_its_step(lab, model, tools):
    with open(lab.server.home / ".config/modelnb/config.toml", "a") as config:
        config.write(config_file().read_text())
    steps = [python(f"from modelnb_tools import send\nreceipt = send('{name}')") for name in ("eve", "ann")]
    model.replies += [*steps, answer("Sent {{ receipt }}")]
    approval = lab.page.locator(".modelnb-Approval")
    lab.open("%%ask\nTell Ann")
    lab.run(0)

    expect(approval).to_contain_text("to='eve'")
    expect(approval).to_contain_text("can't be undone")
    approval.get_by_role("button", name="Reject").click()
    expect(approval).to_contain_text("to='ann'")
    assert not tools.log("send")
    approval.get_by_role("button", name="Run").click()

    lab.answered()
    assert lab.roles() == ["header", "parameters", "question", "attempt", "step", "answer"]
    lab.until(lambda: lab.notebook().metadata.modelnb.get("verdict", {}).get("verdict") == "reproduced")
    assert modelnb.replay(lab.save()).verdict == "reproduced"
    assert [each[0] for each in tools.log("send")] == ["ann"]
    assert not lab.errors
