"""Launching the kernel's subkernel. This is on the start-up path: it imports neither asyncio nor zmq."""

from dataclasses import replace
from pathlib import Path

from modelnb.config import load_settings
from modelnb.pins import Environment
from modelnb.sandbox import Workspace
from modelnb.subkernel.launch import Launched, launch
from modelnb.subkernel.setup import Setup


def launch_here(connection_file: Path, environment: Environment | None = None) -> Launched:
    setup = Setup.for_folder(Path.cwd(), load_settings())
    setup = replace(setup, environment=environment or setup.environment, hidden=frozenset([connection_file]))
    workspace = Workspace.live(setup.project, setup.settings)
    # Its key would let code send us cells, and a client may have put it inside the project.
    workspace.hide |= setup.hidden
    try:
        return launch(setup, workspace)
    except BaseException:
        workspace.close()
        raise
