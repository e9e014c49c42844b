"""The way back to whoever has sent the present command: notes, lines of progress, and requests for approval."""

from collections.abc import Callable

from modelnb.events import Notice
from modelnb.file_door import Approve
from modelnb.turn import events
from modelnb.turn.rendering import progress_text

_ONLY_THE_USER = (
    "Only the user can approve. They can name a package in the setting approved_packages, and a tool in "
    "tools.allow_writes. An MCP client that supports elicitation asks them."
)


class Caller:
    """A turn's own notices may hold values, so they pass only while it `shows_values`."""

    def __init__(self) -> None:
        self.shows_values = False
        self._notes: list[str] = []
        self._report: Callable[[str], None] = lambda text: None
        self._ask_user: Approve | None = None

    def connect(self, report: Callable[[str], None] = lambda text: None, approve: Approve | None = None) -> None:
        self._report, self._ask_user = report, approve

    def note(self, text: str) -> None:
        """Add a note that has no value of the data."""
        self._notes.append(text)

    def take_notes(self) -> list[str]:
        notes, self._notes = self._notes, []
        return list(dict.fromkeys(notes))

    def show(self, event: events.Event) -> None:
        if isinstance(event, Notice):
            if not self.shows_values:
                return
            if not event.is_told_to_author:
                self._notes.append(event.text)
        elif isinstance(event, events.Auditing) and not self.shows_values:
            # It quotes the start of a cell, which may have been written in sight of the data.
            event = events.Auditing("Auditing.")
        elif isinstance(event, events.Proved) and self.shows_values:
            self._notes += [*event.result.notes, *event.findings]
        if text := progress_text(event):
            self._report(text)

    async def approve(self, approval: events.Approval) -> events.Decision | None:
        decision = await self._ask_user(approval) if self._ask_user else None
        if decision is None:
            self.note(_ONLY_THE_USER)
        return decision
