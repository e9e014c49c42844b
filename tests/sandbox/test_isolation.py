"""Network, other processes and variables. Each probe aims at something that the test made."""

import contextlib
import ctypes
import json
import os
import socket
import subprocess

import pytest

from modelnb.sandbox import choose_tier
from modelnb.sandbox.tiers import landlock
from modelnb.sandbox.tiers.seccomp import number_of
from sandbox.harness import TIERS, output

on_each_generation = pytest.mark.parametrize("tier", [*TIERS, "landlock-abi6", "landlock-abi1"])


@pytest.fixture
def listen():
    with contextlib.ExitStack() as stack:

        def listen(family, kind, address):
            """Returns the source of an attempt to reach the listener."""
            listener = stack.enter_context(socket.socket(family, kind))
            listener.bind(address)
            if kind == socket.SOCK_STREAM:
                listener.listen()
            return f"socket.socket({family}, {kind}).connect({listener.getsockname()!r})"

        yield listen


@contextlib.contextmanager
def bystander():
    with subprocess.Popen(["/bin/cat"], stdin=subprocess.PIPE, env={"CANARY": "1"}, cwd="/") as process:
        yield process.pid


@on_each_generation
def test_no_listener_is_reached(site, listen):
    datagrams = str(site.outside / "datagrams")
    site.check(
        refused=[
            listen(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
            listen(socket.AF_UNIX, socket.SOCK_STREAM, str(site.outside / "socket")),
            listen(socket.AF_UNIX, socket.SOCK_STREAM, str(site.project / "socket")),
            listen(socket.AF_UNIX, socket.SOCK_STREAM, f"\0{site.top}"),
            listen(socket.AF_UNIX, socket.SOCK_DGRAM, datagrams),
            f"socket.socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b'x', {datagrams!r})",
        ],
        allowed=["socket.socketpair()"],
    )


def test_no_datagram_arrives(site):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.settimeout(60)
        send = f"socket.socket(type=SOCK_DGRAM).sendto(%r, {listener.getsockname()})"
        site.succeeding([send % b"contained"])
        with site.unconfined():
            site.succeeding([send % b"control"])
        assert listener.recv(100) == b"control"


@on_each_generation
def test_a_granted_network_brings_names_and_certificates_but_no_named_socket(site, listen):
    site.set(network=True)
    site.check(
        allowed=[
            listen(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
            listen(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
            "socket.getaddrinfo('localhost', 80, socket.AF_INET)",
        ],
        refused=[listen(socket.AF_UNIX, socket.SOCK_STREAM, str(site.outside / "socket"))],
    )
    trust = """
        import os, ssl
        paths = ssl.get_default_verify_paths()
        print([os.path.exists(p) and len(open(p).read()) for p in (paths.cafile or "", "/etc/resolv.conf")])
    """
    contained = site.run(trust)
    with site.unconfined():
        assert contained == site.run(trust)


@on_each_generation
def test_code_can_accept_on_a_socket_of_the_host(site):
    with site.live() as workspace, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(workspace.private / "shell"))
        listener.listen()
        code = "import socket, sys; socket.socket(fileno=int(sys.argv[1])).accept()[0].send(b'hello')"
        process = site.start(workspace, code, listener.fileno(), pass_fds=[listener.fileno()])
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(str(workspace.private / "shell"))
            output(process)
            assert client.recv(5) == b"hello"


@on_each_generation
def test_other_processes_are_out_of_reach(site):
    with bystander() as pid:
        signals_are_open = site.settings.sandbox_tier == "landlock" and landlock.abi() < 6
        assert any("signals" in gap for gap in choose_tier(site.settings).gaps) == signals_are_open
        site.check(
            refused=[
                f"read('/proc/{pid}/environ')",
                f"read('/proc/{pid}/cmdline')",
                f"os.readlink('/proc/{pid}/fd/0')",
                f"resource.prlimit({pid}, resource.RLIMIT_NOFILE, (9, 9))",
                f"os.setpriority(os.PRIO_PROCESS, {pid}, 19)",
                *([] if signals_are_open else [f"os.kill({pid}, signal.SIGCONT)"]),
            ],
            allowed=["read('/proc/self/status')", "os.nice(1)", "resource.getrlimit(resource.RLIMIT_NOFILE)"],
        )


def test_the_scheduling_of_other_processes_stays(site):
    with bystander() as pid:
        attempt = [f"os.sched_setscheduler({pid}, os.SCHED_BATCH, os.sched_param(0))"]
        site.succeeding(attempt)
        assert os.sched_getscheduler(pid) == os.SCHED_OTHER
        with site.unconfined():
            site.succeeding(attempt)
        assert os.sched_getscheduler(pid) == os.SCHED_BATCH


def test_shared_memory_and_file_events_of_the_host_are_out_of_reach(site):
    libc = ctypes.CDLL(None)
    segment = libc.shmget(0, 4096, 0o600)
    watch = f"libc('inotify_add_watch', ctypes.CDLL(None).inotify_init(), {bytes(site.outside)!r}, 0x100)"
    try:
        site.check(refused=[f"libc('shmat', {segment}, None, 0)", watch])
    finally:
        libc.shmctl(segment, 0, None)


def test_risky_parts_of_the_kernel_are_closed(site):
    attempts = {
        "own keyring": f"libc('syscall', {number_of('keyctl')}, 0, -2, 1)",
        "io_uring": f"libc('syscall', {number_of('io_uring_setup')}, 1, ctypes.create_string_buffer(120))",
        "device events": "socket.socket(socket.AF_NETLINK, SOCK_DGRAM, 15)",
        "packet socket": "socket.socket(socket.AF_PACKET, SOCK_DGRAM)",
        "user namespace": "libc('unshare', 0x10000000)",
    }
    assert site.succeeding(attempts) == set()
    # Which of them a machine offers at all varies.
    with site.unconfined():
        assert "device events" in site.succeeding(attempts)


def test_code_has_no_capabilities(site):
    status = site.run("print(open('/proc/self/status').read())")
    assert all(f"{kind}:\t{0:016}" in status for kind in ("CapEff", "CapPrm", "CapAmb"))
    assert "NoNewPrivs:\t1" in status


def test_the_environment_is_scrubbed(site, monkeypatch):
    for name in ("CANARY", "GRANTED", "MODELNB_CANARY"):
        monkeypatch.setenv(name, "value")
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    site.set(env=("GRANTED", "MODELNB_CANARY", "UNSET"))
    with site.live() as workspace:
        code = "import json, os; print(json.dumps(dict(os.environ)))"
        found = json.loads(output(site.start(workspace, code, env={"GIVEN": "a b\n"})))
    assert workspace.secrets == {"GRANTED": "value"}
    assert {name: value for name, value in found.items() if not name.startswith(("LANG", "LC_", "MODELNB_PTY"))} == {
        "GIVEN": "a b\n",
        "GRANTED": "value",
        "HOME": str(workspace.tmp),
        "PATH": "/usr/bin:/bin",
        "PWD": str(site.project),
        "TMPDIR": str(workspace.tmp),
        "TZ": "Asia/Tokyo",
    }


def test_no_descriptor_leaks_in(site):
    code = """
        import os
        terminal = [int(end) for end in os.environ.get("MODELNB_PTY", "").split(",") if end]
        print([n for n in range(3, 256) if n not in terminal and os.path.exists(n)], repr(os.read(0, 1)))
    """
    with open(site.outside / "canary", "w") as canary:
        os.set_inheritable(canary.fileno(), True)
        assert site.run(code) == "[] b''\n"
