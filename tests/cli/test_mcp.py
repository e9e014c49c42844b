"""The official client drives `modelnb mcp`."""

import asyncio
import contextlib
import json
import subprocess
import sys
import threading
from pathlib import Path

import nbformat
import psutil
import pytest

import modelnb
from mcp_client import call, code_of, rises, served
from modelnb.config import load_settings
from modelnb.sandbox import Workspace, find_project
from modelnb.sandbox.policy import make_policy
from scripted import Hang, ScriptedModel
from support import (
    BIN,
    all_ended,
    answer,
    cells,
    command,
    descendants,
    fence,
    python,
    read,
    shown,
    synchronous,
    wait_until,
    write_notebook,
)

STEP = fence("parameters", 'region = "EMEA"') + "\n" + python("total = df[df.region == region].amount.sum()\ntotal")
ANSWER = answer("{{ region }} sold {{ total:.1f }}.")


@synchronous
async def test_a_question_is_answered_replayed_and_swept(sales):
    asking, replaying, sweeping = [], [], []
    with ScriptedModel([STEP, ANSWER]) as model:
        async with served(model) as client:
            tools = {each.name: each.input_schema for each in (await client.list_tools()).tools}
            asked = await call(client, "ask", asking, question="What was sold?", data=sales)
            name = asked["notebook"]
            replayed = await call(client, "replay", replaying, notebook=name, report="report.html")
            grid = [{"region": "APAC"}, {"region": "EMEA"}]
            swept = await call(client, "batch", sweeping, notebook=name, grid=grid, output="runs", jobs=1)
            one = await call(client, "record", notebook=name, parameter={"region": "APAC"}, output="apac.ipynb")
    assert one["changed"] and "APAC sold 99.0." in Path("apac.ipynb").read_text()
    assert {name: schema["required"] for name, schema in tools.items()} == {
        "open": ["notebook", "question"],
        "step": ["notebook", "code"],
        "answer": ["notebook", "text"],
        "undo": ["notebook"],
        "wait": ["notebook"],
        "close": ["notebook"],
        "ask": ["question"],
        "record": ["notebook", "output"],
        "replay": ["notebook"],
        "audit": ["notebook"],
        "batch": ["notebook", "output"],
    }
    assert (asked["status"], asked["answer"], asked["verdict"]) == ("answered", "EMEA sold 44.5.", "reproduced")
    assert name == "what-was-sold.ipynb" and asked["usage"]["calls"] == 2
    assert replayed == json.loads(command("replay", name, "--json").stdout) and replayed["verdict"] == "reproduced"
    assert "reproduced" in Path("report.html").read_text()
    assert [run["status"] for run in swept["runs"]] == ["ok", "ok"] and "APAC sold 99.0." in swept["runs"][0]["answer"]
    assert rises(asking) and any("Proving" in message for _, _, message in asking)
    assert rises(replaying) and rises(sweeping) and sweeping[-1][:2] == (2, 2)


@synchronous
async def test_bad_calls_are_refused_and_the_server_lives_on(project, tmp_path):
    (tmp_path / "canary.csv").write_text("a\n1\n")
    write_notebook(tmp_path / "canary.ipynb", "1")
    write_notebook("away.ipynb", "1", modelnb={"folder": ".."})
    Path("link.csv").symlink_to(tmp_path / "canary.csv")
    Path("link.ipynb").symlink_to(tmp_path / "canary.ipynb")
    Path("up").symlink_to(tmp_path)
    Path("loop").symlink_to("loop")
    Path(".env").write_text("a\n1\n")
    Path("plain.csv").symlink_to(".env")
    before = sorted(tmp_path.rglob("*"))
    leading_out = ["../canary.csv", str(tmp_path / "canary.csv"), "link.csv", "up/canary.csv", "~/canary.csv", ".."]
    async with served(mode="legacy", HOME=str(tmp_path)) as client:
        for path in [*leading_out, "loop/../link.csv", "../missing.csv"]:
            for tool, arguments in [
                ("ask", {"question": "?", "data": ["fine.csv", path]}),
                ("ask", {"question": "?", "output": path}),
                ("replay", {"notebook": path}),
                ("replay", {"notebook": "a.ipynb", "report": path}),
                ("batch", {"notebook": "a.ipynb", "grid": path, "output": "runs"}),
                ("batch", {"notebook": "a.ipynb", "grid": {"a": [1]}, "output": path}),
            ]:
                assert await code_of(client, tool, **arguments) == "outside-folder", (tool, arguments)
        for path in (".env", "plain.csv", ".git/new.csv", "outputs/.x"):
            assert await code_of(client, "ask", question="?", data=path) == "path-hidden"
        for arguments in [
            *({name: "x"} for name in ("base_url", "--base-url", "api_key", "sandbox_tier", "model", "dta", "seed")),
            {"data": 3},
            {"data": "a\0b"},
            {"question": None},
            {"output": "a.ipynb", "notebook": "b.ipynb"},
        ]:
            assert await code_of(client, "ask", **{"question": "?"} | arguments) == "usage", arguments
        assert await code_of(client, "batch", notebook="a.ipynb", output="runs", scheduler="x") == "usage"
        assert await code_of(client, "record") == "usage"
        assert await code_of(client, "ask", question="?", output="away.ipynb") == "outside-folder"
        found = (await call(client, "replay", notebook="."))["results"]
        missing = await call(client, "replay", notebook="missing.ipynb")
    assert {each["notebook"]: each["error"]["code"] for each in found} == dict.fromkeys(
        ["away.ipynb", "link.ipynb"], "outside-folder"
    )
    assert missing == json.loads(command("replay", "missing.ipynb", "--json").stdout)
    assert sorted(tmp_path.rglob("*")) == before


@synchronous
async def test_code_sees_nothing_of_a_project_above_the_folder(project, tmp_path):
    (tmp_path / ".git").mkdir()
    (tmp_path / "canary.csv").write_text("word\nbeyond\n")
    (tmp_path / "MODELNB.md").write_text("beyond")
    Path("tables").mkdir()
    Path("tables/own.csv").write_text("word\nwithin\n")
    Path("tables/link.csv").symlink_to(tmp_path / "canary.csv")
    Path("look.ipynb").symlink_to(tmp_path / "planted.ipynb")
    Path("tomllib.py").write_text("raise SystemExit('a module of the served folder ran')")
    look = (
        "for name in ['../canary.csv', 'tables/link.csv', 'tables/own.csv']:\n"
        "    try:\n        print(open(name).read())\n    except OSError:\n        print('refused')"
    )
    with ScriptedModel([python(look), "Done."]) as model:
        async with served(model) as client:
            asked = await call(client, "ask", question="Look", data="tables", proof="never")
    seen = shown(cells(read(asked["notebook"]), "step")[0].outputs)
    assert seen.count("refused") == 2 and "within" in seen and "beyond" not in json.dumps(model.requests)
    assert asked["notebook"] == "look-2.ipynb" and not (tmp_path / "planted.ipynb").exists()
    # Without the server, the project reaches up to the git root.
    modelnb.record(write_notebook("own.ipynb", look), in_place=True)
    assert "beyond" in shown(read("own.ipynb").cells[-1].outputs)


def test_an_editable_install_above_the_folder_is_not_shown(project, tmp_path, monkeypatch):
    def shown_paths():
        with Workspace.live(find_project(project), load_settings()) as workspace:
            return make_policy(workspace, [], [tmp_path], {}).rules

    assert tmp_path in shown_paths()
    monkeypatch.setattr("modelnb.sandbox.files.project._limit", project)
    assert tmp_path not in shown_paths()


@synchronous
async def test_a_client_cannot_loosen_the_users_settings_or_approve(sales):
    strict = {"MODELNB_PRIVACY": "schema", "MODELNB_MAX_STEPS": "1", "MODELNB_SANDBOX_ENV": "CANARY", "CANARY": "c4n4"}
    with ScriptedModel([python("open('outputs/ran', 'w')")] * 3) as model:
        async with served(model, **strict) as client:
            loose = {"privacy": "values", "max-steps": 50, "model": "scripted", "proof": "never"}
            asked = await call(client, "ask", question="What was sold?", data=[sales], **loose)
    assert asked["status"] != "answered" and asked["steps"] == 0 and asked["attempts"] <= 1
    assert "APAC" not in json.dumps(model.requests) and not Path("outputs/ran").exists()


@synchronous
async def test_calls_run_at_once_but_in_turn_on_one_notebook(project):
    both_asking = threading.Barrier(2, timeout=60)

    def meet(request):
        both_asking.wait()
        return "Met."

    with ScriptedModel([meet, meet, "Later."]) as model:
        async with served(model) as client:
            given = [{"question": "Hello"}, {"question": "Hello"}, {"question": "Again", "output": "hello.ipynb"}]
            results = await asyncio.gather(*(call(client, "ask", proof="never", **each) for each in given))
    assert [each["notebook"] for each in results] == ["hello.ipynb", "hello-2.ipynb", "hello.ipynb"]
    assert [cell.source for cell in cells(read("hello.ipynb"), "question")] == ["Hello", "Again"]
    assert [each["answer"] for each in results] == ["Met.", "Met.", "Later."]


@pytest.mark.parametrize("ending", ["cancelled", "killed"])
@synchronous
async def test_an_ended_call_keeps_its_work_and_leaves_no_process(project, ending):
    others = descendants()
    with ScriptedModel([python("kept = 1"), hang := Hang()]) as model:
        async with served(model) as client:
            (server,) = [each for each in psutil.Process().children() if each not in others]
            asking = asyncio.create_task(call(client, "ask", question="Wait"))
            assert await asyncio.to_thread(hang.started.wait, 60)
            working = descendants(server.pid)
            asking.cancel() if ending == "cancelled" else server.kill()
            with contextlib.suppress(asyncio.CancelledError, Exception):
                await asking
            await asyncio.to_thread(wait_until, lambda: all_ended(working))
            if ending == "cancelled":
                assert await code_of(client, "replay", notebook="..") == "outside-folder"
    notebook = read("wait.ipynb")
    assert len(working) > 1 and [cell.source for cell in cells(notebook, "step")] == ["kept = 1"]


@synchronous
async def test_a_cancelled_sweep_keeps_its_finished_runs(project):
    parameters = nbformat.v4.new_code_cell("seconds = 0", metadata={"tags": ["parameters"]})
    write_notebook("nap.ipynb", parameters, "import time\ntime.sleep(seconds)")
    Path("grid.csv").write_text("seconds\n0\n120\n")
    seen, summary = [], Path("runs/summary.csv")
    async with served() as client:
        arguments = {"notebook": "nap.ipynb", "grid": "grid.csv", "output": "runs", "jobs": 1}
        sweeping = asyncio.create_task(call(client, "batch", seen, **arguments))
        await asyncio.to_thread(wait_until, lambda: any(done == 1 for done, _, _ in seen))
        sweeping.cancel()
        await asyncio.to_thread(wait_until, summary.exists)
    assert [row.split(",")[:2] for row in summary.read_text().splitlines()[1:]] == [["0", "ok"], ["120", "not-run"]]


@pytest.mark.parametrize("version", ["2024-11-05", "2025-06-18"])
def test_an_older_client_gets_only_the_protocols_messages_and_the_end_of_stdin_ends_the_server(project, version):
    with subprocess.Popen([BIN / "modelnb", "mcp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:

        def send(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)

        def request(method, **params):
            send(id=method, method=method, params=params)
            reply = json.loads(server.stdout.readline())
            assert reply["id"] == method
            return reply.get("result", reply.get("error"))

        opened = request(
            "initialize", protocolVersion=version, capabilities={}, clientInfo={"name": "a", "version": "1"}
        )
        assert opened["protocolVersion"] == version and "tools" in opened["capabilities"]
        send(method="notifications/initialized")
        assert request("ping") == {}
        assert request("prompts/list")["code"] == -32601
        assert {each["inputSchema"]["type"] for each in request("tools/list")["tools"]} == {"object"}
        failed = request("tools/call", name="replay")
        assert failed["isError"] and json.loads(failed["content"][0]["text"])["error"]["code"] == "usage"
        assert server.communicate()[0] == "" and server.returncode == 0


def test_without_the_extra_the_command_says_how_to_install_it(project):
    code = "import sys; sys.modules['mcp'] = None; from modelnb.cli import main; sys.exit(main(['mcp']))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert (done.returncode, done.stdout) == (3, "") and 'pip install ".[mcp]"' in done.stderr
