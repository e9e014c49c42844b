"""Sends one command to a notebook's background process. This imports little, since each step waits for it."""

import contextlib
import fcntl
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal

from modelnb import __version__, holders
from modelnb.errors import UnavailableError, from_parts
from modelnb.files import digest, stamp
from modelnb.holders import Connection, Json
from modelnb.user_folders import config_file

from . import places

Command = Literal["open", "step", "answer", "undo", "wait", "close"]
# Gets an approval's `code`, `reason`, `editable` and `replaces`. Returns `run`, and perhaps `code` and `remark`, or
# None if there is nobody to ask.
Approve = Callable[[Json], Json | None]

# A process that was started with other values of these is replaced.
_DECIDING_VARIABLES = ("MODELNB_", "XDG_STATE_HOME", "VIRTUAL_ENV", "CONDA_PREFIX")
_SECONDS_TO_BEGIN, _MOST_TRIES = 120, 3


class Call:
    """One command. After `wait` seconds its result has the status `running`.

    With `root`, the turn sees no project above that folder, and its options can't loosen the user's settings.
    """

    def __init__(
        self,
        notebook: Path,
        command: Command,
        arguments: Mapping[str, object],
        *,
        wait: float | None = None,
        root: Path | None = None,
        approve: Approve | None = None,
        on_progress: Callable[[str], None] = lambda text: None,
    ) -> None:
        self._notebook = notebook
        self._approve = approve
        self._on_progress = on_progress
        self._request: Json = {
            "do": "turn",
            "notebook": os.path.realpath(notebook),
            "command": command,
            "arguments": dict(arguments),
            "wait": wait,
            "root": root and str(root),
            "surroundings": _surroundings(root),
            "can_approve": approve is not None,
        }
        self._connection: Connection | None = None
        self._is_cancelled = False

    def result(self) -> Json:
        """Return what `--json` prints. Ctrl-C interrupts the command.

        If this process ends in any other way, or `approve` raises, the command goes on, and the same call joins it.
        """
        connection = self._begin()
        if connection is None:
            return {"status": "closed", "notebook": str(self._notebook), "notes": []}
        with contextlib.closing(connection):
            self._connection = connection
            if self._is_cancelled:
                self.cancel()
            try:
                return self._follow(connection) | {"notebook": str(self._notebook)}
            except KeyboardInterrupt:
                self.cancel()
                self._follow(connection)
                raise

    def cancel(self) -> None:
        """Interrupt the command, from any thread. Its result then has the status `interrupted`."""
        self._is_cancelled = True
        if self._connection is not None:
            self._connection.send({"cancel": True})

    def _begin(self) -> Connection | None:
        """Hand the request to a process, which is started if need be. Return None if there is none to close."""
        try:
            lock = os.open(places.lock_of(self._notebook, "start"), os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise UnavailableError(
                "system",
                f"Can't write {error.filename}: {error.strerror}. Set XDG_CACHE_HOME to a folder that you can write.",
            ) from None
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            for _ in range(_MOST_TRIES):
                connection = holders.reach("agent", self._notebook, self._request)
                if connection is None and self._request["command"] == "close":
                    return None
                connection = connection or holders.start(__package__, os.environ, self._request)
                if _has_begun(connection):
                    return connection
        finally:
            os.close(lock)
        raise UnavailableError(
            "turn-process-ended",
            "The notebook's background process does not start, or does not answer. `modelnb doctor` may say why.",
        )

    def _follow(self, connection: Connection) -> Json:
        while (message := connection.receive_blocking()) is not None:
            match message:
                case {"result": dict(result)}:
                    return result
                case {"error": parts}:
                    raise from_parts(parts)
                case {"progress": text}:
                    self._on_progress(text)
                case {"approval": approval, "number": number} if self._approve and not self._is_cancelled:
                    connection.send({"decision": self._approve(approval), "number": number})
        raise UnavailableError(
            "turn-process-ended",
            "The notebook's background process has ended. The finished steps are saved. Send the command again.",
        )


def _has_begun(connection: Connection) -> bool:
    """Return whether the process has taken the request. One that is ending, or is to be replaced, does not."""
    connection.stream.settimeout(_SECONDS_TO_BEGIN)
    message = connection.receive_blocking() or {}
    connection.stream.settimeout(None)
    if "begun" not in message:
        connection.close()
    if "error" in message:
        raise from_parts(message["error"])
    return "begun" in message


def _surroundings(root: Path | None) -> str:
    """Return a digest of what a process takes on when it starts, such as the user's settings and grants."""
    variables = {name: value for name, value in os.environ.items() if name.startswith(_DECIDING_VARIABLES)}
    stamps = []
    for path in (config_file(), Path(__file__)):
        with contextlib.suppress(OSError):
            stamps.append(stamp(path.stat()))
    return digest([__version__, sys.executable, root and str(root), variables, stamps])
