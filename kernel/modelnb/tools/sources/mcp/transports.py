"""The two ways to reach a server: pipes and HTTP. Each keeps the server's last sign of trouble, for errors."""

import contextlib
import os
import sys
import threading
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

import modelnb

from .config import Address, Program

_KEPT_BYTES = 64_000
# The server's own PYTHONPATH and the like are not for the supervisor, and our package need not be installed.
_LAUNCHER = f"import sys; sys.path.append(sys.argv[1]); from {__package__}.supervisor import main; main(*sys.argv[2:])"


class Pipes:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._stderr = b""
        self.ended = threading.Event()

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[Any]:
        program = self._program
        arguments = [
            "-I",
            "-c",
            _LAUNCHER,
            str(Path(modelnb.__file__).parents[1]),
            str(os.getpid()),
            *program.command,
        ]
        supervisor = StdioServerParameters(command=sys.executable, args=arguments, env=program.env, cwd=program.cwd)
        source, sink = os.pipe()
        threading.Thread(target=self._collect, args=(source,), daemon=True).start()
        async with contextlib.AsyncExitStack() as stack:
            with open(sink, "w") as stderr:
                streams = await stack.enter_async_context(stdio_client(supervisor, stderr))
            yield streams

    def last_trouble(self) -> str:
        return self._stderr.decode(errors="replace").strip()

    def _collect(self, source: int) -> None:
        """Keep the end of the server's stderr. The supervisor holds this pipe for as long as the server lives."""
        while block := os.read(source, _KEPT_BYTES):
            self._stderr = (self._stderr + block)[-_KEPT_BYTES:]
        os.close(source)
        self.ended.set()


class Http:
    def __init__(self, address: Address, most_bytes: int) -> None:
        self._address = address
        self._most_bytes = most_bytes
        self._refusal = ""
        self.ended = threading.Event()

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[Any]:
        url, token = self._address.url, self._address.token
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        async with (
            httpx2.AsyncClient(headers=headers, timeout=None, event_hooks={"response": [self._note_status]}) as http,
            streamable_http_client(
                url, http_client=http, max_sse_event_size=self._most_bytes, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams

    def last_trouble(self) -> str:
        return self._refusal

    async def _note_status(self, response: httpx2.Response) -> None:
        """Keep a response's HTTP status, which the SDK drops."""
        if response.request.method == "POST":
            hint = ". Check the token that token_env names." if response.status_code in (401, 403) else ""
            self._refusal = f"HTTP {response.status_code}{hint}" if response.is_error else ""
