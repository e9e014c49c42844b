import os
import signal

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("support")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=200)
settings.load_profile("seeded")
# A script's background job ignores SIGINT, and so would each command that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Tests run side by side, and OpenBLAS's idle threads spin for a tenth of a second in each new kernel.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

VENDORS = ("OPENAI", "AZURE_OPENAI", "ANTHROPIC", "GEMINI", "GOOGLE_API", "OPENROUTER", "OLLAMA")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, since tests often wait for a process or a timer."""
    return (os.cpu_count() or 1) + 1


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="session", autouse=True)
def shared_state(tmp_path_factory):
    """Kernels and servers that outlive a test leave their traces here."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.setenv("MODELNB_KEEP_KERNELS", "0")
        yield


@pytest.fixture(autouse=True)
def isolated_user(tmp_path_factory, shared_cache, monkeypatch):
    """No test sees the developer's settings or keys, and none asks a package index unless it says so."""
    for name in list(os.environ):
        if name.startswith(("MODELNB_", "VIRTUAL_ENV", "CONDA_PREFIX", "OTEL_", *VENDORS)):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
    monkeypatch.setenv("XDG_CACHE_HOME", str(shared_cache))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    monkeypatch.setenv("MODELNB_REPLY_CACHE", "false")
    # On a slow machine any notebook would seem worth keeping, and its keeper would outlive the test.
    monkeypatch.setenv("MODELNB_KEEP_KERNELS", "0")
    monkeypatch.setenv("UV_OFFLINE", "1")


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty folder to work in."""
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def sales(project):
    from support import SALES

    (project / "sales.csv").write_text(SALES)
    return "sales.csv"


@pytest.fixture(scope="session")
def tier_problems():
    from modelnb.sandbox import check_tier

    return {name: check_tier(name).problem for name in ("bubblewrap", "landlock")}


@pytest.fixture(params=["bubblewrap", "landlock"])
def each_tier(request, tier_problems, monkeypatch):
    if problem := tier_problems[request.param]:
        pytest.skip(f"{request.param} does not work on this machine: {problem}")
    monkeypatch.setenv("MODELNB_SANDBOX_TIER", request.param)
    return request.param


@pytest.fixture
def index(isolated_user, tmp_path, monkeypatch):
    """A package index on loopback. Tests give one name different contents, so each has its own cache."""
    from wheels import Index

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "my cache"))
    with Index(tmp_path / "index") as index:
        index.use(monkeypatch)
        yield index


@pytest.fixture
def tools(isolated_user, tmp_path):
    from tooling import Tools

    return Tools(tmp_path / "tools")


@pytest.fixture(scope="session")
def _shared_kernels():
    started = []
    yield started
    for kernel in started:
        kernel.close()


@pytest.fixture
def shared(isolated_user, _shared_kernels, tmp_path_factory, monkeypatch):
    """A kernel for the rules of a turn. It is started by the first test that needs it, and works in its own folder."""
    from turns import SharedKernel

    if not _shared_kernels:
        _shared_kernels.append(SharedKernel(tmp_path_factory.mktemp("shared")))
    (kernel,) = _shared_kernels
    kernel.clear_folder()
    monkeypatch.chdir(kernel.folder)
    return kernel


def pytest_make_parametrize_id(val, argname):
    # Compressed bytes hold the time, and all workers must give a test the same name.
    return argname if isinstance(val, bytes) else None
