"""A running subkernel: run a cell within its limits, call the guest, interrupt, notice death."""

import asyncio
import contextlib
import os
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from modelnb import caching
from modelnb.errors import UnavailableError
from modelnb.files import digest, open_beneath
from modelnb.notebook.cells import Output, errors_in
from modelnb.notebook.effects import Effects
from modelnb.sandbox import Process
from modelnb.sanitize import clean_terminal
from modelnb.tools.dispatcher import Dispatcher
from modelnb.tools.toolbox import Toolbox

from . import library_caches, refusals, tracking
from .launch import Launched
from .link import Link
from .outputs import Collector, Displays
from .tool_socket import ToolSocket
from .wire import Json, Message, new_message

START_SECONDS = 120
# How long interrupted code gets to stop by itself, which keeps the variables.
GRACE_SECONDS = 2.0

Listener = Callable[[str, Message], None]


class GuestError(Exception):
    """A call to the guest failed. Notebook code can break the guest, so callers must be able to go on."""


@dataclass(frozen=True)
class CellRun:
    """The result of one cell. `stopped` means a limit or a death; `outputs` then ends with an error that says which."""

    status: Literal["ok", "error", "stopped"]
    outputs: list[Output]
    count: int | None
    seconds: float
    failed_commands: list[str] = field(default_factory=list)
    # What a tracked cell read and changed, if it succeeded.
    effects: Effects | None = None


class _Request:
    """A request of ours. It is done when its reply and its idle status have both come, or the kernel has died."""

    def __init__(self, message: Message, listener: Listener) -> None:
        self.message = message
        self.listener = listener
        self.reply: Message | None = None
        self.idle = False
        self.output_size = 0
        self.flooded = False
        self.done = False
        self.changed = asyncio.Event()

    def receive(self, channel: str, message: Message, output_limit: int) -> None:
        if channel == "shell":
            self.reply = message
        elif message.type == "status":
            self.idle = message.content["execution_state"] == "idle"
        elif not self.flooded:
            self.output_size += message.size
            self.flooded = self.output_size > output_limit
            if self.flooded:
                self.changed.set()
            else:
                self.listener(channel, message)
        if self.reply is not None and self.idle:
            self.finish()

    def finish(self) -> None:
        self.done = True
        self.changed.set()

    async def wait(self, seconds: float, *, heed_flood: bool = False) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not self.done and not (heed_flood and self.flooded):
                    self.changed.clear()
                    await self.changed.wait()
        return self.done


class Subkernel:
    """Owns the launched process, not its workspace. `listener` gets what no request of ours asked for.

    Without a `dispatcher`, no tool can be called.
    """

    def __init__(self, launched: Launched, dispatcher: Dispatcher | None = None) -> None:
        self.setup = launched.setup
        self.workspace = launched.workspace
        self.listener: Listener = lambda channel, message: None
        self.on_death: Callable[[], None] = lambda: None
        self.death: str | None = None
        self.info: Json = {}
        self.displays = Displays()
        self._process = launched.process
        self._requests: dict[str, _Request] = {}
        self._link = Link(launched, self._receive, self._died)
        self._dispatcher = dispatcher or Dispatcher(Toolbox(self.setup.project.folder), recorded=())
        self._tool_socket = ToolSocket(launched.tool_socket, self._dispatcher)
        self._caches: dict[str, asyncio.Task[None]] = {}
        self.warm("matplotlib")
        self.send = self._link.send
        self.mask = self._link.masker.text

    async def __aenter__(self) -> Self:
        try:
            await self.ready()
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def ready(self) -> None:
        """Wait for the start. Ask until an answer also shows on iopub, which loses what is sent before we subscribe."""
        deadline = time.monotonic() + START_SECONDS
        while self.death is None and time.monotonic() < deadline:
            request = self._request("kernel_info_request", {})
            while not await request.wait(0.05) and request.reply is None and time.monotonic() < deadline:
                pass
            self._requests.pop(request.message.id, None)
            if request.idle and request.reply is not None:
                self.info = request.reply.content
                return
        self._kill(f"did not answer within {START_SECONDS} s")
        log = clean_terminal(self.mask(self._process.ending().log)).strip()[-1500:]
        raise UnavailableError(
            "kernel-start",
            f"Python ({self.setup.environment.python}) did not start in the sandbox: it {self.death}. "
            "`modelnb doctor` checks the set-up." + (f" It said:\n{log}" if log else ""),
        )

    async def run(
        self,
        source: str,
        listener: Listener | None = None,
        *,
        silent: bool = False,
        counted: bool = True,
        on_behalf_of: Message | None = None,
        track: bool = False,
        audit: dict[str, object] | None = None,
    ) -> CellRun:
        """Run one cell. If the caller is cancelled, the cell is stopped before that goes on.

        On behalf of a client's request it runs under that request's id, which widgets and threads refer to.
        """
        collector = Collector(self.displays)

        def receive(channel: str, message: Message) -> None:
            collector.add(message)
            if listener is not None:
                listener(channel, message)

        started = time.monotonic()
        content = {"code": source, "silent": silent, "store_history": counted and not silent}
        content |= {"user_expressions": {}, "allow_stdin": False, "stop_on_error": False}
        metadata = tracking.request_metadata(source) if track else {}
        if audit is not None:
            metadata |= {"modelnb_audit": audit}
        request = self._request("execute_request", content, receive, on_behalf_of, metadata)
        stop = await self._finish(request)
        seconds = time.monotonic() - started
        outputs = collector.outputs
        reply = request.reply.content if request.reply else {}
        count = max(0, reply.get("execution_count") or 0) or None
        if stop is not None:
            kept = [output for output in outputs if output.get("ename") != "KeyboardInterrupt"]
            return CellRun("stopped", [*kept, stop], count, seconds)
        if reply.get("status") == "ok":
            effects = tracking.effects_in(request.reply) if track else None
            return CellRun("ok", outputs, count, seconds, failed_commands(request.reply), effects)
        if not errors_in(outputs):
            outputs.append(error_output(str(reply.get("ename", "Error")), str(reply.get("evalue", ""))))
        return CellRun("error", outputs, count, seconds)

    async def call(self, function: str, **arguments: object) -> Any:
        """Call a function of the guest. What it returns is untrusted JSON."""
        request = self._request("modelnb_request", {"call": function, "arguments": arguments})
        stop = await self._finish(request)
        reply = stop or (request.reply.content if request.reply else {})
        if reply.get("status") != "ok":
            raise GuestError(str(reply.get("evalue")))
        return reply.get("value")

    async def add_layer(self, layer: Path) -> None:
        """Make a layer that was built after the start importable, without a restart."""
        copy = self.workspace.added_layers / digest(str(layer))[:12]
        if not copy.exists():
            await asyncio.to_thread(shutil.copytree, layer, copy, symlinks=True, copy_function=_link_or_copy)
        await self.call("add_layer", folder=str(copy))

    def warm(self, library: library_caches.Library) -> None:
        """Start copying a library's cache into the sandbox, in the background."""
        if library not in self._caches:
            self._caches[library] = asyncio.create_task(library_caches.provide(library, self.setup, self.workspace))

    def size(self) -> int:
        """Return the bytes that the kernel holds, in memory and in temporary files."""
        memory = self._process.memory() if isinstance(self._process, Process) and self.death is None else 0
        return memory + sum(each.size for each in caching.measure([self.workspace.own]))

    def interrupt(self) -> None:
        if self.death is None:
            self._process.interrupt()

    async def shut_down(self) -> None:
        """Give the kernel a moment to end by itself, so that exit handlers run and open files are written."""
        if self.death is None and self.info:
            ended = asyncio.Event()
            self.on_death = ended.set
            self.interrupt()
            self.send("control", new_message("shutdown_request", {"restart": False}))
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(ended.wait(), GRACE_SECONDS)

    async def close(self) -> None:
        self.on_death = lambda: None
        self._kill("was shut down")
        for task in self._caches.values():
            task.cancel()
        await asyncio.wait(self._caches.values())

    def _request(
        self,
        type: str,
        content: Json,
        listener: Listener | None = None,
        client: Message | None = None,
        metadata: Json | None = None,
    ) -> _Request:
        request = _Request(new_message(type, content), listener or (lambda channel, message: None))
        if metadata is not None:
            request.message.metadata = metadata
        if client is not None:
            request.message.header |= {"msg_id": client.id, "session": str(client.header.get("session"))}
        if self.death is None:
            self._requests[request.message.id] = request
            self.send("shell", request.message)
        else:
            request.finish()
        return request

    async def _finish(self, request: _Request) -> Output | None:
        """Wait for the end of a request. Return an error output if that was a limit or the kernel's death."""
        settings = self.setup.settings
        try:
            in_time = await self._wait(request, settings.cell_timeout)
        finally:
            await self._stop(request)
        if request.flooded:
            name, what = "OutputLimit", refusals.output_limit(settings.sandbox_output)
        elif not in_time:
            name = "TimeLimit"
            what = f"The cell passed the time limit of {settings.cell_timeout:g} s (--cell-timeout)."
        elif request.reply is None:
            return self.death_output()
        else:
            return None
        return error_output(name, f"{what} {'All' if self.death else 'No'} variables were lost.")

    async def _wait(self, request: _Request, seconds: float) -> bool:
        """Wait up to `seconds`, not counting the time that the user takes to approve a write or a network call."""
        while seconds > 0 and not (request.done or request.flooded):
            before = self._seconds_waited()
            await request.wait(seconds, heed_flood=True)
            seconds = self._seconds_waited() - before
        return request.done

    def _seconds_waited(self) -> float:
        return self._dispatcher.seconds_waited + self.workspace.monitor.waiting.seconds

    def last_started(self) -> str:
        """Return the id of the request that the guest began last, if it has noted one."""
        with contextlib.suppress(OSError), open_beneath(self.workspace.tmp, Path(".running")) as file:
            return file.read(200).decode(errors="replace").rstrip()
        return ""

    def death_output(self) -> Output:
        return error_output("KernelDied", f"The kernel {self.death}. All variables were lost.")

    async def _stop(self, request: _Request) -> None:
        try:
            # An interrupt that comes before the cell has begun is ignored, so it is sent again.
            for _ in range(4):
                if not request.done:
                    self.interrupt()
                    await request.wait(GRACE_SECONDS / 4)
        finally:
            if not request.done:
                self._kill("was killed, since it did not stop when it was interrupted")
            self._requests.pop(request.message.id, None)

    def _receive(self, channel: str, message: Message) -> None:
        request = self._requests.get(message.parent_id)
        if request is None or request.done:
            self.listener(channel, message)
        else:
            request.receive(channel, message, self.setup.settings.sandbox_output)

    def _died(self) -> None:
        self._kill(self._process.ending().describe())

    def _kill(self, reason: str) -> None:
        if self.death is not None:
            return
        self.death = reason
        self._link.close()
        self._tool_socket.close()
        self._process.stop()
        for request in self._requests.values():
            request.finish()
        self.on_death()


def error_output(name: str, message: str) -> Output:
    return {"output_type": "error", "ename": name, "evalue": message, "traceback": [f"{name}: {message}"]}


def failed_commands(reply: Message | None) -> list[str]:
    """Return a sentence for each `!command` of the cell that failed."""
    failures = reply.metadata.get("failed_commands") if reply else None
    return [
        f"The command `{failure.get('command')}` failed with exit code {failure.get('code')}."
        for failure in (failures if isinstance(failures, list) else [])[:20]
        if isinstance(failure, dict)
    ]


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)
