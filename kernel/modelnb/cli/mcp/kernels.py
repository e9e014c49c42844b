"""The kernels that a server's turns have started. They run in background processes, and end with the server."""

import json
import subprocess
import sys
from pathlib import Path

from . import closer

# With -P, no module is taken from the served folder.
_CLOSER = (sys.executable, "-P", "-m", closer.__name__)
# No process has this id.
_NO_PROCESS = 0


class Kernels:
    def __init__(self) -> None:
        self._processes: dict[Path, int] = {}
        self._closer: subprocess.Popen[bytes] | None = None

    def before_command(self, notebook: Path) -> None:
        self._tell_closer(notebook, None)

    def after_command(self, notebook: Path, *, was_taken: bool) -> None:
        """Note the notebook's process. One that was too busy to take the command may be someone else's."""
        if was_taken:
            self._processes[notebook] = closer.process_of(notebook) or _NO_PROCESS
        self._tell_closer(notebook, self._processes.get(notebook, _NO_PROCESS))

    def close_all(self) -> None:
        for notebook, process in list(self._processes.items()):
            closer.close(notebook, process)

    def end(self) -> None:
        if self._closer is not None:
            self._closer.communicate()

    def _tell_closer(self, notebook: Path, process: int | None) -> None:
        news = {notebook: process}
        if self._closer is None or self._closer.poll() is not None:
            # In its own session, it outlives a client that kills the server's process group.
            self._closer = subprocess.Popen(
                _CLOSER, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True
            )
            news = self._processes | news
        assert self._closer.stdin is not None
        for path, known in news.items():
            self._closer.stdin.write(f"{json.dumps([str(path), known])}\n".encode())
