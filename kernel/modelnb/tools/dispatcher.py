"""Decides what happens to each of a kernel's tool calls: it is made, given its recorded result, or refused."""

import asyncio
import concurrent.futures
import contextlib
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Coroutine, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from modelnb.files import digest
from modelnb.stopwatch import Stopwatch
from modelnb.trace import Trace

from .calls import CallRecord, HostCall, RecordedCalls
from .processes import POLL_SECONDS, Abandoned, Unanswered, acquired
from .tool import WRITES, Arguments, ToolError, ToolInfo, without_defaults
from .toolbox import FORM_TOOL, Toolbox, by_name
from .write_journal import RunWrites

MAX_ENTRIES = 10_000
MAX_APPROVED_CHARACTERS = 20_000
_TRACED_CHARACTERS = 100_000
# Which reads are made although there are recorded results: none, those that have no result, or all.
Afresh = Literal["none", "missing", "all"]
# Gets a call and why it needs approval. Returns False if there is nobody to ask, and raises ToolError for a refusal.
Approve = Callable[[str, str], Coroutine[Any, Any, bool]]


@dataclass(frozen=True)
class _Approver:
    approve: Approve
    loop: asyncio.AbstractEventLoop
    trace: Trace | None


@dataclass(frozen=True)
class Write:
    """A write that was made. `given` is the digest of the call without its defaults, and `exact` as it was sent."""

    given: str
    exact: str
    entry: CallRecord


class Dispatcher:
    """Answers one kernel's calls. If it is given `recorded` results, it makes no write.

    In a sweep, `journal` has the writes that earlier attempts made.
    """

    def __init__(
        self,
        toolbox: Toolbox,
        recorded: Iterable[CallRecord] | None = None,
        afresh: Afresh = "none",
        journal: RunWrites | None = None,
    ) -> None:
        self.toolbox = toolbox
        self._journal = journal
        self.entries: deque[CallRecord] = deque(maxlen=MAX_ENTRIES)
        # Names of tools whose fresh result is not the recorded one, and of those for which there was none.
        self.changed: set[str] = set()
        self.missed: set[str] = set()
        # Tools whose writes were not approved, and the one whose write is on its way.
        self.unapproved: set[str] = set()
        self.sending: str | None = None
        # Is told of each new write, in the thread that has made it.
        self.on_write: Callable[[Write], None] = lambda write: None
        self._recorded = None if recorded is None else RecordedCalls(recorded)
        self._afresh = afresh
        self._approver: _Approver | None = None
        self._writing = threading.Lock()
        self._writes: list[Write] = []
        self._undone: list[Write] = []
        self._no_new_writes = False
        self._waiting = Stopwatch()

    @property
    def writes(self) -> int:
        return len(self._writes)

    @property
    def seconds_waited(self) -> float:
        """The time spent waiting for approvals, and for other runs of a sweep."""
        return self._waiting.seconds

    def set_approver(self, approve: Approve, trace: Trace | None = None) -> None:
        self._approver = _Approver(approve, asyncio.get_running_loop(), trace)

    @contextlib.contextmanager
    def in_turn(self, approve: Approve, trace: Trace) -> Iterator[None]:
        """Use this approver and trace for a turn. Writes that the turn has undone are forgotten at its end."""
        before = self._approver
        self.set_approver(approve, trace)
        try:
            yield
        finally:
            self._approver, self._undone, self._no_new_writes = before, [], False

    @contextlib.contextmanager
    def without_writes(self, recorded: Sequence[CallRecord] = ()) -> Iterator[None]:
        """Make no write, for code that runs again or is only tried. `missed` then names the writes that it wanted.

        A write may rest on what was read before it, so those reads give their recorded results too.
        """
        end = max((place + 1 for place, each in enumerate(recorded) if each.is_write), default=0)
        self._recorded, self._afresh, self.missed = RecordedCalls(recorded[:end], repeats=False), "missing", set()
        try:
            yield
        finally:
            self.end_recorded()

    def use_recorded(self, recorded: Iterable[CallRecord]) -> None:
        """Use these recorded results from now on, in place of the earlier ones."""
        self._recorded = RecordedCalls(recorded)

    def end_recorded(self) -> None:
        """Stop using recorded results: all later calls are made, writes too."""
        self._recorded = None

    async def wait_for_write(self) -> None:
        """Wait until the outcome of a write is known, since it goes on when its cell is stopped."""
        while self._writing.locked():
            await asyncio.sleep(POLL_SECONDS)

    def undo_writes(self, writes: int, *, final: bool = False) -> list[str]:
        """Note that the code behind all but the first `writes` writes was undone, and return their tools' names.

        The writes stay made, and each will answer one equal call. If there are any and this is `final`, the turn makes
        no other write.
        """
        undone, self._writes = self._writes[writes:], self._writes[:writes]
        self._undone[:0] = undone
        self._no_new_writes |= final and bool(undone)
        return list(dict.fromkeys(each.entry.tool for each in undone))

    def set_undone(self, writes: Iterable[Write]) -> None:
        """Name the writes whose code is undone, which another kernel may have made. Each will answer one equal call."""
        self._undone = list(writes)

    def answer(self, call: HostCall) -> tuple[bool, bytes]:
        """Return whether the call succeeded, and its result or error. This blocks, so call it off the event loop."""
        state = _CallState(call)
        try:
            entry = self._decide(state)
            if state.content is None and not state.recall(entry):
                raise ToolError("Its earlier result is not in this machine's store, and a write is never repeated.")
        except ToolError as error:
            entry, state.outcome = state.failure(error), "refused"
        assert state.content is not None
        self.entries.append(entry.answering(call))
        if state.outcome != "recorded":
            self._add_to_trace(state, entry, state.content)
        return not entry.failed, state.content

    def _decide(self, state: "_CallState") -> CallRecord:
        call, results = state.call, self._recorded
        recorded = results.take(call) if results else None
        if recorded and (recorded.is_write or self._afresh != "all"):
            if recorded.is_write or state.recall(recorded):
                state.outcome = "recorded"
                return recorded
            recorded = None
        if results and self._afresh == "none":
            self.missed.add(call.tool)
            raise ToolError(
                "No result of this call is recorded. `modelnb replay --fresh-tools` calls tools that only read, "
                "and `modelnb record` stores their results."
            )
        tool = self.toolbox.find(call)
        state.effect = tool.effect
        if tool.effect not in WRITES:
            entry = self._read(tool, state)
            if recorded and recorded.sha256 != entry.sha256:
                self.changed.add(call.tool)
            return entry
        if results:
            self.missed.add(call.tool)
            raise ToolError("It writes, and code that is run again makes no write. This call has no recorded result.")
        with acquired(self._writing, call.is_abandoned):
            return self._write(tool, state)

    def _read(self, tool: ToolInfo, state: "_CallState") -> CallRecord:
        call = state.call

        def make() -> CallRecord:
            self.toolbox.count_call(call, patient=self._recorded is not None)
            return state.make(lambda: self.toolbox.read(tool, call))

        # What was read before a write may not hold after it.
        identity = call.like, tuple(each.given for each in self._writes[-MAX_ENTRIES:])
        return self.toolbox.share(identity, make, lambda old: not old.failed and state.recall(old), call.is_abandoned)

    def _write(self, tool: ToolInfo, state: "_CallState") -> CallRecord:
        call = state.call
        arguments = state.arguments = self.toolbox.checked(tool, call)
        given = digest([tool.name, without_defaults(by_name(tool, call), tool.schema)])
        exact = digest([tool.name, arguments])
        if earlier := next((each for each in self._undone if given == each.given or exact == each.exact), None):
            self._undone.remove(earlier)
            entry = earlier.entry
        elif self._no_new_writes:
            raise ToolError("This turn has made its writes. Give exactly the earlier arguments, or leave the call out.")
        else:
            with self._waiting.running():
                self.toolbox.reserve(self, call.is_abandoned)
            # What `submit()` does depends on the `open(page)` before it.
            history = (each.given for each in self._writes if each.given == given or each.entry.tool != tool.name)
            identity = digest([given, *history])
            send = partial(self._send, tool, arguments, state, identity)
            made = self._journal.earlier(identity) if self._journal else None
            entry = made or self.toolbox.share(identity, send, lambda old: True, call.is_abandoned)
            self.on_write(Write(given, exact, entry))
        self._writes.append(Write(given, exact, entry))
        return entry

    def _send(self, tool: ToolInfo, arguments: Arguments, state: "_CallState", identity: str) -> CallRecord:
        self.toolbox.count_call(state.call)
        try:
            # A form's run has only its caller's grants, and its own writes need `tools.allow_writes`.
            if tool.name != FORM_TOOL:
                self._approve(tool, arguments, state.call)
        except ToolError:
            self.unapproved.add(tool.name)
            raise
        key = str(uuid.uuid4())
        key = state.key = self._journal.begin(identity, tool.name, key) if self._journal else key
        # Traced first, so that the key is known even if the command is killed.
        self._trace.add("write", "sent", tool=tool.name, effect=tool.effect, arguments=arguments, idempotency_key=key)
        self.sending = tool.name
        try:
            entry = state.make(lambda: self.toolbox.write(tool, arguments, key))
        finally:
            self.sending = None
        if self._journal and state.answered:
            self._journal.end(identity, entry)
        return entry

    def _approve(self, tool: ToolInfo, arguments: Arguments, call: HostCall) -> None:
        text = "".join([f"{tool.name}(\n", *(f"    {name}={value!r},\n" for name, value in arguments.items()), ")"])
        kind = "can't be undone" if tool.effect == "irreversible" else "can be undone, but not by this notebook"
        if approver := self._approver:
            if len(text) > MAX_APPROVED_CHARACTERS and not self.toolbox.allows_unattended(tool):
                raise ToolError(
                    f"Arguments of over {MAX_APPROVED_CHARACTERS:,} characters can't be approved. Send less."
                )
            asking = approver.approve(text, f"This call makes a write that {kind}.")
            if self._wait_for(asyncio.run_coroutine_threadsafe(asking, approver.loop), call):
                return
        if not self.toolbox.allows_unattended(tool):
            raise ToolError(
                "It writes, which needs approval, and there is nobody to ask. To allow it in runs that nobody "
                f"attends, the user can run: modelnb config tools.allow_writes {tool.name}"
            )

    def _wait_for(self, decision: "concurrent.futures.Future[bool]", call: HostCall) -> bool:
        with self._waiting.running():
            while not concurrent.futures.wait([decision], POLL_SECONDS).done and not decision.cancelled():
                if call.is_abandoned():
                    decision.cancel()
        if decision.cancelled() or call.is_abandoned():
            raise Abandoned
        return decision.result()

    @property
    def _trace(self) -> Trace:
        return (self._approver and self._approver.trace) or self.toolbox.trace

    def _add_to_trace(self, state: "_CallState", entry: CallRecord, content: bytes) -> None:
        call = state.call.as_text()
        given = state.arguments or ([*call.arguments, call.keywords] if call.keywords else call.arguments)
        self._trace.add(
            "tool",
            state.outcome,
            time.monotonic() - state.started,
            tool=call.tool,
            effect=entry.effect,
            arguments=given if entry.is_write or len(repr(given)) < _TRACED_CHARACTERS else repr(given)[:1000],
            idempotency_key=state.key,
            **({"error": content.decode()} if entry.failed else {"size": entry.size, "sha256": entry.sha256}),
        )


class _CallState:
    """What has come of one call so far."""

    def __init__(self, call: HostCall) -> None:
        self.call = call
        self.started = time.monotonic()
        self.effect = "read"
        self.outcome = "reused"
        self.content: bytes | None = None
        self.arguments: Arguments | None = None
        self.key: str | None = None
        self.answered = True

    def recall(self, entry: CallRecord) -> bool:
        self.content = entry.content()
        return self.content is not None

    def make(self, run: Callable[[], bytes]) -> CallRecord:
        try:
            self.content, self.outcome = run(), "ok"
        except ToolError as error:
            self.outcome, self.answered = "failed", not isinstance(error, Unanswered)
            more = " The write may have been made, so it is not tried again." if self.key else ""
            return self.failure(error, more)
        return CallRecord.of(self.call, self.effect, self.content)

    def failure(self, error: ToolError, more: str = "") -> CallRecord:
        self.content = f"{self.call.tool}: {error}{more}".encode(errors="replace")
        return CallRecord.of(self.call, self.effect, self.content, failed=True)
