"""What the doors of a kernel share: a turn has the kernel until its answer, and is proved in the background."""

import asyncio
import time
import traceback
from collections import Counter
from collections.abc import Callable, Coroutine
from typing import Any

from modelnb.errors import Error
from modelnb.events import Progress
from modelnb.files import format_size
from modelnb.notebook.cells import Notebook
from modelnb.notebook.questions import Question
from modelnb.subkernel.wire import Message
from modelnb.turn.door import Door
from modelnb.turn.events import Drafted

from .frontend import as_error
from .session import Session

# The Jupyter server drops output above 1,000 messages or 1 MB a second.
_SECONDS_BETWEEN_DRAFTS = 0.05
CANCELLED = "The proof was stopped before its end."
# Runs work as a job of the relay on behalf of a request that has had its reply. False if the kernel is in use.
StartJob = Callable[[Message, Callable[[], Coroutine[Any, Any, None]]], bool]


class KernelDoor(Door):
    """The base of a kernel's doors. `open` is called when the turn gets the kernel, and `close` when it lets go."""

    kernel_is_users = True

    def __init__(
        self,
        session: Session,
        request: Message,
        start_job: StartJob,
        notebook: Notebook,
        ran: dict[str, float],
        number: int | None = None,
    ) -> None:
        super().__init__(session.live, notebook, ran, number)
        self.session = session
        self.kept = session.kept
        self.request = request
        # The request whose output shows notes. That of a later undo takes the place of the question's.
        self.notes_go_to = request
        self.attended = bool(request.content.get("allow_stdin"))
        self.approve_each_step = False
        # Whether the user has run a cell since the turn.
        self.followed = False
        self.is_open = False
        self._start_job = start_job
        self._task: asyncio.Task[None] | None = None
        self._released = asyncio.Event()
        self._counted: Counter[str] = Counter()
        self._draft, self._draft_shown_at = "", 0.0
        self._draft_timer: asyncio.TimerHandle | None = None

    def question_text(self, question: Question) -> str:
        """Return the question as the model is to hear it."""
        return question.text

    async def prepare(self) -> None:
        """Get ready for the turn. This is called once nothing is left that could refuse the question."""

    async def serve(self, turn: Coroutine[Any, Any, None]) -> None:
        """Start the turn, and return when it lets go of the kernel. Its proof may go on."""
        self.open()
        self._task = asyncio.create_task(self._run(turn))
        await self._hold_kernel()

    def cancel_proof(self) -> asyncio.Task[None] | None:
        """Cancel a proof in the background, if there is one, and return its task."""
        if self._task is None or not self._released.is_set():
            return None
        if not self._task.cancelling():
            self._task.cancel()
        return self._task

    async def start_proof(self) -> Notebook:
        self.close()
        # A headless client would shut the kernel down after the last reply.
        if self.attended and not self.proof_needs_prompt():
            self._released.set()
        return self.notebook

    def proof_needs_prompt(self) -> bool:
        """Return whether the proof may have to ask through an input prompt, which only a running cell can show."""
        return False

    def resume(self) -> bool:
        if self._released.is_set():
            if self.followed or not self._start_job(self.request, self._hold_kernel):
                return False
            self._released.clear()
        self.open()
        return True

    def open(self) -> None:
        self.is_open = True

    def close(self) -> None:
        self.is_open = False
        self.cancel_draft()
        used = Counter(self.state.result.usage)
        self.session.usage += used - self._counted
        self._counted = used
        self.session.send_status()

    def show_draft(self, text: str) -> None:
        """Show the reply so far, in place of what was shown of it before."""

    def show_failure(self, error: Error) -> None:
        """Show why the turn ends without an answer."""

    def show_no_verdict(self, reason: str) -> None:
        """Show why the proof has ended without a verdict."""

    def withdraw(self) -> None:
        """Take the turn out of the document, after its variables have been restored."""

    def update_draft(self, event: Drafted | Progress) -> None:
        """Show the first text of a reply at once, and then the latest one at a pace that the server lets through."""
        if isinstance(event, Progress):
            self._draft = f"{event.label}: {format_size(event.done)} of {format_size(event.total)}"
        else:
            self._draft = event.text
        if self._draft and self._draft_timer is None:
            wait = max(0.0, self._draft_shown_at + _SECONDS_BETWEEN_DRAFTS - time.monotonic())
            self._draft_timer = asyncio.get_running_loop().call_later(wait, self._draft_is_due)

    def cancel_draft(self) -> None:
        if self._draft_timer is not None:
            self._draft_timer.cancel()
        self._draft_timer = None

    def _draft_is_due(self) -> None:
        self._draft_timer, self._draft_shown_at = None, time.monotonic()
        self.show_draft(self._draft)

    async def _run(self, turn: Coroutine[Any, Any, None]) -> None:
        try:
            await turn
        except asyncio.CancelledError:
            if not self.is_open:
                self.show_no_verdict(CANCELLED)
            raise
        except Exception as error:
            if self.is_open:
                self.show_failure(as_error(error))
                raise
            self.show_no_verdict(proof_failure(error))
        finally:
            if self.is_open:
                self.close()
            # The task's traceback would keep this door, and its copy of the notebook, in a cycle.
            self._task = None

    async def _hold_kernel(self) -> None:
        """Wait until the turn has ended or let go of the kernel. If this is cancelled, so is the turn."""
        task, released = self._task, asyncio.create_task(self._released.wait())
        try:
            if task is not None:
                await asyncio.wait([task, released], return_when=asyncio.FIRST_COMPLETED)
                if task.done():
                    task.result()
        except asyncio.CancelledError:
            if task is not None and task.cancel():
                await asyncio.wait([task])
            raise
        finally:
            released.cancel()
            task = None


def proof_failure(error: Exception) -> str:
    """Return what the user is told of a proof that raised. Nobody awaits it, so a fault of ours is logged here."""
    if not isinstance(error, Error):
        traceback.print_exception(error)
    return f"The proof could not run. {as_error(error).message}"
