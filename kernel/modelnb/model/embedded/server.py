"""The parent's side of the embedded model: start the child, pass on what it reports, stop it."""

import asyncio
import contextlib
import dataclasses
import json
import os
import secrets
import sys
import tempfile
from collections.abc import AsyncGenerator
from typing import IO

from modelnb.errors import Error, InputError, UnavailableError
from modelnb.model.endpoint import Endpoint
from modelnb.model.failures import printable
from modelnb.model.items import Notice, Progress

from .status import require_packages

# Seconds of silence: a slow CPU reads a long prompt for many minutes.
TIMEOUT = 3600.0


class Server:
    def __init__(self, endpoint: Endpoint) -> None:
        # Once it has started, this has the child's address and key.
        self.endpoint = endpoint
        self._process: asyncio.subprocess.Process | None = None

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.returncode is None

    async def start(self) -> AsyncGenerator[Notice | Progress, None]:
        """Ends when the model is ready. If it is closed before that, so is the child."""
        require_packages()
        await self.stop()
        key = secrets.token_urlsafe(32)
        with tempfile.TemporaryFile() as log:
            async with contextlib.AsyncExitStack() as unless_ready:
                unless_ready.push_async_callback(self.stop)
                self._process = process = await self._spawn(key, log)
                assert process.stdout
                async for line in process.stdout:
                    message = json.loads(line)
                    if url := message.get("ready"):
                        self.endpoint = dataclasses.replace(self.endpoint, url=f"{url}/v1", key=key)
                        unless_ready.pop_all()
                        return
                    yield _item(message)
                # Signalling a child that is just being reaped makes asyncio log a warning.
                await process.wait()
            raise _died(log)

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
        orders = {"name": self.endpoint.name, "model_dir": self.endpoint.model_dir, "key": key}
        process.stdin.write(json.dumps(orders).encode() + b"\n")
        return process


def _environment() -> dict[str, str]:
    """The download needs the hub's and the proxy's variables. Nothing there needs a vendor's key."""
    # Threads that spin while they wait make the model many times slower beside any other work.
    return {"OMP_WAIT_POLICY": "PASSIVE"} | {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("LLAMA_", "OPENAI_")) and not name.endswith("_API_KEY")
    }


def _item(message: dict[str, object]) -> Notice | Progress:
    match message:
        case {"progress": [str(label), int(done), int(total)]}:
            return Progress(label, done, total)
        case {"error": [str(code), str(text), exit_code]}:
            kind = InputError if exit_code == InputError.exit_code else UnavailableError
            raise kind(code, printable(text, limit=1000))
    return Notice(printable(str(message["notice"]), limit=1000))


def _died(log: IO[bytes]) -> Error:
    log.seek(max(log.seek(0, os.SEEK_END) - 2000, 0))
    lines = log.read().decode(errors="replace").strip().splitlines()
    last_words = f" ({printable(lines[-1])})" if lines else ""
    return UnavailableError(
        "model-runtime",
        f"The embedded model stopped while starting{last_words}. "
        "If memory is short, try --model local/SmolLM2-360M-Instruct.",
    )
