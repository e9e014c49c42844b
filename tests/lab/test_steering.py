from playwright.sync_api import expect

import modelnb
from modelnb.config import config_file
from support import answer, command, python, shown

CLICK_NEXT_APPROVAL = """() => {
    const first = document.querySelector('.modelnb-Approval-run');
    new MutationObserver((_, observer) => {
        const next = document.querySelector('.modelnb-Approval-run');
        if (next && next !== first) {
            observer.disconnect();
            next.click();
        }
    }).observe(document.body, {childList: true, subtree: true});
}"""


def last_sent(model):
    return "\n".join(message["content"] for message in model.requests[-1]["messages"])


def test_each_step_is_run_edited_or_rejected_by_keyboard(lab, model):
    model.replies += [python("a = len('a')"), python("b = 2"), python("c = 3")]
    model.replies += [answer("{{ globals().update(c=3) }}"), answer("{{ a + b }}")]
    approval, keyboard = lab.page.locator(".modelnb-Approval"), lab.page.keyboard

    def go_to(code, tabs):
        expect(approval).to_contain_text(code)
        expect(approval).to_be_focused()
        expect(approval.get_by_role("button", name="Run")).to_be_enabled()
        for _ in range(tabs):
            keyboard.press("Tab")

    lab.open("%%ask\nAdd")
    lab.command("modelnb:toggle-approval")
    lab.cell(0).locator(".cm-content").click()
    keyboard.press("Shift+Enter")

    go_to("a = len", 2)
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

    go_to("globals().update(c=3)", 5)
    keyboard.press("Enter")

    lab.answered()
    expect(approval).to_have_count(0)
    assert lab.roles() == ["header", "parameters", "question", "step", "step", "attempt", "attempt", "answer", None]
    assert [cell.source for cell in lab.cells("step")] == ["a = len('a')", "b = 20"]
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
    assert lab.roles() == ["header", "parameters", "question", "step", "plan"]
    assert lab.evaluate("a, 'b' in globals()") == "(1, False)"
    assert not lab.errors


def test_a_tools_write_waits_in_the_middle_of_its_step(lab, model, proving, tools):
    with open(lab.server.home / ".config/modelnb/config.toml", "a") as config:
        config.write(config_file().read_text())
    calls = ["send('eve')", "receipt = send('ann')\nsend('bob')"]
    steps = [python(f"from modelnb_tools import send\n{code}") for code in calls]
    model.replies += [*steps, answer("Sent {{ receipt }}")]
    approval = lab.page.locator(".modelnb-Approval")
    run = approval.get_by_role("button", name="Run")
    lab.open("%%ask\nTell Ann")
    lab.run(0)

    expect(approval).to_contain_text("to='eve'")
    expect(approval).to_contain_text("can't be undone")
    # The code makes the call, so an edit here could not change it.
    expect(approval.get_by_role("button")).to_have_text(["Run", "Reject"])
    approval.get_by_role("button", name="Reject").click()
    expect(approval).to_contain_text("to='ann'")
    assert not tools.log("send")

    # Neither a double-click nor a click that comes at once approves the write behind it.
    lab.page.evaluate(CLICK_NEXT_APPROVAL)
    run.click()
    expect(approval).to_contain_text("to='bob'")
    expect(run).to_be_enabled()
    lab.page.mouse.down(click_count=2)
    lab.page.mouse.up(click_count=2)
    expect(approval).to_contain_text("to='bob'")
    assert [each[0] for each in tools.log("send")] == ["ann"]
    run.click()

    lab.answered()
    assert lab.roles() == ["header", "parameters", "question", "attempt", "step", "answer"]
    lab.until(lambda: lab.notebook().metadata.modelnb.get("verdict", {}).get("verdict") == "reproduced")
    assert modelnb.replay(lab.save()).verdict == "reproduced"
    assert [each[0] for each in tools.log("send")] == ["ann", "bob"]
    assert not lab.errors
