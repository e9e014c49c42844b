"""What tests of whole commands share."""

import asyncio
import contextlib
import functools
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import psutil

import modelnb
from modelnb.config import load_settings
from modelnb.proof import provenance
from modelnb.sandbox import Workspace
from modelnb.subkernel.kernel import Subkernel
from modelnb.subkernel.launch import launch
from modelnb.subkernel.setup import Setup
from modelnb.turn.rendering import outputs_text
from scripted import ScriptedModel

BIN = Path(sys.executable).parent
SALES = "region,category,amount\nEMEA,Toys,10.5\nEMEA,Books,30\nAPAC,Toys,99\nEMEA,Toys,4\n"


def fence(kind, text):
    return f"```{kind}\n{text}\n```"


python = functools.partial(fence, "python")
answer = functools.partial(fence, "answer")


def command(*arguments, program="modelnb", **options):
    options.setdefault("stdin", None if "input" in options else subprocess.DEVNULL)
    done = subprocess.run(
        [BIN / program, *map(str, arguments)], capture_output=True, text=True, timeout=1500, **options
    )
    assert program != "modelnb" or "Traceback (most recent" not in done.stderr, done.stderr
    return done


def flags(model):
    return ["--model", "scripted", "--base-url", model.url]


def ask(replies, question="Which category sold best?", output="report.ipynb", proof="auto", **options):
    """Returns the result, the notebook, and each message that the model was last sent."""
    with ScriptedModel(replies) as model:
        result = modelnb.ask(question, output=output, model="scripted", base_url=model.url, proof=proof, **options)
        assert not model.replies, "some replies were never asked for"
    return result, read(output), [message["content"] for message in model.requests[-1]["messages"]]


def read(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    return notebook


def write_notebook(path, *cells, **metadata):
    cells = [nbformat.v4.new_code_cell(cell) if isinstance(cell, str) else cell for cell in cells]
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=metadata), path)
    return Path(path)


@contextlib.contextmanager
def editing(path):
    notebook = read(path)
    yield notebook
    Path(path).write_text(json.dumps(notebook))


def roles(notebook):
    return [cell.metadata.get("modelnb", {}).get("role") for cell in notebook.cells]


def cells(notebook, role):
    return [cell for cell, own in zip(notebook.cells, roles(notebook), strict=True) if own == role]


def shown(outputs):
    return outputs_text(outputs, 10**7)


def synchronous(test):
    @functools.wraps(test)
    def run(*arguments, **options):
        asyncio.run(test(*arguments, **options))

    return run


@contextlib.asynccontextmanager
async def subkernel(folder, **settings):
    setup = Setup.for_folder(folder, load_settings(**settings))
    with Workspace.live(setup.project, setup.settings) as workspace:
        async with Subkernel(launch(setup, workspace)) as kernel:
            yield kernel


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def descendants(pid=None):
    return psutil.Process(pid or os.getpid()).children(recursive=True)


def all_ended(processes):
    def ended(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        return True

    return all(map(ended, processes))


def files_apart(notebook):
    """Move the recorded files out of their cells' entries into one list, as format 1 has them, and return it."""
    stored = notebook["metadata"]["modelnb"]
    listed = [
        {key: value for key, value in vars(each).items() if value is not None} for each in provenance.recorded(notebook)
    ]
    for entry in stored["cells"]:
        entry.pop("files", None)
    stored["files"] = listed
    return stored["files"]
