"""The fallbacks for systems other than Linux, as far as Linux can stand in for them."""

import os
import subprocess
import sys

import pytest

import modelnb
from modelnb.sandbox import process
from modelnb.sandbox.supervisor import linux
from modelnb.sandbox.tiers import filters, landlock
from sandbox.harness import finish, output
from sandbox.test_process import MB, receive, start_with_pipe
from support import write_notebook

without_a_sandbox = pytest.mark.parametrize(("uid", "tier"), [(os.getuid(), "none")])


@pytest.fixture
def on_macos(monkeypatch):
    monkeypatch.setattr(filters, "is_known_machine", lambda: False)
    monkeypatch.setattr(process, "_RUN_SUPERVISOR", f"import sys; sys.platform = 'darwin'; {process._RUN_SUPERVISOR}")


@without_a_sandbox
def test_the_supervisor_interrupts_and_ends_a_group_without_proc(site, on_macos):
    code = """
        import os, signal, sys, time
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        if os.fork():
            signal.signal(signal.SIGINT, lambda *_: os._exit(0))
            os.write(int(sys.argv[1]), b"!")
        time.sleep(120)
    """
    with site.live() as workspace:
        running, pipe = start_with_pipe(site, workspace, code)
        running.interrupt()
        assert output(running) == "" and receive(pipe) == b""


@without_a_sandbox
def test_the_supervisor_counts_without_proc(site, on_macos):
    site.set(memory=60 * MB, processes=3)
    with site.live() as workspace:
        hungry = site.start(workspace, "import time; block = b'x' * 90_000_000; time.sleep(120)")
        many = site.start_program(workspace, ["sh", "-c", "sleep 120 & sleep 120 & sleep 120 & wait"])
        modest = site.start_program(workspace, ["sh", "-c", "sleep 0.6 & sleep 0.6 & wait"])
        assert [finish(each).reason for each in (hungry, many, modest)] == ["memory", "processes", "exit"]


def test_forks_are_not_offered_without_linux(monkeypatch):
    monkeypatch.setattr(linux, "IS_LINUX", False)
    assert landlock.fork_layer() is None


def test_without_a_monitor_outputs_are_kept_and_the_list_of_files_is_called_incomplete(project, monkeypatch):
    monkeypatch.setattr(filters, "for_monitor", lambda calls, **options: b"no filter")
    monkeypatch.setenv("XDG_CACHE_HOME", str(project.parent / "cache-without-monitor"))
    result = modelnb.record(write_notebook("a.ipynb", "open('outputs/a', 'w').write('kept')"), in_place=True)
    assert any("were not watched" in note for note in result.notes)
    assert (project / "outputs/a").read_text() == "kept"


@pytest.mark.parametrize("use", ["from modelnb.cli import main; sys.exit(main(['doctor']))", "modelnb.ask"])
def test_windows_is_sent_to_wsl(use):
    absent = "sys.modules.update(fcntl=None, pwd=None, resource=None, termios=None); del os.sysconf, os.getuid"
    code = f"import os, shutil, sys; {absent}; sys.platform = 'win32'; import modelnb; {use}"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode != 0 and "inside WSL 2" in done.stderr.splitlines()[-1]
    assert ("Traceback" in done.stderr) == (use == "modelnb.ask")
