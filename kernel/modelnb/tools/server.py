"""A tool process: it loads one source, and answers the host's requests one at a time.

Each answer is two messages: `ok` and the result, or `error` and its text.
"""

import importlib
import json
import os
import signal
import sys
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from modelnb.errors import Error
from modelnb.files import format_size
from modelnb.lifeline import when_closed

from .encoding import encoded
from .tool import Limits, Tool, ToolError


def main() -> None:
    line, lifeline = map(int, sys.argv[1:])
    for descriptor in (line, lifeline):
        os.set_inheritable(descriptor, False)
    when_closed(lifeline, lambda: os.killpg(0, signal.SIGKILL))
    host, server = Connection(line), _Server()
    try:
        while True:
            status, content = _attempt(partial(server.answer, json.loads(host.recv_bytes())))
            host.send_bytes(status)
            host.send_bytes(content)
    except (EOFError, OSError):
        os.killpg(0, signal.SIGKILL)


class _Server:
    def __init__(self) -> None:
        self._tools: dict[str, Tool] = {}
        self._most = 0

    def answer(self, request: dict[str, Any]) -> bytes:
        match request["do"]:
            case "load":
                limits = Limits(**request["limits"])
                source = importlib.import_module(f"{__package__}.sources.{request['module']}")
                self._tools, self._most = (
                    {each.name: each for each in source.load(request["config"], limits)},
                    limits.size,
                )
                return encoded([each.summary()._asdict() for each in self._tools.values()])
            case "context":
                return encoded([text for each in self._tools.values() if (text := each.context())])
            case "check":
                return encoded(self._checked(request))
        # A write gets exactly what was approved: a second check could make other defaults.
        arguments = request["arguments"] if request["do"] == "write" else self._checked(request)
        content = encoded(self._tool(request).run(arguments, request["key"]))
        if len(content) > self._most:
            raise ToolError(
                f"Its result has {format_size(len(content))}, and the limit is {format_size(self._most)} (the setting "
                "tools.max_size). Ask for less."
            )
        return content

    def _tool(self, request: dict[str, Any]) -> Tool:
        if request["tool"] not in self._tools:
            raise ToolError("Its source no longer has it. `modelnb tools` lists the tools.")
        return self._tools[request["tool"]]

    def _checked(self, request: dict[str, Any]) -> dict[str, Any]:
        tool = self._tool(request)
        try:
            return tool.check(request["arguments"])
        except ToolError as error:
            raise ToolError(
                f"Wrong arguments: {str(error).rstrip('.')}. Call it as {tool.summary().signature()}."
            ) from None


def _attempt(work: Callable[[], bytes]) -> tuple[bytes, bytes]:
    try:
        return b"ok", work()
    except (ToolError, Error) as error:
        text = str(error)
    except Exception as error:
        # A library's message may quote a password.
        text = f"It failed in an unexpected way ({type(error).__name__}). Try other arguments."
    return b"error", text[:4000].encode(errors="replace")


if __name__ == "__main__":
    main()
