"""A turn's effect on files: a step's changes are accepted or undone, and cells that run again repeat none."""

import contextlib
import os
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from pathlib import Path

from modelnb import kept
from modelnb.files import Stamp
from modelnb.snapshots.history import Changes, Found, Snapshot, history_of
from modelnb.subkernel.live import LiveKernel

_WHOLE_TURN, _REVISION = "turn", "revision"


class TurnFiles:
    def __init__(self, live: LiveKernel, notify: Callable[[str], None]) -> None:
        self.history = history_of(live.workspace, live.setup.settings, live.setup.notebook)
        self._folder = live.setup.project.folder
        self._notify = notify
        self._told: set[str] = set()
        # In their order, the changes of each cell by its id. The id is None for the cells above the turn.
        self._changes: list[tuple[str | None, Changes]] = []
        # The files that only these cells have written, which an undo needn't keep.
        self._spare: dict[str, Stamp] = {}
        self._redo: Changes = {}

    def accept(self, before: Snapshot, cell_id: str | None) -> list[str]:
        """Let the changes since `before` stand, and return their paths."""
        found = self._find(before)
        self._tell(self.history.accept(found))
        if found.changes:
            self._changes.append((cell_id, found.changes))
        return list(found.changes)

    def accept_revision(self, before: Snapshot, set_aside: Collection[str], stale: Collection[str]) -> None:
        """Let a revision's changes stand. A file that was set aside and is still missing comes back unless `stale`."""
        missing = [path for path in set_aside if not os.path.lexists(path)]
        others: Changes = {path: before.entries[path] for path in missing if path not in stale}
        gone: Changes = {path: before.entries[path] for path in missing if path in stale}
        found = self._find(before).only(lambda path: path not in others)
        added = self.history.added_to(found, before)
        self._spare |= replace(found, changes=dict.fromkeys(added)).spare()
        found = replace(found, changes=gone | found.changes).only(lambda path: path not in added)
        self._tell(self.history.accept(found))
        self._changes.append((_REVISION, found.changes))
        if others or added:
            self.tell_left("What ran again", self._undo(others | added, "the cells that ran again"))

    def changed_by(self, ids: Collection[str]) -> set[str]:
        """Return the paths that these cells have changed in this turn."""
        return {path for id, changes in self._changes if id in ids for path in changes}

    def undo(self, before: Snapshot, by: str, set_aside: Collection[str] = ()) -> list[str]:
        """Undo the changes since `before`. Return what is left of them, as all these methods do."""
        removed: Changes = {path: before.entries[path] for path in set_aside}
        return self._undo(removed | self._find(before).changes, by)

    def undo_turn(self) -> list[str]:
        if not (changes := self._take(lambda id, path: id is not None)):
            return self.history.unlisted()
        now = self.history.snapshot().entries
        self._redo = {path: now.get(path) for path in changes}
        self._changes.append((_WHOLE_TURN, dict(changes)))
        return self._undo(changes, "the turn")

    def redo_turn(self) -> list[str]:
        """Bring back what `undo_turn` took away."""
        changes, self._redo = self._redo, {}
        return self._undo(changes, "the unfinished turn") if changes else []

    def undo_for_rerun(self, staying: Collection[str]) -> list[str]:
        """Undo the turn in outputs/, where the `staying` cells will write again, and the other cells everywhere.

        A cell that runs again doesn't write to a granted folder, so a file there that it changed last stays as it is.
        """
        last = {path: id for id, changes in self._changes for path in changes if not self.history.in_outputs(path)}
        gone = {id for id, _ in self._changes if id is not None and id not in staying}
        mixed = {
            path for id, changes in self._changes if id in gone for path in changes if last.get(path, id) in staying
        }
        changes = self._take(
            lambda id, path: id is not None and (self.history.in_outputs(path) or (id in gone and path not in mixed))
        )
        left = [f"{path}, which a later step has changed too" for path in sorted(mixed)]
        return left + (self._undo(changes, "the turn's steps") if changes or gone else [])

    def undo_in_granted(self) -> list[str]:
        """Undo what all cells did in granted folders, since a real run of them follows."""
        changes = self._take(lambda id, path: not self.history.in_outputs(path))
        return self._undo(changes, "the run for the model")

    @contextlib.contextmanager
    def running(self, cell_id: str | None = None) -> Iterator[None]:
        """Accept what cells change, however they end."""
        before = self.history.snapshot()
        try:
            yield
        finally:
            self.accept(before, cell_id)

    @contextlib.contextmanager
    def repeating(
        self, *, whole_notebook: bool, has_failed: Callable[[], bool] = lambda: False, stale: Collection[str] = ()
    ) -> Iterator[None]:
        """Let cells run again for their variables, and put outputs/ back afterwards.

        A `whole_notebook` instead writes its files anew, as in a clean run, since the data may have changed. If it
        `has_failed`, the files of its last good run stay. A file that it no longer writes comes back unless `stale`.
        """
        history, renews = self.history, False
        before = history.snapshot()
        removed = set(history.set_aside_own(before) if whole_notebook else ())
        try:
            yield
            renews = whole_notebook and not has_failed()
        finally:
            found = self._find(before).only(history.in_outputs)
            missing: Changes = {path: before.entries[path] for path in removed if not os.path.lexists(path)}
            if renews and (gone := {path: missing.pop(path) for path in stale if path in missing}):
                found = replace(found, changes=gone | found.changes)
                names = kept.names(map(Path, gone), self._folder)
                self._tell([f"The notebook's cells have been edited, and no longer write {names}. That is removed."])
            # Another's file was not set aside, and has these rows already.
            added = history.added_to(found, before)
            self._spare |= replace(found, changes=dict.fromkeys(added)).spare()
            if renews:
                self._tell(history.accept(found.only(lambda path: path not in missing and path not in added)))
            if unwanted := (added if renews else found.changes) | missing:
                self.tell_left("What ran again", self._undo(unwanted, "the cells that ran again"))

    def tell_left(self, what: str, left: list[str]) -> None:
        if left:
            self._tell([f"{what} is undone, except for {', '.join(left)}."])

    def _find(self, before: Snapshot) -> Found:
        found = self.history.changes_since(before)
        self._spare |= found.spare()
        return found

    def _take(self, wanted: Callable[[str | None, str], bool]) -> Changes:
        """Remove the wanted changes from the turn's list, and return them as one."""
        taken: Changes = {}
        for id, changes in self._changes:
            for path in [path for path in changes if wanted(id, path)]:
                taken.setdefault(path, changes.pop(path))
        return taken

    def _undo(self, changes: Changes, by: str) -> list[str]:
        undone = self.history.undo(changes, by, self._spare)
        self._tell(undone.notes)
        return undone.left

    def _tell(self, notes: list[str]) -> None:
        for note in notes:
            if note not in self._told:
                self._told.add(note)
                self._notify(note)
