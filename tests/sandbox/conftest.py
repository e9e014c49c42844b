# The ordinary user may be unable to read this interpreter's library, so what loads lazily is loaded here.
import encodings.idna
import encodings.utf_8_sig  # noqa: F401
import functools
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import modelnb.sandbox.supervisor.linux
import modelnb.sandbox.tiers.bubblewrap
import modelnb.sandbox.tiers.container
import modelnb.sandbox.tiers.seatbelt
import modelnb.sandbox.tiers.selfcheck
from modelnb.sandbox.files import overlay
from modelnb.sandbox.supervisor.remove import remove_tree
from modelnb.sandbox.tiers import container, landlock
from sandbox.harness import NOBODY, TIERS, Site, acting_as

SYSTEM_PYTHON = "/usr/bin/python3"


def pytest_collection_modifyitems(items):
    """A container is slow to start. Where root runs every test in one, the ordinary user repeats only a few."""

    def is_repeat(item):
        chosen = item.callspec.params if hasattr(item, "callspec") else {}
        is_rootless = (chosen.get("tier"), chosen.get("uid")) == ("container", "user")
        return is_rootless and item.path.name not in ("test_container.py", "test_view.py")

    if os.getuid() == 0:
        items[:] = [item for item in items if not is_repeat(item)]


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    """Only the test's body runs as its user: pytest keeps its own rights."""
    site = pyfuncitem.funcargs.get("site")
    with acting_as(site.uid if isinstance(site, Site) else os.getuid()):
        return (yield)


@pytest.fixture(scope="session")
def public():
    """A folder that every user can read, with a copy of the supervisor."""
    folder = Path(tempfile.mkdtemp(prefix="sb", dir="/tmp")).resolve()
    shutil.copytree(overlay.SUPERVISOR_PARENT / "supervisor", folder / "supervisor")
    subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
    yield folder
    remove_tree(str(folder))


@pytest.fixture(params=["root", "user"])
def uid(request):
    if request.param == "root" and os.getuid() != 0:
        pytest.skip("pytest is not running as root")
    return 0 if request.param == "root" else os.getuid() or NOBODY


@pytest.fixture(params=TIERS)
def tier(request):
    """Tests may override this. `landlock-abi1` uses only what the oldest Landlock has."""
    return request.param


@pytest.fixture
def site(public, uid, tier, monkeypatch, request):
    name, _, abi = tier.partition("-abi")
    _skip_unless_offered(name, uid, int(abi or 1))
    if abi:
        monkeypatch.setattr(landlock, "abi", lambda: int(abi))
    site = Site(Path(tempfile.mkdtemp(prefix="", dir=public)), uid, name)
    cache = public / f"cache-{uid}-{tier}"
    for folder in (site.top, site.home, site.project, site.outside, site.top / "tmp", cache):
        folder.mkdir(exist_ok=True)
        os.chown(folder, uid, -1)
    monkeypatch.setenv("HOME", str(site.home))
    monkeypatch.setenv("TMPDIR", str(site.top / "tmp"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(site.home / ".config"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
    monkeypatch.setenv("JUPYTER_RUNTIME_DIR", str(site.home / ".jupyter"))
    if uid != os.getuid():
        _use_what_everybody_can_read(public, monkeypatch)
    if name == "container":
        _use_podman(request.getfixturevalue("podman_folder") / str(uid), uid, monkeypatch)
    yield site
    remove_tree(str(site.top))


@pytest.fixture(scope="session")
def podman_folder(public):
    """Rootless Podman keeps a process for each runtime folder, which holds its user namespace."""
    folder = public / "podman"
    folder.mkdir()
    yield folder
    for record in folder.glob("*/libpod/tmp/pause.pid"):
        os.kill(int(record.read_text()), signal.SIGKILL)


def _use_podman(folder, uid, monkeypatch):
    if uid != 0:
        folder.mkdir(mode=0o700, exist_ok=True)
        os.chown(folder, uid, -1)
        monkeypatch.setenv("XDG_RUNTIME_DIR", str(folder))
        monkeypatch.setenv("XDG_DATA_HOME", str(folder))
    if not shutil.which("podman"):
        pytest.skip("Podman is not installed")
    with acting_as(uid):
        command = container.find_engine().command
    limits = ("--ulimit=nofile=1024", "--ulimit=nproc=4096")
    mounts = [f"-v={path}:{path}:ro" for path in ("/usr", "/lib", "/lib64") if os.path.exists(path)]
    root = folder.with_name(f"root-{uid}")
    root.mkdir(exist_ok=True)
    os.chown(root, uid, -1)
    if not _runs(uid, *command, "run", "--rm", "--network=none", *limits, *mounts, "--rootfs", root, "/usr/bin/true"):
        pytest.skip("Podman can't run a container here")


def _use_what_everybody_can_read(public, monkeypatch):
    monkeypatch.setattr(overlay, "SUPERVISOR_PARENT", public)
    monkeypatch.setattr(modelnb.sandbox.tiers.choice, "__file__", str(public / "supervisor" / "tiers" / "choice.py"))
    monkeypatch.setattr(sys, "executable", SYSTEM_PYTHON)
    monkeypatch.setattr(sys, "prefix", "/usr")
    monkeypatch.setattr(sys, "base_prefix", "/usr")


def _skip_unless_offered(name, uid, abi):
    """Asks the machine, not our self-check: a tier that we broke must fail, not be skipped."""
    if uid != os.getuid() and not _runs(uid, SYSTEM_PYTHON, "-c", "import tomllib"):
        pytest.skip(f"the ordinary user needs Python 3.11 or later at {SYSTEM_PYTHON}")
    if name == "landlock" and landlock.abi() < abi:
        pytest.skip(f"this kernel lacks Landlock ABI {abi}")
    bwrap = ("bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true")
    if name == "bubblewrap" and not _runs(uid, *bwrap):
        pytest.skip("bwrap is missing, or may not create namespaces here")


@functools.cache
def _runs(uid, *argv):
    with acting_as(uid):
        try:
            return subprocess.run(argv, capture_output=True, cwd="/").returncode == 0
        except OSError:
            return False
