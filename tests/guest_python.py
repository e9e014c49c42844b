"""Runs a program that imports the guest's package, in this Python or in the one that $MODELNB_TEST_GUEST names."""

import os
import subprocess
import sys
from pathlib import Path

import modelnb

# The guest imports nothing else of ours, so it loads where the package can't be installed.
_LOAD = f"""
import importlib.util, sys
_spec = importlib.util.spec_from_file_location("guest", {str(Path(modelnb.__file__).parent / "guest/__init__.py")!r})
sys.modules["guest"] = importlib.util.module_from_spec(_spec)
"""
PYTHON = os.environ.get("MODELNB_TEST_GUEST", sys.executable)


def run_as_guest(program, folder, given=""):
    done = subprocess.run([PYTHON, "-c", _LOAD + program], input=given, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done
