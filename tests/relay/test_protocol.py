import base64
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import zmq
from jupyter_client.connect import write_connection_file

from kernels import TIMEOUT, is_idle, kernel, shared_kernel
from support import all_ended, descendants, wait_until

LOOP = "print('looping', flush=True)\nwhile True: pass"
DIE = "import os; os._exit(3)"
SLIDER = "import ipywidgets; slider = ipywidgets.IntSlider(1); print(slider.model_id)"


@pytest.fixture(scope="module")
def shared(tmp_path_factory, shared_cache):
    with shared_kernel(tmp_path_factory, shared_cache, MODELNB_SANDBOX_OUTPUT="3MB") as started:
        yield started


def queued(started, *cells, **content):
    """Runs cells that have all arrived before the first of them begins."""
    gate = started.send("input()")
    started.prompt()
    requests = [started.send(cell, **content) for cell in cells]
    started.caught_up()
    started.client.input("")
    started.finish(gate)
    return [started.finish(request) for request in requests]


def move_slider(started, comm, value, header=None):
    data = {"method": "update", "state": {"value": value}, "buffer_paths": []}
    request = started.post("comm_msg", {"comm_id": comm, "data": data}, header=header)
    started.wait_for(lambda message: is_idle(message, request))


def guest_of(started):
    return [each for each in descendants(started.pid) if each.cmdline()[-1].endswith("boot.py")][-1]


def test_kernel_info_declares_subshells_and_no_debugger(shared):
    info = shared.request("kernel_info_request")
    assert (info["implementation"], info["debugger"]) == ("modelnb", False)
    assert info["supported_features"] == ["kernel subshells"]
    assert info["language_info"]["version"] == sys.version.split()[0]
    # From 5.5 on, a client may wait for an iopub_welcome.
    assert info["protocol_version"] < "5.5"
    assert shared.control("kernel_info_request") == info
    assert shared.control("debug_request", command="initialize")["status"] == "error"


@pytest.mark.parametrize(
    ("code", "completed"),
    [
        ("%%a", ["%%ask"]),
        ("%mo", ["%modelnb", "%more"]),
        ("%%ask --d", ["%%ask --data"]),
        ("%modelnb u", ["%modelnb undo"]),
    ],
)
def test_our_magics_are_completed(shared, code, completed):
    reply = shared.request("complete_request", code=code, cursor_pos=len(code))
    assert [code[: reply["cursor_start"]] + match for match in reply["matches"]] == completed


def test_all_messages_have_one_session(shared):
    exchanges = [shared.run(code) for code in ("print(1)", "%modelnb status", "1 / 0")]
    messages = [*shared.published, *(exchange.reply for exchange in exchanges)]
    assert len({message["header"]["session"] for message in messages}) == 1


def test_displays_are_updated_and_cleared(shared):
    done = shared.run(
        "from IPython.display import HTML, clear_output\n"
        "display(HTML('<b>1</b>'), display_id='d').update(HTML('<b>2</b>')); clear_output(wait=True)"
    )
    types = [message["msg_type"] for message in done.published]
    assert types == ["status", "execute_input", "display_data", "update_display_data", "clear_output", "status"]
    shown = [(each["data"]["text/html"], each["transient"]) for each in done.of("display_data", "update_display_data")]
    assert shown == [("<b>1</b>", {"display_id": "d"}), ("<b>2</b>", {"display_id": "d"})]
    assert done.of("clear_output") == [{"wait": True}]


def test_a_plot_is_shown_inline(shared):
    [shown] = shared.run("import matplotlib.pyplot as plt; plt.plot([1, 2]);").of("display_data")
    assert base64.b64decode(shown["data"]["image/png"]).startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("!echo hi", "hi"),
        ("lines = !echo a; echo b\nlines", "['a', 'b']"),
        ("%%bash\necho $((1 + 2))", "3"),
        ("%env COLOUR=red", "env: COLOUR=red"),
        ("import asyncio\nawait asyncio.sleep(0, 'woke')", "'woke'"),
    ],
)
def test_ipython_syntax(shared, code, text):
    assert shared.run(code).text == text


def test_completion_inspection_and_history_see_the_variables(shared):
    code = "def my_function():\n    'Its docstring.'"
    shared.run(code)
    shared.run("%modelnb status")
    assert shared.request("complete_request", code="my_fu", cursor_pos=5)["matches"] == ["my_function"]
    found = shared.request("inspect_request", code="my_function", cursor_pos=5, detail_level=0)
    assert "Its docstring." in found["data"]["text/plain"]
    assert shared.request("is_complete_request", code="if x:") == {"status": "incomplete", "indent": "    "}
    history = shared.request("history_request", hist_access_type="tail", n=2, raw=True, output=False)["history"]
    assert [entry[2] for entry in history] == [code, "%modelnb status"]
    session, line, _ = history[0]
    span = {"session": session, "start": line, "stop": line + 1, "raw": True, "output": False}
    assert shared.request("history_request", hist_access_type="range", **span)["history"] == [[0, line, code]]


def test_our_cells_are_counted_like_any_other(shared):
    exchanges = [shared.run(code) for code in ("1", "%modelnb status", "2")]
    first = exchanges[0].reply["content"]["execution_count"]
    for count, exchange in enumerate(exchanges, first):
        assert exchange.reply["content"]["execution_count"] == count
        assert exchange.of("execute_input")[0]["execution_count"] == count


def test_a_silent_request_gives_its_expressions(shared):
    done = shared.run("z = 20", silent=True, store_history=False, user_expressions={"a": "z + 1"})
    assert done.reply["content"]["user_expressions"]["a"]["data"] == {"text/plain": "21"}
    assert not done.of("execute_input")


@pytest.mark.parametrize(("call", "password"), [("input", False), ("getpass.getpass", True)])
def test_input(shared, call, password):
    request = shared.send(f"import getpass; {call}('Name? ')")
    asked = shared.client.get_stdin_msg(timeout=TIMEOUT)
    assert (asked["content"], asked["parent_header"]["msg_id"]) == ({"prompt": "Name? ", "password": password}, request)
    shared.client.input("Zoë")
    assert shared.finish(request).text == "'Zoë'"


def test_input_fails_for_a_headless_client(shared):
    assert shared.run("input()", allow_stdin=False).reply["content"]["ename"] == "StdinNotImplementedError"


@pytest.mark.parametrize("by", ["signal", "message"])
def test_an_interrupt_keeps_the_variables(shared, by):
    shared.run("x = 7")
    request = shared.send(LOOP)
    shared.wait_for_text("looping", request)
    if by == "signal":
        shared.manager.interrupt_kernel()
    else:
        assert shared.control("interrupt_request") == {"status": "ok"}
    assert shared.finish(request).reply["content"]["ename"] == "KeyboardInterrupt"
    assert shared.run("x").text == "7"


@pytest.mark.parametrize(
    ("cells", "statuses"),
    [
        (["1 / 0", "1", "2"], ["error", "aborted", "aborted"]),
        (["1 / 0", "1", "%modelnb status", "2"], ["error", "aborted", "aborted", "aborted"]),
        (["%modelnb nonsense", "1", "%modelnb status"], ["error", "aborted", "aborted"]),
        (["%modelnb status", "1", "1 / 0", "2"], ["ok", "ok", "error", "aborted"]),
    ],
)
def test_an_error_aborts_the_queue(shared, cells, statuses):
    assert [each.status for each in queued(shared, *cells)] == statuses
    assert shared.run("3").text == "3"


def test_the_queue_goes_on_in_order_if_the_client_says_so(shared):
    done = queued(shared, "1 / 0", "%modelnb nonsense", "1", stop_on_error=False)
    assert [each.status for each in done] == ["error", "error", "ok"]
    counts = [each.reply["content"]["execution_count"] for each in done]
    assert counts == list(range(counts[0], counts[0] + 3))


def test_a_million_characters_stay_under_their_cell(shared):
    flood, after = queued(shared, "print('x' * 10**6)", "print('next')")
    assert (flood.text, after.text) == ("x" * 10**6, "next")
    assert flood.published[-1]["content"] == {"execution_state": "idle"}


def test_a_thread_that_prints_later_is_placed_as_on_the_stock_kernel(shared):
    def placed(started):
        first = started.send(
            "import threading; go = threading.Event()\n"
            "timer = threading.Timer(0, lambda: go.wait() and print('late', flush=True)); timer.start()"
        )
        started.finish(first)
        second = started.send("go.set(); timer.join()")
        late = started.wait_for(lambda message: message["content"].get("text") == "late\n")
        started.finish(second)
        return [first, second].index(late["parent_header"]["msg_id"])

    with kernel("python3", cwd=shared.folder) as stock:
        assert placed(shared) == placed(stock)


def test_output_over_the_limit_is_dropped_with_a_note(shared):
    done = shared.run("for _ in range(5): print('x' * 10**6, flush=True)\ny = 8\n1 / 0")
    assert 2 * 10**6 <= done.text.count("x") < 3 * 10**6
    assert done.text.count("sandbox.output") == 1
    assert [error["ename"] for error in done.of("error")] == ["ZeroDivisionError"]
    assert shared.run("y").text == "8"


def test_cleared_output_does_not_count_towards_the_limit(shared):
    code = "from IPython.display import clear_output\nfor _ in range(5): clear_output(); print('x' * 10**6, flush=True)"
    assert shared.run(code).text.count("x") == 5 * 10**6


def test_a_moved_slider_reaches_the_subkernel(shared):
    comm = shared.run(SLIDER).text
    assert comm in shared.request("comm_info_request")["comms"]
    move_slider(shared, comm, 42)
    assert shared.run("slider.value").text == "42"


def test_binary_buffers_go_both_ways(shared):
    comm = shared.run("import ipywidgets; image = ipywidgets.Image(value=b'a'); print(image.model_id)").text
    blob = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
    [sent] = [each for each in shared.run(f"image.value = {blob!r}").published if each["msg_type"] == "comm_msg"]
    assert list(map(bytes, sent["buffers"])) == [blob]
    data = {"method": "update", "state": {}, "buffer_paths": [["value"]]}
    shared.post("comm_msg", {"comm_id": comm, "data": data}, buffers=[blob * 2])
    assert shared.run(f"bytes(image.value) == {blob!r} * 2").text == "True"


def test_a_subshell_runs_while_the_main_shell_is_busy(shared):
    subshell = shared.control("create_subshell_request")["subshell_id"]
    assert subshell in shared.control("list_subshell_request")["subshell_id"]
    main = shared.send("import threading; go = threading.Event(); print('waiting', flush=True); x = go.wait()")
    shared.wait_for_text("waiting", main)
    assert shared.run("print(5, flush=True); go.set()", header={"subshell_id": subshell}).text == "5"
    assert shared.finish(main).status == "ok"
    assert shared.control("delete_subshell_request", subshell_id=subshell)["status"] == "ok"
    assert subshell not in shared.control("list_subshell_request")["subshell_id"]


def test_the_heartbeat_answers_during_a_cell(shared):
    request = shared.send("input()")
    shared.prompt()
    with zmq.Context() as context, context.socket(zmq.REQ) as socket:
        socket.rcvtimeo = TIMEOUT * 1000
        socket.connect(f"tcp://{shared.manager.ip}:{shared.manager.hb_port}")
        socket.send(b"ping")
        assert socket.recv() == b"ping"
    shared.client.input("")
    shared.finish(request)


def test_a_death_fails_the_cell_and_aborts_the_queue(shared):
    count = shared.run("x = 7").reply["content"]["execution_count"]
    ended, died, *behind = queued(shared, "0", DIE, "1", "%modelnb status", "2")
    assert (ended.status, died.status) == ("ok", "error")
    assert "exited with code 3. All variables were lost." in died.text
    assert [each.status for each in behind] == ["aborted"] * 3
    after = shared.run("'x' in dir()")
    assert after.text == "False"
    assert after.reply["content"]["execution_count"] > count


def test_a_death_while_idle_is_told_once_by_the_next_cell(shared):
    shared.run("x = 7")
    before = descendants(shared.pid)
    guest_of(shared).kill()
    wait_until(lambda: set(descendants(shared.pid)) - set(before))
    after = shared.run("'x' in dir()")
    assert "signal 9" in after.text and "All variables were lost." in after.text
    assert after.text.endswith("False")
    assert shared.run("1").text == "1"


def test_a_death_in_a_silent_request_is_told_by_the_next_cell(shared):
    assert shared.run(DIE, silent=True).status == "error"
    assert "All variables were lost." in shared.run("1").text


def test_requests_during_the_restart_are_served_by_the_new_subkernel(shared):
    comm = shared.run(SLIDER).text
    shared.run(DIE)
    completion = shared.post("complete_request", {"code": "zi", "cursor_pos": 2})
    move_slider(shared, comm, 2)
    assert shared.finish(completion).reply["content"]["matches"] == ["zip"]
    assert shared.run("1").text == "1"


def test_a_front_end_keeps_its_subshell_for_widgets_after_a_death(shared):
    header = {"subshell_id": shared.control("create_subshell_request")["subshell_id"]}
    shared.run(DIE)
    move_slider(shared, shared.run(SLIDER).text, 42, header)
    assert shared.run("slider.value").text == "42"


def test_restart_and_shutdown_run_exit_handlers_and_leave_no_process(project, each_tier):
    code = (
        "import atexit, pathlib, subprocess\n"
        "atexit.register(pathlib.Path('outputs/{}').write_text, 'bye')\n"
        "x = subprocess.Popen(['sleep', '600'], start_new_session=True)"
    )
    with kernel() as started:
        assert started.run(code.format("first")).status == "ok"
        processes = descendants(started.pid)
        assert "sleep" in [each.name() for each in processes]
        started.manager.restart_kernel()
        started.client.wait_for_ready(TIMEOUT)
        wait_until(lambda: all_ended(processes))
        fresh = started.run("'x' in dir()")
        assert (fresh.text, fresh.reply["content"]["execution_count"]) == ("False", 1)
        started.wait_for_text("looping", started.send(code.format("second") + "\n" + LOOP))
        processes, relay = descendants(started.pid), started.manager.provisioner.process
    assert relay.returncode == 0
    wait_until(lambda: all_ended(processes))
    assert [(project / "outputs" / name).read_text() for name in ("first", "second")] == ["bye", "bye"]


def test_the_kernel_ends_with_its_parent(project, tmp_path):
    file, _ = write_connection_file(str(tmp_path / "kernel.json"), ip=str(tmp_path / "k"), transport="ipc")
    code = (
        "import sys; from jupyter_client.launcher import launch_kernel\n"
        "print(launch_kernel([sys.executable, '-P', '-m', 'modelnb.relay', sys.argv[1]]).pid, flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", code, file], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        relay = psutil.Process(int(parent.stdout.readline()))
        wait_until(lambda: list(tmp_path.glob("k-*")))
        processes = [relay, *descendants(relay.pid)]
        parent.send_signal(signal.SIGKILL)
    wait_until(lambda: all_ended(processes))


def test_secrets_stay_outside_and_modules_stay_inside(project, each_tier, tmp_path, monkeypatch):
    secrets = {name: f"canary-{name}" for name in ("MODELNB_API_KEY", "OPENAI_API_KEY", "MODELNB_MODEL")}
    for name, value in secrets.items():
        monkeypatch.setenv(name, value)
    canary = tmp_path / "imported"
    (project / "modelnb").mkdir()
    for name in ("json.py", "zmq.py", "asyncio.py", "sitecustomize.py", "modelnb/__init__.py"):
        (project / name).write_text(f"open({str(canary)!r}, 'w').close()")
    look = (
        "import contextlib, os, sys\n"
        "print(dict(os.environ), sys.orig_argv, get_ipython().kernel.session.key)\n"
        "for name in ('kernel.json', 'notes.txt'):\n"
        "    with contextlib.suppress(OSError): print(open(name).read())"
    )
    (project / "notes.txt").write_text("readable notes")
    with kernel(connection_file=str(project / "kernel.json"), transport="ipc", ip=str(tmp_path / "k")) as started:
        key = started.manager.session.key.decode()
        assert key in (project / "kernel.json").read_text()
        first = started.run(look).text
        started.run(DIE)
        for seen in (first, started.run(look).text):
            assert "readable notes" in seen
            assert key not in seen and "canary-" not in seen
        assert started.run("%modelnb status").status == "ok"
    assert not canary.exists()


def test_a_broken_config_fails_each_cell_until_it_is_mended(project):
    config = Path(os.environ["XDG_CONFIG_HOME"], "modelnb/config.toml")
    config.parent.mkdir()
    config.write_text("[sandbox")
    with kernel() as started:
        for code in ("1", "%modelnb status"):
            failed = started.run(code)
            assert failed.status == "error" and str(config) in failed.text
        assert started.request("complete_request", code="zi", cursor_pos=2)["status"] == "error"
        move_slider(started, "unknown", 1)
        config.write_text("")
        assert started.run("1").text == "1"


def test_without_a_sandbox_no_cell_runs(project, tmp_path, monkeypatch):
    failing_check = "from modelnb.sandbox.tiers import choice; choice._problem_of = lambda tier: 'its check failed'"
    (tmp_path / "sitecustomize.py").write_text(failing_check)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with kernel() as started:
        failed = started.run("print('it ran')")
    assert failed.status == "error"
    assert "its check failed" in failed.text and "modelnb config sandbox.tier" in failed.text
    assert not failed.of("stream")
