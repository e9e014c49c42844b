"""Ctrl-C while a command is still importing its modules."""

import subprocess
import sys

import pytest

PROGRAM = """
import sys
from modelnb.cli import main

class Interrupting:
    def __set_name__(self, owner, name):
        raise KeyboardInterrupt

    def find_spec(self, name, path, target):
        if name == "asyncio.queues":
            sys.meta_path.remove(self)
            {}

sys.meta_path.insert(0, Interrupting())
sys.exit(main(["replay", "report.ipynb"]))
"""


@pytest.mark.parametrize("moment", ["raise KeyboardInterrupt", "type('Made', (), {'field': self})"])
def test_it_ends_as_interrupted_without_a_traceback(project, moment):
    done = subprocess.run([sys.executable, "-c", PROGRAM.format(moment)], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "modelnb: Interrupted.\n")
