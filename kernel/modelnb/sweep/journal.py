"""The journal of an unfinished sweep: the runs that have ended, and the writes that tools have made."""

import contextlib
import json
import os
from collections.abc import Collection
from dataclasses import asdict, dataclass
from pathlib import Path, PurePath
from typing import Any

from modelnb.files import digest, folder_beneath, open_beneath, replacing
from modelnb.tools.write_journal import WriteJournal

from .dependencies import Dependencies


@dataclass(frozen=True)
class Entry:
    """A run that has ended. `details` are its values in the summary, and None if it failed."""

    key: str
    dependencies: Dependencies
    has_effects: bool
    details: dict[str, Any] | None


class Journal:
    """A folder with an entry for each run, by the name of the run's folder. No link below `root` is followed."""

    def __init__(self, root: Path, folder: PurePath) -> None:
        self.path = root / folder
        self._root = root
        self._folder = folder
        self.writes = WriteJournal(root, folder / ".writes")

    def get(self, run: str) -> Entry | None:
        """Return a run's entry, or None if it has none or the entry is damaged."""
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            with open_beneath(self._root, self._folder / run) as content:
                checksum, fields = json.load(content)
            if checksum == digest(fields):
                return Entry(**fields | {"dependencies": Dependencies(**fields["dependencies"])})
        return None

    def put(self, run: str, entry: Entry) -> None:
        fields = json.loads(json.dumps(asdict(entry)))
        with folder_beneath(self._root, self._folder, create=True) as folder, replacing(folder, run, 0o600) as file:
            file.write(json.dumps([digest(fields), fields]).encode())

    def forget(self, run: str) -> None:
        with contextlib.suppress(FileNotFoundError), folder_beneath(self._root, self._folder) as folder:
            os.unlink(run, dir_fd=folder)

    def close(self, settled: Collection[str]) -> None:
        """Forget the `settled` runs, and all others that can be done again without repeating an effect."""
        self.writes.forget(settled)
        with contextlib.suppress(FileNotFoundError), folder_beneath(self._root, self._folder) as folder:
            for run in (name for name in os.listdir(folder) if not name.startswith(".")):
                if run in settled or not ((entry := self.get(run)) and entry.has_effects):
                    self.forget(run)
        for empty in (self._folder / ".writes", self._folder):
            with contextlib.suppress(OSError), folder_beneath(self._root, empty.parent) as parent:
                os.rmdir(empty.name, dir_fd=parent)
