"""The files around the user's own cells: copies of data are current before them, and what they displace is kept."""

import os
from pathlib import Path

from modelnb import sources
from modelnb.errors import Error
from modelnb.snapshots.history import FileHistory, Snapshot, history_of
from modelnb.subkernel.live import LiveKernel


class CellFiles:
    """Cells that wait in the subkernel's queue count as one, since no snapshot can be taken between them."""

    def __init__(self) -> None:
        # Jupyter's server names the notebook, and a page tells when it has been renamed.
        self._name = os.environ.get("JPY_SESSION_NAME", "")
        self._open: tuple[FileHistory, Snapshot] | None = None
        self._notes: list[str] = []

    def history(self, live: LiveKernel, page_path: str | None) -> FileHistory:
        """Return the kernel's history of files, which from now on is that of this page's notebook."""
        name = os.path.basename(page_path or self._name)
        history = history_of(live.workspace, live.setup.settings, None)
        history.notebook = Path(live.setup.project.folder, name) if name.endswith(".ipynb") else None
        return history

    def before(self, live: LiveKernel, page_path: str | None) -> None:
        """Call this before a cell is passed on."""
        if self._open is None:
            try:
                self._notes += sources.refresh(live.setup.project, live.setup.settings)
            except Error as error:
                self._notes.append(error.message)
            history = self.history(live, page_path)
            self._open = history, history.snapshot(for_undo=False)

    def after(self) -> list[str]:
        """Call this when no cell is left, however they ended. Return the notes for the user."""
        notes, self._notes = self._notes, []
        if self._open is not None:
            (history, before), self._open = self._open, None
            notes += history.accept(history.changes_since(before))
        return notes
