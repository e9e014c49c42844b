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


def test_reloads_and_a_closed_tab_neither_lose_nor_double_a_cell(lab, model):
    lab.server.configure(model="scripted", base_url=model.url, proof="never")
    model.replies += [*(f"Plan {name}.\n{held_step(name)}" for name in "abc"), answer("Done.")]
    lab.open("")
    lab.ask("Do three things")
    lab.until(lambda: runs(lab) == "a")

    # The file has nothing of the turn, not even the question.
    lab.visit("report.ipynb")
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
    lab.server.configure(model="scripted", base_url=model.url, proof="never")
    model.replies += [held_step("a"), held_step("b"), Hang("Half a **thought**")]
    lab.open("%%ask\nDo two things")
    lab.run(0)
    lab.until(lambda: runs(lab) == "a")
    release(lab, "a")
    lab.until(lambda: runs(lab) == "ab")
    lab.page.evaluate(f"{PANEL}.sessionContext.restartKernel()")
    lab.ready()
    lab.answered()
    assert lab.roles() == ["header", "parameters", "question", "step", "attempt"]
    assert shown(lab.cells()[3].outputs).strip() == "a begins\na ends"

    lab.ask("Go on")
    lab.page.locator(".jp-Dialog").get_by_role("button", name="Skip").click()
    expect(lab.cell(6).locator("strong")).to_have_text("thought")
    (relay,) = [each for each in psutil.Process(lab.server.pid).children() if "modelnb.relay" in each.cmdline()]
    relay.kill()
    lab.until(lambda: len(lab.cells()) == 6)
    assert lab.cells()[5].source == "%%ask\nGo on"
    assert runs(lab) == "ab"
    assert not lab.errors


def test_a_step_that_ends_the_sandbox_and_a_model_that_fails_leave_the_work_so_far(lab, model):
    lab.server.configure(model="scripted", base_url=model.url, proof="never")
    model.replies += [python("x = 6\nx"), python("import os\nos._exit(1)"), python("x * 7"), Status(401)]
    lab.open("%%ask\nMultiply")
    lab.run(0)
    lab.answered()
    assert lab.roles() == ["header", "parameters", "question", "step", "attempt", "step"]
    assert [shown(cell.outputs).strip() for cell in lab.cells("step")] == ["6", "42"]

    model.replies += [answer("{{ x }}")]
    lab.ask("Go on")
    lab.answered(2)
    assert shown(lab.cells()[-1].outputs).strip() == "6"
    expect(lab.notifications()).to_contain_text("401")
    assert not lab.errors
