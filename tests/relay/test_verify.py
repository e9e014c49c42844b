"""What JupyterLab's badge is told must be what `replay` says of the saved file."""

import os
import shutil
import socket
import uuid
from pathlib import Path
from select import select

import pytest

import modelnb
from kernels import kernel, shared_kernel
from modelnb.config import load_settings
from modelnb.notebook import header
from modelnb.relay.lab import staleness
from modelnb.subkernel.setup import Setup
from pages import Page
from scripted import ScriptedModel
from support import answer, ask, python, synchronous, write_notebook

TOTAL = "print(sum(map(int, open('data.txt').read().split())))"
ENDLESS = "import time\nprint('waiting', flush=True)\nwhile True: time.sleep(0.05)"


@pytest.fixture(scope="module")
def _one_kernel(tmp_path_factory, shared_cache):
    with ScriptedModel() as model:
        settings = {"MODELNB_MODEL": "scripted", "MODELNB_BASE_URL": model.url, "MODELNB_REPLY_CACHE": "false"}
        with shared_kernel(tmp_path_factory, shared_cache, **settings) as client:
            yield client, model


@pytest.fixture
def replies(_one_kernel):
    _one_kernel[1].replies.clear()
    return _one_kernel[1].replies


@pytest.fixture
def page_of(_one_kernel, monkeypatch):
    """Opens a new notebook with these cells on the shared kernel, whose folder has `data.txt`."""
    client, _ = _one_kernel
    monkeypatch.chdir(client.folder)
    client.run("%reset -f", store_history=False)
    client.published.clear()
    for path in client.folder.rglob("*.txt"):
        path.unlink()
    Path("data.txt").write_text("1 2 3")

    def page_of(*cells, **hello):
        path = write_notebook(f"{uuid.uuid4().hex}.ipynb", *cells)
        return Page(client, client.folder, path.name, **hello)

    return page_of


def agreed(page, verdict=None):
    """Return the verdict of Verify, or the given one, once `replay` has given the same."""
    verdict = verdict or page.verify()
    assert verdict["verdict"] == page.replay(), verdict
    return verdict["verdict"], verdict["warning"]


def test_written_files_follow_a_parameter_once_the_cells_have_run(page_of):
    writes = "for name in ('same', year):\n    with open(f'outputs/{name}.txt', 'w') as file: file.write(str(year))"
    page = page_of("year = 2023", writes)
    page.run_all()
    assert page.verify()["verdict"] == "reproduced"
    page.cell("year")["source"] = "year = 2024"
    assert agreed(page) == ("differs", "")
    page.run_all()
    assert agreed(page) == ("reproduced", "")

    Path("outputs/same.txt").write_text("edited by hand")
    verdict = page.verify()
    assert verdict["warning"] == "a file on disk differs" and "outputs/same.txt" in verdict["notes"][0]


@pytest.mark.parametrize("by_turn", [False, True])
def test_a_file_that_each_run_writes_differently_is_not_green(page_of, replies, by_turn):
    code = "import uuid\nwith open('outputs/id.txt', 'w') as file: file.write(uuid.uuid4().hex)"
    replies += [python(code), answer("It is written.")]
    page = page_of("%%ask\nWrite an id." if by_turn else code)
    if not by_turn:
        page.run_all()
    assert agreed(page, page.ask(page.cell("%%ask")) if by_turn else None) == ("differs", "")


def test_changed_data_is_stale_and_differs_until_the_cells_have_read_it(page_of):
    page = page_of(TOTAL)
    page.run_all()
    assert page.verify()["verdict"] == "reproduced"
    page.watch()
    Path("data.txt").write_text("3 2 1")
    assert page.receive("stale")["reason"] == "data.txt has changed since this verdict."
    verdict = page.verify()
    assert agreed(page, verdict) == ("differs", "") and "run all cells" in verdict["notes"][-1]
    page.run_all()
    verdict = page.verify()
    assert agreed(page, verdict) == ("reproduced", "") and "data.txt" in verdict["notes"][-1]

    page.cell("print")["source"] += " # edited elsewhere"
    page.watch()
    assert page.receive("stale")["reason"] == "The code has changed since this verdict."


@synchronous
async def test_only_a_change_that_a_replay_could_see_makes_a_verdict_stale(page_of, monkeypatch):
    page = page_of(TOTAL)
    page.run_all()
    page.verify()
    page.notebook["cells"].append(page.cell("print") | {"id": "blank", "source": "", "outputs": []})
    changes = [lambda: os.utime("data.txt"), Path("notes.md").touch, Path("more.txt").touch]

    async def change_a_file(seconds):
        changes.pop(0)()

    monkeypatch.setattr(staleness.asyncio, "sleep", change_a_file)
    reason = await staleness.wait_until_stale(page.notebook, Setup.for_folder(Path.cwd(), load_settings()))
    assert reason.startswith("more.txt has been added beside the data")


def test_data_from_outside_the_project_is_followed_to_its_source(project, tmp_path):
    (source := tmp_path / "current.csv").write_text("amount\n1\n2\n")
    ask([python("total = df.amount.sum()"), answer("It is {{ total }}.")], data=[source])
    with kernel() as client:
        page = Page(client, project, "report.ipynb")
        page.watch()
        source.write_text("amount\n40\n2\n")
        assert page.receive("stale")["reason"].startswith(f"{source} has changed")
        assert page.verify()["verdict"] == "differs"
        source.write_text("amount\n50\n2\n")
        page.run_all()
        assert "It is 52." in str(page.notebook["cells"][-1]["outputs"])
        assert agreed(page) == ("reproduced", "")


def test_rows_that_a_table_does_not_show_follow_a_parameter_too(page_of):
    page = page_of("middle = 1", "import pandas as pd\npd.DataFrame({'a': [0] * 100 + [middle] + [0] * 100})")
    for value in (1, 2):
        page.cell("middle")["source"] = f"middle = {value}"
        page.run_all()
        verdict = page.verify()
        assert (verdict["verdict"], verdict["warning"]) == ("reproduced", ""), verdict


def test_an_error_that_happens_again_is_named(page_of):
    page = page_of("print(1)", "1 / 0")
    page.run_all()
    verdict = page.verify()
    assert agreed(page, verdict) == ("reproduced", "ZeroDivisionError") and "`1 / 0`" in verdict["notes"][0]
    page.cell("1 /")["metadata"]["tags"] = ["raises-exception"]
    assert page.verify()["warning"] == ""


def test_a_write_that_only_the_live_kernel_refuses_is_judged_as_in_a_replay(page_of):
    page = page_of("open('beside.txt', 'w').close()")
    page.run_all()
    assert agreed(page) == ("differs", "")


def test_an_open_question_fails_as_in_a_replay(page_of):
    page = page_of("print(1)", "%%ask\nAnd then?")
    page.finish(cell := page.cell("print"), page.start(cell))
    assert agreed(page) == ("failed", "open question")


def test_an_interrupted_cell_is_named_and_a_proof_can_be_stopped(page_of, replies):
    page = page_of(ENDLESS, "%%ask\nWhat is six times seven?")
    request = page.start(cell := page.cell("import"))
    page.client.wait_for_text("waiting", request)
    page.client.manager.interrupt_kernel()
    page.finish(cell, request)
    replies += [python("product = 6 * 7"), answer("It is {{ product }}.")]
    verdict = page.ask(page.cell("%%ask"))
    assert verdict["verdict"] == "unverified" and "`import time`) was interrupted" in verdict["reason"]

    page.send("verify", notebook=page.notebook, auto=False)
    page.receive("verdict", lambda verdict: verdict["verdict"] == "running")
    assert "`import time`) was interrupted" in page.dialogs[-1]
    page.client.manager.interrupt_kernel()
    assert page.receive("verdict", lambda verdict: verdict["verdict"] != "running")["reason"].endswith(
        "before its end."
    )
    assert page.client.run("product").text == "42"


@pytest.mark.parametrize(
    ("options", "ending"),
    [("", "run `modelnb config max_steps NUMBER` in a terminal."), (" --max-steps 1", "(--max-steps).")],
)
def test_a_reached_limit_names_its_setting_unless_the_user_typed_the_flag(page_of, replies, options, ending):
    replies += [python(f"step = {number}") for number in range(load_settings().max_steps + 1)]
    page = page_of(f"%%ask --proof never{options}\nCount.")
    page.ask(page.cell("%%ask"))
    assert page.cell("**No answer.**")["source"].endswith(ending)


def test_a_chart_that_the_page_cannot_draw_says_how_to_add_its_renderer(page_of):
    plotly = "application/vnd.plotly.v1+json"
    for mime_types, is_said in ((["text/plain", plotly], False), (["text/plain"], True)):
        page = page_of(f"display({{{plotly!r}: {{'data': []}}}}, raw=True)", mime_types=mime_types)
        page.run_all()
        assert ("pip install plotly` in a terminal" in str(page.notebook)) == is_said
    assert page.verify()["verdict"] == "reproduced"


def test_a_proof_asks_before_it_repeats_a_network_call(project, model, monkeypatch):
    monkeypatch.setenv("MODELNB_SANDBOX_NETWORK", "true")
    model.replies += [answer("It is sent."), answer("It is sent.")]
    with socket.create_server(("127.0.0.1", 0)) as listener, kernel() as client:

        def calls():
            return sum(listener.accept()[0].close() is None for _ in iter(lambda: select([listener], [], [], 0)[0], []))

        send = f"import socket\nsocket.create_connection({listener.getsockname()}).close()"
        client.run(send)
        request = client.send("%%ask --proof auto\nIs it sent?")
        assert "Repeating it" in client.prompt() and calls() == 1
        client.client.input("y")
        assert "reproduced" in client.finish(request).text and calls() == 1

        write_notebook("a.ipynb", send, "%%ask --proof auto\nIs it sent?")
        page = Page(client, project, "a.ipynb")
        page.finish(cell := page.cell("import"), page.start(cell))
        page.accepts = False
        for verdict in (page.ask(page.cell("%%ask")), page.verify()):
            assert verdict["verdict"] == "unverified" and verdict["reason"].endswith("choose Run when you are asked.")
        assert calls() == 1
        page.accepts = True
        assert page.verify()["verdict"] == "reproduced" and calls() == 1


def test_an_accepted_grant_offers_the_restart_after_which_its_new_folder_can_be_written(project):
    write_notebook("a.ipynb", "import pandas as pd\npd.DataFrame({'a': [1]}).to_csv('figs/a.csv')")
    with kernel() as client:
        page = Page(client, project, "a.ipynb")
        page.run_all()
        page.send("grant", id=page.receive("refusal")["id"])
        page.receive("restart")
        page.run_all()
        assert "restarts" in page.receive("restart")["text"]
    with kernel() as client:
        page = Page(client, project, "a.ipynb")
        page.run_all()
        assert Path("figs/a.csv").exists() and agreed(page) == ("reproduced", "")


def test_the_prompt_for_a_tools_write_is_no_output_of_the_cell(project, tools):
    write_notebook("a.ipynb", "from modelnb_tools import send\nsend('ann')")
    with kernel() as client:
        page = Page(client, project, "a.ipynb")
        request = page.start(cell := page.cell("from"))
        prompt = client.prompt()
        client.client.input("y")
        page.finish(cell, request)
        cell["outputs"].insert(0, {"output_type": "stream", "name": "stdin", "text": f"{prompt} y\n"})
        assert agreed(page) == ("reproduced", "")
    assert len(tools.log("send")) == 1


def test_an_unmet_pin_is_used_by_verify_and_replaced_by_a_turn_only_if_the_user_agrees(project, model, monkeypatch):
    monkeypatch.delenv("UV_OFFLINE")
    path = write_notebook("a.ipynb", '# /// script\n# dependencies = ["six==1.16.0"]\n# ///', "import six\nprint(1)")
    modelnb.record(path, in_place=True)
    with kernel() as client:
        page = Page(client, project, "a.ipynb")
        page.run_all()
        verdict = page.verify()
        assert agreed(page, verdict) == ("reproduced", "") and "pinned environment" in verdict["notes"][-1]
        assert "six==1.16.0" in header.find(page.notebook).pins

        for page.accepts, verdict in ((False, "differs"), (True, "unverified")):
            model.replies += [python("print(six.__version__)"), answer("That is the version.")]
            source = f"%%ask --proof {'never' if page.accepts else 'auto'}\nWhich version?"
            page.notebook["cells"].append(question := page.cell("import six") | {"id": verdict, "source": source})
            assert page.ask(question)["verdict"] == verdict and "six is pinned to 1.16.0" in page.dialogs.pop()
            assert ("six==1.16.0" in header.find(page.notebook).pins) != page.accepts


def test_a_moved_notebook_is_proved_in_its_new_folder_and_a_restart_goes_there(project, model, monkeypatch):
    for name, numbers in (("old", "1 2"), ("new", "40 2")):
        (project / name).mkdir()
        (project / name / "data.txt").write_text(numbers)
    path = write_notebook("old/a.ipynb", TOTAL, "%%ask --proof auto\nGo on.")
    model.replies += [python("print(1)"), answer("It is done.")]
    monkeypatch.setenv("JPY_SESSION_NAME", str(project / path))
    with kernel(cwd=project / "old") as client:
        page = Page(client, project, "old/a.ipynb")
        page.finish(cell := page.cell("print"), page.start(cell))
        shutil.move(path, "new")
        page.greet("new/a.ipynb")
        assert "moved" in page.receive("restart")["text"]
        assert agreed(page, page.ask(page.cell("%%ask"))) == ("differs", "")

    # The server restarts a kernel in its first folder, and names the file as it is now.
    monkeypatch.setenv("JPY_SESSION_NAME", str(project / "new/a.ipynb"))
    with kernel(cwd=project / "old") as client:
        page = Page(client, project, "new/a.ipynb")
        page.run_all()
        assert page.cell("print(sum")["outputs"][0]["text"] == "42\n"
        assert agreed(page) == ("reproduced", "")
