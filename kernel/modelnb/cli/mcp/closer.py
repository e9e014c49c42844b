"""The process that ends the kernels of a server's turns once that server has ended, even by SIGKILL.

Each line of stdin names a notebook and its background process, or null while that is not yet known.
"""

import contextlib
import json
import sys
import threading
from pathlib import Path

from modelnb import holders
from modelnb.agent_door.client import Call
from modelnb.errors import Error


def process_of(notebook: Path) -> int | None:
    found = (each.pid for each in holders.listed() if (each.kind, each.notebook) == ("agent", str(notebook)))
    return next(found, None)


def close(notebook: Path, process: int | None) -> None:
    """End a notebook's kernel, unless someone else has gone on with the notebook in another process."""
    if process in (None, process_of(notebook)):
        Call(notebook, "close", {}).result()


def _close_quietly(notebook: str, process: int | None) -> None:
    with contextlib.suppress(Error, OSError):
        close(Path(notebook), process)


def main() -> None:
    latest = dict(json.loads(line) for line in sys.stdin if line.endswith("\n"))
    for notebook, process in latest.items():
        threading.Thread(target=_close_quietly, args=(notebook, process)).start()


if __name__ == "__main__":
    main()
