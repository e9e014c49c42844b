"""Where one kernel's calls are decided: made afresh, given their recorded result, approved or refused."""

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
from modelnb.trace import Trace

from .calls import CallRecord, HostCall, RecordedCalls
from .processes import POLL_SECONDS, Abandoned, held
from .tool import WRITES, Arguments, ToolError, ToolInfo
from .toolbox import Toolbox, by_name

MAX_ENTRIES = 10_000
MAX_APPROVED_CHARACTERS = 20_000
_TRACED_CHARACTERS = 100_000
# With a recording, which calls that only read are made afresh.
Afresh = Literal["none", "missing", "all"]
# Gets the call and why it needs approval. False if there is nobody to ask; a refusal is a ToolError.
Approve = Callable[[str, str], Coroutine[Any, Any, bool]]


@dataclass(frozen=True)
class _Attendant:
    approve: Approve
    loop: asyncio.AbstractEventLoop
    trace: Trace | None


@dataclass(frozen=True)
class _Write:
    """Digests of the tool and its arguments: `given` as the code gave them, `exact` with their defaults."""

    given: str
    exact: str
    entry: CallRecord


class Dispatcher:
    """With `recorded`, no write is made. `answer` blocks, and is called off the event loop."""

    def __init__(self, toolbox: Toolbox, recorded: Iterable[CallRecord] | None = None, afresh: Afresh = "none") -> None:
        self.toolbox = toolbox
        self.entries: deque[CallRecord] = deque(maxlen=MAX_ENTRIES)
        # Names of tools whose fresh result is not the recorded one, and of those for which there was none.
        self.changed: set[str] = set()
        self.missed: set[str] = set()
        # Tools whose writes were not approved, and the one whose write is on its way.
        self.unapproved: set[str] = set()
        self.sending: str | None = None
        self._recording = None if recorded is None else RecordedCalls(recorded)
        self._afresh = afresh
        self._attendant: _Attendant | None = None
        self._writing = threading.Lock()
        self._writes: list[_Write] = []
        self._undone: list[_Write] = []
        self._no_new_writes = False
        self._waited = 0.0
        self._waiting_since: float | None = None

    @property
    def writes(self) -> int:
        return len(self._writes)

    @property
    def seconds_waited(self) -> float:
        """For approvals, and for other runs of a sweep."""
        since = self._waiting_since
        return self._waited + (time.monotonic() - since if since else 0)

    def set_approver(self, approve: Approve, trace: Trace | None = None) -> None:
        self._attendant = _Attendant(approve, asyncio.get_running_loop(), trace)

    @contextlib.contextmanager
    def in_turn(self, approve: Approve, trace: Trace) -> Iterator[None]:
        before = self._attendant
        self.set_approver(approve, trace)
        try:
            yield
        finally:
            self._attendant, self._undone, self._no_new_writes = before, [], False

    @contextlib.contextmanager
    def without_writes(self, recorded: Sequence[CallRecord] = ()) -> Iterator[None]:
        """For code that runs again, or only to be tried. `missed` then names the writes that it wanted.

        A write may rest on what was read before it, so those reads give their recorded results too.
        """
        end = max((place + 1 for place, each in enumerate(recorded) if each.is_write), default=0)
        self._recording, self._afresh, self.missed = RecordedCalls(recorded[:end], repeats=False), "missing", set()
        try:
            yield
        finally:
            self.end_recorded()

    def end_recorded(self) -> None:
        """Later calls are made afresh, writes too."""
        self._recording = None

    async def wait_for_write(self) -> None:
        """A write goes on when its cell is stopped. Wait until its outcome is known."""
        while self._writing.locked():
            await asyncio.sleep(POLL_SECONDS)

    def undo_writes(self, writes: int, *, final: bool = False) -> list[str]:
        """The code of all but so many writes is undone. Each will answer one equal call. Returns their tools.

        If there are any and this is `final`, the turn makes no other write.
        """
        undone, self._writes = self._writes[writes:], self._writes[:writes]
        self._undone[:0] = undone
        self._no_new_writes |= final and bool(undone)
        return list(dict.fromkeys(each.entry.tool for each in undone))

    def answer(self, call: HostCall) -> tuple[bool, bytes]:
        """Whether it succeeded, and its result or its error."""
        answer = _Answer(call)
        try:
            entry = self._decide(answer)
            if answer.content is None and not answer.recall(entry):
                raise ToolError("Its earlier result is not in this machine's store, and a write is never repeated.")
        except ToolError as error:
            entry, answer.outcome = answer.failure(error), "refused"
        assert answer.content is not None
        self.entries.append(entry.answering(call))
        if answer.outcome != "recorded":
            self._note(answer, entry, answer.content)
        return not entry.failed, answer.content

    def _decide(self, answer: "_Answer") -> CallRecord:
        call, recording = answer.call, self._recording
        recorded = recording.take(call) if recording else None
        if recorded and (recorded.is_write or self._afresh != "all"):
            if recorded.is_write or answer.recall(recorded):
                answer.outcome = "recorded"
                return recorded
            recorded = None
        if recording and self._afresh == "none":
            self.missed.add(call.tool)
            raise ToolError(
                "No result of this call is recorded. `modelnb replay --fresh-tools` calls tools that only read, "
                "and `modelnb record` stores their results."
            )
        tool = self.toolbox.find(call)
        answer.effect = tool.effect
        if tool.effect not in WRITES:
            entry = self._read(tool, answer)
            if recorded and recorded.sha256 != entry.sha256:
                self.changed.add(call.tool)
            return entry
        if recording:
            self.missed.add(call.tool)
            raise ToolError("It writes, and code that is run again makes no write. This call has no recorded result.")
        with held(self._writing, call.gone):
            return self._write(tool, answer)

    def _read(self, tool: ToolInfo, answer: "_Answer") -> CallRecord:
        call = answer.call

        def make() -> CallRecord:
            self.toolbox.admit(call, patient=self._recording is not None)
            return answer.made(lambda: self.toolbox.read(tool, call))

        # What was read before a write may not hold after it.
        identity = call.like, tuple(each.given for each in self._writes[-MAX_ENTRIES:])
        return self.toolbox.once(identity, make, lambda old: not old.failed and answer.recall(old), call.gone)

    def _write(self, tool: ToolInfo, answer: "_Answer") -> CallRecord:
        call = answer.call
        arguments = answer.arguments = self.toolbox.checked(tool, call)
        given, exact = digest([tool.name, by_name(tool, call)]), digest([tool.name, arguments])
        if earlier := next((each for each in self._undone if given == each.given or exact == each.exact), None):
            self._undone.remove(earlier)
            entry = earlier.entry
        elif self._no_new_writes:
            raise ToolError("This turn has made its writes. Give exactly the earlier arguments, or leave the call out.")
        else:
            with self._waiting():
                self.toolbox.reserve(self, call.gone)
            # What `submit()` does depends on the `open(page)` before it.
            history = (each.given for each in self._writes if each.given == given or each.entry.tool != tool.name)
            send = partial(self._send, tool, arguments, answer)
            entry = self.toolbox.once((given, *history), send, lambda old: True, call.gone)
        self._writes.append(_Write(given, exact, entry))
        return entry

    def _send(self, tool: ToolInfo, arguments: Arguments, answer: "_Answer") -> CallRecord:
        self.toolbox.admit(answer.call)
        try:
            self._approve(tool, arguments, answer.call)
        except ToolError:
            self.unapproved.add(tool.name)
            raise
        key = answer.key = str(uuid.uuid4())
        # Traced first, so that the key is known even if the command is killed.
        self._trace.add("write", "sent", tool=tool.name, effect=tool.effect, arguments=arguments, idempotency_key=key)
        self.sending = tool.name
        try:
            return answer.made(lambda: self.toolbox.write(tool, arguments, key))
        finally:
            self.sending = None

    def _approve(self, tool: ToolInfo, arguments: Arguments, call: HostCall) -> None:
        text = "".join([f"{tool.name}(\n", *(f"    {name}={value!r},\n" for name, value in arguments.items()), ")"])
        kind = "can't be undone" if tool.effect == "irreversible" else "can be undone, but not by this notebook"
        if attendant := self._attendant:
            if len(text) > MAX_APPROVED_CHARACTERS and not self.toolbox.allows_unattended(tool):
                raise ToolError(
                    f"Arguments of over {MAX_APPROVED_CHARACTERS:,} characters can't be approved. Send less."
                )
            asking = attendant.approve(text, f"This call makes a write that {kind}.")
            if self._wait_for(asyncio.run_coroutine_threadsafe(asking, attendant.loop), call):
                return
        if not self.toolbox.allows_unattended(tool):
            raise ToolError(
                "It writes, which needs approval, and there is nobody to ask. To allow it in runs that nobody "
                f"attends, the user can run: modelnb config tools.allow_writes {tool.name}"
            )

    def _wait_for(self, decision: "concurrent.futures.Future[bool]", call: HostCall) -> bool:
        with self._waiting():
            while not concurrent.futures.wait([decision], POLL_SECONDS).done and not decision.cancelled():
                if call.gone():
                    decision.cancel()
        if decision.cancelled() or call.gone():
            raise Abandoned
        return decision.result()

    @contextlib.contextmanager
    def _waiting(self) -> Iterator[None]:
        self._waiting_since = time.monotonic()
        try:
            yield
        finally:
            self._waited, self._waiting_since = self.seconds_waited, None

    @property
    def _trace(self) -> Trace:
        return (self._attendant and self._attendant.trace) or self.toolbox.trace

    def _note(self, answer: "_Answer", entry: CallRecord, content: bytes) -> None:
        call = answer.call
        given = answer.arguments or [*call.arguments, *[call.keywords] * bool(call.keywords)]
        self._trace.add(
            "tool",
            answer.outcome,
            time.monotonic() - answer.started,
            tool=call.tool,
            effect=entry.effect,
            arguments=given if entry.is_write or len(repr(given)) < _TRACED_CHARACTERS else repr(given)[:1000],
            idempotency_key=answer.key,
            **({"error": content.decode()} if entry.failed else {"size": entry.size, "sha256": entry.sha256}),
        )


class _Answer:
    """What has come of one call so far."""

    def __init__(self, call: HostCall) -> None:
        self.call = call
        self.started = time.monotonic()
        self.effect = "read"
        self.outcome = "reused"
        self.content: bytes | None = None
        self.arguments: Arguments | None = None
        self.key: str | None = None

    def recall(self, entry: CallRecord) -> bool:
        self.content = entry.content()
        return self.content is not None

    def made(self, run: Callable[[], bytes]) -> CallRecord:
        try:
            self.content, self.outcome = run(), "ok"
        except ToolError as error:
            self.outcome = "failed"
            return self.failure(error, " The write may have been made, so it is not tried again." * bool(self.key))
        return CallRecord.of(self.call, self.effect, self.content)

    def failure(self, error: ToolError, more: str = "") -> CallRecord:
        self.content = f"{self.call.tool}: {error}{more}".encode(errors="replace")
        return CallRecord.of(self.call, self.effect, self.content, failed=True)
