"""The same scripted turns give the same cells, checks and verdicts through every door.

JupyterLab's door is tested in lab/test_doors.py, with the same cases.
"""

import asyncio
import contextlib
import json
import os
from pathlib import Path

import papermill
import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from nbformat.v4 import new_code_cell, new_output

import modelnb
from doors import CASES, QUESTION, check, check_notebook
from kernels import kernel
from modelnb.agent import replies
from modelnb.notebook.cells import KERNELSPEC
from modelnb.notebook.expand import expand
from modelnb.notebook.questions import TURN_TYPE
from scripted import ScriptedModel
from support import BIN, command, read, write_notebook


def command_line():
    done = command("ask", QUESTION, "-o", "report.ipynb", "--json")
    return json.loads(done.stdout)["verdict"], done.returncode == 0


def python():
    return modelnb.ask(QUESTION, output="report.ipynb").verdict, None


def mcp():
    async def call():
        server = StdioServerParameters(command=str(BIN / "modelnb"), args=["mcp"], env=dict(os.environ))
        async with Client(server) as client:
            return await client.call_tool("ask", {"question": QUESTION, "output": "report.ipynb"})

    return asyncio.run(call()).structured_content["verdict"], None


def engine():
    write_notebook("in.ipynb", f"%%ask\n{QUESTION}", kernelspec=KERNELSPEC)
    try:
        papermill.execute_notebook("in.ipynb", "report.ipynb", engine_name="modelnb", progress_bar=False)
        is_good = True
    except modelnb.Error as error:
        assert error.exit_code == 1
        is_good = False
    return read("report.ipynb").metadata.modelnb.verdict.verdict, is_good


def magic():
    def verdict_in(message):
        text = message["content"].get("data", {}).get("text/plain", "")
        words = (line.split()[0] for line in text.splitlines() if line[:1].isalpha())
        return next((word for word in words if word in ("reproduced", "differs", "failed", "unverified")), None)

    with kernel() as client:
        client.run(f"%%ask\n{QUESTION}", {"cellId": "q"})
        footer = client.wait_for(verdict_in)
    output = new_output("display_data", {TURN_TYPE: footer["content"]["data"][TURN_TYPE]})
    write_notebook("report.ipynb", new_code_cell(f"%%ask\n{QUESTION}", outputs=[output]))
    assert expand(Path("report.ipynb"), Path("report.ipynb"), ()).turns == 1
    return verdict_in(footer), None


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("door", [command_line, python, mcp, engine, magic])
def test_every_door_gives_the_same_turn(project, monkeypatch, door, case):
    with ScriptedModel(CASES[case].replies) as model:
        monkeypatch.setenv("MODELNB_MODEL", "scripted")
        monkeypatch.setenv("MODELNB_BASE_URL", model.url)
        verdict, is_good = door()
    check(CASES[case], read("report.ipynb"), verdict, model)
    assert is_good in (None, CASES[case].is_good)


@contextlib.contextmanager
def by_commands():
    def send(name, **arguments):
        text = [arguments.pop(key) for key in ("question", "code", "text") if key in arguments]
        options = [word for key, value in arguments.items() if value for word in (f"--{key}", value)]
        return json.loads(command("turn", name, "report.ipynb", *text, *options, "--json").stdout)

    try:
        yield send
    finally:
        send("close")


@contextlib.contextmanager
def by_python():
    with modelnb.turn("report.ipynb") as turn:
        yield lambda name, **arguments: vars(getattr(turn, name)(**arguments))


@contextlib.contextmanager
def by_mcp():
    server = StdioServerParameters(command=str(BIN / "modelnb"), args=["mcp"], env=dict(os.environ))
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server)) as client:

        def send(name, **arguments):
            return portal.call(client.call_tool, name, {"notebook": "report.ipynb", **arguments}).structured_content

        yield send


def as_command(reply):
    """Return the command and the arguments that say what a model's reply says."""
    if reply.changed_parameters:
        return "step", {"code": reply.changed_parameters, "replace": "parameters"}
    name, key = ("step", "code") if reply.action.is_step else ("answer", "text")
    given = {key: reply.action.text, "kind": reply.action.kind, "replace": reply.action.replaces}
    return name, given | {"plan": reply.prose, "parameters": reply.parameters}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("door", [by_commands, by_python, by_mcp])
def test_a_coding_agent_gets_the_same_turn(project, door, case):
    case, told = CASES[case], []
    with door() as send:
        told.append(send("open", question=QUESTION)["output"])
        for each, words in zip(case.replies, [*case.told, ""], strict=True):
            reply = replies.parse(each({"messages": [{"content": "\n".join(told)}]}) if callable(each) else each)
            # Commands have no fence that could lack its label.
            if reply.fault is None:
                name, arguments = as_command(reply)
                result = send(name, **arguments)
                told.append(result.get("output") or result["reason"])
                assert words in told[-1]
    check_notebook(case, read("report.ipynb"), result["verdict"])
