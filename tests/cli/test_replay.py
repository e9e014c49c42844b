import importlib
import json
import os
import pty
import socket
import subprocess
from pathlib import Path

import nbformat

import modelnb
from modelnb.cli import main
from modelnb.proof.result import ReplayResult
from support import BIN, command, write_notebook


def printing(path, stored):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    output = nbformat.v4.new_output("stream", text=f"{stored}\n")
    return write_notebook(path, nbformat.v4.new_code_cell("print('new')", execution_count=1, outputs=[output]))


def test_a_folder_gets_progress_a_count_and_one_report(project):
    for path in ("a.ipynb", ".ipynb_checkpoints/a.ipynb", "outputs/a.ipynb", "venv/a.ipynb"):
        printing(path, "new")
    Path("venv/pyvenv.cfg").touch()
    printing("more/c.ipynb", "<old>")
    Path("b.ipynb").write_text("broken")
    done = command("replay", ".", "--json", "--report", "r.html")
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(line["notebook"], line.get("verdict")) for line in lines] == [
        ("a.ipynb", "reproduced"),
        ("b.ipynb", None),
        ("more/c.ipynb", "differs"),
    ]
    assert done.returncode == 2
    assert "[3/3] more/c.ipynb" in done.stderr and "3 notebooks: 1 reproduced, 1 not run, 1 differs." in done.stderr
    report = Path("r.html").read_text()
    assert "&lt;old&gt;" in report and "b.ipynb is not a valid notebook" in report


def test_bad_usage_is_refused_before_anything_runs(project, capsys):
    assert main(["replay", "."]) == 2
    before = printing("a.ipynb", "new").read_bytes()
    assert main(["replay", "a.ipynb", "--report", "a.ipynb"]) == 2
    printed = capsys.readouterr()
    assert "no notebook under" in printed.err and "ends in .html" in printed.err and not printed.out
    assert Path("a.ipynb").read_bytes() == before


def test_both_doors_pass_the_options_on(project, monkeypatch, capsys):
    seen = []

    async def replay(path, settings, options):
        seen.append((options.recorded_data, options.current_env))
        options.on_note("Installing")
        return ReplayResult(path, "reproduced")

    monkeypatch.setattr(importlib.import_module("modelnb.report.replay"), "replay", replay)
    modelnb.replay("a.ipynb", recorded_data=True)
    modelnb.replay("a.ipynb", current_env=True, report="r.html")
    assert capsys.readouterr() == ("", "") and "1 notebook: 1 reproduced." in Path("r.html").read_text()
    assert [main(["replay", "a.ipynb", flag]) for flag in ("--recorded-data", "--current-env")] == [0, 0]
    assert seen == [(True, False), (False, True)] * 2
    assert capsys.readouterr().err == "Installing\n" * 2


def test_a_network_call_is_repeated_only_after_a_yes_in_the_terminal(project, monkeypatch):
    monkeypatch.setenv("MODELNB_SANDBOX_NETWORK", "true")
    master, slave = pty.openpty()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        call = f"import socket\nsocket.create_connection({listener.getsockname()}).close()"
        path = write_notebook("a.ipynb", nbformat.v4.new_code_cell(call, execution_count=1))
        for reply, code in (b"n\n", 3), (b"y\n", 0):
            with subprocess.Popen([BIN / "modelnb", "replay", path], stdin=slave, stderr=slave) as process:
                screen = b""
                while b"Run it?" not in screen:
                    screen += os.read(master, 4096)
                os.write(master, reply)
            assert process.returncode == code and b"127.0.0.1" in screen
    os.close(master)
    os.close(slave)
