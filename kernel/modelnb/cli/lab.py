"""`modelnb lab`: this process becomes JupyterLab, so that signals and the exit code are JupyterLab's own."""

import argparse
import os
import sys

from modelnb.errors import require_extra

# On the base class, so that the user's own choice for a subclass wins.
_DEFAULT_KERNEL = "--MultiKernelManager.default_kernel_name"


def run(arguments: argparse.Namespace) -> int:
    require_extra("`modelnb lab`", "lab", "jupyterlab")
    chosen = any(word.startswith(_DEFAULT_KERNEL) for word in arguments.rest)
    default = [] if chosen else [f"{_DEFAULT_KERNEL}=modelnb"]
    # Without -P, a file beside a stranger's notebook could be imported outside the sandbox.
    os.execv(sys.executable, [sys.executable, "-P", "-m", "jupyterlab", *arguments.rest, *default])
