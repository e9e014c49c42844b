"""Writing one turn's trace. Nothing here may fail the turn."""

import os
import threading
import time
from pathlib import Path

from modelnb.config import Settings

from .events import Event, Packer, masked
from .folder import make_room, path_of

MOST_BYTES = 50 * 10**6
# Anything shorter is a placeholder, such as "none", and masking it would garble ordinary words.
_SHORTEST_KEY = 8


class Trace:
    """`notes` are for the user: why the trace is incomplete, or why its spans were not sent."""

    def __init__(self, settings: Settings, *, question: str, model: str, turn: int, folder: Path) -> None:
        self.id = os.urandom(16).hex()
        self.notes: list[str] = []
        self._path = path_of(self.id) if settings.trace else None
        self._packer = Packer()
        self._lock = threading.Lock()
        self._size = 0
        self._secrets: set[str] = set()
        self._started = time.monotonic()
        self._closed = False
        self.hide(settings.api_key or "")
        self.add("start", "started", question=question, model=model, turn=turn, folder=str(folder))

    def hide(self, *secrets: str) -> None:
        self._secrets |= {secret for secret in secrets if len(secret) >= _SHORTEST_KEY}

    def add(self, kind: str, outcome: str, seconds: float = 0.0, **details: object) -> None:
        """Call it when the thing has ended. It still works after `close`, since the proof comes later."""
        event = {"kind": kind, "outcome": outcome, "seconds": round(seconds, 4), "time": time.time()}
        event |= {name: value for name, value in details.items() if name not in event}
        with self._lock:
            self._write(event)

    def close(self, status: str) -> None:
        if not self._closed:
            self._closed = True
            self.add("end", status, time.monotonic() - self._started)

    def _write(self, event: Event) -> None:
        if not self._path:
            return None
        try:
            line = self._packer.line(masked(event, self._secrets))
            if self._size + len(line) <= MOST_BYTES:
                return self._append(self._path, line)
            cut = {"kind": "cut", "outcome": "too-large", "seconds": 0.0, "time": event["time"]}
            self._append(self._path, self._packer.line(cut))
            self.notes.append("The trace of this turn grew too large, so its later events are not kept.")
        except (OSError, ValueError, TypeError, RecursionError) as error:
            self.notes.append(f"The trace can't be written ({error}). Mend that, or set XDG_STATE_HOME.")
        self._path = None

    def _append(self, path: Path, line: bytes) -> None:
        if not self._size:
            make_room(MOST_BYTES)
        # A trace that was removed meanwhile stays removed: its end would mean nothing without its start.
        flags = os.O_WRONLY | os.O_APPEND | (0 if self._size else os.O_CREAT | os.O_EXCL)
        with open(os.open(path, flags, 0o600), "ab") as file:
            file.write(line)
        self._size += len(line)
