"""The MCP server: lists the tools, queues the requests, and takes each from its arguments to its result."""

import asyncio
import contextlib
import json
import os
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anyio
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from modelnb import __version__
from modelnb.cli.printing import error_json
from modelnb.errors import Error, InputError
from modelnb.notebook.file import free_name
from modelnb.sandbox import OUTPUTS

from . import job, requests
from .folder import Folder
from .job import Progress
from .requests import ToolRequest

MOST_AT_ONCE = 4


class Service:
    def __init__(self, root: Path) -> None:
        self._folder = Folder(root)
        self._queue = RequestQueue(self._folder.root)

    async def serve(self) -> None:
        instructions = (
            "Answers questions about data in Jupyter notebooks that then run again without a model. "
            f"Every path is relative to {self._folder.root}, and must stay inside it."
        )
        server: Server[Any] = Server(
            "modelnb", version=__version__, instructions=instructions, on_list_tools=_tools, on_call_tool=self._on_call
        )
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    async def _on_call(
        self, context: ServerRequestContext[Any], request: types.CallToolRequestParams
    ) -> types.CallToolResult:
        progress = Progress(context.session.report_progress)
        async with anyio.create_task_group() as group:
            group.start_soon(progress.keep_sending)
            try:
                result = await self._perform(request.name, request.arguments or {}, progress)
            except (Error, OSError) as error:
                result = error_json(error)
            await progress.sent()
            group.cancel_scope.cancel()
        text = types.TextContent(text=json.dumps(result, ensure_ascii=False))
        return types.CallToolResult(content=[text], structured_content=result, is_error="error" in result)

    async def _perform(self, name: str, arguments: dict[str, Any], progress: Progress) -> dict[str, Any]:
        call = self._with_output_name(requests.parse(name, arguments)).with_paths(self._folder.admit)
        async with self._queue.turn_of(call, lambda: progress.report("Waiting for an earlier call.")):
            if call.with_paths(self._folder.admit) != call:
                raise InputError("link-refused", "A path became a link while the call waited. Name its target.")
            progress.report("Starting.")
            return await job.perform(name, call, self._folder.root, progress)

    def _with_output_name(self, call: requests.ToolRequest) -> requests.ToolRequest:
        """Name a new notebook. A name is taken by a dangling link, and by a request that has not yet saved."""
        if not isinstance(call, requests.Ask) or call.output is not None:
            return call
        name = free_name(call.question, lambda path: os.path.lexists(path) or self._queue.will_write(path))
        return call.model_copy(update={"output": str(name)})


async def _tools(context: ServerRequestContext[Any], request: object) -> types.ListToolsResult:
    return types.ListToolsResult(tools=[_tool(name, kind) for name, kind in requests.REQUESTS.items()])


def _tool(name: str, kind: type[requests.ToolRequest]) -> types.Tool:
    schema = {key: value for key, value in kind.model_json_schema().items() if key not in ("title", "description")}
    return types.Tool(name=name, description=" ".join((kind.__doc__ or "").split()), input_schema=schema)


@dataclass(frozen=True, eq=False)
class _Ticket:
    written: Path | None
    # Another request's code could swap a path under outputs/ for a link, after it was checked.
    alone: bool

    def excludes(self, other: "_Ticket") -> bool:
        return self.alone or other.alone or (self.written is not None and self.written == other.written)


class RequestQueue:
    """Requests that write to the same place run in the order in which they came."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._tickets: list[_Ticket] = []
        self._changed = asyncio.Event()

    def will_write(self, path: Path) -> bool:
        return any(each.written == self._root / path for each in self._tickets)

    @contextlib.asynccontextmanager
    async def turn_of(self, request: ToolRequest, on_wait: Callable[[], None]) -> AsyncIterator[None]:
        """Wait until `request` may run. Its paths must have been admitted."""
        places = ((self._root / each).relative_to(self._root) for each in request.paths())
        written = None if request.written is None else self._root / request.written
        ticket = _Ticket(written, any(OUTPUTS in place.parts for place in places))
        self._tickets.append(ticket)
        try:
            while self._must_wait(ticket):
                on_wait()
                await self._changed.wait()
            yield
        finally:
            self._tickets.remove(ticket)
            self._changed.set()
            self._changed = asyncio.Event()

    def _must_wait(self, ticket: _Ticket) -> bool:
        earlier = self._tickets[: self._tickets.index(ticket)]
        return len(earlier) >= MOST_AT_ONCE or any(map(ticket.excludes, earlier))
