import json
import shutil
from pathlib import Path

import pytest

from modelnb.cli import main


@pytest.fixture
def released():
    return Path(__file__).parent / "format-1"


@pytest.fixture
def shop(released, project):
    """A copy of the released project, to work in."""
    return shutil.copytree(released / "project", project, dirs_exist_ok=True)


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and gives its JSON."""

    def run(*words, code=0):
        status, printed = main([*map(str, words), "--json"]), capsys.readouterr()
        assert status == code, printed
        return json.loads(printed.out)

    return run
