"""A reply that is being written, shown at a pace that the Jupyter server lets through."""

import asyncio
import time
from collections.abc import Callable

from modelnb.agent.events import Drafted, Progress
from modelnb.files import format_size

# The server drops output above 1,000 messages or 1 MB a second.
_SECONDS_BETWEEN = 0.05


class Throttle:
    """Shows the first text at once, and then the latest one."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show
        self._text = ""
        self._shown_at = 0.0
        self._timer: asyncio.TimerHandle | None = None

    def update(self, event: Drafted | Progress) -> None:
        if isinstance(event, Progress):
            text = f"{event.label}: {format_size(event.done)} of {format_size(event.total)}"
        else:
            text = event.text
        self._text = text
        if text and self._timer is None:
            wait = max(0.0, self._shown_at + _SECONDS_BETWEEN - time.monotonic())
            self._timer = asyncio.get_running_loop().call_later(wait, self._fire)

    def cancel(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer = None

    def _fire(self) -> None:
        self._timer, self._shown_at = None, time.monotonic()
        self._show(self._text)
