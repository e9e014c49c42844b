# The ordinary user may be unable to read this interpreter's library, so what loads lazily is loaded here.
import encodings.idna
import encodings.utf_8_sig  # noqa: F401
import functools
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import modelnb.sandbox.canary
import modelnb.sandbox.warden.kernel
from modelnb.sandbox import landlock, process
from modelnb.sandbox.warden.remove import remove_tree
from sandbox.harness import NOBODY, Site, acting_as

SYSTEM_PYTHON = "/usr/bin/python3"


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    """Only the test's body runs as its user: pytest keeps its own rights."""
    site = pyfuncitem.funcargs.get("site")
    with acting_as(site.uid if isinstance(site, Site) else os.getuid()):
        return (yield)


@pytest.fixture(scope="session")
def public():
    """A folder that every user can read, with a copy of the warden."""
    folder = Path(tempfile.mkdtemp(prefix="sb", dir="/tmp")).resolve()
    shutil.copytree(process.WARDEN_PARENT / "warden", folder / "warden")
    subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
    yield folder
    remove_tree(str(folder))


@pytest.fixture(params=["root", "user"])
def uid(request):
    if request.param == "root" and os.getuid() != 0:
        pytest.skip("pytest is not running as root")
    return 0 if request.param == "root" else os.getuid() or NOBODY


@pytest.fixture(params=["bubblewrap", "landlock"])
def tier(request):
    """Tests may override this. `landlock-abi1` uses only what the oldest Landlock has."""
    return request.param


@pytest.fixture
def site(public, uid, tier, monkeypatch):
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
    yield site
    remove_tree(str(site.top))


def _use_what_everybody_can_read(public, monkeypatch):
    monkeypatch.setattr(process, "WARDEN_PARENT", public)
    monkeypatch.setattr(modelnb.sandbox.tiers, "__file__", str(public / "warden" / "watch.py"))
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
