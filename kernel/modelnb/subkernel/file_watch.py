"""Which files a clean run uses, cell by cell. The monitor sees C libraries and subprocesses too, by any path.

Where there is no monitor, the guest logs what Python code opens. That log is incomplete, and code can forge it.
"""

import contextlib
import copy
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from modelnb.files import open_beneath
from modelnb.sandbox import Workspace
from modelnb.sandbox.files import databases
from modelnb.sandbox.files.project import BYTECODE
from modelnb.sandbox.files.view import View
from modelnb.sandbox.monitor import parse_log
from modelnb.sandbox.paths import real, within
from modelnb.sandbox.supervisor.plan import Event
from modelnb.text import list_first

from .kernel import GuestError, Subkernel

_GUEST_LOG, _MAX_GUEST_LOG_BYTES = Path(".files"), 50_000_000


@dataclass
class Use:
    """The first cell that read a file, and the first that wrote it. Reading what the run has written doesn't count."""

    read: int | None = None
    written: int | None = None


class FileWatch:
    """Reads the log of a scratch workspace's monitor. All paths here are those of the originals."""

    def __init__(self, workspace: Workspace) -> None:
        self.uses: dict[Path, Use] = {}
        self.listed: set[Path] = set()
        # Every path that code has named, whether or not it exists.
        self.probed: set[Path] = set()
        # The paths in editable packages outside the project. They belong to the environment, not to the record.
        self.of_packages: set[str] = set()
        self.started_programs = False
        granted = map(real, (*workspace.reads, *workspace.grants.write))
        self._inputs = tuple(os.path.join(path, "") for path in (workspace.project.root, *granted, *workspace.stored))
        self._workspace = workspace
        self._cell = self._guest_log_read = 0
        self.is_complete = workspace.monitor.is_active
        # The paths by which code has reached past a scratch view.
        self._past_the_view: set[str] = set()

    def copy(self) -> "FileWatch":
        """Return a watch of the same workspace that has seen what this one has."""
        return copy.deepcopy(self, {id(self._workspace): self._workspace})

    async def begin(self, kernel: Subkernel) -> None:
        """Start watching, and forget what the kernel did as it started."""
        workspace = self._workspace
        workspace.monitor.clear()
        if not workspace.monitor.is_active:
            roots = [*self._inputs, *(workspace.mirror + root for root in self._inputs)]
            with contextlib.suppress(GuestError):
                await kernel.call("log_files", path=str(workspace.tmp / _GUEST_LOG), roots=roots)

    def begin_cell(self, index: int) -> None:
        self.catch_up()
        self._cell = index

    def catch_up(self) -> None:
        mirror = self._workspace.mirror
        for kind, named, resolved in self._new_events():
            if kind == Event.UNSEEN:
                self.is_complete = False
            elif kind == Event.PROGRAM:
                self.started_programs = True
            elif f"/{BYTECODE}/" not in f"{resolved}/":
                path = Path(resolved.removeprefix(mirror))
                if not f"{path}/".startswith(self._inputs):
                    # SQLite asks about each folder above its file. Those above a scratch view are only ours.
                    if not (mirror and f"{mirror}{self._workspace.project.root}".startswith(f"{resolved}/")):
                        self.of_packages.add(str(path))
                    continue
                self._note(kind, path)
                if self._workspace.probes:
                    self.probed.add(Path(os.path.normpath(named.removeprefix(mirror))))
                if mirror and not named.startswith(mirror) and self._has_other_stand_in(kind, path):
                    self._past_the_view.add(str(path))

    def add_unseen(self, reads: Mapping[Path, Use]) -> None:
        """Complete the guest's log with these reads. Call this when the sandbox has ended.

        Code and notebooks can name any path, and inputs are stored and shared. So only what code may read stays.
        """
        self.uses = {path: use for path, use in {**reads, **self.uses}.items() if self._may_read(path)}
        for path, use in list(self.uses.items()):
            if use.read is not None:
                for log in filter(self._may_read, databases.beside(path)):
                    self.uses.setdefault(log, Use(read=use.read))

    def gaps(self) -> list[str]:
        """Return a sentence for each thing that was not watched, or that was not as on a stock kernel."""
        workspace, gaps = self._workspace, []
        if not workspace.monitor.is_active:
            gaps.append(
                "Reads by native code, such as DuckDB's, and by other programs were not watched, since the sandbox's "
                "monitor can't run here."
            )
        elif not self.is_complete:
            gaps.append(
                "Not all files that the run used were watched: too many, a full disk, or a program that hid them."
            )
        if self._past_the_view:
            gaps.append(
                f"The run reached {list_first(sorted(self._past_the_view), 3)} by an absolute path, which leads past "
                "this tier's scratch view. Use a relative path, or the tier bubblewrap."
            )
        if without_log := sorted(path.name for path in self.uses if self._has_unread_log(path)):
            gaps.append(
                f"The run read {list_first(without_log, 3)} without the -wal file, which has the latest rows. "
                "If the code opens it with `immutable=1`, remove that, or else close the program that uses it."
            )
        view = workspace.view
        if isinstance(view, View) and self.started_programs and not view.with_links.isdisjoint(map(str, self.listed)):
            gaps.append(
                "The run started a program and listed a folder whose large files are links in this tier's scratch "
                "view. `find -type f` and `grep -r` skip links; under the tier bubblewrap there are none."
            )
        return gaps

    def _may_read(self, path: Path) -> bool:
        return path in self._workspace.substituted or (real(path) == path and self._workspace.shows(path))

    def _new_events(self) -> Iterable[tuple[str, str, str]]:
        if self._workspace.monitor.is_active:
            return self._workspace.monitor.new_events()
        with contextlib.suppress(OSError), open_beneath(self._workspace.tmp, _GUEST_LOG) as log:
            log.seek(self._guest_log_read)
            events, size = parse_log(log.read(_MAX_GUEST_LOG_BYTES - self._guest_log_read))
            self._guest_log_read += size
            return [event for event in events if event[0] in (Event.READ, Event.WRITE)]
        return ()

    def _note(self, kind: str, path: Path) -> None:
        if kind == Event.LIST:
            self.listed.add(path)
        elif kind == Event.WRITE:
            use = self.uses.setdefault(path, Use())
            use.written = self._cell if use.written is None else use.written
        elif kind == Event.READ and path not in self.uses:
            self.uses[path] = Use(read=self._cell)

    def _has_unread_log(self, path: Path) -> bool:
        log = Path(f"{path}-wal")
        if self.uses[path].read is None or log in self.uses or path in self._workspace.substituted:
            return False
        return log in databases.beside(path) and bool(databases.log_stamps(path))

    def _has_other_stand_in(self, kind: str, path: Path) -> bool:
        """Return whether the view shows something else for `path` than the original that the code has used."""
        workspace = self._workspace
        if not path.is_relative_to(workspace.project.root) or workspace.writes_for_real(path):
            return False
        written = (place for place, use in self.uses.items() if use.written is not None)
        if kind == Event.LIST:
            return any(place.parent == path for place in (*written, *workspace.hide - workspace.project.apart))
        is_written = path in self.uses and self.uses[path].written is not None
        return is_written or within(path, workspace.hide) or path.parent.is_relative_to(workspace.project.outputs)
