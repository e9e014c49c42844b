"""Starting the guest in the sandbox, without waiting for it to boot."""

import json
import os
import socket
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from modelnb import sandbox
from modelnb.sandbox import Ending, Process, Workspace
from modelnb.sandbox.supervisor.monitor.operations import UNMONITORED

from . import refusals
from .setup import Setup

GUEST = Path(__file__).parent.parent / "guest"
CHANNELS = ("shell", "control", "stdin", "iopub")
# Some processors need these for OpenBLAS to compute correctly.
_PASSED_ON = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


class Running(Protocol):
    """A sandboxed process, or a fork inside one."""

    def fileno(self) -> int: ...
    def interrupt(self) -> None: ...
    def stop(self) -> None: ...
    def ending(self) -> Ending: ...


@dataclass(frozen=True)
class Launched:
    setup: Setup
    workspace: Workspace
    process: Running
    key: bytes
    addresses: Mapping[str, str]
    tool_socket: socket.socket


def launch(
    setup: Setup, workspace: Workspace, start: Callable[[str, dict[str, int]], Running] | None = None
) -> Launched:
    """Start a kernel. Its sockets listen before it exists, in a folder that it can't see; it only inherits them.

    `start` replaces the start of a new sandbox, as a fork does. It gets the key and the sockets.
    """
    key = os.urandom(16).hex()
    paths = {channel: workspace.private / f"{key[:4]}-{channel}" for channel in CHANNELS}
    listeners = {channel: socket.socket(socket.AF_UNIX) for channel in CHANNELS}
    tool_socket, theirs = socket.socketpair()
    try:
        for channel, listener in listeners.items():
            listener.bind(str(paths[channel]))
            listener.listen()
        sockets = {channel: listener.fileno() for channel, listener in listeners.items()} | {"tools": theirs.fileno()}
        job = {"job": "kernel", "sockets": sockets, "key": key}
        process = start(key, sockets) if start else start_guest(setup, workspace, job, list(sockets.values()))
    except BaseException:
        tool_socket.close()
        raise
    finally:
        for listener in (*listeners.values(), theirs):
            listener.close()
    addresses = {channel: f"ipc://{path}" for channel, path in paths.items()}
    return Launched(setup, workspace, process, key.encode(), addresses, tool_socket)


def inherited_variables() -> dict[str, str]:
    return {name: os.environ[name] for name in _PASSED_ON if name in os.environ}


def start_guest(
    setup: Setup, workspace: Workspace, job: Mapping[str, object], descriptors: Sequence[int] = ()
) -> Process:
    environment = setup.environment
    layers = [str(layer) for layer in environment.layers]
    searches = refusals.about_searches(setup, workspace)
    # A clean run's monitor sees every read.
    flag = UNMONITORED if setup.tier.monitored and workspace.view is None else 0
    variables = {
        **inherited_variables(),
        **{name: str(count) for name, count in setup.threads.items()},
        **environment.variables,
        "PATH": os.pathsep.join([str(environment.python.parent), "/usr/local/bin", "/usr/bin", "/bin"]),
        "SHELL": "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh",
        # A cell can't set this: it is read when the interpreter starts.
        "PYTHONHASHSEED": "0",
        "MODELNB_LAUNCH": json.dumps({**job, "layers": layers, "searches": searches, "unmonitored": flag}),
    }
    certificates = environment.certificates if workspace.grants.network else ()
    return sandbox.start(
        setup.tier,
        workspace,
        setup.settings,
        [str(environment.python), *environment.flags, str(GUEST / "boot.py")],
        runtime=[*environment.runtime, *certificates, GUEST],
        sources=environment.sources,
        env=variables,
        pass_fds=descriptors,
    )
