"""The parent's side of the embedded model: start the child, pass on what it reports, stop it."""

import asyncio
import contextlib
import json
import os
import sys
import tempfile
from collections.abc import Awaitable, Callable
from typing import IO

from modelnb.errors import Error, InputError, UnavailableError
from modelnb.events import Notice, Progress
from modelnb.text import clip, printable_line

from .weights import require_packages

# Seconds of silence: a slow CPU reads a long prompt for many minutes.
TIMEOUT = 3600.0


class Server:
    def __init__(self, name: str, model_dir: str | None) -> None:
        self._weights = {"name": name, "model_dir": model_dir}
        self._process: asyncio.subprocess.Process | None = None

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.returncode is None

    async def start(self, emit: Callable[[Notice | Progress], Awaitable[None]]) -> tuple[str, str]:
        """Start the child, and return its URL and key once it is ready. If this is cancelled, the child is stopped."""
        require_packages()
        key = os.urandom(32).hex()
        with tempfile.TemporaryFile() as log:
            try:
                self._process = process = await self._spawn(key, log)
                assert process.stdout
                async for line in process.stdout:
                    message = json.loads(line)
                    if url := message.get("ready"):
                        return f"{url}/v1", key
                    await emit(_event(message))
                # Signalling a child that is just being reaped makes asyncio log a warning.
                await process.wait()
                raise _died(log)
            except BaseException:
                await self.stop()
                raise

    async def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            assert process.stdin
            process.stdin.close()
            await process.communicate()

    async def _spawn(self, key: str, log: IO[bytes]) -> asyncio.subprocess.Process:
        process = await asyncio.create_subprocess_exec(
            # -P: the working folder holds a notebook's files, which must not be imported out here.
            *(sys.executable, "-P", "-m", f"{__package__}.child"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=log,
            env=_environment(),
            # The terminal's Ctrl-C goes to the parent alone.
            start_new_session=True,
        )
        assert process.stdin
        process.stdin.write(json.dumps(self._weights | {"key": key}).encode() + b"\n")
        return process


def _environment() -> dict[str, str]:
    """Return the child's variables: it needs the hub's and the proxy's, but no vendor's key."""
    # Threads that spin while they wait make the model many times slower beside any other work.
    return {"OMP_WAIT_POLICY": "PASSIVE"} | {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("LLAMA_", "OPENAI_")) and not name.endswith("_API_KEY")
    }


def _event(message: dict[str, object]) -> Notice | Progress:
    """Return the event in a message from the child, or raise the error in it."""
    match message:
        case {"progress": [str(label), int(done), int(total)]}:
            return Progress(label, done, total)
        case {"error": [str(code), str(text), exit_code]}:
            kind = InputError if exit_code == InputError.exit_code else UnavailableError
            raise kind(code, clip(printable_line(text), 1000))
    return Notice(clip(printable_line(str(message["notice"])), 1000))


def _died(log: IO[bytes]) -> Error:
    log.seek(max(log.seek(0, os.SEEK_END) - 2000, 0))
    lines = log.read().decode(errors="replace").strip().splitlines()
    last_words = f" ({clip(printable_line(lines[-1]), 300)})" if lines else ""
    return UnavailableError(
        "model-runtime",
        f"The embedded model stopped while starting{last_words}. "
        "If memory is short, try --model local/SmolLM2-360M-Instruct.",
    )
