"""Launching the kernel's subkernel. This is on the start-up path: it imports neither asyncio nor zmq."""

from pathlib import Path

from modelnb.config import load_settings
from modelnb.sandbox import Workspace
from modelnb.subkernel.launch import Launched, launch
from modelnb.subkernel.setup import Setup


def launch_here(connection_file: Path) -> Launched:
    setup = Setup.for_folder(Path.cwd(), load_settings())
    workspace = Workspace.live(setup.project, setup.settings)
    # Its key would let code send us cells, and a client may have put it inside the project.
    workspace.hide.add(connection_file)
    try:
        return launch(setup, workspace)
    except BaseException:
        workspace.close()
        raise
