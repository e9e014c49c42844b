"""A process's life and limits, which hold on every tier, `none` too."""

import os
import select
import signal
import threading

import pytest

from modelnb.sandbox.supervisor import tree
from sandbox.harness import PATIENCE, TIERS, eventually, finish, output

MB = 10**6
DETACH = """
    import os, signal, sys, time
    if os.fork() == 0:
        os.setsid()
        if os.fork() == 0:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            os.write(int(sys.argv[1]), b"!")
            time.sleep(120)
        os._exit(0)
    while not os.path.exists("outputs/end"):
        time.sleep(0.01)
"""


@pytest.fixture(params=[*TIERS, "none"])
def tier(request):
    return request.param


def receive(pipe):
    """Empty once no process holds the other end."""
    assert select.select([pipe], [], [], PATIENCE)[0]
    return os.read(pipe, 1)


def start_with_pipe(site, workspace, code):
    reader, writer = os.pipe()
    workspace.before_close(lambda: os.close(reader))
    process = site.start(workspace, code, writer, pass_fds=[writer])
    os.close(writer)
    assert receive(reader) == b"!"
    return process, reader


def test_endings(site):
    with site.live() as workspace:
        exited = finish(site.start(workspace, "import os; os.write(2, b'last \\x1b[0mwords'); os._exit(9)"))
        crashed = finish(site.start(workspace, "import os; os.abort()"))
        missing = finish(site.start_program(workspace, ["/no/such/program"]))
    assert (exited.reason, exited.describe(), exited.log) == ("exit", "exited with code 9", "last [0mwords")
    assert (crashed.reason, crashed.code) == ("signal", signal.SIGABRT)
    assert missing.reason == "exit" and missing.code != 0 and "/no/such/program" in missing.log


def test_only_the_tail_of_a_flood_is_kept(site):
    log = site.run("print('x' * 5_000_000 + 'end')")
    assert log.endswith("xend\n") and len(log) < 10_000


def test_an_interrupt_reaches_the_program_and_its_children(site):
    code = """
        import signal, subprocess, sys
        signals = []
        signal.signal(signal.SIGINT, lambda *_: signals.append("SIGINT"))
        child = [sys.executable, "-Sc", f"import os, signal, time; signal.signal(2, signal.SIG_DFL); "
                 f"os.write({sys.argv[1]}, b'!'); time.sleep(120)"]
        print(subprocess.run(child, close_fds=False).returncode, signals)
    """
    with site.live() as workspace:
        process, _ = start_with_pipe(site, workspace, code)
        process.interrupt()
        assert output(process) == "-2 ['SIGINT']\n"


def test_a_signal_that_the_host_ignores_is_not_ignored(site):
    previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        assert "default_int_handler" in site.run("import signal; print(signal.getsignal(signal.SIGINT))")
    finally:
        signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("end", ["stop", "close", "exit"])
def test_nothing_is_left_running(site, end):
    with site.live() as workspace:
        process, pipe = start_with_pipe(site, workspace, DETACH)
        with open(os.dup(pipe), "rb", buffering=0) as held:
            {"stop": process.stop, "close": workspace.close, "exit": (site.project / "outputs/end").touch}[end]()
            assert finish(process).reason == ("exit" if end == "exit" else "stopped")
            os.set_blocking(held.fileno(), False)
            assert held.read(1) == b""
        process.stop()
        process.interrupt()
        assert workspace.tmp.exists() == (end != "close")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_killed_host_leaves_nothing_behind(site):
    reader, writer = os.pipe()
    if (host := os.fork()) == 0:
        try:
            site.start(site.live(), DETACH, writer, pass_fds=[writer]).ending()
        finally:
            os._exit(1)
    os.close(writer)
    try:
        assert receive(reader) == b"!"
    finally:
        os.kill(host, signal.SIGKILL)
        os.waitpid(host, 0)
    assert receive(reader) == b""
    os.close(reader)
    eventually(lambda: not os.listdir(site.top / f"tmp/modelnb-{site.uid}"))


def test_a_process_outlives_the_thread_that_started_it(site):
    with site.live() as workspace:
        started = []
        thread = threading.Thread(target=lambda: started.extend(start_with_pipe(site, workspace, DETACH)))
        thread.start()
        thread.join()
        (site.project / "outputs/end").touch()
        assert output(started[0]) == ""


def test_one_large_allocation_is_a_memory_error(site):
    site.set(memory=100 * MB)
    assert site.run("try: bytearray(200_000_000)\nexcept MemoryError: print('refused')") == "refused\n"


def test_shared_mappings_count_as_memory(site):
    site.set(memory=40 * MB)
    code = """
        import mmap, time
        block = mmap.mmap(-1, 60_000_000)
        block[::4096] = bytes(len(range(0, len(block), 4096)))
        time.sleep(120)
    """
    with site.live() as workspace:
        ending = finish(site.start(workspace, code))
    assert ending.reason == "memory"
    assert "40 MB" in ending.describe() and "sandbox.memory" in ending.describe()


def test_too_many_processes(site):
    site.set(processes=5)
    with site.live() as workspace:
        ending = finish(site.start_program(workspace, ["sh", "-c", "for n in 1 2 3 4 5; do sleep 120 & done; wait"]))
    assert ending.reason == "processes" and "sandbox.processes" in ending.describe()


def test_forks_that_share_their_memory_stay_within_the_limits(site):
    site.set(memory=60 * MB, processes=4)
    code = """
        import os, time
        block = b"x" * 25_000_000
        if os.fork() and os.fork() and os.fork():
            time.sleep(0.6)
            print("done")
        else:
            time.sleep(120)
    """
    assert site.run(code) == "done\n"


def test_the_size_of_a_file_is_limited(site):
    site.set(file_size=1000)
    with site.live() as workspace:
        ending = finish(site.start_program(workspace, ["dd", "if=/dev/zero", "of=outputs/x", "count=9"]))
    assert "sandbox.file_size" in ending.describe()
    assert (site.project / "outputs/x").stat().st_size == 1000


@pytest.mark.parametrize(("uid", "tier"), [(os.getuid(), "none")])
def test_descendants_are_found_on_kernels_that_do_not_list_children(site, monkeypatch):
    with site.live() as workspace:
        start_with_pipe(site, workspace, DETACH)
        listed = tree.generations()
        monkeypatch.setattr(tree, "_LISTS_CHILDREN", False)
        assert set(listed[1]) & set(tree.generations()[1])
