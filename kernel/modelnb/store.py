"""Files by their SHA-256: the data that recorded runs read and wrote."""

import contextlib
import hashlib
import re
from pathlib import Path, PurePath
from typing import BinaryIO

from modelnb.config import cache_folder
from modelnb.files import copy_verified, folder_beneath, replacing

MAX_BLOB_BYTES = 100_000_000


def put(file: BinaryIO, sha256: str) -> bool:
    """Keep a file that should have this hash. Return False if it hasn't, is too large, or can't be written."""
    target = _path(sha256)
    if target is None or target.exists():
        return target is not None
    with contextlib.suppress(OSError):
        target.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with folder_beneath(target.parent, PurePath()) as folder, replacing(folder, target.name, 0o600) as copy:
            if copy_verified(file, copy, sha256, MAX_BLOB_BYTES) is None:
                raise OSError("it is too large, or not the file that was expected")
        return True
    return False


def find(sha256: str) -> Path | None:
    """Return the file with this hash, after checking it. A damaged one is dropped, so that it can be stored again."""
    path = _path(sha256)
    if path is None:
        return None
    with contextlib.suppress(OSError):
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() == sha256:
                return path
        path.unlink()
    return None


def _path(sha256: str) -> Path | None:
    return cache_folder() / "store" / sha256 if re.fullmatch(r"[0-9a-f]{64}", sha256) else None
