"""A tool process: it loads one source, and answers the host's requests one at a time.

Each answer is two messages: `ok` and the result, or `error` and its text.
"""

import importlib
import json
import os
import signal
import sys
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from modelnb.errors import Error, missing_extra
from modelnb.files import format_size
from modelnb.lifeline import when_closed

from .tool import Limits, Tool, ToolError, ToolInfo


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
        self._max_size = 0

    def answer(self, request: dict[str, Any]) -> bytes:
        match request["do"]:
            case "load":
                limits = Limits(**request["limits"])
                source = importlib.import_module(request["module"], f"{__package__}.sources")
                self._tools = {each.name: each for each in source.load(request["config"], limits)}
                self._max_size = limits.size
                names = [field.name for field in fields(ToolInfo)]
                return _encoded([{name: getattr(each, name) for name in names} for each in self._tools.values()])
            case "context":
                return _encoded([text for each in self._tools.values() if (text := each.context())])
            case "check":
                return _encoded(self._checked(request))
        # A write gets exactly what was approved: a second check could make other defaults.
        arguments = request["arguments"] if request["do"] == "write" else self._checked(request)
        content = _encoded(self._tool(request).run(arguments, request["key"]))
        if len(content) > self._max_size:
            size, limit = format_size(len(content)), format_size(self._max_size)
            raise ToolError(f"Its result has {size}, and the limit is {limit} (tools.max_size). Ask for less.")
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
            raise ToolError(f"Wrong arguments: {str(error).rstrip('.')}. Call it as {tool.signature()}.") from None


def _attempt(work: Callable[[], bytes]) -> tuple[bytes, bytes]:
    try:
        return b"ok", work()
    except (ToolError, Error) as error:
        text = str(error)
    except Exception as error:
        # A library's message may quote a password.
        text = f"It failed in an unexpected way ({type(error).__name__}). Try other arguments."
    return b"error", text[:4000].encode(errors="replace")


def _encoded(value: Any) -> bytes:
    """Return a result as an Arrow stream, which starts with the byte 0xFF, or else as JSON.

    Equal values give equal bytes, since a changed result is told by its hash.
    """
    if _is(value, "pandas", "DataFrame") or _is(value, "pyarrow", "Table"):
        return _table(value)
    try:
        return json.dumps(value, default=_plain).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise ToolError(
            f"Its result can't be sent ({str(error)[:200]}). A tool returns one DataFrame, or what JSON can hold."
        ) from None


def _is(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _plain(value: Any) -> object:
    from pydantic_core import to_jsonable_python

    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    return value.tolist() if hasattr(value, "tolist") else to_jsonable_python(value)


def _table(value: Any) -> bytes:
    try:
        import pyarrow
    except ImportError as error:
        raise missing_extra("A tool that returns a table", "parquet", error) from None
    try:
        table = value if isinstance(value, pyarrow.Table) else pyarrow.Table.from_pandas(value)
    except (pyarrow.ArrowException, ValueError) as error:
        raise ToolError(f"Its table can't be sent ({str(error)[:300]}). Give each column one type.") from None
    sink = pyarrow.BufferOutputStream()
    with pyarrow.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    content: bytes = sink.getvalue().to_pybytes()
    return content


if __name__ == "__main__":
    main()
