import time

import pytest

import modelnb
from kernels import kernel
from modelnb import trace
from scripted import ScriptedModel
from support import answer, ask, cells, command, editing, python, read, write_notebook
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
        for call in notebook.metadata.modelnb.calls:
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
    assert command("config", "tools.allow_writes", "send").returncode == 0
    assert command(*arguments, program="papermill").returncode == 0
    assert read("out.ipynb").metadata.modelnb.calls[0].effect == "irreversible" and len(tools.log("send")) == 1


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
