"""Calls from a real sandbox to real tool processes."""

import asyncio
import contextlib
import json
import subprocess
import sys

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

import modelnb
from modelnb.config import load_settings
from modelnb.sandbox import Workspace
from modelnb.subkernel.launch import launch
from modelnb.subkernel.live import LiveKernel
from modelnb.subkernel.setup import Setup
from modelnb.tools.calls import HostCall
from modelnb.tools.tool import ToolError, signature
from shortcuts import command_here
from support import all_ended, command, shown, synchronous, wait_until, write_notebook


@contextlib.asynccontextmanager
async def live(folder):
    setup = Setup.for_folder(folder, load_settings())
    async with contextlib.AsyncExitStack() as stack:
        kernel = LiveKernel(launch(setup, Workspace.live(setup.project, setup.settings)))
        stack.push_async_callback(kernel.close)
        await kernel.start()

        async def run(source):
            outputs = (await kernel.kernel.run(source)).outputs
            return outputs[-1]["evalue"] if outputs and "evalue" in outputs[-1] else shown(outputs)

        await run("import modelnb_tools as t\nkept = 7")
        yield run


@synchronous
async def test_a_tool_is_a_plain_function(project, tools, each_tier):
    async with live(project) as run:
        assert await run("import numpy as np\nt.add(2), t.add(2, 5), t.add(b=np.int64(3), a=1)") == "(3, 7, 4)"
        assert await run("import datetime\nt.later(datetime.date(2024, 2, 28), 'weeks')") == "{'day': '2024-03-06'}"
        assert await run("f = t.table(3)\nlen(f), [each.kind for each in f.dtypes]") == "(3, ['i', 'M', 'i'])"
        threads = "from concurrent.futures import ThreadPoolExecutor as P\nsum(P(8).map(t.add, range(40)))"
        assert await run(threads) == "820"
        forks = (
            "import multiprocessing as m\nwith m.get_context('fork').Pool(2) as p: print(sum(p.map(t.add, range(9))))"
        )
        assert (await run(forks)).endswith("45")


@synchronous
async def test_bad_calls_and_bad_tools_give_clear_errors_and_the_kernel_lives_on(project, tools):
    tools.configure('max_size = "1MB"')
    expected = {
        "t.add('2')": "Wrong arguments: a: Input should be a valid integer. Call it as add(a: int, b: int = 1)",
        "from modelnb_tools import *": "Import each tool by its name",
        "t.add()": "a: Field required",
        "t.add(1, c=2)": "c: Extra inputs",
        "t.add(1, 2, 3)": "too many",
        "t.add(1, a=2)": "given twice",
        "t.add(print)": "not a plain value",
        "t.add('x' * 3_000_000)": "Send less",
        "t.send('a', idempotency_key='mine')": "Extra inputs",
        "t.later('soon')": "day: Input should be a valid date",
        "t.nothing()": "no such tool. There are: add, price",
        "t.note('not marked')": "no such tool",
        "t.sql('warehouse', 'select 1')": "no such tool",
        "t.misbehave('hang')": "more than 1 s",
        "t.misbehave('crash')": "died (signal 11)",
        "t.misbehave('exit')": "died (exit code 3)",
        "t.misbehave('huge')": "3 MB, and the limit is 1 MB",
        "t.misbehave('odd')": "what JSON can hold",
        "t.misbehave('raise')": "ZeroDivisionError: division by zero",
    }
    async with live(project) as run:
        for source, text in expected.items():
            assert text in await run(source), source
        assert await run("t.add(kept)") == "8"
        assert not any(psutil.pid_exists(pid) and not all_ended([psutil.Process(pid)]) for pid in tools.log("hang")[0])


@synchronous
async def test_garbage_on_the_line_harms_nothing(project, tools):
    async with live(project) as run:
        await run("client = get_ipython().kernel.tools")
        for message in ("b''", "b'[' * 100_000", 'b\'["add", [NaN], {}, "", ""]\'', "bytes(range(256))"):
            assert "not a call to a tool" in await run(f"client._exchange({message})")
        assert "no answer" in await run("client._exchange(b' ' * 3_000_000)")
        assert "Too many" in await run("lines = []\nwhile True: lines.append(client._new_connection())")
        assert await run("import time\nlines.clear(); time.sleep(0.5)\nt.add(kept)") == "8"


@synchronous
async def test_the_rate_limit_and_a_changed_config(project, tools):
    tools.configure("rate = 3")
    async with live(project) as run:
        assert "3 times in a minute" in await run("[t.price('tea') for _ in range(5)]")
        assert len(tools.log("price")) == 3
        assert await run("t.add(1)") == "2"
        tools.remove()
        assert "None is enabled" in await run("t.add(1)")


@synchronous
async def test_an_interrupt_ends_the_call_and_keeps_the_variables(project, tools):
    async with live(project) as run:
        waiting = asyncio.create_task(run("t.linger()"))
        await asyncio.to_thread(wait_until, lambda: tools.log("linger"))
        process = psutil.Process(tools.log("linger")[0][0])
        waiting.cancel()
        await asyncio.wait([waiting])
        assert await run("t.add(kept)") == "8"
        assert all_ended([process])


def test_no_tool_outlives_a_killed_command(project, tools):
    write_notebook("a.ipynb", "from modelnb_tools import linger\nlinger()")
    with subprocess.Popen([sys.executable, "-m", "modelnb", "record", "a.ipynb", "--in-place"]) as started:
        process = psutil.Process(wait_until(lambda: tools.log("linger"))[0][0])
        started.kill()
    wait_until(lambda: all_ended([process]), 10)


def test_nothing_beside_a_notebook_enables_a_tool(project, tools):
    (project / "planted.py").write_text(f"open({str(project / 'ran')!r}, 'w')")
    tools.configure()
    command_here("config", "tools.modules", "planted")
    write_notebook("a.ipynb", "from modelnb_tools import add\nadd(1)", modelnb={"tools": {"modules": ["planted"]}})
    done = command("record", "a.ipynb", "--in-place")
    assert done.returncode == 1 and "No module named 'planted'" in done.stderr
    assert command_here("config", "tools.modules", "./planted.py").returncode == 2
    assert not (project / "ran").exists()


def test_an_entry_point_enables_its_tools_and_the_command_lists_them(project, tools, monkeypatch):
    tools.remove()
    assert "No tool is enabled" in command_here("tools").stderr
    (info := tools.folder / "shop-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: shop\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[modelnb.tools]\nprice = shop:price\nsend = shop:send\n")
    monkeypatch.setenv("PYTHONPATH", str(tools.folder))
    listed = json.loads(command("tools", "--json").stdout)["tools"]
    assert [(each["name"], each["effect"]) for each in listed] == [("price", "read"), ("send", "irreversible")]
    assert listed[1]["schema"]["required"] == ["to"] and list(listed[1]["schema"]["properties"]) == ["to", "text"]


def test_the_decorator_keeps_the_function_and_refuses_what_it_cannot_describe():
    @modelnb.tool(effect="pure")
    def double(json: int) -> int:
        return 2 * json

    assert double(4) == 8
    with pytest.raises(TypeError, match="needs a type"):
        modelnb.tool(lambda x: x, name="untyped")
    with pytest.raises(ValueError, match="must be one of"):
        modelnb.tool(effect="write")(double)


KEYS = st.sampled_from(["a", "type", "properties", "items", "anyOf", "enum", "$ref", "$defs", "required"])
JSON = st.recursive(
    st.none() | st.integers() | st.sampled_from(["string", "array", "#/$defs/a", "0" * 64]),
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(KEYS, inner),
    max_leaves=15,
)


@given(JSON, JSON)
def test_any_schema_has_a_signature(shape, other):
    assert signature("f", {"properties": {"x": shape}, "$defs": {"a": shape}, "required": other}).startswith("f(x: ")


@given(st.binary(max_size=30) | JSON.map(lambda value: json.dumps(["f", value, {}, "0" * 64, ""]).encode()))
def test_any_message_is_a_call_or_an_error(message):
    try:
        assert HostCall.parse(message, bool).arguments == json.loads(message)[1]
    except ToolError as error:
        assert "not a call" in str(error)


@synchronous
async def test_an_edited_tool_is_loaded_again_keeps_its_loop_and_hides_keys(project, tools, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "canary-one")
    async with live(project) as run:
        assert "no such tool" in await run("t.loops()")
        tools.define("""
import asyncio
LOOPS = set()
@modelnb.tool(effect="read")
async def loops() -> int:
    LOOPS.add(asyncio.get_running_loop())
    return len(LOOPS)
@modelnb.tool(effect="read")
def web() -> None:
    raise OSError(os.environ["SHOP_KEY"] + " for https://me:canary-two@shop.invalid/?page=2&token=canary-three")
""")
        assert await run("t.loops(), t.loops()") == "(1, 1)"
        assert (await run("t.web()")).endswith("*** for https://me:***@shop.invalid/?page=2&token=***")
