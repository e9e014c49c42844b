"""Keeping cells that run again from repeating their effects: writes to granted folders, and network calls."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Awaitable, Callable

from modelnb.errors import UnavailableError
from modelnb.sandbox import Workspace

from .kernel import GuestError, Subkernel

# It gets a sentence about the effect, and returns whether the user allows it.
Confirm = Callable[[str], Awaitable[bool]]


class RepeatRefused(UnavailableError):
    def __init__(self, effect: str) -> None:
        super().__init__(
            "repeat-refused",
            f"{effect} It was stopped before that. To allow it, give --repeat-effects or set MODELNB_REPEAT_EFFECTS=1.",
        )


async def nobody(effect: str) -> bool:
    """Refuse, since there is nobody to ask."""
    return False


@contextlib.asynccontextmanager
async def guarded(kernel: Subkernel, confirm: Confirm, *, is_users: bool = False) -> AsyncIterator[None]:
    """Meanwhile, send writes to granted folders to copies, and ask before a network call. One answer holds for all.

    If the answer is no, the block is cancelled and RepeatRefused is raised. Calls then stay refused, unless the
    kernel `is_users`: there only the threads that were refused stay so.
    """
    workspace, monitor = kernel.workspace, kernel.workspace.monitor
    may_repeat = kernel.setup.settings.repeat_effects
    effect = None if monitor.is_active or may_repeat else _unwatched_effect(workspace)
    if effect and not await confirm(effect):
        raise RepeatRefused(effect)
    async with contextlib.AsyncExitStack() as stack:
        if monitor.is_active and workspace.grants.write and not os.path.lexists(monitor.copies):
            monitor.start_copying()
            stack.push_async_callback(_stop_copying, kernel)
        if monitor.is_active and workspace.grants.network and not may_repeat:
            await stack.enter_async_context(_Questions(kernel, confirm, is_users))
        yield


async def _stop_copying(kernel: Subkernel) -> None:
    monitor = kernel.workspace.monitor
    with contextlib.suppress(GuestError):
        stale = await kernel.call("release_copies", folder=str(monitor.stop_copying()))
        monitor.stale_files = [str(path)[:500] for path in stale[:20]] if isinstance(stale, list) else []


def _unwatched_effect(workspace: Workspace) -> str | None:
    if workspace.grants.network:
        return "Running the cells again could repeat a call over the network."
    if not all(map(workspace.has_stand_in, workspace.grants.write)):
        return "Running the cells again could repeat a write to a granted folder."
    return None


class _Questions:
    """Answers the monitor's questions while a block runs, and ends the block at a refusal."""

    def __init__(self, kernel: Subkernel, confirm: Confirm, is_users: bool) -> None:
        self._monitor = kernel.workspace.monitor
        self._is_users = is_users
        self._is_clean_run = kernel.workspace.view is not None
        self._confirm = confirm
        self._refused: str | None = None
        self._is_allowed = False
        self._answering: asyncio.Task[None] | None = None

    async def __aenter__(self) -> None:
        self._block = asyncio.current_task()
        # A question that nobody was there to read has been given up.
        with contextlib.suppress(BlockingIOError):
            while os.read(self._monitor.questions, 200):
                pass
        self._monitor.switch("ask", on=True)
        self._monitor.switch("hold-network", on=True)
        asyncio.get_running_loop().add_reader(self._monitor.questions, self._on_question)

    async def __aexit__(self, *exception: object) -> None:
        asyncio.get_running_loop().remove_reader(self._monitor.questions)
        # Threads may still be calling when the cells have ended.
        if self._is_users or not (self._refused or self._is_clean_run):
            self._monitor.switch("hold-network", on=False)
        self._monitor.switch("ask", on=False)
        if self._answering is not None:
            self._answering.cancel()
        if self._refused is not None:
            assert self._block is not None
            if self._block.uncancel() == 0:
                raise RepeatRefused(self._refused) from None

    def _on_question(self) -> None:
        question, _, address = os.read(self._monitor.questions, 200).partition(b" ")
        self._answering = asyncio.create_task(self._answer(question, address.decode(errors="replace")))

    async def _answer(self, question: bytes, address: str) -> None:
        effect = f"A cell that has run before would call {address} again, which could repeat a write."
        try:
            if not self._is_allowed and self._refused is None:
                with self._monitor.waiting.running():
                    self._is_allowed = await self._confirm(effect)
                if self._is_allowed:
                    self._monitor.switch("hold-network", on=False)
                elif self._block is not None:
                    self._refused = effect
                    self._block.cancel()
        finally:
            with contextlib.suppress(BlockingIOError):
                os.write(self._monitor.questions, question + (b" yes" if self._is_allowed else b" no"))
