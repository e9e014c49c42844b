"""Replacing files without losing any.

A notebook may replace a file that it wrote and that nobody has changed since. Any other is first copied to `kept/` in
the user's state folder, which no sandbox shows and nothing prunes. Who wrote a file is noted in that folder too, since
what a notebook says of itself can't be trusted.
"""

import contextlib
import hashlib
import io
import itertools
import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from typing import BinaryIO, ClassVar

from modelnb.config import state_folder
from modelnb.errors import InputError
from modelnb.files import (
    Stamp,
    copy_beneath,
    digest,
    folder_beneath,
    open_beneath,
    read_cached,
    replacing,
    stamp,
    starts_with,
    write_atomically,
    write_cached,
)
from modelnb.text import list_and_count

# In the place of a stamp: the notebook has written to the file, which is not its own for that.
TOUCHED: Stamp = (0,)


def folder() -> Path:
    return state_folder() / "kept"


def keep(content: BinaryIO, path: Path, modified_ns: int | None = None) -> Path:
    """Keep what the file at the absolute `path` holds or held, and return where. The same content is kept once."""
    sha256 = _hash(content)
    modified_ns = modified_ns or os.fstat(content.fileno()).st_mtime_ns
    # The user may have edited an earlier copy.
    target = next(each for each in _places(path, sha256) if not os.path.lexists(each) or _has(each, sha256))
    if not target.exists():
        for each in (state_folder(), folder()):
            each.mkdir(mode=0o700, parents=True, exist_ok=True)
        inner = target.parent.relative_to(folder())
        with folder_beneath(folder(), inner, create=True) as parent, replacing(parent, target.name, 0o600) as copy:
            content.seek(0)
            shutil.copyfileobj(content, copy)
            copy.flush()
            os.utime(copy.fileno(), ns=(modified_ns, modified_ns))
            os.fsync(copy.fileno())
    return target


def find(path: Path, sha256: str) -> Path | None:
    """Return the kept version of `path` that has this hash."""
    place = next(_places(path, sha256))
    return place if _has(place, sha256) else None


def where(copies: Iterable[Path]) -> str:
    """Return the end of a sentence that says where these copies are."""
    copies = list(copies)
    return f"as {copies[0]}" if len(copies) == 1 else f"under {os.path.commonpath(copies)}"


def names(paths: Iterable[Path], start: Path) -> str:
    """Return the first few paths for a message, relative to the folder `start` where they lie in it."""
    return list_and_count([path.relative_to(start) if path.is_relative_to(start) else path for path in paths], 5)


def notes(copies: Mapping[Path, Path], start: Path) -> list[str]:
    """Return the note on files that were displaced, given each one's copy."""
    if not copies:
        return []
    return [
        f"This notebook replaced or removed {names(copies, start)}, which it had not written, or which had been "
        f"changed since. What was there is kept {where(copies.values())}"
    ]


class Owner:
    """The files that one notebook wrote, as it left them. Without a notebook, those of this process."""

    _unnamed: ClassVar[dict[str, object]] = {}

    def __init__(self, notebook: Path | None) -> None:
        self.notebook = notebook and Path(os.path.realpath(notebook))
        self._list = self.notebook and _lists() / digest(str(self.notebook))
        self._stamps = dict(_read(self._list) if self._list else self._unnamed)
        self.displaced: dict[Path, Path] = {}

    @property
    def signature(self) -> object:
        """What `sign` last noted about the notebook itself."""
        return self._stamps.get("signature")

    def sign(self, signature: str) -> None:
        self._save((_read(self._list) if self._list else self._unnamed) | {"signature": signature})

    def note_source(self, source: Path | None) -> None:
        """Note that these are the files of a run of the notebook `source`, to which they are then no input."""
        if self._list and source and self._stamps.get("source") != os.path.realpath(source):
            self._save(_read(self._list) | {"source": os.path.realpath(source)})

    def owns(self, path: Path | str, status: os.stat_result) -> bool:
        return self._stamps.get(str(path)) == list(stamp(status))

    def claim(self, stamps: Mapping[str, Stamp | None]) -> None:
        """Note that the notebook left these files with these stamps. None gives a file up."""
        if stamps:
            known = _read(self._list) if self._list else self._unnamed
            changed = {path: each and list(each) for path, each in stamps.items()}
            self._save({path: each for path, each in (known | changed).items() if each})

    def forget(self) -> None:
        """Give up all files, because another notebook, or another run of it, takes this one's name."""
        if self._stamps:
            self._save({})

    def of_others(self, since_ns: int) -> dict[str, object]:
        """Return the stamps, as lists, of the files of the other notebooks that have written any since that time."""
        found: dict[str, object] = {}
        for each in _lists().glob("*"):
            with contextlib.suppress(OSError):
                if each != self._list and each.stat().st_mtime_ns >= since_ns:
                    found |= _read(each)
        return found

    @contextlib.contextmanager
    def writing(self) -> Iterator[dict[str, Stamp | None]]:
        """Provide the `claims` for `copy`, and note them all at once."""
        claims: dict[str, Stamp | None] = {}
        try:
            yield claims
        finally:
            self.claim(claims)

    def copy(self, source: BinaryIO, root: Path, relative: PurePath, claims: dict[str, Stamp | None]) -> None:
        """Write a file as `copy_beneath` does. If what is there can't be kept, raise OSError and leave it."""
        # Another's file with the same content is not touched, so that its owner still knows it.
        if self._make_room(source, root, relative):
            source.seek(0)
            copy_beneath(source, root, relative)
            claims[str(root / relative)] = stamp(os.lstat(root / relative))

    @contextlib.contextmanager
    def replacing_all(self, root: Path, paths: Sequence[PurePath], claims: dict[str, Stamp | None]) -> Iterator[None]:
        """Let the block replace whole files and folders below `root`, once those that are not our own are kept."""
        for path, status in _files_in(root, paths):
            if not self.owns(root / path, status) and claims.get(str(root / path)) != stamp(status):
                with open_beneath(root, path) as old:
                    self.displaced[root / path] = keep(old, root / path)
            claims[str(root / path)] = None
        yield
        claims |= {str(root / path): stamp(status) for path, status in _files_in(root, paths)}

    def save(self, path: Path, content: bytes, mode: int = 0o666) -> list[str]:
        """Write a file that the user has named, and return the note on what it displaced."""
        return self.save_with(path, io.BytesIO(content), lambda target: write_atomically(target, content, mode))

    def save_with(self, path: Path, content: BinaryIO, write: Callable[[Path], object]) -> list[str]:
        """Do as `save`, where `write` puts `content` at the path that it gets."""
        target = path.resolve()
        try:
            is_ours = self._make_room(content, target.parent, PurePath(target.name))
            write(target)
            self.claim({str(target): stamp(target.stat()) if is_ours else None})
        except OSError as error:
            raise unsaved(path, error) from None
        copy = self.displaced.pop(target, None)
        return [f"{path} is replaced. What it held is kept as {copy}"] if copy else []

    def _make_room(self, new: BinaryIO, root: Path, relative: PurePath) -> bool:
        """Keep the file that `new` displaces. Return False if it has that content already, and so stays another's."""
        path = root / relative
        if not os.path.lexists(path) or not stat.S_ISREG(path.lstat().st_mode):
            return True
        with open_beneath(root, relative) as old:
            if self.owns(path, os.fstat(old.fileno())):
                return True
            if starts_with(new, old) and not new.read(1):
                return False
            self.displaced[path] = keep(old, path)
        return True

    def _save(self, stamps: dict[str, object]) -> None:
        self._stamps = dict(stamps)
        if self._list:
            # If this fails, files are only kept without need.
            write_cached(self._list, stamps | {"notebook": str(self.notebook)})
        else:
            Owner._unnamed = stamps


class Authors:
    """Who wrote which file, as seen from one notebook. Its runs that were saved elsewhere count as that notebook."""

    def __init__(self, notebook: Path | None) -> None:
        own = Owner(notebook)
        names = {str(own.notebook), own._stamps.get("source")} - {None}
        self._own = set(own._stamps)
        self._others: dict[str, list[tuple[object, Path]]] = {}
        for stamps in map(_read, sorted(_lists().glob("*"))):
            name, source = stamps.get("notebook"), stamps.get("source")
            if name in names or source in names:
                self._own.update(stamps)
            elif isinstance(name, str):
                # A sweep's files, and those of a run that was not saved, are listed under a made-up name.
                author = Path(source if isinstance(source, str) and not name.endswith(".ipynb") else name)
                for path, each in stamps.items():
                    if each != list(TOUCHED):
                        self._others.setdefault(path, []).append((each, author))

    def of(self, path: Path, status: os.stat_result | None = None) -> Path | None:
        """Return the other notebook that left the file as it is now."""
        with contextlib.suppress(OSError):
            now = list(stamp(status or path.lstat()))
            return next((author for then, author in self._others.get(str(path), ()) if then == now), None)
        return None

    def earlier(self, path: Path) -> Path | None:
        """Return another notebook that has written the file at some time."""
        return next((author for _, author in self._others.get(str(path), ())), None)

    def is_own(self, path: Path) -> bool:
        """Return whether this notebook has written to the file at some time."""
        return str(path) in self._own


def unsaved(path: Path, error: OSError) -> InputError:
    return InputError("cannot-write", f"Can't save {path}: {error.strerror}. What was saved before is unharmed.")


def _files_in(root: Path, paths: Sequence[PurePath]) -> Iterator[tuple[PurePath, os.stat_result]]:
    """Yield the regular files that these paths are or hold. No link is followed."""
    pending = list(paths)
    while pending:
        path = pending.pop()
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), folder_beneath(root, path.parent) as parent:
            status = os.lstat(path.name, dir_fd=parent)
            if stat.S_ISDIR(status.st_mode):
                with folder_beneath(root, path) as inner:
                    pending += [path / name for name in os.listdir(inner)]
            elif stat.S_ISREG(status.st_mode):
                yield path, status


def _lists() -> Path:
    return state_folder() / "written"


def _read(path: Path) -> dict[str, object]:
    found = read_cached(path)
    return found if isinstance(found, dict) else {}


def _places(path: Path, sha256: str) -> Iterator[Path]:
    """Yield names for a copy. They repeat the file's own path, so that the user can find one without our note."""
    parent = folder() / path.parent.relative_to("/")
    stem, suffix = (os.fsencode(part)[:100].decode(errors="ignore") for part in (path.stem, path.suffix))
    for number in itertools.count(1):
        yield parent / f"{stem}.{sha256[:8]}{f'-{number}' if number > 1 else ''}{suffix}"


def _hash(content: BinaryIO) -> str:
    content.seek(0)
    return str(hashlib.file_digest(content, "sha256").hexdigest())  # type: ignore[call-overload]


def _has(path: Path, sha256: str) -> bool:
    with contextlib.suppress(OSError), path.open("rb") as content:
        return _hash(content) == sha256
    return False
