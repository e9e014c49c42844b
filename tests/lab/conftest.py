import tempfile
from pathlib import Path

import pytest
from playwright.sync_api import expect

from jupyterlab_driver import CHROMIUM, PATIENCE_SECONDS, Lab, Server, chromium
from scripted import ScriptedModel

expect.set_options(timeout=PATIENCE_SECONDS * 1000)
# No test uses these, and each would add to the time that a page takes to load or to show a cell.
UNUSED = "console csvviewer debugger documentsearch extensionmanager fileeditor help hub imageviewer inspector"
UNUSED += (
    " logconsole lsp markdownviewer metadataform celltags pluginmanager running settingeditor terminal toc tooltip"
)
DISABLED = [
    *(f"@jupyterlab/{name}-extension" for name in UNUSED.split()),
    "jupyterlab-plotly",
    "@jupyter-notebook/lab-extension",
]
# Without a GPU, each frame of an animation costs time. A toast waits for its own to end, so each keeps one step.
NO_ANIMATION = """{
    const sheet = new CSSStyleSheet();
    sheet.replaceSync('* { animation-timing-function: steps(1) !important; transition: none !important }');
    document.adoptedStyleSheets.push(sheet);
}"""
SERVER_EXTENSIONS = {"jupyterlab": True, "jupyter_lsp": False, "jupyter_server_terminals": False, "notebook": False}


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
    flags = [f"--ServerApp.jpserver_extensions={SERVER_EXTENSIONS}"]
    with Server(tmp_path_factory.mktemp("lab"), {"XDG_CACHE_HOME": str(shared_cache)}, flags, DISABLED) as server:
        yield server


@pytest.fixture(scope="package")
def tab(server, browser):
    lab = Lab(server, browser, server.root, height=1400, reduced_motion="reduce")
    lab.context.add_init_script(NO_ANIMATION)
    yield lab
    lab.close()


@pytest.fixture
def lab(tab):
    """The one tab that all tests share, on a new folder. Loading JupyterLab takes longer than most tests do."""
    tab.folder = Path(tempfile.mkdtemp(prefix="project", dir=tab.server.root))
    yield tab
    tab.clear()
    tab.server.reset()


@pytest.fixture
def model(server):
    """The model of the server's kernels. A test extends its `replies`."""
    with ScriptedModel() as model:
        server.configure(model="scripted", base_url=model.url, proof="never")
        yield model


@pytest.fixture
def proving(server, model):
    """End each turn with its proof, as by default."""
    server.configure(model="scripted", base_url=model.url)
