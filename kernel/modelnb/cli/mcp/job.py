"""One call, in a process of its own: it can't block the server, end it, or write to its stdout."""

import json
import sys
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream

from modelnb.errors import UnavailableError

from .progress import Progress
from .requests import ToolRequest

# With -P, no module is taken from the served folder.
_WORKER = (sys.executable, "-P", "-m", f"{__package__}.worker")


async def perform(name: str, call: ToolRequest, root: Path, progress: Progress) -> dict[str, Any]:
    """What `--json` would print. When cancelled, this waits until the worker has saved its work and ended."""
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
            yield _carriable(await lines.receive_until(b"\n", sys.maxsize))
    except (anyio.IncompleteRead, anyio.BrokenResourceError, ConnectionError):
        return


def _carriable(line: bytes) -> Any:
    """A notebook can put NaN or half a surrogate pair in a result. The protocol can carry neither."""
    value = json.loads(line, parse_constant=lambda name: None)
    return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
