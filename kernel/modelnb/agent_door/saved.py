"""What an open turn needs beside its notebook, so that a new process can go on with it."""

import json
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from modelnb import __version__
from modelnb.files import read_cached, write_atomically
from modelnb.notebook.cells import Cell, Notebook, tags_of
from modelnb.notebook.turn_entries import short_digest
from modelnb.turn.state import SentFinding, TurnResult, TurnState

from . import places


@dataclass
class Undoable:
    """An action that has succeeded, as the revision that takes it back. Without a `kind`, there is none."""

    kind: str
    cell: str = ""
    text: str = ""
    # The parameters that came with the action.
    parameters: list[str] = field(default_factory=list)


@dataclass
class SavedTurn:
    """`opening` has the arguments of `open`, and `cells` a digest of each cell as the author last knew it."""

    opening: dict[str, Any]
    state: TurnState
    # The data outside the project that code may read.
    grants: list[str] = field(default_factory=list)
    cells: dict[str, str] = field(default_factory=dict)
    undoable: list[Undoable] = field(default_factory=list)
    # Someone else has changed a cell since the turn was opened.
    is_joined: bool = False

    def write(self, notebook: Path) -> None:
        (folder := places.folder_of(notebook)).mkdir(parents=True, exist_ok=True, mode=0o700)
        write_atomically(folder / "turn.json", json.dumps([__version__, asdict(self)]).encode(), 0o600)


def read(notebook: Path) -> SavedTurn | None:
    match read_cached(places.folder_of(notebook) / "turn.json"):
        case [version, dict(found)] if version == __version__:
            found["state"]["result"] = TurnResult(**found["state"]["result"])
            found["state"]["sent_findings"] = [SentFinding(**each) for each in found["state"].get("sent_findings", ())]
            found["state"] = TurnState(**found["state"])
            found["undoable"] = [Undoable(**each) for each in found["undoable"]]
            return SavedTurn(**found)
    return None


def begin(notebook: Path, original: bytes) -> None:
    """Forget the last turn, and keep the notebook as it was before the new one."""
    forget(notebook)
    places.folder_of(notebook).mkdir(parents=True, exist_ok=True, mode=0o700)
    write_atomically(original_of(notebook), original, 0o600)


def mark_busy(notebook: Path) -> None:
    """Note that the notebook may get ahead of its saved turn. If the process is killed, the mark stays."""
    (folder := places.folder_of(notebook)).mkdir(parents=True, exist_ok=True, mode=0o700)
    (folder / "busy").touch()


def mark_idle(notebook: Path) -> None:
    (places.folder_of(notebook) / "busy").unlink(missing_ok=True)


def is_busy(notebook: Path) -> bool:
    return (places.folder_of(notebook) / "busy").exists()


def forget(notebook: Path) -> None:
    shutil.rmtree(places.folder_of(notebook), ignore_errors=True)


def original_of(notebook: Path) -> Path:
    """Return where the notebook is kept as it was before the turn. For a new notebook that file is empty."""
    return places.folder_of(notebook) / "before.ipynb"


def digests(document: Notebook) -> dict[str, str]:
    """Return a digest of each cell in its order. JupyterLab adds empty cells unasked, so those are left out."""
    return {cell["id"]: _digest(cell) for cell in document["cells"] if cell["source"].strip()}


def is_code(cell_digest: str) -> bool:
    return cell_digest.startswith("code ")


def _digest(cell: Cell) -> str:
    # A tag can keep a cell from running.
    return " ".join([cell["cell_type"], short_digest(cell), *tags_of(cell)])
