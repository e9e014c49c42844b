"""Undoing a whole turn, which needs no kernel: its notebook, and its files in outputs/, go back to what they were."""

import contextlib
import os
from pathlib import Path

from modelnb import kept, store
from modelnb.errors import InputError
from modelnb.files import folder_beneath, open_beneath, write_atomically
from modelnb.notebook import file
from modelnb.notebook.cells import Notebook, new_notebook, ours
from modelnb.proof import origin, provenance, toolcalls
from modelnb.proof.provenance import FileRecord
from modelnb.sandbox import OUTPUTS

from . import saved
from .saved import SavedTurn


def undo_turn(path: Path, turn: SavedTurn, *, shows_values: bool) -> str:
    """Put the notebook back as it was before the turn. Return a few sentences on how far that went."""
    now, original = file.read(path), saved.original_of(path)
    if turn.is_joined or saved.digests(now) != turn.cells:
        raise InputError(
            "cannot-undo",
            "Someone else has changed the notebook since this turn was opened, and undoing the turn would lose that. "
            "Open a new turn, and replace or retract the steps.",
        )
    if not original.exists():
        raise InputError(
            "cannot-undo",
            "The cache no longer has the notebook as it was before this turn. Open a new turn, and retract the steps.",
        )
    content = original.read_bytes()
    before = file.read(original) if content else new_notebook()
    with path.open("rb") as present:
        copy = kept.keep(present, path)
    left = _undo_files(path, before, now)
    if content:
        write_atomically(path, content)
    else:
        path.unlink()
    saved.forget(path)
    lines = [f"The last turn is undone. The notebook as it was with that turn is kept as {copy}"]
    if left and shows_values:
        lines.append(f"These files stay as the turn left them: {', '.join(left[:20])}.")
    elif left or (turn.state.result.steps and "files" not in ours(now)):
        lines.append("Files that its steps wrote stay as they are.")
    earlier = {each.key for each in toolcalls.recorded(before)}
    if tools := sorted({each.tool for each in toolcalls.recorded(now) if each.is_write and each.key not in earlier}):
        lines.append(f"Its calls to {', '.join(tools)} were made, and stay made.")
    return "\n".join(lines)


def _undo_files(path: Path, before: Notebook, after: Notebook) -> list[str]:
    """Undo what the two records show of the turn's writes. Return the paths that stay."""
    old, new = (provenance.written(provenance.recorded(each)) for each in (before, after))
    folder, owner = origin.folder_of(path, after), kept.Owner(path)
    changed = [each for name, each in new.items() if name not in old or old[name].sha256 != each.sha256]
    return [each.path for each in changed if not _put_back(folder, owner, each, old.get(each.path))]


def _put_back(folder: Path, owner: kept.Owner, written: FileRecord, earlier: FileRecord | None) -> bool:
    relative = Path(written.path)
    blob = store.find(earlier.sha256) if earlier else None
    if relative.parts[:1] != (OUTPUTS,) or (earlier and blob is None):
        return False
    with contextlib.suppress(OSError), open_beneath(folder, relative) as present:
        # The record is only a claim, so a file must also be known to be the notebook's own, and unchanged.
        if not owner.owns(folder / relative, os.fstat(present.fileno())):
            return False
        kept.keep(present, folder / relative)
        if blob is None:
            with folder_beneath(folder, relative.parent) as parent:
                os.unlink(relative.name, dir_fd=parent)
        else:
            with blob.open("rb") as source, owner.writing() as claims:
                owner.copy(source, folder, relative, claims)
        return True
    return False
