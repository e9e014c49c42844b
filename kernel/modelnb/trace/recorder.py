"""Writes one turn's trace. Nothing here may fail the turn."""

import os
import threading
import time
from pathlib import Path

from modelnb.config import Settings
from modelnb.errors import Error
from modelnb.text import map_strings

from . import spans
from .storage import Event, Packer, make_room, path_of

MOST_BYTES = 50 * 10**6
# Anything shorter is a placeholder, such as "none", and masking it would garble ordinary words.
_SHORTEST_KEY = 8


class Trace:
    def __init__(self, settings: Settings, *, question: str, model: str, turn: int, folder: Path) -> None:
        self.id = os.urandom(16).hex()
        self._notes: list[str] = []
        self._path = path_of(self.id) if settings.trace else None
        self._packer = Packer()
        self._lock = threading.Lock()
        self._size = 0
        self._secrets: set[str] = set()
        self._started = time.monotonic()
        self._closed = False
        self._spans = self._open_spans(model, turn)
        self.hide(settings.api_key or "")
        self.add("start", "started", question=question, model=model, turn=turn, folder=str(folder))

    def hide(self, *secrets: str) -> None:
        self._secrets |= {secret for secret in secrets if len(secret) >= _SHORTEST_KEY}

    def add(self, kind: str, outcome: str, seconds: float = 0.0, **details: object) -> None:
        """Record something that has just ended. This still works after `close`, since the proof comes later."""
        event = {"kind": kind, "outcome": outcome, "seconds": round(seconds, 4), "time": time.time()}
        event |= {name: value for name, value in details.items() if name not in event}
        with self._lock:
            if self._path:
                self._write(self._path, event)
        if self._spans and kind != "start":
            self._spans.add(event)

    def close(self, status: str) -> None:
        if not self._closed:
            self._closed = True
            self.add("end", status, time.monotonic() - self._started)

    def take_notes(self) -> list[str]:
        """Return what the user has not been told yet: why the trace is incomplete, or why no spans are sent."""
        notes, self._notes = self._notes, []
        return notes

    def _open_spans(self, model: str, turn: int) -> spans.Spans | None:
        try:
            return spans.Spans(self.id, model, turn) if spans.wanted() else None
        except Error as error:
            self._notes.append(error.message)
        # The SDK reads many variables, and raises as it likes at a bad one.
        except Exception as error:
            self._notes.append(f"No spans are sent ({type(error).__name__}). Check the OTEL_* variables.")
        return None

    def _write(self, path: Path, event: Event) -> None:
        try:
            line = self._packer.line(map_strings(event, self._masked))
            if self._size + len(line) > MOST_BYTES:
                self._stop("The trace of this turn grew too large, so its later events are not kept.")
                line = self._packer.line({"kind": "cut", "outcome": "too-large", "seconds": 0.0})
            self._append(path, line)
        except (OSError, ValueError, TypeError, RecursionError) as error:
            self._stop(f"The trace can't be written ({error}). Mend that, or set XDG_STATE_HOME to another folder.")

    def _masked(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text

    def _stop(self, why: str) -> None:
        self._path = None
        self._notes.append(why)

    def _append(self, path: Path, line: bytes) -> None:
        if not self._size:
            make_room(MOST_BYTES)
        # A trace that was removed meanwhile stays removed: its end would mean nothing without its start.
        flags = os.O_WRONLY | os.O_APPEND | (0 if self._size else os.O_CREAT | os.O_EXCL)
        with open(os.open(path, flags, 0o600), "ab") as file:
            file.write(line)
        self._size += len(line)
