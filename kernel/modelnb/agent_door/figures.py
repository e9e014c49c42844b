"""A cell's figures as files that the author can open."""

import base64
import binascii
import contextlib
from collections.abc import Sequence
from pathlib import Path

from modelnb.files import digest, write_atomically
from modelnb.notebook.cells import Output
from modelnb.turn.model_view import ModelView

from . import places

MAX_FIGURES, MAX_KEPT = 8, 200
# Code in the sandbox chooses the bytes, so only what begins as a picture gets a picture's name.
_SUFFIXES = {b"\x89PNG\r\n\x1a\n": ".png", b"\xff\xd8\xff": ".jpg"}


def save(notebook: Path, view: ModelView, outputs: Sequence[Output]) -> list[Path]:
    """Write the last figures that the author may see, and return their paths."""
    folder, paths = places.folder_of(notebook) / "figures", []
    for url in view.images(outputs, MAX_FIGURES):
        with contextlib.suppress(binascii.Error):
            content = base64.b64decode(url.partition(",")[2])
            for suffix in [suffix for start, suffix in _SUFFIXES.items() if content.startswith(start)]:
                folder.mkdir(parents=True, exist_ok=True, mode=0o700)
                write_atomically(path := folder / f"{digest(url)[:8]}{suffix}", content, 0o600)
                paths.append(path)
    if paths:
        for old in sorted(folder.iterdir(), key=lambda path: path.stat().st_mtime_ns)[:-MAX_KEPT]:
            old.unlink()
    return paths
