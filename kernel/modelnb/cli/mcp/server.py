"""The MCP server: lists the tools, queues the requests, and takes each from its arguments to its result."""

import base64
import contextlib
import json
import os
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
from .request_queue import RequestQueue
from .requests import TurnRequest
from .turns import Turns

_INSTRUCTIONS = (
    "Answers questions about data in Jupyter notebooks that then run again without a model. You can write one "
    "yourself: `open` a turn with the user's question, run code with `step`, and end with `answer`. Never edit the "
    ".ipynb. Only the user can approve a package, the network or a tool's write: if that is refused, tell them, and "
    "don't work around it. Every path is relative to {root}, and must stay inside it."
)
_IMAGE_TYPES = {".png": "image/png", ".jpg": "image/jpeg"}


class Service:
    def __init__(self, root: Path) -> None:
        self._folder = Folder(root)
        self._queue = RequestQueue(self._folder)
        self._turns = Turns(self._folder)

    async def serve(self) -> None:
        instructions = _INSTRUCTIONS.format(root=self._folder.root)
        server: Server[Any] = Server(
            "modelnb", version=__version__, instructions=instructions, on_list_tools=_tools, on_call_tool=self._on_call
        )
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())
        self._turns.end()

    async def _on_call(
        self, context: ServerRequestContext[Any], sent: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        progress = Progress(context.session.report_progress)
        async with anyio.create_task_group() as group:
            group.start_soon(progress.keep_sending)
            try:
                result = await self._perform(context, sent, progress)
            except (Error, OSError) as error:
                result = error_json(error)
            await progress.sent()
            group.cancel_scope.cancel()
        if isinstance(result, types.InputRequiredResult):
            return result
        return _tool_result(job.for_protocol(json.dumps(result)))

    async def _perform(
        self, context: ServerRequestContext[Any], sent: types.CallToolRequestParams, progress: Progress
    ) -> dict[str, Any] | types.InputRequiredResult:
        call = self._with_output_name(requests.parse(sent.name, sent.arguments or {})).with_paths(self._folder.admit)
        if isinstance(call, TurnRequest):
            if self._folder.is_under_outputs(call.notebook):
                raise InputError("usage", f"Code can change the files under {OUTPUTS}/. Keep the notebook elsewhere.")
            if self._turns.skips_queue(call, sent):
                return await self._turns.perform(call, context, sent, progress)
        async with self._queue.turn_of(call, lambda: progress.report("Waiting for an earlier call.")) as is_alone:
            if is_alone:
                await self._turns.close_kernels()
            if call.with_paths(self._folder.admit) != call:
                raise InputError("link-refused", "A path became a link while the call waited. Name its target.")
            progress.report("Starting.")
            if isinstance(call, TurnRequest):
                return await self._turns.perform(call, context, sent, progress)
            return await job.perform(sent.name, call, self._folder.root, progress)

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


def _tool_result(result: dict[str, Any]) -> types.CallToolResult:
    content: list[types.ContentBlock] = [types.TextContent(text=json.dumps(result, ensure_ascii=False))]
    for path in map(Path, result.get("figures", ())):
        # The cache may have been pruned since.
        with contextlib.suppress(FileNotFoundError):
            data = base64.b64encode(path.read_bytes()).decode()
            content.append(types.ImageContent(data=data, mime_type=_IMAGE_TYPES[path.suffix]))
    return types.CallToolResult(content=content, structured_content=result, is_error="error" in result)
