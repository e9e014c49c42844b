"""A real Jupyter server and a real browser, for tests, benchmarks and screenshots."""

import contextlib
import json
import os
import secrets
import shutil
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import nbformat
from playwright.sync_api import sync_playwright

BIN = Path(sys.executable).parent
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
PATIENCE_SECONDS = 60
PANEL = "jupyterapp.shell.currentWidget"

_BROWSER_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
_SERVER_FLAGS = [
    "--allow-root",
    "--no-browser",
    "--ip=127.0.0.1",
    "--port=0",
    "--LabApp.expose_app_in_browser=True",
    "--JupyterNotebookApp.expose_app_in_browser=True",
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]
_CLOSE_ALL = """async () => {
    for (let dialog; (dialog = document.querySelector('.jp-Dialog')); await new Promise(done => setTimeout(done, 10))) {
        dialog.dispatchEvent(new KeyboardEvent('keydown', {key: 'Escape', keyCode: 27, bubbles: true}));
    }
    [...jupyterapp.shell.widgets('main')].filter(widget => widget.context).forEach(widget => widget.dispose());
    if (jupyterapp.commands.isToggled('modelnb:toggle-approval')) {
        await jupyterapp.commands.execute('modelnb:toggle-approval');
    }
    if (document.querySelector('.jp-Notification-Center')?.checkVisibility()) {
        await jupyterapp.commands.execute('apputils:display-notifications');
    }
    await jupyterapp.commands.execute('apputils:dismiss-notification');
}"""
_INHERITED = ("LANG", "TMPDIR", "LD_LIBRARY_PATH", "OPENBLAS_NUM_THREADS")


def until(condition, pause=time.sleep):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError("it never happened")
        pause(0.05)
    return result


class Server:
    """Serves `root`. Its kernels see no setting or key of the developer's; `env` adds variables.

    `disabled` names extensions of the page that are not to start.
    """

    def __init__(self, folder, env=None, flags=(), disabled=(), program=BIN / "jupyter-lab"):
        self.home, self.root, self.log = Path(folder, "home"), Path(folder, "root"), Path(folder, "server.log")
        self.token = secrets.token_hex(16)
        self.env = {
            **{name: os.environ[name] for name in _INHERITED if name in os.environ},
            "PATH": f"{Path(program).parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(self.home),
            "XDG_CONFIG_HOME": str(self.home / ".config"),
            "JUPYTERLAB_SETTINGS_DIR": str(self.home / "settings"),
            "JUPYTERLAB_WORKSPACES_DIR": str(self.home / "workspaces"),
            "JUPYTER_RUNTIME_DIR": str(self.home / "runtime"),
            "JUPYTER_PATH": str(self.home / "jupyter"),
            "UV_OFFLINE": "1",
            **(env or {}),
        }
        settings = {"page_config_data": {"buildCheck": False, "buildAvailable": False}}
        self._command = [program, *_SERVER_FLAGS, f"--ServerApp.tornado_settings={settings}", *flags]
        self._command.append(f"--IdentityProvider.token={self.token}")
        self._disabled = dict.fromkeys(disabled, True)

    def __enter__(self):
        self.root.mkdir(parents=True, exist_ok=True)
        self.reset()
        (page_config := self.home / ".jupyter/labconfig/page_config.json").parent.mkdir(parents=True, exist_ok=True)
        page_config.write_text(json.dumps({"disabledExtensions": self._disabled}))
        with self.log.open("w") as log:
            self._process = subprocess.Popen(
                self._command, cwd=self.root, env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        try:
            self.url = until(self._address)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.terminate()
        try:
            self._process.wait(30)
        except subprocess.TimeoutExpired:
            self._process.kill()

    @property
    def pid(self):
        return self._process.pid

    def api(self, path, method="GET"):
        headers = {"Authorization": f"token {self.token}"}
        request = urllib.request.Request(f"{self.url}/api/{path}", headers=headers, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as response:
            return json.loads(response.read() or "null")

    def configure(self, **settings):
        """Replace the user's modelnb settings."""
        path = self.home / ".config/modelnb/config.toml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"{name} = {json.dumps(value)}\n" for name, value in settings.items()))

    def set(self, plugin, **values):
        """Replace a JupyterLab plugin's settings, for pages that load from now on."""
        path = self.home / "settings" / f"{plugin.replace(':', '/')}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))

    def reset(self):
        """End all kernels, and forget settings, grants and layout."""
        for session in self.api("sessions") if hasattr(self, "url") else ():
            self.api(f"sessions/{session['id']}", "DELETE")
        for name in (".config", "settings", "workspaces", "jupyter"):
            shutil.rmtree(self.home / name, ignore_errors=True)
        self.set("@jupyterlab/apputils-extension:notification", fetchNews="false", checkForUpdates=False)

    def _address(self):
        if self._process.poll() is not None:
            raise RuntimeError(f"The server ended:\n{self.log.read_text()}")
        for path in (self.home / "runtime").glob("jpserver-*.json"):
            with contextlib.suppress(ValueError):
                return json.loads(path.read_text())["url"].rstrip("/")
        return None


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_BROWSER_FLAGS)
        with contextlib.closing(browser):
            yield browser


class Lab:
    """One browser tab, on a folder under the server's root. Methods act on the current notebook.

    A cell is named by its index. `errors` has the page's uncaught exceptions.
    """

    def __init__(self, server, browser, folder, width=1100, height=1800, **options):
        self.server, self.folder, self.errors = server, Path(folder), []
        self.context = browser.new_context(viewport={"width": width, "height": height}, **options)
        self.context.set_default_timeout(PATIENCE_SECONDS * 1000)
        self.new_tab()

    def new_tab(self):
        self.page = self.context.new_page()
        self.page.on("dialog", lambda dialog: dialog.accept())
        self.page.on("pageerror", lambda error: self.errors.append(error.stack or error.message))

    def close(self):
        self.context.close()

    def clear(self):
        """Close all documents, dialogs and notifications, so that the page can serve another test."""
        for page in self.context.pages:
            if page is not self.page:
                page.close()
        if self.is_loaded:
            self.page.evaluate(_CLOSE_ALL)
            # JupyterLab's toolbar throws a moment after its tab was shown and closed at once, as the last of two is.
            self.page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done, 50)))")
        self.errors.clear()

    @property
    def is_loaded(self):
        return self.page.url != "about:blank"

    def path(self, name=""):
        """As the server names it."""
        return (self.folder / name).relative_to(self.server.root).as_posix()

    def write(self, *cells, name="report.ipynb", kernel="modelnb"):
        cells = [nbformat.v4.new_code_cell(cell) if isinstance(cell, str) else cell for cell in cells]
        metadata = {"kernelspec": {"name": kernel, "display_name": kernel, "language": "python"}}
        nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=metadata), self.folder / name)

    def visit(self, name="", route="lab/tree"):
        self.page.goto(f"{self.server.url}/{route}/{self.path(name)}?token={self.server.token}")
        self.page.wait_for_function("window.jupyterapp")
        self.page.evaluate("async () => { await jupyterapp.restored }")

    def open(self, *cells, name="report.ipynb", kernel="modelnb", route="lab/tree"):
        """Write a notebook, if cells are given, and open it. The page is loaded only if it is still blank."""
        if cells:
            self.write(*cells, name=name, kernel=kernel)
        if self.is_loaded:
            self.show(name)
        else:
            self.visit(name, route)
        self.ready()

    def reload(self):
        """Load the page again. What is not saved is lost."""
        self.visit("report.ipynb")
        self.show("report.ipynb")

    def browse(self):
        """Show the folder in the file browser."""
        if not self.is_loaded:
            self.visit()
        self.command("filebrowser:go-to-path", path=self.path())

    def ready(self):
        self.page.wait_for_function(f"{PANEL}?.sessionContext?.session?.kernel?.status === 'idle'")

    def show(self, name):
        """Open a notebook in this page, or bring it to the front."""
        self.command("docmanager:open", path=self.path(name))
        self.page.wait_for_function(f"path => {PANEL}?.context?.path === path", arg=self.path(name))
        self.page.wait_for_function(f"{PANEL}.sessionContext.session?.kernel?.connectionStatus === 'connected'")

    def evaluate(self, expression):
        """An expression's repr in the kernel, once what is queued has run."""
        request = {"code": "", "silent": True, "user_expressions": {"value": expression}}
        script = f"async r => (await {PANEL}.sessionContext.session.kernel.requestExecute(r).done).content"
        return self.page.evaluate(script, request)["user_expressions"]["value"]["data"]["text/plain"]

    def until(self, condition):
        return until(condition, lambda seconds: self.page.wait_for_timeout(seconds * 1000))

    def command(self, name, wait=True, **arguments):
        script = "async ([name, args, wait]) => { const c = jupyterapp.commands.execute(name, args); wait && await c }"
        self.page.evaluate(script, [name, arguments, wait])

    def select(self, index):
        self.page.evaluate(f"index => {{ {PANEL}.content.activeCellIndex = index }}", index)

    def set_source(self, index, source):
        self.page.evaluate(
            f"([i, text]) => {PANEL}.content.model.cells.get(i).sharedModel.setSource(text)", [index, source]
        )

    def run(self, index):
        """Start a cell, without waiting for it."""
        self.select(index)
        self.command("notebook:run-cell", wait=False)

    def ask(self, question):
        """Add a question at the end, and start it."""
        self.add(f"%%ask\n{question}")

    def add(self, source):
        """Add a code cell at the end, and start it."""
        cell = {"cell_type": "code", "source": source}
        self.page.evaluate(f"cell => {{ {PANEL}.content.model.sharedModel.addCell(cell) }}", cell)
        self.run(len(self.cells()) - 1)

    def change_turn(self, command, index):
        """Use Ask Again or Undo on this cell's turn, and wait until it is done."""
        self.select(index)
        self.command(f"modelnb:{command}")

    def answered(self, turns=1):
        """Wait until this many questions have become markdown, which is the last thing that a turn does."""
        self.until(lambda: self.roles().count("question") == turns)

    def notebook(self):
        """The document as it is in the page."""
        return nbformat.from_dict(json.loads(self.page.evaluate(f"JSON.stringify({PANEL}.content.model.toJSON())")))

    def cells(self, role=None):
        return [cell for cell in self.notebook().cells if role in (None, _role(cell))]

    def roles(self):
        return [_role(cell) for cell in self.cells()]

    def cell(self, index):
        """A locator. JupyterLab draws only the cells near the viewport."""
        return self.page.locator(f".jp-Notebook:visible .jp-Cell[data-windowed-list-index='{index}']")

    def notifications(self):
        """A locator for their list, which keeps what a toast shows for only a few seconds."""
        self.command("apputils:display-notifications")
        return self.page.locator(".jp-Notification-Center")

    def save(self):
        path = self.page.evaluate(f"async () => {{ await {PANEL}.context.save(); return {PANEL}.context.path }}")
        return self.server.root / path


def _role(cell):
    return cell.metadata.get("modelnb", {}).get("role")
