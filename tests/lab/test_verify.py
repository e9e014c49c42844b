import json
import socket

import pytest
from playwright.sync_api import expect

import modelnb
from support import SALES, answer, editing, python, shown, write_notebook

KERNEL = {"name": "modelnb", "display_name": "modelnb", "language": "python"}


def badge(lab, verdict, state="fresh"):
    found = lab.page.locator(f".modelnb-Badge[data-verdict='{verdict}'][data-state='{state}']")
    expect(found).to_be_visible()
    return found


def report(lab):
    lab.page.locator(".modelnb-Badge").press("Enter")
    return lab.page.locator(".modelnb-Verdict")


@pytest.fixture
def recorded(lab):
    (lab.folder / "sales.csv").write_text(SALES)
    path = write_notebook(lab.folder / "report.ipynb", "print(open('sales.csv').read())", kernelspec=KERNEL)
    modelnb.record(path, in_place=True)
    return path


def test_a_turn_ends_with_a_badge_that_an_edit_makes_stale(lab, model, proving):
    model.replies += [python("total = 6 * 7\ntotal"), answer("It is {{ total }}.")]
    lab.open("%%ask\nWhat is the total?")
    lab.run(0)
    badge(lab, "reproduced")
    assert lab.notebook().metadata.modelnb.verdict.verdict == "reproduced"
    assert "ipykernel==" in lab.cells("header")[0].source

    step = lab.roles().index("step")
    lab.set_source(step, "total = 6 * 7\ntotal + missing")
    expect(badge(lab, "reproduced", "stale")).to_contain_text("stale")
    lab.page.locator("[data-command='modelnb:verify']").click()
    badge(lab, "failed")
    expect(report(lab)).to_contain_text("missing")
    assert len(model.requests) == 2 and not lab.errors


def test_an_edited_cell_that_was_run_again_verifies(lab, recorded):
    lab.open()
    lab.set_source(1, "print('edited')")
    lab.run(1)
    lab.command("modelnb:verify")
    # A second click cancels the first run, whose end must not pass for the verdict.
    expect(lab.page.locator(".modelnb-Badge")).not_to_have_attribute("data-verdict", "unverified")
    lab.command("modelnb:verify")
    badge(lab, "reproduced")
    assert modelnb.replay(lab.save()).verdict == "reproduced"


def test_a_stored_verdict_is_a_claim_and_the_report_has_cause_and_diff(lab, recorded):
    with editing(recorded) as notebook:
        notebook.metadata.modelnb.verdict.verdict = "reproduced"
    lab.open()
    expect(badge(lab, "reproduced", "claim")).to_contain_text("claimed")
    (lab.folder / "sales.csv").write_text(SALES.replace("99", "98"))
    badge(lab, "reproduced", "stale")

    lab.command("modelnb:verify")
    badge(lab, "differs")
    shown = report(lab)
    expect(shown).to_contain_text("Cause: data")
    expect(shown.locator(".modelnb-Diff-removed", has_text="APAC,Toys,99")).to_be_visible()
    expect(shown.locator(".modelnb-Diff-added", has_text="APAC,Toys,98")).to_be_visible()
    assert "APAC,Toys,99" in json.dumps(lab.cells()[1].outputs)

    lab.page.keyboard.press("Escape")
    lab.run(1)
    lab.command("modelnb:verify")
    badge(lab, "reproduced")

    # What is saved with a verdict that still holds is a claim; after a run it is stale, though the code is the same.
    for state in ("claim", "stale"):
        assert lab.notebook().metadata.modelnb.verdict.get("stale", False) == (state == "stale")
        lab.save()
        lab.clear()
        lab.open()
        badge(lab, "reproduced", state)
        lab.run(1)
        badge(lab, "reproduced", "stale")
        lab.evaluate("1")
    assert not lab.errors


def test_side_by_side_the_badge_is_in_sight_and_names_an_error(lab):
    lab.open("1 / 0")
    lab.run(0)
    lab.command("modelnb:verify")
    lab.write("print(1)", name="other.ipynb")
    lab.command("docmanager:open", path=lab.path("other.ipynb"), options={"mode": "split-right"})
    amber = badge(lab, "reproduced")
    expect(amber).to_have_text("Reproduced: ZeroDivisionError")
    expect(amber).to_have_css("border-color", "rgb(245, 124, 0)")
    expect(lab.page.locator(".jp-NotebookPanel .jp-Toolbar-responsive-opener:visible")).to_have_count(2)
    for each in lab.page.locator(".modelnb-Badge").all():
        expect(each).to_be_in_viewport(ratio=1)


def test_after_a_move_the_verdict_is_stale_and_a_restart_goes_to_the_new_folder(lab, recorded):
    (lab.folder / "new").mkdir()
    (lab.folder / "new/sales.csv").write_text("other data")
    lab.open()
    lab.run(1)
    lab.command("modelnb:verify")
    badge(lab, "reproduced")
    rename = "async paths => { await jupyterapp.serviceManager.contents.rename(...paths) }"
    lab.page.evaluate(rename, [lab.path("report.ipynb"), lab.path("new/report.ipynb")])
    badge(lab, "reproduced", "stale")
    expect(lab.page.locator(".jp-toast-message", has_text="It was moved")).to_be_visible()
    lab.command("notebook:restart-run-all", wait=False)
    lab.page.locator(".jp-Dialog .jp-mod-accept").click()
    lab.until(lambda: "other data" in shown(lab.cells()[1].outputs))
    lab.command("modelnb:verify")
    badge(lab, "reproduced")
    assert modelnb.replay(lab.save()).verdict == "reproduced"


def test_verify_asks_before_it_repeats_a_network_call(lab):
    config = lab.server.home / ".config/modelnb/config.toml"
    config.parent.mkdir(parents=True)
    config.write_text("[sandbox]\nnetwork = true\n")
    approval = lab.page.locator(".modelnb-Approval")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        lab.open(f"import socket\nsocket.create_connection({listener.getsockname()}).close()")
        lab.run(0)
        for choice, verdict in (("Reject", "unverified"), ("Run", "reproduced")):
            lab.command("modelnb:verify")
            expect(approval).to_contain_text("Repeating it needs your approval")
            approval.get_by_role("button", name=choice).click()
            badge(lab, verdict)


def test_a_follow_ups_proof_goes_on_from_the_last_one(lab, model, server):
    server.configure(model="scripted", base_url=model.url, keep_after=0)
    model.replies += [python("total = 6 * 7\ntotal"), answer("It is {{ total }}."), answer("Then {{ 2 * total }}.")]
    lab.open("%%ask\nWhat is the total?")
    lab.run(0)
    badge(lab, "reproduced")
    lab.ask("And twice that?")
    lab.answered(2)
    badge(lab, "reproduced")
    expect(report(lab)).to_contain_text("went on from the last clean run: 1 of 5 cells ran anew")
