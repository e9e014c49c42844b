"""Passing requests to the subkernel, and its messages back. A reply that no request awaits is dropped."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from modelnb.subkernel import refusals
from modelnb.subkernel.kernel import Subkernel, failed_commands
from modelnb.subkernel.outputs import OUTPUT_TYPES
from modelnb.subkernel.wire import Json, Message, new_message

from . import magics
from .clients import is_hidden
from .frontend import COMM_TYPES, Frontend, failure, reply_type

_KEPT_CHARACTERS = 600


@dataclass
class Forwarded:
    """A request that the subkernel has. `text` is the end of its output; `announced` says that busy was sent."""

    channel: str
    request: Message
    announced: bool = False
    reply: Message | None = None
    idle: bool = False
    size: int = 0
    text: str = ""
    started: float = 0.0
    prompts: int = 0

    @property
    def is_cell(self) -> bool:
        return self.request.type == "execute_request"


class Forwarder:
    def __init__(self, frontend: Frontend, finished: Callable[[Forwarded], None]) -> None:
        self.kernel: Subkernel | None = None
        # The request of ours that is at work, and the prompt of ours that is open.
        self.busy_with: Message | None = None
        self.prompting = False
        self.count = 0
        # Called before each cell of the main shell, and once none is left. That is with the last one's request.
        self.before_cell: Callable[[], None] = lambda: None
        self.after_cells: Callable[[Message], None] = lambda request: None
        # Returns the metadata that we add to a cell of the main shell.
        self.metadata_for: Callable[[Message], Json] = lambda request: {}
        self._frontend = frontend
        self._finished = finished
        self._pending: dict[str, Forwarded] = {}
        self._subshells: set[str] = set()
        self._lost_subshells: set[str] = set()

    def attach(self, kernel: Subkernel) -> None:
        self.kernel = kernel
        kernel.listener = self._receive
        self._lost_subshells |= self._subshells

    @property
    def running(self) -> Message | None:
        """The request of the cell that the main shell is running."""
        return next((each.request for each in self._pending.values() if _is_main_cell(each.request)), None)

    @property
    def guest_prompting(self) -> bool:
        return any(each.prompts for each in self._pending.values())

    def forward(self, channel: str, request: Message, *, announced: bool = False) -> None:
        assert self.kernel is not None
        if request.type == "complete_request":
            self.kernel.warm("jedi")
        if request.type in COMM_TYPES:
            self._frontend.widgets.saw_from_browser(request.type, request.content)
        elif channel == "stdin":
            if asker := next((each for each in self._pending.values() if each.prompts), None):
                asker.prompts -= 1
        elif request.id in self._pending:
            self._frontend.answer(channel, failure("BadRequest", "A request with this id is still open."), request)
            return
        else:
            if _is_main_cell(request):
                self.before_cell()
            self._pending[request.id] = Forwarded(channel, request, announced)
        self.kernel.send(channel, self._for_guest(request))

    def fail_all(self, name: str, message: str) -> bool:
        """Fail the running cell, and abort those behind it. Return whether a cell shows the error."""
        pending, self._pending = list(self._pending.values()), {}
        assert self.kernel is not None
        cells, started = [each for each in pending if each.is_cell], self.kernel.last_started()
        place = next((place for place, each in enumerate(cells) if each.request.id == started), 0)
        running = cells[place] if cells else None
        # These had ended, though their last messages died with the process.
        ended = {each.request.id for each in cells[:place] if not each.request.header.get("subshell_id")}
        for each in pending:
            content = {"status": "aborted"} if each.is_cell and each is not running else failure(name, message)
            if each.request.id in ended:
                content = {"status": "ok", "execution_count": self.count, **(each.reply.content if each.reply else {})}
            if not each.announced:
                self._frontend.status("busy", each.request)
            if each is running:
                self._frontend.publish("error", content, each.request)
                content = {**content, "execution_count": self.count}
            if each.is_cell or each.reply is None:
                self._frontend.reply(each.channel, content, each.request)
            self._frontend.status("idle", each.request)
        return running is not None and not is_hidden(running.request)

    def _for_guest(self, request: Message) -> Message:
        """Return the request under our own header: ipykernel drops one whose date or version it can't read."""
        header = new_message(request.type, {}).header
        header |= {key: request.header[key] for key in ("msg_id", "session", "username") if key in request.header}
        # A front end doesn't know of a death, and goes on sending its widgets' messages to the old subshell.
        if (subshell := request.header.get("subshell_id")) and subshell not in self._lost_subshells:
            header["subshell_id"] = subshell
        metadata = request.metadata | self.metadata_for(request) if _is_main_cell(request) else request.metadata
        return Message(header, {}, request.content, metadata, request.buffers)

    def _receive(self, channel: str, message: Message) -> None:
        pending = self._pending.get(message.parent_id)
        if channel == "iopub":
            self._published(message, pending)
        elif pending is None:
            return
        elif channel == "stdin":
            # Code must not get to imitate a prompt of ours, nor to take its answer.
            if pending.request.content.get("allow_stdin") and not self.prompting:
                pending.prompts += 1
                self._frontend.ask_input(message, pending.request)
        elif channel == pending.channel and message.type == reply_type(pending.request) and pending.reply is None:
            pending.reply = message
            if message.type == "create_subshell_reply":
                self._subshells.add(str(message.content.get("subshell_id")))
            elif message.type == "complete_reply":
                message.content = magics.completed(pending.request.content, message.content)
            if not pending.is_cell:
                self._frontend.pass_reply(channel, message, pending.request)
            self._finish_if_done(pending)

    def _published(self, message: Message, pending: Forwarded | None) -> None:
        if message.type == "status":
            self._status(message, pending)
        elif pending is None:
            # From a thread, or from a widget's callback.
            self._frontend.pass_on(message, message.parent)
        elif message.type in COMM_TYPES or self._within_limit(message, pending):
            self._remember(message, pending)
            self._frontend.pass_on(message, pending.request.header)

    def _status(self, message: Message, pending: Forwarded | None) -> None:
        state = message.content["execution_state"]
        if pending is None:
            if message.parent.get("msg_type") in COMM_TYPES and state in ("busy", "idle"):
                self._frontend.pass_on(message, message.parent)
                self._stay_busy(state)
        elif state == "idle":
            pending.idle = True
            self._finish_if_done(pending)
        elif not pending.announced:
            pending.announced = True
            self._frontend.status("busy", pending.request)

    def _finish_if_done(self, pending: Forwarded) -> None:
        """End a request that has its reply and is idle. So a cell's reply comes after its last output."""
        if pending.reply is None or not pending.idle:
            return
        del self._pending[pending.request.id]
        if pending.is_cell:
            self._explain_commands(pending)
            if _is_main_cell(pending.request) and self.running is None:
                self.after_cells(pending.request)
            self._frontend.pass_reply(pending.channel, pending.reply, pending.request)
        self._frontend.status("idle", pending.request)
        self._stay_busy("idle")
        self._finished(pending)

    def _stay_busy(self, state: str) -> None:
        """Say busy again while a job of ours runs: front ends show the last status, whichever request it was for."""
        if state == "idle" and self.busy_with is not None:
            self._frontend.status("busy", self.busy_with)

    def _within_limit(self, message: Message, pending: Forwarded) -> bool:
        assert self.kernel is not None
        limit, before = self.kernel.setup.settings.sandbox_output, pending.size
        # What a cell has cleared no longer counts, so that an animation can go on.
        pending.size = 0 if message.type == "clear_output" and before <= limit else before + message.size
        if before <= limit < pending.size:
            self._frontend.note(refusals.output_limit(limit) + " The rest of its output is dropped.", pending.request)
        return pending.size <= limit or (message.type == "error" and message.size <= limit)

    def _remember(self, message: Message, pending: Forwarded) -> None:
        content = message.content
        if message.type == "execute_input":
            pending.started = time.monotonic()
            # A hidden request is shown with the next cell's count, and doesn't use it up.
            if not is_hidden(pending.request):
                self.count = content["execution_count"]
        elif message.type in OUTPUT_TYPES:
            text = content["text"] if message.type == "stream" else (content.get("data") or {}).get("text/plain")
            if isinstance(text, str):
                pending.text = (pending.text + text[-_KEPT_CHARACTERS:])[-_KEPT_CHARACTERS:]

    def _explain_commands(self, pending: Forwarded) -> None:
        """Add a note if the sandbox has stopped a `!command` or a shell cell, whose error doesn't name the cause."""
        assert self.kernel is not None and pending.reply is not None
        if failed_commands(pending.reply) or pending.reply.content.get("ename") == "CalledProcessError":
            code = pending.request.content["code"]
            if hint := refusals.explain(pending.text, code, self.kernel.setup, self.kernel.workspace):
                self._frontend.note(hint, pending.request)
            pending.reply.metadata.pop("failed_commands", None)


def _is_main_cell(request: Message) -> bool:
    return request.type == "execute_request" and not request.header.get("subshell_id")
