import signal
import subprocess
import sys
import time

import pytest

import modelnb
from doors import replacing
from kernels import kernel
from modelnb import trace
from modelnb.notebook.record import calls as recorded_calls
from scripted import ScriptedModel
from shortcuts import command_here
from support import answer, ask, cells, command, editing, python, read, wait_until, write_notebook
from sweeps import parameterised, printed, sweep

SEND = "from modelnb_tools import send\nreceipt = send('ann')"
DONE = answer("{{ receipt }}")


def test_a_write_is_approved_by_its_exact_arguments_and_made_once(project, tools):
    asked = []

    def approve(call):
        asked.append(call)
        return True

    retry = python("from modelnb_tools import send\nreceipt = send(text='hello', to='ann')")
    result, notebook, sent = ask([python(SEND + "\n1 / 0"), retry, DONE], approve=approve, proof="always")
    assert asked == ["send(\n    to='ann',\n    text='hello',\n)"]
    assert (result.answer, result.verdict) == ("message 1", "reproduced")
    assert "Its calls to send were made" in sent[3] and "is not undone" in cells(notebook, "attempt")[0].source
    events = [each for each in trace.read(notebook.metadata.modelnb.turns[0].trace) if each["kind"] == "tool"]
    assert [each["outcome"] for each in events] == ["ok", "reused"]
    once = [["ann", "hello", events[0]["idempotency_key"]]]
    assert len(once[0][2]) > 30

    tools.configure('allow_writes = ["send"]')
    assert modelnb.replay("report.ipynb", fresh_tools=True).verdict == "reproduced"
    later, _, _ = ask([answer("Still {{ receipt }}")], proof="always")
    assert (later.answer, later.verdict, tools.log("send")) == ("Still message 1", "reproduced", once)


@pytest.mark.parametrize(
    ("approve", "said"),
    [(None, "tools.allow_writes send"), (lambda call: False, "did not approve"), (lambda call: "send('bob')", "bob")],
)
def test_a_write_that_is_not_approved_is_not_made(project, tools, approve, said):
    tools.configure('allow_writes = ["send"]' if approve else "")
    _, _, sent = ask([python(SEND), "I could not."], approve=approve)
    assert said in sent[-1] and not tools.log("send")


def test_no_candidate_restart_or_mended_proof_repeats_a_write(project, tools):
    tools.configure('allow_writes = ["send"]')
    dies, unsteady = python("import os\nos._exit(1)"), python("import uuid\nprint(uuid.uuid4().hex)")
    replies = [python(SEND), dies, unsteady, DONE, python(SEND + "\nreceipt"), DONE]
    result, _, _ = ask(replies, proof="always")
    assert (result.answer, result.verdict, len(tools.log("send"))) == ("message 1", "reproduced", 1)
    result, _, _ = ask([python(SEND), DONE], mode="candidates", output="other.ipynb")
    assert (result.answer, len(tools.log("send"))) == ("message 2", 2)


def test_a_revision_makes_no_write(project, tools):
    tools.configure('allow_writes = ["send"]')
    replies = [python("to = 'ann'"), python(SEND.replace("'ann'", "to"))]
    replies += [replacing(0, "python", "to = 'bob'"), replacing(0, "python", "to = 'ANN'.lower()"), DONE]
    result, _, sent = ask(replies, proof="always")
    assert "makes no new write with send" in sent[-3] and "ran again" in sent[-1]
    assert (result.answer, result.verdict, len(tools.log("send"))) == ("message 1", "reproduced", 1)


def test_a_write_that_failed_is_not_tried_again(project, tools):
    tools.configure('allow_writes = ["send"]')
    failing = SEND.replace("ann", "nobody")
    _, _, sent = ask([python(failing), python(failing + "\nreceipt"), "It failed."])
    assert "no such person" in sent[-1] and len(tools.log("send")) == 1


def test_a_notebook_cannot_pass_a_write_off_as_a_read(project, tools):
    tools.configure('allow_writes = ["send"]')
    write_notebook("a.ipynb", SEND + "\nreceipt, send('ann')")
    modelnb.record("a.ipynb", in_place=True)
    first, second = tools.log("send")
    assert first[2] != second[2]
    assert modelnb.replay("a.ipynb").verdict == "reproduced"
    with editing("a.ipynb") as notebook:
        for call in recorded_calls(notebook):
            call["effect"] = "read"
    assert modelnb.replay("a.ipynb", fresh_tools=True).verdict == "failed"
    assert len(tools.log("send")) == 2


def test_a_sweep_writes_once_for_equal_arguments_and_reads_again_after_a_write(project, tools):
    parameterised("to = 'ann'\nn = 0", "from modelnb_tools import send, sent\nprint(sent(), send(to), sent())")
    grid = {"to": ["ann", "bob"], "n": [1, 2]}
    assert {run.status for run in sweep(grid).runs} == {"failed"} and not tools.log("send")
    tools.configure('allow_writes = ["send"]')
    assert printed(sweep(grid)) == ["0 message 1 1"] * 2 + ["0 message 2 2"] * 2


def test_in_a_kernel_the_user_is_asked_and_their_time_is_not_the_cells(project, tools, monkeypatch):
    with ScriptedModel([python(SEND.replace("ann", "bob")), DONE]) as model:
        for name, value in {"MODEL": "scripted", "BASE_URL": model.url, "CELL_TIMEOUT": "4"}.items():
            monkeypatch.setenv(f"MODELNB_{name}", value)
        with kernel() as client:
            assert "nobody to ask" in client.run(SEND, allow_stdin=False).text
            for reply, status in (("n", "error"), ("y", "ok")):
                request = client.send(SEND)
                assert "to='ann'" in client.prompt()
                client.client.input(reply)
                assert client.finish(request).status == status

            request = client.send("%%ask\nTell Bob.")
            assert "to='bob'" in client.prompt()
            time.sleep(4.2)
            client.client.input("y")
            assert "message 2" in client.finish(request).text
            client.wait_for(lambda message: "A clean run gives the same result" in str(message["content"]))

            trick = "import threading\nt = threading.Timer(0.5, send, ['eve']); t.start(); input('Go on?'); t.join()"
            request = client.send(trick)
            assert client.prompt() == "Go on?"
            client.wait_for(lambda message: "asks for no other input" in str(message["content"]))
            client.client.input("y")
            client.finish(request)
    assert [each[0] for each in tools.log("send")] == ["ann", "bob"]


def test_the_engine_writes_only_where_the_config_allows_it(project, tools):
    write_notebook("a.ipynb", SEND)
    arguments = "a.ipynb", "out.ipynb", "--engine", "modelnb"
    assert command(*arguments, program="papermill").returncode == 1 and not tools.log("send")
    assert command_here("config", "tools.allow_writes", "send").returncode == 0
    assert command(*arguments, program="papermill").returncode == 0
    assert recorded_calls(read("out.ipynb"))[0].effect == "irreversible" and len(tools.log("send")) == 1


def test_the_engine_makes_each_write_once_around_an_open_question(project, tools, monkeypatch):
    tools.configure('allow_writes = ["send"]')
    send = "from modelnb_tools import send\nsend({!r})".format
    write_notebook("a.ipynb", send("above"), "%%ask\nTell them.", send("below"))
    with ScriptedModel([python(send("step")), answer("Told.")]) as model:
        monkeypatch.setenv("MODELNB_MODEL", "scripted")
        monkeypatch.setenv("MODELNB_BASE_URL", model.url)
        done = command("a.ipynb", "out.ipynb", "--engine", "modelnb", program="papermill")
    assert done.returncode == 0, done.stderr
    assert [words[0] for words in tools.log("send")] == ["above", "step", "below"]
    assert modelnb.replay("out.ipynb").verdict == "reproduced"


SLOW = """
@modelnb.tool
def slow() -> str:
    note("slow")
    while not (HERE.parent / "project/outputs/go").exists():
        time.sleep(0.05)
    time.sleep(1)
    return "done"
"""


def test_a_write_that_outlasts_its_step_is_not_repeated(project, tools):
    tools.define(SLOW)
    tools.configure('allow_writes = ["slow"]')
    step = "from modelnb_tools import slow\nreceipt = slow()"
    stopped = "from modelnb_tools import slow\ntry:\n    slow()\nfinally:\n    open('outputs/go', 'w').close()"
    result, notebook, _ = ask([python(stopped), python(step), DONE], cell_timeout=4, proof="never")
    assert (result.answer, len(tools.log("slow"))) == ("done", 1)
    assert "Its call to slow was made" in cells(notebook, "attempt")[0].source


def test_an_interrupt_names_the_writes(project, tools):
    tools.define(SLOW)
    tools.configure('allow_writes = ["slow", "send"]')
    with ScriptedModel([python(SEND + "\nfrom modelnb_tools import slow\nslow()")]) as model:
        words = ["ask", "Go.", "-o", "a.ipynb", "--model", "scripted", "--base-url", model.url]
        with subprocess.Popen([sys.executable, "-m", "modelnb", *words], stderr=subprocess.PIPE, text=True) as child:
            wait_until(lambda: tools.log("slow"))
            child.send_signal(signal.SIGINT)
            said = child.communicate()[1]
    notebook = read("a.ipynb")
    for text in (" ".join(said.split()), cells(notebook, "attempt")[0].source):
        assert "send was made" in text and "slow may have been made" in text
    events = trace.read(notebook.metadata.modelnb.turns[0].trace)
    assert [each["tool"] for each in events if each.get("outcome") == "sent"] == ["send", "slow"]


def test_mending_a_proof_makes_no_write_with_other_arguments(project, tools):
    tools.configure('allow_writes = ["send"]')
    unsteady = python("import uuid\n" + SEND.replace("'ann'", "'ann', uuid.uuid4().hex"))
    _, notebook, sent = ask([unsteady, DONE, python(SEND), "It was sent."], proof="always")
    assert len(tools.log("send")) == 1 and "has made its writes" in sent[-1]
    assert "calls to send were made" in cells(notebook, "attempt")[0].source


def test_a_later_turn_keeps_what_a_write_rests_on_and_reads_the_rest_afresh(project, tools):
    tools.configure('allow_writes = ["send"]')
    step = "from modelnb_tools import send, price\nreceipt = send('ann', str(price('tea')))"
    ask([python(step), python("cost = price('tea')"), DONE], proof="always")
    tools.prices(tea=3)
    result, _, _ = ask([answer("{{ receipt }}, {{ cost }}")], proof="always")
    assert (result.answer, result.verdict, len(tools.log("send"))) == ("message 1, 3", "reproduced", 1)


def test_a_default_that_is_made_anew_is_approved_as_it_is_sent(project, tools):
    tools.define("""
import pydantic, uuid
class Order(pydantic.BaseModel):
    id: str = pydantic.Field(default_factory=lambda: uuid.uuid4().hex)
@modelnb.tool
def order(what: Order) -> str:
    note("order", what.id)
    return "done"
""")
    step, asked = "from modelnb_tools import order\nreceipt = order({})", []
    ask([python(step + "\n1 / 0"), python(step), DONE], approve=lambda call: not asked.append(call), proof="never")
    ((made,),) = tools.log("order")
    assert len(asked) == 1 and made in asked[0]


def test_runs_of_a_sweep_do_not_mix_the_state_of_a_tool(project, tools):
    tools.define("""
PAGE = []
@modelnb.tool
def visit(page: str) -> None:
    PAGE[:] = [page]
@modelnb.tool
def submit() -> str:
    return PAGE[0]
""")
    tools.configure('allow_writes = ["visit", "submit"]')
    parameterised("page = 'a'", "import time, modelnb_tools as t\nt.visit(page)\ntime.sleep(1)\nprint(t.submit())")
    assert printed(sweep({"page": ["a", "b"]}, jobs=2)) == ["a", "b"]


def test_a_model_that_sees_no_values_learns_of_a_refusal(project, tools):
    _, _, sent = ask([python(SEND), "I could not."], approve=lambda call: False, privacy="schema", proof="never")
    assert "not approved the write of send" in sent[-1]
