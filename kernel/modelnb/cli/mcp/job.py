"""Runs one request in a process of its own, which can't block or end the server, and passes on its progress."""

import asyncio
import contextlib
import json
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream

from modelnb.errors import UnavailableError
from modelnb.sanitize import clean_terminal

from .requests import ToolRequest

# With -P, no module is taken from the served folder.
_WORKER = (sys.executable, "-P", "-m", f"{__package__}.worker")
_QUIET_SECONDS = 10
Send = Callable[[float, float | None, str], Awaitable[None]]


async def perform(name: str, call: ToolRequest, root: Path, progress: "Progress") -> dict[str, Any]:
    """Return what `--json` would print. When cancelled, wait until the worker has saved its work and ended."""
    # In its own session, it is not killed with the server's process group before it has saved.
    process = await anyio.open_process(_WORKER, cwd=root, stderr=None, start_new_session=True)
    try:
        async for message in _exchange(process, {"name": name, "arguments": call.model_dump()}):
            if "result" in message:
                return dict(message["result"])
            progress.report(**message)
    finally:
        with anyio.CancelScope(shield=True):
            await process.aclose()
    raise UnavailableError(
        "worker-died",
        f"The process that ran {name} ended with status {process.returncode}. "
        "What it had saved is unharmed. See the server's log, and call again.",
    )


async def _exchange(process: Process, request: dict[str, Any]) -> AsyncIterator[dict[str, Any]]:
    assert process.stdin and process.stdout
    lines = BufferedByteReceiveStream(process.stdout)
    try:
        await process.stdin.send(json.dumps(request).encode() + b"\n")
        while True:
            yield for_protocol(await lines.receive_until(b"\n", sys.maxsize))
    except (anyio.IncompleteRead, anyio.BrokenResourceError, ConnectionError):
        return


def for_protocol(line: bytes | str) -> Any:
    """Parse JSON, without NaN and lone surrogates: a notebook can give both, and MCP carries neither."""
    value = json.loads(line, parse_constant=lambda name: None)
    return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


class Progress:
    """A request's progress notifications. MCP wants each number above the last, even if the work stands still."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self._waiting: asyncio.Queue[tuple[float, float | None, str]] = asyncio.Queue()
        self._done, self._message = 0.0, "Starting."
        self._total: float | None = None

    def report(self, message: str, done: float = 0, total: float | None = None) -> None:
        message = " ".join(clean_terminal(message[:2000]).split())[:500].encode(errors="replace").decode()
        self._done = max(done, round(self._done + 0.001, 3))
        self._total, self._message = total or self._total, message
        self._waiting.put_nowait((self._done, self._total and max(self._total, self._done), message))

    async def keep_sending(self) -> None:
        """Send notifications, and repeat the last when all is quiet, since a client may give up on a silent call."""
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_QUIET_SECONDS):
                    notification = await self._waiting.get()
                await self._send(*notification)
                self._waiting.task_done()
                continue
            self.report(self._message)

    async def sent(self) -> None:
        await self._waiting.join()
