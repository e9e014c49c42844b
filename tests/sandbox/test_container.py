"""What only the tier `container` has to get right. The other files here run on it too."""

import json
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

import modelnb
from modelnb.errors import InputError, UnavailableError
from modelnb.proof import provenance
from modelnb.sandbox import choose_tier
from modelnb.sandbox.policy import Access
from modelnb.sandbox.supervisor import tree
from modelnb.sandbox.tiers import container
from sandbox.harness import eventually, finish, output, plant
from support import answer, ask, python, read

once = pytest.mark.parametrize("uid", [os.getuid()])
WAITING = "import time; open('outputs/started', 'w').close(); time.sleep(120)"


@pytest.fixture
def tier():
    return "container"


def containers_of(site):
    """Those that mount something of this test."""
    listing = [*container.find_engine().command, "ps", "--all", "--format=json"]
    found = json.loads(subprocess.run(listing, capture_output=True, check=True, cwd="/").stdout)
    return [each for each in found if str(site.project) in each["Mounts"]]


def test_odd_paths_stay_text_and_outputs_are_the_users(site):
    site.folder = site.home / "a, \"b\":ro,'c' =é\n"
    hidden = ['.x",target=/y', ".a,b:c/d", ".e "]
    plant(site.folder, "a", *hidden)
    refused = ["write('a')", *(f"read({name!r})" for name in hidden)]
    umask = os.umask(0o027)
    try:
        site.check(allowed=["read('a')", "write('outputs/b')"], refused=refused)
    finally:
        os.umask(umask)
    status = (site.folder / "outputs/b").stat()
    assert (status.st_uid, status.st_mode & 0o777) == (site.uid, 0o640)


@once
@pytest.mark.parametrize("name", [".a\r\nb", ".\udcff"])
def test_a_name_that_an_engine_would_change_is_refused(site, name):
    plant(site.project, name)
    with pytest.raises(InputError, match="Rename it"):
        site.run("pass")


def test_descriptors_arrive_as_they_are_and_can_carry_more(site):
    code = """
        import os, socket
        line = socket.socket(fileno=700)
        os.write(socket.recv_fds(line, 1, 1)[1][0], line.type.name.encode())
    """
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with site.live() as workspace, ours, theirs, open(site.outside / "later", "w") as later:
        process = site.start(workspace, code, pass_fds=[os.dup2(theirs.fileno(), 700)])
        os.close(700)
        socket.send_fds(ours, [b"!"], [later.fileno()])
        output(process)
    assert (site.outside / "later").read_text() == "SOCK_SEQPACKET"


def test_the_supervisor_inside_is_out_of_reach(site):
    attempts = [
        "read('/proc/1/environ')",
        "open('/proc/1/mem', 'r+b')",
        "os.readlink('/proc/1/fd/0')",
        "resource.prlimit(1, resource.RLIMIT_NOFILE, (0, 0))",
        "os.setpriority(os.PRIO_PROCESS, 1, 19)",
        "socket.socket(AF_UNIX).connect('/.supervisor')",
    ]
    without_effect = "assert b'supervisor' in open('/proc/1/cmdline', 'rb').read()"
    # Landlock refuses the signals where it can. Linux drops them in any case.
    without_effect += "; [ctypes.CDLL(None).kill(1, each) for each in (signal.SIGSTOP, signal.SIGKILL)]"
    assert site.succeeding([*attempts, without_effect]) == {without_effect}


def test_the_engine_is_not_told_a_granted_value(site, monkeypatch):
    monkeypatch.setenv("GRANTED", value := os.urandom(8).hex())
    site.set(env=("GRANTED",))
    with site.live() as workspace:
        site.start(workspace, WAITING)
        eventually((site.project / "outputs/started").exists)
        [running] = containers_of(site)
        known = subprocess.check_output(
            [*container.find_engine().command, "inspect", running["Id"]], text=True, cwd="/"
        )
        assert value == workspace.secrets["GRANTED"] and "CreateCommand" in known and value not in known
    assert containers_of(site) == []


@once
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("victim", ["host", "supervisor"])
def test_no_container_is_left_after_a_kill(site, victim):
    choose_tier(site.settings)
    if (host := os.fork()) == 0:
        try:
            site.start(site.live(), WAITING).ending()
        finally:
            os._exit(1)
    try:
        eventually((site.project / "outputs/started").exists)
        # The code can start before the engine has noted that it runs.
        eventually(lambda: [each["State"] for each in containers_of(site)] == ["running"])
        [supervisor] = tree._scan()[host]
    except BaseException:
        os.kill(host, signal.SIGKILL)
        raise
    os.kill(host if victim == "host" else supervisor, signal.SIGKILL)
    os.waitpid(host, 0)
    eventually(lambda: not containers_of(site))


@once
def test_a_stop_during_the_start_runs_no_code_and_leaves_nothing(site):
    with site.live() as workspace:
        process = site.start(workspace, WAITING)
        process.stop()
        assert process.ending().reason == "stopped" and containers_of(site) == []
        assert sorted(os.listdir(workspace.own)) == ["host", "layers", "monitor", "monitor.log", "shm", "tmp"]
    assert os.listdir(site.project / "outputs") == []


@once
def test_an_engine_that_fails_is_quoted(site, monkeypatch):
    choose_tier(site.settings)
    monkeypatch.setattr(container, "_ISOLATION", ("--no-such-option",))
    with site.live() as workspace:
        ending = finish(site.start(workspace, "pass"))
    assert (ending.reason, ending.code) == ("exit", 125) and "no-such-option" in ending.log


def test_file_systems_below_a_read_only_folder_are_made_read_only_too():
    assert container._inner_mounts({Path("/dev"): Access.READ})[Path("/dev/shm")] is Access.READ
    assert container._inner_mounts({Path("/dev"): Access.WRITE}) == {}


def stand_in_for_docker(site, monkeypatch, script):
    program = site.outside / "docker"
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    monkeypatch.setattr(container, "find_program", {"docker": str(program)}.get)


@once
def test_dockers_commands_and_image_work_on_podman(site, monkeypatch):
    podman = " ".join(container.find_engine().command)
    storage = f"--storage-driver vfs --root {site.top}/images --runroot {site.top}/run --tmpdir {site.top}/run"
    options = '["name=rootless"]' if site.uid else "[]"
    stand_in_for_docker(site, monkeypatch, f"[ $1 = info ] && exec echo '{options}'\nexec {podman} {storage} \"$@\"")
    plant(site.project, "a", ".git/config")
    assert choose_tier(site.settings).untested == "Docker"
    site.check(allowed=["read('a')", "write('outputs/a')"], refused=["write('a')", "read('.git/config')"])


@once
def test_a_docker_that_is_not_running_is_refused_with_a_fix(site, monkeypatch):
    stand_in_for_docker(site, monkeypatch, "echo 'no daemon' >&2; exit 1")
    with pytest.raises(UnavailableError, match=r"no daemon.*start Docker"):
        choose_tier(site.settings)


@once
def test_a_turn_is_proved_recorded_replayed_and_swept(site, sales, shared_cache, monkeypatch):
    monkeypatch.setenv("MODELNB_SANDBOX_TIER", "container")
    monkeypatch.setenv("XDG_CACHE_HOME", str(shared_cache))
    step = "```parameters\nn = 1\n```\n" + python("total = n * df['amount'].sum()\ndf.to_csv('outputs/copy.csv')")
    result, _, _ = ask([step, answer("It is {{ total:.2f }}.")], data=sales, proof="auto")
    assert (result.answer, result.verdict) == ("It is 143.50.", "reproduced")
    shutil.rmtree("outputs")
    modelnb.record("report.ipynb", in_place=True)
    files = {(file.path, file.access) for file in provenance.recorded(read("report.ipynb"))}
    assert files == {("sales.csv", "read"), ("outputs/copy.csv", "written")} and os.path.exists("outputs/copy.csv")
    assert modelnb.replay("report.ipynb").verdict == "reproduced"
    swept = modelnb.batch("report.ipynb", grid={"n": [2, 4]}, output="out", jobs=1)
    assert [run.answer.splitlines()[0] for run in swept.runs] == ["It is 287.00.", "It is 574.00."]
    assert not swept.notes
