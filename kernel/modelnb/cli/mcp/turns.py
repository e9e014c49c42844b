"""Sends the commands of a turn to their notebooks' background processes, and asks the user for approvals.

No thread waits for the user. A command that needs approval stays in its process, and is joined again with the reply.
"""

import asyncio
import contextlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import anyio
from mcp import MCPError, types
from mcp.server import ServerRequestContext
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from modelnb.agent_door import arguments, saved
from modelnb.agent_door.client import Call
from modelnb.errors import Error, InputError
from modelnb.holders import Json
from modelnb.sandbox import OUTPUTS

from . import approvals
from .approvals import Pending
from .folder import Folder
from .job import Progress
from .kernels import Kernels
from .requests import Close, Open, TurnRequest, Undo, Wait

_Result = TypeVar("_Result")
_NOT_SHOWN = (
    "The data is private, and a tool's call or a repeated effect may hold its values. So the user was not asked to "
    "approve it through this client."
)


class _NeedsUser(Exception):
    def __init__(self, approval: Json) -> None:
        self.approval = approval


class Turns:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._kernels = Kernels()
        self._pending: dict[Path, Pending] = {}
        # The notebooks with a command that has begun, and whose result has not been given.
        self._unfinished: set[Path] = set()

    def skips_queue(self, request: TurnRequest, sent: types.CallToolRequestParams) -> bool:
        """Return whether the request only joins or stops a command, which queued requests may be waiting for."""
        if isinstance(request, Wait | Close) or sent.request_state is not None:
            return True
        return isinstance(request, Undo) and self._path_of(request) in self._unfinished

    async def close_kernels(self) -> None:
        """End all kernels, so that no code of a turn runs during the next request."""
        if self._unfinished:
            name = min(self._unfinished).relative_to(self._folder.root)
            raise InputError(
                "turn-busy",
                f"A call that names a path under {OUTPUTS}/ runs alone, and a command in {name} has not ended. "
                "Get its result with `wait`, or stop it with `undo`.",
            )
        await _in_thread(self._kernels.close_all)

    def end(self) -> None:
        self._kernels.end()

    async def perform(
        self,
        request: TurnRequest,
        context: ServerRequestContext[Any],
        sent: types.CallToolRequestParams,
        progress: Progress,
    ) -> Json | types.InputRequiredResult:
        """Return what `--json` would print, or a form with which the client is to send the request again."""
        path = self._path_of(request)
        decided: list[tuple[Json, Json]] = []
        if sent.request_state is not None:
            decided.append(self._take_reply(request, sent.request_state, (sent.input_responses or {}).get("approval")))
        elif isinstance(request, Undo | Close):
            self._withdraw(path)
        if not isinstance(request, Wait | Close):
            await _in_thread(lambda: self._check_notebook(request))
        while True:
            try:
                return await self._send(request, decided, approvals.can_ask(context.session), progress)
            except _NeedsUser as needs:
                self._withdraw(path)
                self._unfinished.add(path)
                pending = self._pending[path] = Pending(request, needs.approval)
            form = approvals.form(request.notebook, pending.approval)
            if context.protocol_version in MODERN_PROTOCOL_VERSIONS:
                return types.InputRequiredResult(input_requests={"approval": form}, request_state=pending.token)
            progress.report("Waiting for the user's approval.")
            decided = [self._take_reply(request, pending.token, await self._elicit(path, pending, form, context))]

    def _path_of(self, request: TurnRequest) -> Path:
        return self._folder.root / request.notebook

    def _check_notebook(self, request: TurnRequest) -> None:
        try:
            self._folder.require_home_inside(Path(request.notebook))
        except Error as error:
            # The turn reports a file that it can't read, in words that suit its privacy.
            if error.code == "outside-folder":
                raise

    async def _send(
        self, request: TurnRequest, decided: list[tuple[Json, Json]], can_ask: bool, progress: Progress
    ) -> Json:
        """Return the command's result. `decided` has an approval that the user has seen, and their decision."""
        path, loop = self._path_of(request), asyncio.get_running_loop()
        notes: set[str] = set()

        def approve(approval: Json) -> Json | None:
            if decided and decided[0][0] == approval:
                return decided.pop()[1]
            if approval["mid_step"] and _is_private(request, path):
                notes.add(_NOT_SHOWN)
                return None
            raise _NeedsUser(approval)

        def on_progress(text: str) -> None:
            loop.call_soon_threadsafe(self._unfinished.add, path)
            loop.call_soon_threadsafe(progress.report, text)

        call = Call(
            Path(request.notebook),
            request.command,
            request.arguments(self._folder.root),
            wait=getattr(request, "wait", None),
            root=self._folder.root,
            approve=approve if can_ask else None,
            on_progress=on_progress,
        )
        self._kernels.before_command(path)
        was_taken = True
        try:
            result = await self._result_of(call, path)
        except Error as error:
            was_taken = error.code != "turn-busy"
            if was_taken:
                self._note_finished(path)
            raise
        finally:
            self._kernels.after_command(path, was_taken=was_taken)
        if result["status"] == "running":
            self._unfinished.add(path)
        else:
            self._note_finished(path)
        return result | {"notes": [*result["notes"], *notes]}

    async def _result_of(self, call: Call, path: Path) -> Json:
        """When cancelled, interrupt the command, and wait until it is undone."""
        result = _in_thread(call.result)
        try:
            return await asyncio.shield(result)
        except asyncio.CancelledError:
            call.cancel()
            with anyio.CancelScope(shield=True):
                await asyncio.wait([result])
            if isinstance(result.exception(), _NeedsUser):
                await self._interrupt(path)
            self._note_finished(path)
            raise

    async def _elicit(
        self, path: Path, pending: Pending, form: types.ElicitRequest, context: ServerRequestContext[Any]
    ) -> types.ElicitResult | None:
        """Return the user's reply, or None if the client fails or the form is withdrawn."""
        try:
            with pending.asking, contextlib.suppress(MCPError, ValidationError):
                return await context.session.send_request(form, types.ElicitResult)
        except asyncio.CancelledError:
            if self._pending.get(path) is pending:
                await self._interrupt(path)
                self._note_finished(path)
            raise
        return None

    async def _interrupt(self, path: Path) -> None:
        """Interrupt a command that waits for approval, and so has no caller."""
        joining = Call(path, "wait", {}, root=self._folder.root, approve=lambda approval: None)
        joining.cancel()
        with anyio.CancelScope(shield=True), contextlib.suppress(Error, OSError):
            await _in_thread(joining.result)

    def _take_reply(self, request: TurnRequest, token: str, reply: object) -> tuple[Json, Json]:
        """Return the approval that the user has seen, and their decision."""
        pending = self._pending.get(path := self._path_of(request))
        if pending is None or (pending.token, pending.request) != (token, request):
            raise InputError(
                "approval-withdrawn",
                "This call no longer waits for that approval: it was stopped, or another call has taken it over.",
            )
        del self._pending[path]
        return pending.approval, approvals.decision(reply)

    def _withdraw(self, path: Path) -> None:
        if pending := self._pending.pop(path, None):
            pending.asking.cancel()

    def _note_finished(self, path: Path) -> None:
        self._withdraw(path)
        self._unfinished.discard(path)


def _is_private(request: TurnRequest, path: Path) -> bool:
    """Return whether the user's settings, or the `open` of this turn, keep values from the client."""
    openings = [{"privacy": request.privacy if isinstance(request, Open) else None}]
    if turn := saved.read(path):
        openings.append(turn.opening)
    return any(arguments.settings_for(each, is_confined=True).privacy == "schema" for each in openings)


def _in_thread(work: Callable[[], _Result]) -> asyncio.Future[_Result]:
    """Start `work` on a thread of its own. In a shared pool, slow steps could keep `close` from running."""
    pool = ThreadPoolExecutor(1)
    result = asyncio.wrap_future(pool.submit(work))
    pool.shutdown(wait=False)
    return result
