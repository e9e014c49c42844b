import tempfile
from pathlib import Path

import pytest
from playwright.sync_api import expect

from jupyterlab_driver import CHROMIUM, PATIENCE_SECONDS, Lab, Server, chromium
from scripted import ScriptedModel

expect.set_options(timeout=PATIENCE_SECONDS * 1000)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.xdist_group("lab"))


@pytest.fixture(scope="package")
def browser():
    if CHROMIUM is None:
        pytest.skip("chromium is not on PATH: install it with `apt-get install chromium`")
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="package")
def server(browser, tmp_path_factory, shared_cache):
    with Server(tmp_path_factory.mktemp("lab"), {"XDG_CACHE_HOME": str(shared_cache)}) as server:
        yield server


@pytest.fixture
def lab(server, browser):
    lab = Lab(server, browser, tempfile.mkdtemp(prefix="project", dir=server.root))
    yield lab
    lab.close()
    server.reset()


@pytest.fixture
def model(server):
    """The model of the server's kernels. A test extends its `replies`."""
    with ScriptedModel() as model:
        server.configure(model="scripted", base_url=model.url)
        yield model
