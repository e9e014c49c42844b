"""Routes each request to the subkernel or to our job queue."""

import asyncio
import contextlib
import importlib
import os
import signal
import sys
import traceback
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Any

from modelnb.errors import Error
from modelnb.notebook.questions import is_question
from modelnb.subkernel.launch import Launched
from modelnb.subkernel.wire import Json, Message

from . import magics, packages
from .clients import is_hidden
from .forwarding import Forwarded, Forwarder
from .frontend import COMM_TYPES, Frontend, as_error, failure
from .history import key_of
from .lab.link import Page
from .lab.service import Lab
from .session import Session

if TYPE_CHECKING:
    from .questions import Questions

_FORWARDED = {
    "shell": COMM_TYPES
    | {f"{name}_request" for name in ("complete", "inspect", "is_complete", "history", "comm_info")},
    "control": frozenset({f"{name}_subshell_request" for name in ("create", "delete", "list")}),
}


class Relay:
    """Ordinary cells go straight through, and the subkernel queues them. A job of ours runs alone."""

    def __init__(self, connection_file: Path) -> None:
        self.stopped = asyncio.Event()
        self.frontend = Frontend(connection_file)
        self.forwarder = Forwarder(self.frontend, self._cell_finished)
        self.session = Session(connection_file, self.frontend, self.forwarder, self._died)
        self._lab = Lab(self.session, self._verify, self._cancel_proof, self._move_to)
        self._questions: Questions | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._waiting: deque[Message] = deque()
        self._job: asyncio.Task[None] | None = None
        # What came while the subkernel was being replaced; None at other times.
        self._held: list[tuple[str, Message]] | None = None

    def receive(self, channel: str, request: Message) -> None:
        if channel == "stdin":
            self._input(request)
        elif request.type == "kernel_info_request":
            self.frontend.answer(channel, self.session.info(), request)
            self._stay_busy()
        elif self.session.link.owns(request):
            self.frontend.status("busy", request)
            self.frontend.status("idle", request)
            self._stay_busy()
            self.session.link.receive(request)
        elif request.type == "shutdown_request":
            content = {"status": "ok", "restart": request.content.get("restart") is True}
            self.frontend.answer(channel, content, request)
            self.frontend.publish("shutdown_reply", content, request)
            self.stopped.set()
        elif request.type == "interrupt_request":
            self.interrupt()
            self.frontend.answer(channel, {"status": "ok"}, request)
        elif request.type == "execute_request" and channel == "shell":
            self._execute(request)
        elif request.type == "delete_subshell_request" and "subshell_id" not in request.content:
            self.frontend.answer(channel, failure("BadRequest", "The request needs `subshell_id`."), request)
        elif request.type in _FORWARDED.get(channel, ()) and self._held is not None:
            self._held.append((channel, request))
        elif request.type in _FORWARDED.get(channel, ()) and self.session.alive:
            self.forwarder.forward(channel, request)
        elif request.type in COMM_TYPES:
            # A front end sends a widget's next change only after this status.
            self.frontend.status("busy", request)
            self.frontend.status("idle", request)
        elif request.type.endswith("_request"):
            why = "is not supported" if self.session.alive else "can't be answered while the kernel is down"
            self.frontend.answer(channel, failure("NotAvailable", f"{request.type[:50]} {why}."), request)

    def interrupt(self) -> None:
        """Stop the job or the cell that is running, or else a proof in the background."""
        if self._job is not None and self.forwarder.busy_with is not None:
            # A second cancellation would cut short the tidying up after the first.
            if not self._job.cancelling():
                self._job.cancel()
            return
        if not self.forwarder.running and self._cancel_proof():
            # A signal to the idle kernel could arrive late, and stop the next cell.
            return
        if self.session.alive:
            self.session.live.kernel.interrupt()

    async def close(self) -> None:
        self._waiting.clear()
        if self._job is not None:
            self._job.cancel()
            await asyncio.wait([self._job], timeout=3)
        if self._questions is not None:
            await self._questions.close()
        await self.session.close()
        self.frontend.close()

    def _stay_busy(self) -> None:
        if at_work := self.forwarder.busy_with or self.forwarder.running:
            self.frontend.status("busy", at_work)

    def _input(self, reply: Message) -> None:
        if reply.type == "input_reply" and not self.session.take_input(reply) and self.session.alive:
            self.forwarder.forward("stdin", reply)

    def _execute(self, request: Message) -> None:
        if not isinstance(request.content.get("code"), str):
            self.frontend.answer("shell", failure("BadRequest", "An execute_request needs `code`."), request)
            return
        self.frontend.clients.notice(request)
        if request.metadata.get("modelnb_claim"):
            self._lab.take_claim(request)
        elif request.header.get("subshell_id") and self.session.alive and not magics.is_ours(request.content["code"]):
            self.forwarder.forward("shell", request)
        else:
            self._enqueue(request)
            self._go_on()

    def _enqueue(self, request: Message) -> None:
        """Add a cell to the queue. A question that waits there already is asked only once, in its latest words."""
        if is_question(request.content["code"]):
            for place, earlier in enumerate(self._waiting):
                if key_of(earlier) == key_of(request) and is_question(earlier.content["code"]):
                    self._waiting[place] = request
                    self.frontend.answer("shell", {"status": "aborted"}, earlier)
                    self._stay_busy()
                    return
        self._waiting.append(request)

    def _go_on(self) -> None:
        while self._waiting and self._job is None:
            if self.session.alive and not self._is_job(self._waiting[0]):
                self.forwarder.forward("shell", self._waiting.popleft())
            elif self.forwarder.running:
                return
            else:
                self._start(self._run(self._waiting.popleft()))

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        def done(task: asyncio.Task[None]) -> None:
            self._job = None
            self._go_on()

        self._job = asyncio.create_task(work)
        self._job.add_done_callback(done)

    async def _run(self, request: Message) -> None:
        self.forwarder.busy_with = request
        self.frontend.status("busy", request)
        try:
            if not await self._handle(request):
                if self.session.alive:
                    self.forwarder.forward("shell", request, announced=True)
                    return
                content: Json = failure("KernelDied", self.session.live.kernel.death_output()["evalue"])
            else:
                content = {"status": "ok", "payload": [], "user_expressions": {}}
        except asyncio.CancelledError:
            content = failure("KeyboardInterrupt", "Interrupted.")
        except Error as error:
            content = failure(type(error).__name__, error.message)
            if request.content.get("silent"):
                self.session.link.tell_all("notice", text=error.message)
        except Exception as error:
            traceback.print_exc(file=sys.stderr)
            content = failure("InternalError", as_error(error).message)
        finally:
            self.forwarder.busy_with = None
        self._end(request, content)

    def _is_job(self, request: Message) -> bool:
        """Return whether a cell needs more from us than to be passed on."""
        source = request.content["code"]
        has_notes = bool(self.session.unsaid) and not is_hidden(request)
        return has_notes or packages.are_mentioned(source) or ("%" in source and magics.is_ours(source))

    async def _handle(self, request: Message) -> bool:
        """Do our part of a cell. Return True if that was all, and False if it is now ready for the subkernel."""
        session, source = self.session, request.content["code"]
        await session.ensure_kernel()
        while session.unsaid and not is_hidden(request):
            self.frontend.note(session.unsaid.pop(0), request)
        if not magics.is_ours(source):
            await packages.prepare_for(session, source, request)
            return False
        await session.number(request)
        await (await self._load_questions()).handle(request)
        return True

    def _start_late_job(self, request: Message, work: Callable[[], Coroutine[Any, Any, None]]) -> bool:
        """Do more work for a request that has had its reply. Return False if the kernel is in use."""
        if self._job is not None or self.forwarder.running or not self.session.alive:
            return False

        async def run() -> None:
            self.frontend.status("busy", request)
            try:
                # The door has shown the error already.
                with contextlib.suppress(Error):
                    await work()
            finally:
                self.forwarder.busy_with = None
                self.frontend.status("idle", request)

        self.forwarder.busy_with = request
        self._start(run())
        return True

    async def _load_questions(self) -> "Questions":
        if self._questions is None:
            # The agent and the model's client are most of our weight, so they load at the first question.
            module = await asyncio.to_thread(importlib.import_module, ".questions", __package__)
            self._questions = self._questions or module.Questions(self.session, self._lab, self._start_late_job)
        return self._questions

    def _verify(self, page: Page, message: Json) -> None:
        async def start() -> None:
            questions = await self._load_questions()
            if self._lab.verifying.get(page.id) is message:
                questions.verify(page, message)

        self._tasks.add(task := asyncio.create_task(start()))
        task.add_done_callback(self._tasks.discard)

    def _cancel_proof(self) -> bool:
        return self._questions is not None and self._questions.cancel_proof()

    def _note_run(self, cell: Forwarded) -> None:
        if is_hidden(cell.request) or not cell.request.content["code"].strip():
            return
        if self._questions is not None:
            self._questions.cell_ran(edited=self.session.history.edits_a_cell(cell.request))
        self.session.note_run(cell)

    def _end(self, request: Message, content: Json) -> None:
        if content["status"] == "error":
            # Papermill misses an error that is only in the reply.
            self.frontend.publish("error", content, request)
        self.frontend.reply("shell", {**content, "execution_count": self.session.count}, request)
        self.frontend.status("idle", request)
        self._abort_after(request, content)

    def _cell_finished(self, cell: Forwarded) -> None:
        if cell.is_cell and cell.reply is not None and not cell.request.header.get("subshell_id"):
            self._note_run(cell)
            self._abort_after(cell.request, cell.reply.content)
            self._go_on()

    def _abort_after(self, request: Message, reply: Json) -> None:
        stops = request.content.get("stop_on_error", True) and not request.content.get("silent")
        if reply.get("status") == "error" and stops:
            self._abort_waiting()

    def _abort_waiting(self) -> None:
        while self._waiting:
            self.frontend.answer("shell", {"status": "aborted"}, self._waiting.popleft())

    def _died(self) -> None:
        """Fail the open requests, and start a new subkernel. A job that is at work does that itself."""
        error = self.session.live.kernel.death_output()
        told = self.forwarder.fail_all(error["ename"], error["evalue"] + " The next cell runs in a new kernel.")
        if self._job is None:
            self._abort_waiting()
            self._held = []
            self._start(self._replace_kernel(self.session.recover(None if told else error["evalue"])))

    def _move_to(self, folder: Path) -> bool:
        """Start the subkernel anew in another folder. Return False if that would lose variables."""
        if self.session.count or self._job is not None or self.forwarder.running:
            return False
        self.forwarder.fail_all("NotAvailable", "The kernel is moving to the notebook's folder.")
        self._held = []
        self._start(self._replace_kernel(self.session.move_to(folder)))
        return True

    async def _replace_kernel(self, work: Awaitable[None]) -> None:
        try:
            await work
        finally:
            held, self._held = self._held or [], None
            for channel, request in held:
                self.receive(channel, request)


async def serve(connection_file: Path, launched: Launched | None) -> None:
    relay = Relay(connection_file)
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGINT, relay.interrupt)
    for number in (signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, relay.stopped.set)
    watch = asyncio.create_task(_watch_parent(relay.stopped))
    try:
        # Requests wait in their sockets until the subkernel is there.
        await relay.session.begin(launched)
        relay.frontend.listen(relay.receive)
        await relay.stopped.wait()
    finally:
        watch.cancel()
        await relay.close()


async def _watch_parent(stopped: asyncio.Event) -> None:
    """Stop when the client has gone. One that wants its kernel to outlive it names no parent."""
    parent = os.environ.get("JPY_PARENT_PID", "")
    if not parent.isdecimal() or parent == "1":
        return
    first = os.getppid()
    while os.getppid() == first and _exists(int(parent)):
        await asyncio.sleep(1)
    stopped.set()


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
