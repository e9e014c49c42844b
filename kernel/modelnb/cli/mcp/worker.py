"""The process that runs one request. It reads the request from stdin, and writes progress and result as JSON lines.

The end of stdin acts as Ctrl-C, whether the request was cancelled or the server has died.
"""

import contextlib
import json
import os
import signal
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from modelnb.cli.printing import error_json, to_json
from modelnb.errors import Error
from modelnb.lifeline import when_closed

_SECONDS_TO_SAVE = 30


def main() -> None:
    incoming, replies = _take(0, os.open(os.devnull, os.O_RDONLY)), _take(1, 2)
    lock = threading.Lock()

    def send(message: dict[str, object]) -> None:
        line = memoryview(f"{to_json(message)}\n".encode())
        with lock, contextlib.suppress(BrokenPipeError):
            while line:
                line = line[os.write(replies, line) :]

    signal.signal(signal.SIGINT, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), open(incoming, "rb", closefd=False) as stream:
        # A line that is cut short means that the server died while it wrote.
        if (line := stream.readline()).endswith(b"\n"):
            when_closed(incoming, _interrupt)
            result = _result(json.loads(line), send)
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            send({"result": result})


def _take(descriptor: int, replacement: int) -> int:
    """Return a private copy of a descriptor, which stray prints and child processes can't reach."""
    copy = os.dup(descriptor)
    os.dup2(replacement, descriptor)
    return copy


def _result(request: dict[str, Any], send: Callable[[dict[str, object]], None]) -> object:
    from . import commands, requests

    def report(message: str, done: float = 0, total: float | None = None) -> None:
        send({"message": message, "done": done, "total": total})

    try:
        return commands.run(requests.parse(request["name"], request["arguments"]), Path.cwd(), report)
    except (Error, OSError) as error:
        return error_json(error)


def _interrupt() -> None:
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(_SECONDS_TO_SAVE)
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main()
