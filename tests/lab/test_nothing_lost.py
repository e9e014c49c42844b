import re
import threading

import psutil
from playwright.sync_api import expect

from jupyterlab_driver import PANEL, until
from scripted import Hang, Status
from support import answer, python, shown


def held_step(name):
    """Notes each of its runs, and goes on only when the test lets it."""
    return python(
        f"import os, time\nwith open('outputs/runs', 'a') as file:\n    file.write('{name}')\n"
        f"print('{name} begins', flush=True)\n"
        f"while not os.path.exists('outputs/{name}'):\n    time.sleep(0.02)\nprint('{name} ends')"
    )


def runs(lab):
    path = lab.folder / "outputs/runs"
    return path.read_text() if path.exists() else ""


def release(lab, name):
    (lab.folder / "outputs" / name).touch()


def assert_says_why(line, cause):
    assert all(words in line for words in ("No answer.", cause, "status bar")), line
    assert not re.search(r" --\w|MODELNB_|127\.0\.0\.1", line)


def test_after_a_reload_the_question_and_the_reason_for_no_answer_stay(lab, model):
    refusing = threading.Event()
    model.replies += [lambda _: refusing.wait(60) and Status(401)]
    lab.open("%%ask\n")
    lab.set_source(0, "%%ask\nNever saved")
    lab.run(0)
    lab.until(lambda: model.requests)
    lab.reload()
    refusing.set()
    lab.until(lambda: lab.cells()[-1].get("outputs"))
    assert lab.cells()[-1].source == "%%ask\nNever saved"
    assert_says_why(lab.cell(2).locator(".jp-OutputArea").inner_text(), "401")

    model.replies += [hang := Hang()]
    lab.ask("Not even its cell is saved")
    lab.until(hang.started.is_set)
    lab.reload()
    lab.command("notebook:interrupt-kernel")
    lab.until(lambda: len(lab.cells()) == 4 and lab.cells()[3].get("outputs"))
    assert [cell.source for cell in lab.cells()[2:]] == ["%%ask\nNever saved", "%%ask\nNot even its cell is saved"]
    assert "The turn was stopped. To ask again, run this cell." in shown(lab.cells()[3].outputs)
    assert not lab.errors


def test_a_question_that_is_run_again_or_edited_during_its_turn(lab, model):
    model.replies += [held_step("a"), "Done.", held_step("b"), "Done too."]
    lab.open("%%ask\nFirst")
    lab.run(0)
    lab.until(lambda: runs(lab) == "a")
    lab.run(2)
    release(lab, "a")
    lab.answered()
    lab.evaluate("0")
    assert lab.roles() == ["header", "parameters", "question", "step", "answer"] and len(model.requests) == 2

    lab.ask("Second")
    lab.until(lambda: runs(lab) == "ab")
    lab.set_source(5, "%%ask\nSecond, as I meant it")
    release(lab, "b")
    lab.answered(2)
    assert lab.roles()[5:] == [None, "question", "step", "answer"]
    assert [cell.source for cell in lab.cells()[5:7]] == ["%%ask\nSecond, as I meant it", "Second"]
    lab.change_turn("undo", 7)
    assert lab.roles()[5:] == [None, "attempt"]
    assert not lab.errors


def test_reloads_and_a_closed_tab_neither_lose_nor_double_a_cell(lab, model):
    model.replies += [*(f"Plan {name}.\n{held_step(name)}" for name in "abc"), answer("Done.")]
    lab.open("")
    lab.ask("Do three things")
    lab.until(lambda: runs(lab) == "a")

    # The file has nothing of the turn, not even the question.
    lab.reload()
    lab.until(lambda: lab.cells("step"))
    release(lab, "a")
    expect(lab.page.locator(".jp-OutputArea", has_text="b begins")).to_be_visible()

    # The file has half of it, and the rest happens with no page.
    lab.save()
    lab.page.close()
    release(lab, "b")
    release(lab, "c")
    until(lambda: not model.replies)
    lab.new_tab()
    lab.open()
    lab.until(lambda: "turns" in lab.notebook().metadata.modelnb)

    assert lab.roles() == ["header", "parameters", None, "question", *["plan", "step"] * 3, "answer"]
    assert [shown(cell.outputs).strip() for cell in lab.cells("step")] == [f"{x} begins\n{x} ends" for x in "abc"]
    assert all(cell.execution_count for cell in lab.cells("step"))
    assert lab.cells("question")[0].source == "Do three things"
    assert runs(lab) == "abc"
    assert not lab.errors


def test_a_restart_or_a_crash_keeps_finished_steps_and_leaves_nothing_half_done(lab, model):
    model.replies += [held_step("a"), held_step("b"), Hang("Half a **thought**")]
    lab.open("%%ask\nDo two things")
    lab.run(0)
    lab.until(lambda: runs(lab) == "a")
    release(lab, "a")
    lab.until(lambda: runs(lab) == "ab")
    lab.page.evaluate(f"{PANEL}.sessionContext.restartKernel()")
    lab.ready()
    lab.answered()
    assert lab.roles() == ["header", "parameters", "question", "step", "attempt", "plan"]
    assert shown(lab.cells()[3].outputs).strip() == "a begins\na ends"

    lab.ask("Go on")
    lab.page.locator(".jp-Dialog").get_by_role("button", name="Skip").click()
    expect(lab.cell(7).locator("strong")).to_have_text("thought")
    (relay,) = [each for each in psutil.Process(lab.server.pid).children() if "modelnb.relay" in each.cmdline()]
    relay.kill()
    lab.until(lambda: len(lab.cells()) == 7 and lab.cells()[6].outputs)
    assert lab.cells()[6].source == "%%ask\nGo on"
    assert "The kernel ended" in shown(lab.cells()[6].outputs)
    # The step that was cut short is undone, and no step has run again.
    assert runs(lab) == "a"
    assert not lab.errors


def test_a_step_that_ends_the_sandbox_and_a_model_that_fails_leave_the_work_so_far(lab, model):
    model.replies += [python("x = 2 * 3\nx"), python("import os\nos._exit(1)"), python("x * 7"), Status(401)]
    lab.open("%%ask\nMultiply")
    lab.run(0)
    lab.answered()
    assert lab.roles() == ["header", "parameters", "question", "step", "attempt", "step", "plan"]
    assert [shown(cell.outputs).strip() for cell in lab.cells("step")] == ["6", "42"]

    model.replies += [answer("{{ x }}")]
    lab.ask("Go on")
    lab.answered(2)
    assert shown(lab.cells()[-1].outputs).strip() == "6"
    assert_says_why(lab.cell(6).inner_text(), "401")
    assert not lab.errors
