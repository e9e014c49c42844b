import json
import os
from pathlib import Path

import nbclient
import papermill
import pytest

import modelnb
from kernels import count_doors, kernel, shared_kernel
from modelnb.notebook.questions import TURN_TYPE
from scripted import Hang, ScriptedModel, Status
from support import answer, cells, command, editing, fence, python, read, roles, shown, wait_until, write_notebook


@pytest.fixture(scope="module")
def _one_kernel(tmp_path_factory, shared_cache):
    with ScriptedModel() as model:
        settings = {"MODELNB_MODEL": "scripted", "MODELNB_BASE_URL": model.url, "MODELNB_PROOF": "never"}
        with shared_kernel(tmp_path_factory, shared_cache, MODELNB_REPLY_CACHE="false", **settings) as client:
            yield client, model


@pytest.fixture
def asking(_one_kernel):
    """A kernel and its model, for tests that need no proof and don't mind the turns of other tests."""
    client, model = _one_kernel
    client.run("%reset -f", store_history=False)
    for each in (model.replies, model.requests, client.published):
        each.clear()
    return client, model


def told(model, request=-1):
    return "\n".join(message["content"] for message in model.requests[request]["messages"])


def wait_for_text(client, words):
    return client.wait_for(lambda message: words in message["content"].get("data", {}).get("text/plain", ""))


def test_a_question_sees_the_variables_and_a_follow_up_sees_the_turn(model, sales, project):
    with kernel() as client:
        client.run("limit = 20  # my own cell")
        client.run("raise ValueError('pri' + 'vate')")
        (project / "uploaded.csv").write_text("a\n1\n")
        model.replies += [
            "My plan.\n" + python("print('trying'); limit = 0; 1 / 0"),
            python("big = df[df.amount > limit]\nlen(big)"),
            answer("There are {{ len(big) }}."),
        ]
        turn = client.run("%%ask --data sales.csv\nHow many are big?")
        assert turn.status == "ok" and not turn.of("error", "execute_result")
        assert [content["execution_count"] for content in turn.of("execute_input")] == [3]
        order = [
            turn.text.index(part)
            for part in ("My plan.", "trying\n", "ZeroDivisionError", "There are 2.", "modelnb expand")
        ]
        assert order == sorted(order)
        assert all(part in told(model, 0) for part in ("my own cell", "limit = 20", "uploaded.csv", "4 rows"))
        assert "private" not in told(model)

        model.replies += [answer("{{ big.amount.max() }}")]
        assert "99.0" in client.run("%%ask And the largest?").text
        assert "Earlier question: How many are big?" in told(model) and "There are 2." in told(model)
        assert client.run("len(big)").text == "2"
        status = client.run("%modelnb status").text
        assert all(part in status for part in ("Sandbox: ", "scripted", "Tokens used: 60"))


def test_the_proof_follows_the_answer_and_keeps_a_users_seed(model):
    with kernel() as client:
        client.run("import numpy as np; np.random.seed(4); first = np.random.rand()")
        model.replies += [python("import random; x = np.random.rand() + random.random()"), answer("{{ x }}")]
        assert "reproduced" not in client.run("%%ask --proof auto\nDraw.").text
        data = wait_for_text(client, "A clean run")["content"]["data"]
        assert data["text/plain"].startswith("reproduced")
        assert '"numpy==' in data[TURN_TYPE]["notebook"]["cells"][0]["source"]


def test_the_verdict_of_a_turn_names_its_false_statement(model):
    with kernel() as client:
        wrong = answer("{% claim total > 100 %}It is a record.{% endclaim %}")
        model.replies += [python("total = 6 * 7"), wrong, wrong]
        assert "no longer true" in client.run("%%ask --proof auto\nIs it a record?").text
        footer = wait_for_text(client, "reproduced")["content"]["data"]
        assert all("No longer true: It is a record." in footer[each] for each in ("text/markdown", "text/plain"))


def test_an_edit_cancels_the_proof_which_blocks_no_cell(model):
    with kernel() as client:
        slow_when_clean = "import os, time\nif not os.path.exists('outputs/live'): time.sleep(600)"
        client.run("open('outputs/live', 'w').close()", store_history=False)
        client.run(slow_when_clean, {"cellId": "a"})
        model.replies += ["Done."]
        client.run("%%ask --proof auto\nNothing.")
        wait_for_text(client, "Proving")
        assert client.run("1 + 1", {"cellId": "a"}).text == "2"
        wait_for_text(client, "stopped before its end")


def test_an_interrupt_cancels_the_request_and_aborts_what_is_queued(asking):
    client, model = asking
    model.replies += [hang := Hang("Thinking\n" + python("open('outputs/ran', 'w')"))]
    question, queued = client.send("%%ask\nGo.", {"cellId": "q"}), client.send("x = 1")
    wait_for_text(client, "Thinking")
    # Other requests are answered meanwhile, and the kernel goes on showing busy.
    assert client.finish(client.client.complete("pri")).reply["content"]["matches"] == ["print"]
    client.manager.interrupt_kernel()
    assert client.finish(question).reply["content"]["ename"] == "KeyboardInterrupt"
    assert [each["execution_state"] for each in client.finish(queued).of("status")] == ["busy", "idle"]
    states = [
        m["content"]["execution_state"]
        for m in client.published
        if m["parent_header"].get("msg_id") == question and m["msg_type"] == "status"
    ]
    assert states == ["busy", "busy", "idle"] and hang.disconnected.wait(30)
    assert client.run("x").status == "error" and not (client.folder / "outputs/ran").exists()


def test_an_interrupted_step_is_undone_and_a_death_is_survived(model, project):
    model.replies += [python("x.append(2); open('outputs/started', 'w').close()\nwhile True: pass")]
    with kernel() as client:
        client.run("x = [1]")
        question = client.send("%%ask\nGo.")
        wait_until((project / "outputs/started").exists)
        client.manager.interrupt_kernel()
        assert client.finish(question).status == "error" and client.run("x").text == "[1]"
        model.replies += [python("import os; os._exit(1)"), answer("Still {{ x }}.")]
        assert "Still [1]." in client.run("%%ask\nGo on.").text and client.run("x").text == "[1]"


def test_a_question_that_is_edited_and_run_again_replaces_its_turn(asking):
    client, model = asking
    model.replies += [python("old = 1"), "First.", "Second."]
    client.run("%%ask\nOld question", {"cellId": "edited"})
    assert "Second." in client.run("%%ask\nNew question", {"cellId": "edited"}).text
    assert "New question" in told(model) and "Old question" not in told(model)
    assert client.run("old").status == "error"


def test_a_question_that_is_run_again_while_it_waits_is_asked_once(asking):
    client, model = asking
    model.replies += ["Once."]
    client.send("input()")
    client.prompt()
    first, second = (client.send(f"%%ask\n{text}", {"cellId": "waiting"}) for text in ("Wrong words", "Right words"))
    client.caught_up()
    client.client.input("")
    assert [client.finish(each).status for each in (first, second)] == ["aborted", "ok"]
    assert len(model.requests) == 1 and "Right words" in told(model) and "Wrong words" not in told(model)


def test_undo_takes_back_the_turn_and_keeps_later_names(model):
    with kernel() as client:
        assert "no turn to undo" in client.run("%modelnb undo").text
        client.run("items = [1]")
        model.replies += [fence("parameters", "n = 2") + "\n" + python("items.append(n); made = 1"), "Done.", "Again."]
        client.run("%%ask\nAdd one.")
        client.run("mine = 5")
        assert "undone" in client.run("%modelnb undo").text
        assert client.run("items, mine, {'made', 'n'} & set(globals())").text == "([1], 5, set())"
        assert TURN_TYPE not in wait_for_text(client, "This turn was undone")["content"]["data"]
        client.run("%%ask\nAnother.")
        assert "Add one" not in told(model) and "n = 2" not in told(model)


def test_mistakes_are_explained_and_spend_nothing(asking, tmp_path):
    client, model = asking
    (tmp_path / "canary.csv").write_text("a\n1\n")
    (client.folder / "link.csv").symlink_to(tmp_path / "canary.csv")
    for source, words in {
        "%%ask\n": "question is empty",
        "%%ask --base-url http://127.0.0.1:1\nHi": "not an option",
        "%%ask --data missing.csv\nHi": "no data file",
        f"%%ask --data {tmp_path}/canary.csv\nHi": "modelnb allow --read",
        "%%ask --data link.csv\nHi": "modelnb allow --read",
        "%modelnb status\nx = 1": "cell of its own",
        "%modelnb sttaus": "%modelnb status",
    }.items():
        done = client.run(source)
        assert done.status == "error" and words in done.text, source
    assert not model.requests
    model.replies += ["Hello."]
    client.run("%modelnb model other")
    client.run("%%ask\nHi")
    assert model.requests[0]["model"] == "other"


def test_approval_comes_from_the_relay_and_shows_the_code(model, monkeypatch):
    monkeypatch.setenv("MODELNB_SANDBOX_NETWORK", "1")
    model.replies += [python("refused = 1"), python("allowed = 1"), "Done."]
    with kernel() as client:
        question = client.send("%%ask\nGo.")
        for code, reply in (("refused = 1", ""), ("allowed = 1", "y")):
            assert code in client.prompt()
            client.client.input(reply)
        assert client.finish(question).status == "ok"
        assert client.run("'refused' in globals(), allowed").text == "(False, 1)"


def test_a_steps_widgets_and_clearing_stay_inside_the_turn(asking):
    client, model = asking
    code = "import ipywidgets, IPython.display as d\nd.clear_output()\nwith ipywidgets.Output(): d.clear_output()"
    model.replies += [python(code), "Done."]
    request = client.send("%%ask\nGo.")
    turn = client.finish(request)
    assert len(turn.of("clear_output")) == 1
    assert {"msg_id": request} in [content["data"].get("state") for content in turn.of("comm_msg")]


@pytest.mark.parametrize(
    ("run", "failure"),
    [
        (
            lambda: papermill.execute_notebook("a.ipynb", "b.ipynb", kernel_name="modelnb", progress_bar=False),
            papermill.PapermillExecutionError,
        ),
        (lambda: nbclient.execute(read("a.ipynb"), kernel_name="modelnb"), nbclient.exceptions.CellExecutionError),
    ],
    ids=["papermill", "nbclient"],
)
def test_a_headless_run_spends_no_key_unless_the_user_says_so(model, monkeypatch, run, failure):
    write_notebook("a.ipynb", "%modelnb model dear", "%%ask --model dear\nHi", language_info={"name": "python"})
    with pytest.raises(failure, match="open question"):
        run()
    assert not model.requests
    monkeypatch.setenv("MODELNB_HEADLESS_ASK", "true")
    model.replies += [Status(401)]
    with pytest.raises(failure, match="401"):
        run()
    assert {request["model"] for request in model.requests} == {"scripted"}


def test_expand_gives_a_notebook_that_runs_without_the_model(model, sales, monkeypatch):
    monkeypatch.setenv("MODELNB_HEADLESS_ASK", "true")
    monkeypatch.setenv("MODELNB_PROOF", "auto")
    model.replies += [
        "Plan.\n" + fence("parameters", "region = 'EMEA'") + "\n" + python("nope"),
        python("import random\ntotal = df[df.region == region].amount.sum() * factor\nprint(random.random())"),
        answer("{{ total }}"),
        answer("That gives {{ total / 2 }}."),
        "Stale.",
    ]
    path = write_notebook("a.ipynb", "factor = 2", "%%ask --data sales.csv\nTotal?", "%%ask\nHalf?", "%%ask\nOld?")
    with editing(path) as notebook:
        nbclient.NotebookClient(notebook, kernel_name="modelnb").execute()
        notebook.cells[3].source = "%%ask\nEdited?"
    assert "modelnb expand" in modelnb.replay(path).cells[1].detail

    done = command("expand", path, "--json")
    assert (done.returncode, json.loads(done.stdout)["turns"]) == (1, 2) and "edited after" in done.stderr
    with editing(path) as notebook:
        assert notebook.cells.pop().source == "%%ask\nEdited?"
    first = ["loader", "expectations", "question", "plan", "attempt", "step", "answer"]
    assert roles(notebook) == ["header", "parameters", None, *first, "question", "answer"]
    assert [turn.answer for turn in notebook.metadata.modelnb.turns] == ["89.0", "That gives 44.5."]
    assert '"pandas==' in notebook.cells[0].source and modelnb.replay(path).verdict == "reproduced"

    before = path.read_bytes()
    assert command("expand", path).returncode == 0 and path.read_bytes() == before
    papermill.execute_notebook(path, "b.ipynb", {"region": "APAC"}, progress_bar=False)
    assert shown(cells(read("b.ipynb"), "answer")[1].outputs).startswith("That gives 99.0.") and not model.replies
    assert len(model.requests) == 5


def test_a_question_below_a_finished_notebook_uses_its_header_and_parameters(model):
    model.replies += [fence("parameters", "n = 2") + "\n" + python("import random; random.random()"), "Done."]
    modelnb.ask("First?", output="a.ipynb", seed=9)
    model.replies += [fence("parameters", "n = 3") + "\n" + python("1"), python("random.random()"), "Done."]
    with kernel() as client:
        for cell in read("a.ipynb").cells:
            if cell.cell_type == "code":
                client.run(cell.source)
        client.run("%%ask --proof auto\nSecond?")
        assert "can't change" in told(model) and "def _s" not in told(model)
        assert wait_for_text(client, "A clean run")["content"]["data"]["text/plain"].startswith("reproduced")


@pytest.mark.skipif(not os.path.isdir("/proc"), reason="it counts in /proc")
def test_a_dead_subkernel_leaves_no_descriptor_open_in_the_relay(model):
    def pipes_after_a_turn_and_a_death():
        model.replies += ["Done."]
        client.run("%%ask --proof never\nNothing.")
        client.run("import os; os._exit(1)")
        client.run("1")
        return sum(os.path.realpath(each).count("pipe:") for each in Path(f"/proc/{client.pid}/fd").iterdir())

    with kernel() as client:
        assert pipes_after_a_turn_and_a_death() >= pipes_after_a_turn_and_a_death()


def test_a_failed_proof_is_not_repaired_once_the_user_has_gone_on(model, project):
    model.replies += [python("import os; os.urandom(8)"), "Done."]
    with kernel() as client:
        question, after = client.send("%%ask --proof auto\nDraw."), client.send("mine = 1")
        assert client.finish(question).status == client.finish(after).status == "ok"
        assert wait_for_text(client, "A clean run")["content"]["data"]["text/plain"].startswith("differs")
    assert len(model.requests) == 2


def test_a_turns_door_is_freed_without_the_garbage_collector(model, tmp_path, monkeypatch):
    doors = count_doors(tmp_path)
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    model.replies += [python("1 / 0"), python("x = 2 * 3"), answer("{{ x }}"), Status(401), hang := Hang(), "Done."]
    with kernel() as client:
        client.run("%%ask --proof auto\nAnswered and proved.")
        wait_for_text(client, "A clean run")
        assert client.run("%%ask\nRefused.").status == "error" and doors() == 1
        stopped = client.send("%%ask\nStopped.")
        assert hang.started.wait(60) and doors() == 1
        client.manager.interrupt_kernel()
        client.finish(stopped)
        assert client.run("%%ask\nLast.").status == "ok" and doors() == 1
