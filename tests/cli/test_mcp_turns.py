"""The official client writes notebooks through `modelnb mcp`, with no model."""

import asyncio
import base64
import contextlib
import json
import shutil
from pathlib import Path

import psutil
import pytest
from mcp import MCPError, types

import modelnb
from mcp_client import call, code_of, rises, served
from modelnb import holders
from modelnb.file_door import WAITING
from scripted import ScriptedModel
from support import all_ended, cells, command, descendants, read, synchronous, wait_until, write_notebook

SLOW = "x = 2\nopen('outputs/started', 'w').close()\nimport time\ntime.sleep(300)"
SEND = "from modelnb_tools import send\nsend('ann')\nsend('bob')"
ACCEPT = types.ElicitResult(action="accept", content={})
# A granted variable makes each step need approval.
GRANT = {"MODELNB_SANDBOX_ENV": "CANARY", "CANARY": "c4n4"}


@pytest.fixture(autouse=True)
def no_process_is_left(project):
    yield
    wait_until(lambda: not processes(project))


def processes(folder):
    return [each.pid for each in holders.listed() if Path(each.notebook).is_relative_to(folder)]


async def until(condition):
    await asyncio.to_thread(wait_until, condition)


async def step(client, code, notebook="a.ipynb", **arguments):
    return await call(client, "step", notebook=notebook, code=code, **arguments)


async def opened(client, notebook="a.ipynb", **arguments):
    result = await call(client, "open", notebook=notebook, question="What was sold?", **arguments)
    assert result.get("status") == "open", result
    return result


def steps_in(notebook="a.ipynb"):
    return [cell.source for cell in cells(read(notebook), "step")]


class User:
    """Gives these replies to the forms that the client shows. With none left, it never replies."""

    def __init__(self, *replies):
        self.replies, self.forms = list(replies), []

    async def __call__(self, context, form):
        self.forms.append(form.message)
        return self.replies.pop(0) if self.replies else await asyncio.Event().wait()


@synchronous
async def test_the_client_writes_a_whole_notebook(sales):
    adding, seen = "totals = df[df.region == region].groupby('category').amount.{}()", []
    async with served() as client:
        assert "amount" in (await opened(client, data=sales))["output"]
        failed = await step(client, "lost = 1\ndf['amont']")
        looked = await step(client, "'lost' in dir()", scratch=True)
        first = await step(client, adding.format("mean"), parameters={"region": "EMEA"}, plan="Add up.")
        drawn = await client.call_tool("step", {"notebook": "a.ipynb", "code": "chart = totals.plot.bar()"})
        revised = await step(client, adding.format("sum"), replace=first["cell"])
        extra = await step(client, "extra = 1")
        undone = await call(client, "undo", notebook="a.ipynb")
        typed = await call(client, "answer", notebook="a.ipynb", text="Toys sold 1234.5.")
        text = "{{ totals.idxmin() }} sold {{ totals.min():.1f }} in {{ region }}.\n\n{{ chart }}"
        answered = await call(client, "answer", seen, notebook="a.ipynb", text=text)
        replayed = await call(client, "replay", notebook="a.ipynb")
        closed = await call(client, "close", notebook="a.ipynb")
    assert failed["status"] == "failed" and "amont" in failed["output"] and "False" in looked["output"]
    _, image = drawn.content
    assert image.mime_type == "image/png"
    assert base64.b64decode(image.data) == Path(*drawn.structured_content["figures"]).read_bytes()
    assert (revised["status"], undone["cell"], typed["status"]) == ("ok", extra["cell"], "sent-back")
    assert answered["answer"].startswith("Toys sold 14.5 in EMEA.") and len(answered["figures"]) == 1
    assert answered["verdict"] == replayed["verdict"] == "reproduced"
    assert rises(seen) and any("Proving" in message for _, _, message in seen)
    assert steps_in() == [adding.format("sum"), "chart = totals.plot.bar()"]
    assert closed == json.loads(command("turn", "close", "a.ipynb", "--json").stdout)


@synchronous
async def test_paths_outside_the_folder_and_arguments_that_approve_are_refused(project, tmp_path):
    (tmp_path / "canary.csv").write_text("a\n1\n")
    write_notebook("away.ipynb", "1", modelnb={"folder": ".."})
    Path("link.ipynb").symlink_to(tmp_path / "planted.ipynb")
    before = sorted(tmp_path.rglob("*"))
    async with served() as client:
        for name in ("../a.ipynb", "link.ipynb", "away.ipynb"):
            for tool, given in {"open": {"question": "?"}, "step": {"code": "1"}, "answer": {"text": "a"}}.items():
                assert await code_of(client, tool, notebook=name, **given) == "outside-folder"
            assert await code_of(client, "undo", notebook=name) == "outside-folder"
        assert await code_of(client, "close", notebook="../a.ipynb") == "outside-folder"
        assert await code_of(client, "open", notebook="a.ipynb", question="?", data="../canary.csv") == "outside-folder"
        assert await code_of(client, "open", notebook="outputs/a.ipynb", question="?") == "usage"
        for name in ("approve", "install", "yes", "request_state", "allow_network"):
            assert await code_of(client, "step", notebook="a.ipynb", code="1", **{name: True}) == "usage"
        assert await code_of(client, "step", notebook="a.ipynb", code="1") == "no-turn"
    assert sorted(tmp_path.rglob("*")) == before


@synchronous
async def test_a_slow_step_holds_up_no_other_notebook_and_can_be_cancelled_or_stopped(project):
    started, seen = Path("outputs/started"), []
    async with contextlib.AsyncExitStack() as stack:
        client = await stack.enter_async_context(served(stack.enter_context(ScriptedModel([]))))
        await asyncio.gather(opened(client), opened(client, "b.ipynb"))
        await step(client, "x = 1")
        slow = asyncio.create_task(step(client, SLOW))
        await until(started.exists)
        behind = [asyncio.create_task(step(client, f"x = x * 10 + {number}")) for number in range(6)]
        assert (await step(client, "y = 1", "b.ipynb"))["status"] == "ok"
        assert not any(each.done() for each in (slow, *behind))
        slow.cancel()
        assert {each["status"] for each in await asyncio.gather(*behind)} == {"ok"}
        assert "1012345" in (await step(client, "x", scratch=True))["output"] and SLOW not in steps_in()

        assert (await step(client, SLOW, wait=0))["status"] == "running"
        # These wait for the notebook, which the step holds.
        asking = [asyncio.create_task(call(client, "ask", seen, question="?", output="a.ipynb")) for _ in range(5)]
        await until(lambda: any(WAITING.format("a.ipynb") in message for _, _, message in seen))
        assert (await step(client, "y = 2", "b.ipynb"))["status"] == "ok"
        assert (await call(client, "wait", notebook="a.ipynb", wait=0.1))["status"] == "running"
        for each in asking:
            each.cancel()
        assert await code_of(client, "replay", notebook="outputs/c.ipynb") == "turn-busy"
        assert "stopped" in (await call(client, "undo", notebook="a.ipynb"))["output"]
        await step(client, "import time\ntime.sleep(1)\nx + 1", wait=0)
        assert "1012346" in (await call(client, "wait", notebook="a.ipynb"))["output"]

        for tool, status in {"undo": "ok", "close": "closed"}.items():
            started.unlink(missing_ok=True)
            slow = asyncio.create_task(step(client, SLOW))
            await until(started.exists)
            assert (await call(client, tool, notebook="a.ipynb"))["status"] == status
            assert (await slow)["status"] == "interrupted"
        # A kernel's thread could swap a file under outputs/ for a link, after it was checked.
        assert processes(project)
        await call(client, "replay", notebook="outputs/c.ipynb")
        assert not processes(project)


@synchronous
async def test_the_kernels_end_with_a_killed_server_and_the_turn_goes_on_later(project):
    others = descendants()
    async with served() as client:
        (server,) = [each for each in psutil.Process().children() if each not in others]
        await opened(client)
        await step(client, "x = 41")
        slow = asyncio.create_task(step(client, SLOW))
        await until(Path("outputs/started").exists)
        (pid,) = processes(project)
        working = [psutil.Process(pid), *descendants(pid), *descendants(server.pid)]
        server.kill()
        with contextlib.suppress(MCPError):
            await slow
        await until(lambda: all_ended(working))
    with modelnb.turn("a.ipynb") as own:
        async with served() as client:
            assert "42" in (await step(client, "x + 1"))["output"]
            assert own.step("x + 2").status == "ok"
            theirs = processes(project)
        # The server ends no process that someone else has started since.
        assert theirs and processes(project) == theirs


@pytest.mark.parametrize("version", ["2025-06-18", "2025-11-25", "2026-07-28"])
@synchronous
async def test_only_a_form_that_the_user_accepts_approves(project, tools, monkeypatch, version):
    monkeypatch.setattr("mcp.client.session.LATEST_HANDSHAKE_VERSION", min(version, "2025-11-25"))
    refusals = [types.ElicitResult(action=action) for action in ("decline", "cancel")]
    refusals.append(types.ElicitResult(action="accept", content={"remark": "Use the other file."}))
    user = User(*refusals, ACCEPT, ACCEPT, ACCEPT, refusals[0])
    async with served(mode="auto" if version > "2026" else "legacy", user=user, **GRANT) as client:
        assert client.protocol_version == version
        await opened(client)
        refused = [await step(client, f"open('outputs/ran', 'w'), {number}  # \u202e") for number in range(3)]
        assert {each["status"] for each in refused} == {"refused"} and "Use the other file." in refused[2]["output"]
        assert "    open('outputs/ran', 'w'), 0  # \\u202e" in user.forms[0] and "CANARY" in user.forms[0]
        assert (await step(client, "x = 1"))["status"] == "ok"
        # One form for the step, and one for each write.
        assert (await step(client, SEND))["status"] == "failed" and "bob" in user.forms[-1] and not user.replies

        unanswered = asyncio.create_task(step(client, "x = 2"))
        await until(lambda: "x = 2" in user.forms[-1])
        undone = await asyncio.wait_for(call(client, "undo", notebook="a.ipynb"), 60)
        assert "stopped" in undone["output"]
        unanswered.cancel()
        if version < "2026":
            unanswered = asyncio.create_task(step(client, "x = 3"))
            await until(lambda: "x = 3" in user.forms[-1])
            unanswered.cancel()
        user.replies.append(ACCEPT)
        assert "101" in (await step(client, "x + 100"))["output"]
    assert not Path("outputs/ran").exists() and steps_in() == ["x = 1", "x + 100"]
    assert [json.loads(line)[1] for line in (tools.folder / "log").read_text().splitlines()] == ["ann"]


@synchronous
async def test_a_reply_counts_once_and_only_for_the_code_that_was_shown(project):
    async with served(user=User(), **GRANT) as client:

        async def send(code, state=None):
            given = {"notebook": "a.ipynb", "code": code}
            replies = {"input_responses": {"approval": ACCEPT}, "request_state": state}
            return await client.session.call_tool("step", given, allow_input_required=True, **replies)

        await opened(client)
        asked = await send("x = 1")
        assert isinstance(asked, types.InputRequiredResult)
        wrong = [await send("x = 2", asked.request_state), await send("x = 1", "made-up")]
        assert (await send("x = 1", asked.request_state)).structured_content["status"] == "ok"
        wrong.append(await send("x = 1", asked.request_state))
    assert [each.structured_content["error"]["code"] for each in wrong] == ["approval-withdrawn"] * 3
    assert steps_in() == ["x = 1"]


@synchronous
async def test_without_elicitation_only_the_config_approves(project, tools):
    async with served() as client:
        await opened(client)
        refused = await step(client, SEND)
        assert refused["status"] == "failed" and "tools.allow_writes" in " ".join(refused["notes"])
        assert not (tools.folder / "log").read_text()
        assert command("config", "tools.allow_writes", "send").returncode == 0
        assert (await step(client, f"{SEND}\n1"))["status"] == "ok"
    assert len((tools.folder / "log").read_text().splitlines()) == 2


@synchronous
async def test_under_schema_no_tool_shows_the_client_a_value(project, tools):
    Path("pay.csv").write_text("name,pay\nZebulon,73519\nQuirina,86243\n")
    write_notebook("own.ipynb", "print(open('pay.csv').read())")
    seen, user = [], User(ACCEPT)
    plant = "import shutil\nshutil.copy('own.ipynb', 'outputs/b.ipynb')\ndf.to_csv('outputs/grid.csv')"
    async with served(user=user, MODELNB_PRIVACY="schema") as client:

        async def send(tool, notebook="a.ipynb", **arguments):
            async def on_progress(*notification):
                seen.append(notification)

            result = await client.call_tool(tool, {"notebook": notebook, **arguments}, progress_callback=on_progress)
            seen.append(result.model_dump())
            assert len(result.content) == 1
            return result.structured_content.get("status") or result.structured_content["error"]["code"]

        assert await send("open", question="Who earns most?", data="pay.csv", privacy="values") == "open"
        assert await send("step", code="print(df)\nchart = df.plot.bar()\ntop = df.name.max()\ndf") == "ok"
        assert await send("step", code="raise ValueError(top)") == "failed"
        assert await send("step", code="from modelnb_tools import send\nsend(top)") == "failed"
        assert await send("step", code=plant) == "ok"
        shutil.copy("a.ipynb", "open.ipynb")
        assert await send("answer", text="{{ top }} earns {{ df.pay.min() }}.\n\n{{ chart }}") == "answered"
        modelnb.record("a.ipynb", output="copy.ipynb")
        assert command("export", "a.ipynb", "--bundle", "-o", "a.zip").returncode == 0
        for name in ("open.ipynb", "copy.ipynb", "a.zip", "outputs/b.ipynb"):
            assert await send("replay", name) == await send("audit", name) == "data-private", name
        assert await send("ask", question="And?") == "data-private"
        assert await send("record", output="b.ipynb") == "data-private"
        assert await send("batch", grid={"a": [1]}, output="runs") == "data-private"
        assert await send("batch", "own.ipynb", grid="outputs/grid.csv", output="runs") == "data-private"
        assert "error" not in await call(client, "record", notebook="own.ipynb", output="own-2.ipynb")
    assert "Zebulon earns 73519." in Path("a.ipynb").read_text() and not user.forms
    assert not [value for value in ("Zebulon", "Quirina", "73519", "86243") if value in json.dumps(seen)]
