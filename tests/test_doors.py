"""The same scripted turns give the same cells, checks and verdicts through every door.

JupyterLab's door is tested in lab/test_doors.py, with the same cases.
"""

import asyncio
import json
import os
from pathlib import Path

import papermill
import pytest
from mcp import Client, StdioServerParameters
from nbformat.v4 import new_code_cell, new_output

import modelnb
from doors import CASES, QUESTION, check
from kernels import kernel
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
