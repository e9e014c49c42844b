"""Listing the documents in a folder, without following links."""

import contextlib
import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from modelnb.files import folder_beneath

from .reading import kind_of

MOST_DOCUMENTS = 20_000
MOST_ENTRIES = 200_000
_PASSED_OVER = ("node_modules", "__pycache__", "__MACOSX")
_OTHER_DOCUMENTS = re.compile(r"\.(docx?|pptx?|xlsx?|od[tps]|rtf|pages|epub|eml|msg|zip)", re.IGNORECASE)


class FolderError(Exception):
    """A folder can't be searched. The message continues from the folder's name."""


@dataclass
class Listing:
    """By relative path: `stamps` change whenever a document does, and `problems` say why a file is not searched."""

    stamps: dict[str, str] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)


def listing_of(root: Path) -> Listing:
    listing = Listing()
    for count, (path, status) in enumerate(_walk(root, listing), 1):
        _note(listing, root, path, status)
        if count > MOST_ENTRIES or len(listing.stamps) > MOST_DOCUMENTS:
            raise FolderError(f"holds more than {MOST_DOCUMENTS:,} documents or {MOST_ENTRIES:,} entries")
    return listing


def _walk(root: Path, listing: Listing) -> Iterator[tuple[PurePath, os.stat_result]]:
    waiting = [PurePath()]
    while waiting:
        folder = waiting.pop()
        try:
            for name, status in _entries(root, folder):
                if stat.S_ISDIR(status.st_mode):
                    waiting.append(folder / name)
                yield folder / name, status
        except OSError as error:
            if not folder.parts:
                raise FolderError(f"can't be opened ({error.strerror})") from None
            listing.problems[_printable(folder)] = f"can't be opened ({error.strerror})"


def _entries(root: Path, folder: PurePath) -> Iterator[tuple[str, os.stat_result]]:
    with folder_beneath(root, folder) as descriptor, os.scandir(descriptor) as entries:
        for entry in entries:
            if not entry.name.startswith((".", "~$")) and entry.name not in _PASSED_OVER:
                with contextlib.suppress(FileNotFoundError):
                    yield entry.name, entry.stat(follow_symlinks=False)


def _note(listing: Listing, root: Path, path: PurePath, status: os.stat_result) -> None:
    name, regular = _printable(path), stat.S_ISREG(status.st_mode)
    if stat.S_ISLNK(status.st_mode):
        # What a link within the folder leads to is found under its own name.
        if not Path(os.path.realpath(root / path)).is_relative_to(os.path.realpath(root)):
            listing.problems[name] = "is a link that leads out of the folder"
    elif regular and _OTHER_DOCUMENTS.fullmatch(path.suffix):
        listing.problems[name] = "is in a format that is not read: save it as PDF or text"
    elif regular and kind_of(path) and name != path.as_posix():
        listing.problems[name] = "has a name that is not UTF-8"
    elif regular and kind_of(path):
        listing.stamps[name] = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def _printable(path: PurePath) -> str:
    return path.as_posix().encode(errors="replace").decode()
