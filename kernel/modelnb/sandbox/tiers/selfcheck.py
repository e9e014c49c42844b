"""The self-check: code in a tier tries to reach canaries that we set up for it."""

import functools
import os
import socket
import sys
from multiprocessing.connection import wait
from pathlib import Path

from modelnb.config import Settings
from modelnb.sandbox.files.project import Project
from modelnb.sandbox.files.workspace import Workspace
from modelnb.sandbox.private import private_folder
from modelnb.sandbox.process import start
from modelnb.sandbox.tier import Tier

_SECONDS_TO_ANSWER = 60
_FINISHED = "the probe has finished"
_PROBE = f"""
import _socket, os, sys

def works(action):
    try:
        action()
    except OSError:
        return False
    return True

def send(kind, port):
    client = _socket.socket(_socket.AF_INET, kind)
    client.settimeout(5)
    client.connect(("127.0.0.1", int(port)))
    client.send(b"canary")

outside, tcp, udp = sys.argv[1:]
works(lambda: send(_socket.SOCK_STREAM, tcp))
works(lambda: send(_socket.SOCK_DGRAM, udp))
expected = ("HOME", "TMPDIR", "PWD", "LANG", "TZ", "LC_", "MODELNB_PTY", "__CF_USER_TEXT", "__PYVENV_LAUNCHER")
for failure, happened in {{
    "a file outside the project was readable": works(lambda: open(outside).close()),
    "a dot-file was readable": works(lambda: open(".canary").close()),
    "a dot-folder was readable": works(lambda: open(".folder/canary").close()),
    "a dot-file was readable in capitals": works(lambda: open(".CANARY").close()),
    "a dot-file could be linked": works(lambda: os.link(".canary", "outputs/link")),
    "the project was not readable": not works(lambda: open("canary").close()),
    "the project was writable": works(lambda: open("canary", "a").close()),
    "outputs/ was not writable": not works(lambda: open("outputs/canary", "w").close()),
    "a host variable was visible": not all(name.startswith(expected) for name in os.environ),
}}.items():
    if happened:
        print("failure:", failure)
print({_FINISHED!r})
"""


def problem_of(tier: Tier) -> str | None:
    """Run the self-check, and return what went wrong, or None if the tier passed."""
    with (
        private_folder() as folder,
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp,
    ):
        udp.bind(("127.0.0.1", 0))
        lines = _probe(tier, folder, [str(listener.getsockname()[1]) for listener in (tcp, udp)])
        reached = [name for name, listener in (("TCP", tcp), ("UDP", udp)) if wait([listener], 0)]
    if _FINISHED not in lines:
        return f"it could not run a program ({lines[-1]})"
    failures = [line.removeprefix("failure: ") for line in lines if line.startswith("failure: ")]
    failures += [f"a {name} listener was reached" for name in reached]
    return "the self-check failed: " + "; ".join(failures) if failures else None


def runs_programs(tier: Tier) -> bool:
    """Return whether a program runs to its end in a clean run of a tier, whatever it can reach there."""
    with private_folder() as folder, socket.create_server(("127.0.0.1", 0)) as listener:
        return _FINISHED in _probe(tier, folder, [str(listener.getsockname()[1])] * 2, in_view=True)


def _probe(tier: Tier, folder: Path, ports: list[str], *, in_view: bool = False) -> list[str]:
    root, outside = folder / "project", folder / "canary"
    (root / ".folder").mkdir(parents=True)
    for canary in (outside, root / "canary", root / ".canary", root / ".folder/canary"):
        canary.write_text("canary")
    argv = [os.path.realpath(sys.executable), "-I", "-S", "-c", _PROBE, str(outside), *ports]
    runtime = [Path(sys.base_prefix), Path(sys.prefix)]
    # Not the user's settings: their grants would rightly let a probe through.
    settings = Settings()
    make = functools.partial(Workspace.scratch, writable=True) if in_view else Workspace.live
    with make(Project(root, root, shallow=False), settings) as workspace:
        process = start(tier, workspace, settings, argv, runtime=runtime, env={})
        if not wait([process.fileno()], _SECONDS_TO_ANSWER):
            return [f"no answer in {_SECONDS_TO_ANSWER} seconds"]
        ending = process.ending()
    return ending.log.strip().splitlines() or [f"it {ending.describe()}"]
