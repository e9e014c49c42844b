"""Finds what a run has left in a workspace whose sandbox still holds a process that has run notebook code.

Such a process could swap a folder for a link at any moment, so the host removes nothing here: it only looks.
"""

import os
from pathlib import Path

from modelnb.files import folder_beneath

from . import reset
from .overlay import UpperLayer
from .workspace import Workspace

# The paths must fit in one message to the sandbox.
_MAX_CHARACTERS = 20_000


class Checkpoint:
    """The state of a scratch workspace's files at one moment."""

    def __init__(self, workspace: Workspace) -> None:
        assert workspace.view is not None
        self._workspace, self._view = workspace, workspace.view
        # By the path that each folder has in the sandbox.
        self._folders = {workspace.tmp: reset.Baseline(workspace.tmp), Path("/dev/shm"): reset.Baseline(workspace.shm)}
        if isinstance(self._view, UpperLayer):
            self._upper = self._view.entries()
        else:
            self._folders[workspace.root] = reset.Baseline(workspace.root)
        self._contents = reset.Contents([workspace.tmp, workspace.shm, workspace.root], workspace.private)

    def is_current(self) -> bool:
        """Return whether the project's folders, and the files that were copied from it, are unchanged."""
        return self._view.sources == reset.stamps_of(self._view.sources)

    def leftovers(self) -> list[str] | None:
        """Return what has been added since, as the sandbox names it. Return None if anything else has changed."""
        workspace = self._workspace
        reset.clear(workspace.private)
        if not self._contents.are_unchanged():
            return None
        try:
            added = {folder: baseline.additions() for folder, baseline in self._folders.items()}
            if isinstance(self._view, UpperLayer):
                added[workspace.project.root] = in_project = self._view.additions(self._upper)
                for path in in_project or ():
                    # A name that was found by way of a link is not for the sandbox to learn.
                    with folder_beneath(workspace.root, path.parent) as parent:
                        os.lstat(path.name, dir_fd=parent)
        except OSError:
            return None
        found = [str(folder / path) for folder, paths in added.items() for path in paths or ()]
        return None if None in added.values() or len(ascii(found)) > _MAX_CHARACTERS else found
