import asyncio
import gc
import socket
import sys
import weakref

import pytest

import modelnb
from modelnb.config import load_settings
from modelnb.sandbox import Workspace
from modelnb.subkernel.kernel import Subkernel
from modelnb.subkernel.launch import launch
from modelnb.subkernel.setup import Setup
from support import all_ended, descendants, shown, subkernel, synchronous
from wheels import Venv


@synchronous
async def test_outputs_of_every_kind(project, each_tier):
    async with subkernel(project) as kernel:
        seen = []
        run = await kernel.run(
            "import sys\nprint('a', flush=True); print('b', flush=True); print('c', file=sys.stderr, flush=True)\n"
            "handle = display('old', display_id=True)\n6 * 7",
            lambda channel, message: seen.append(message.type),
        )
        assert [output["output_type"] for output in run.outputs] == [
            "stream",
            "stream",
            "display_data",
            "execute_result",
        ]
        assert (run.status, run.count, shown(run.outputs)) == ("ok", 1, "a\nb\nc\n'old'\n42")
        assert seen.count("stream") == 3
        await kernel.run("handle.update('new')")
        assert "'new'" in shown(run.outputs)
        cleared = await kernel.run(
            "from IPython.display import clear_output\nprint(1); clear_output(wait=True); print(2)"
        )
        assert shown(cleared.outputs) == "2"
        captured = await kernel.run("import ipywidgets\nwith ipywidgets.Output(): print('inside')\nprint('outside')")
        assert shown(captured.outputs) == "outside"


@synchronous
async def test_commands_and_forked_children(project, each_tier):
    async with subkernel(project) as kernel:
        run = await kernel.run("!echo one; test -t 1 && echo terminal\n!ls missing\n!true")
        assert run.outputs[0]["text"].startswith("one\r\nterminal\r\n")
        assert run.failed_commands == ["The command `ls missing` failed with exit code 2."]
        run = await kernel.run(
            "import multiprocessing, time\n"
            "child = multiprocessing.get_context('fork').Process(target=print, args=['child'])\n"
            "child.start(); child.join(); time.sleep(0.5)"
        )
        assert shown(run.outputs) == "child"


@synchronous
async def test_time_limit_keeps_the_variables_of_code_that_can_be_interrupted(project, each_tier):
    async with subkernel(project, cell_timeout=1) as kernel:
        run = await kernel.run("x = 7\nwhile True: pass")
        assert run.status == "stopped"
        assert "time limit of 1 s" in shown(run.outputs) and "No variables were lost" in shown(run.outputs)
        assert shown((await kernel.run("x")).outputs) == "7"


@pytest.mark.parametrize(
    "code", ["sum(range(10**12))", "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\nwhile True: pass"]
)
@synchronous
async def test_time_limit_stops_stubborn_code_from_outside(project, code, monkeypatch):
    monkeypatch.setattr("modelnb.subkernel.kernel.GRACE_SECONDS", 0.2)
    async with subkernel(project, cell_timeout=1) as kernel:
        run = await kernel.run(code)
        assert run.status == "stopped" and "All variables were lost" in shown(run.outputs)
        assert "killed" in kernel.death
        assert (await kernel.run("1")).status == "stopped"


@synchronous
async def test_cancelling_interrupts_the_cell(project):
    async with subkernel(project) as kernel:
        started = asyncio.Event()
        task = asyncio.create_task(
            kernel.run(
                "x = 1\nprint(x, flush=True)\nwhile True: pass", lambda _, m: m.type == "stream" and started.set()
            )
        )
        await started.wait()
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled() and shown((await kernel.run("x")).outputs) == "1"


@synchronous
async def test_death_is_reported_with_its_code(project, each_tier):
    async with subkernel(project) as kernel:
        run = await kernel.run("import os; os._exit(9)")
        assert shown(run.outputs) == "KernelDied: The kernel exited with code 9. All variables were lost."


@synchronous
async def test_memory_limit_is_named(project, each_tier):
    async with subkernel(project, sandbox_memory="1GB") as kernel:
        run = await kernel.run("x = 1\nbig = bytearray(2 * 10**9)")
        assert "The memory limit is 1 GB. No variables were lost" in shown(run.outputs)
        assert shown((await kernel.run("x")).outputs) == "1"


@synchronous
async def test_output_limit_stops_a_flood(project):
    async with subkernel(project, sandbox_output="1MB") as kernel:
        run = await kernel.run("while True: print('x' * 1000, flush=True)")
        assert run.status == "stopped" and "output limit of 1 MB" in run.outputs[-1]["evalue"]
        assert 500_000 < len(run.outputs[0]["text"]) <= 1_000_000


@synchronous
async def test_no_process_or_folder_is_left(project, each_tier):
    before = descendants()
    async with subkernel(project) as kernel:
        await kernel.run("import subprocess; subprocess.Popen(['setsid', '-f', 'sleep', '600']).wait()")
        processes = [process for process in descendants() if process not in before]
        assert "sleep" in [process.name() for process in processes if not all_ended([process])]
    assert all_ended(processes) and not kernel.workspace.tmp.exists()


@synchronous
async def test_refusals_name_the_command(project, tmp_path, each_tier):
    canary = tmp_path / "canary.txt"
    canary.write_text("outside")
    (project / "plain.txt").touch()
    (project / ".env").write_text("dotted")
    (project / "server.pem").write_text("named like a key")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with subkernel(project) as kernel:
            for code, words in {
                f"open({str(canary)!r}).read()": f"modelnb allow --read {canary} --folder {project}",
                "open('plain.txt', 'r+')": "stopped a write",
                "open('.env').read()": f"modelnb allow --read {project}/.env",
                "open('server.pem').read()": f"named like keys, such as {project}/server.pem",
                "import glob; glob.glob('../data/*')": f"modelnb allow --read {tmp_path}/data --folder",
                "import pathlib; [*pathlib.Path('../raw').glob('*.csv')]": f"The sandbox hides {tmp_path}/raw.",
                "open('new.txt', 'w')": "Write to outputs/ instead, such as outputs/new.txt",
                f"import socket; socket.create_connection({listener.getsockname()})": "modelnb allow --network",
            }.items():
                assert words in shown((await kernel.run(code)).outputs)
            assert "modelnb allow" not in shown((await kernel.run("open('saved_dump_typo.csv')")).outputs)
            assert shown((await kernel.run("glob.glob('data/*')")).outputs) == "[]"


@synchronous
async def test_only_granted_variables_enter_and_they_are_masked(project, monkeypatch):
    monkeypatch.setenv("MODELNB_API_KEY", "canary-key")
    monkeypatch.setenv("DB_PASSWORD", "canary-password")
    async with subkernel(project, sandbox_env="DB_PASSWORD") as kernel:
        assert shown((await kernel.run("import os; 'canary-key' in str(os.environ)")).outputs) == "False"
        run = await kernel.run(
            "secret = os.environ['DB_PASSWORD']\nfor letter in secret: print(letter, end='', flush=True)\n"
            "display({'application/json': {'status': secret}}, raw=True)\n"
            "display({'a': secret}); print('can', end=''); raise ValueError(secret)"
        )
        assert "canary-password" not in repr(run.outputs) + repr(await kernel.call("describe"))
        assert repr(run.outputs).count("{'status': '[masked DB_PASSWORD]'}") == 1
        assert shown(run.outputs).count("[masked DB_PASSWORD]") == 3 and "can" in shown(run.outputs).split("\n")


@synchronous
async def test_a_python_that_cannot_start_is_explained(project, tmp_path):
    venv = Venv(tmp_path / "venv")
    venv.install("ipykernel", "7.0")
    with pytest.raises(modelnb.UnavailableError, match=r"(?s)did not start in the sandbox.*No module named"):
        async with subkernel(project, python=str(venv.python)):
            pass


@synchronous
async def test_code_runs_on_the_users_interpreter(project, tmp_path, monkeypatch, each_tier):
    venv = Venv(tmp_path / "venv")
    venv.install("mine", "1.0")
    (venv.site / "borrowed.pth").write_text(next(path for path in sys.path if path.endswith("site-packages")))
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "venv"))
    async with subkernel(project) as kernel:
        run = await kernel.run("import sys, mine; print(sys.prefix)")
        assert shown(run.outputs) == str(tmp_path / "venv")


@synchronous
async def test_a_workspace_that_lives_on_lets_go_of_a_closed_kernel_without_a_collection(project):
    setup = Setup.for_folder(project, load_settings())
    with Workspace.live(setup.project, setup.settings) as workspace:
        gc.disable()
        try:
            async with Subkernel(launch(setup, workspace)) as kernel:
                await kernel.run("1")
                process = weakref.ref(kernel._process)
            del kernel
            await asyncio.sleep(0)
            assert process() is None
        finally:
            gc.enable()
