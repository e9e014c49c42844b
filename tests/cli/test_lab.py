import contextlib
import json
import subprocess
import sys
import urllib.request

from modelnb.cli import main
from shortcuts import command_here
from support import BIN, wait_until


def test_jupyterlab_starts_on_our_kernel_and_imports_nothing_from_the_folder(project, tmp_path, monkeypatch):
    for name in ("CONFIG", "DATA", "RUNTIME"):
        monkeypatch.setenv(f"JUPYTER_{name}_DIR", str(tmp_path / name))
    for name in ("jupyterlab", "jupyter_server", "tornado", "jupyter_config", "jupyter_server_config"):
        (project / f"{name}.py").write_text("open('imported', 'w')")
    options = ["--no-browser", "--allow-root", "--ip", "127.0.0.1", "--port", "0", "--IdentityProvider.token=own"]
    server = subprocess.Popen([BIN / "modelnb", "lab", *options], stdin=subprocess.DEVNULL)

    def address():
        assert server.poll() is None
        found = tmp_path / "RUNTIME" / f"jpserver-{server.pid}.json"
        return found.exists() and found.read_text().endswith("}") and json.loads(found.read_text())["url"]

    def listed():
        """The server writes its address before it listens."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        url = f"{wait_until(address, 120)}api/kernelspecs?token=own"
        with contextlib.suppress(urllib.error.URLError), direct.open(url, timeout=60) as response:
            return json.load(response)

    try:
        kernels = wait_until(listed, 120)
    finally:
        server.terminate()
        server.wait(60)
    assert kernels["default"] == "modelnb" and "modelnb" in kernels["kernelspecs"]
    assert not (project / "imported").exists()


def test_without_jupyterlab_the_install_command_is_given(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "jupyterlab", None)
    assert main(["lab", "--no-browser"]) == 3
    assert 'pip install ".[lab]"' in capsys.readouterr().err


def test_other_commands_still_refuse_unknown_arguments():
    done = command_here("doctor", "--no-browser")
    assert done.returncode == 2 and "Unrecognized arguments: --no-browser" in done.stderr
