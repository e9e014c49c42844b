import os
import subprocess
import sys

import pytest

from modelnb.config import Settings
from modelnb.pins import user_environment
from wheels import Venv


@pytest.fixture(autouse=True)
def index(index):
    index.add("ipykernel")
    return index


@pytest.fixture
def venv(tmp_path):
    venv = Venv(tmp_path / "venv")
    venv.install("ipykernel")
    return venv


@pytest.fixture
def look(venv):
    """Gives the venv's Environment as it is at the time."""
    return lambda project_root=None: user_environment(Settings(python=str(venv.folder)), project_root)


@pytest.fixture
def run_in():
    def run(environment, code):
        command = [environment.python, *environment.flags, "-B", "-c", code]
        return subprocess.check_output(command, env=environment.variables, text=True).strip()

    return run


@pytest.fixture
def start(venv):
    """Starts another process of ours, in which `base` is the venv's Environment."""
    prelude = "from modelnb import config, pins\n"
    prelude += "base = pins.user_environment(config.load_settings())\n"
    processes = []

    def start(code):
        process = subprocess.Popen(
            [sys.executable, "-c", prelude + code],
            env=os.environ | {"MODELNB_PYTHON": str(venv.folder)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        processes.append(process)
        return process

    yield start
    for process in processes:
        with process:
            process.kill()
