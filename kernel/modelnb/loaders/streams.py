"""Opening a text file, plain or compressed: on the host within limits, and in the loader cell."""

import gzip
import io
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

from modelnb.decoding import NotText, encoding_of

from .reading import PATH, empty, invalid, python

MAX_BYTES = 100_000_000
_LONGEST_LINE = 50_000_000
_CHUNK = 1_000_000


@dataclass(frozen=True)
class Stream:
    """A file's bytes. `code` is what the loader hands to pandas. `size` is the size unpacked, or an estimate of it."""

    label: str
    size: int
    open: Callable[[], IO[bytes]]
    code: str = PATH
    imports: tuple[str, ...] = ()

    def head(self, size: int = _CHUNK) -> bytes:
        with self.open() as file:
            return file.read(size)


def plain(path: Path) -> Stream:
    return Stream(str(path), path.stat().st_size, lambda: path.open("rb"))


def gzipped(path: Path) -> Stream:
    # The size that gzip records wraps at 4 GB.
    with path.open("rb") as file:
        packed = file.seek(-4, io.SEEK_END)
        size = max(int.from_bytes(file.read(), "little"), packed * 4)
    return Stream(str(path), size, lambda: cast(IO[bytes], gzip.open(path)), f"gzip.open({PATH})", ("import gzip",))


def zipped(path: Path, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Stream:
    code = f"zipfile.ZipFile({PATH}).open({python(member.filename)})"
    label = f"{path} ({member.filename!r})"
    return Stream(label, member.file_size, lambda: archive.open(member), code, ("import zipfile",))


class Text:
    """The lines of a stream's first `MAX_BYTES`. After a pass over them, `whole` says if that was all."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.whole = True
        try:
            with stream.open() as file:
                self.encoding = encoding_of(file)
        except NotText:
            why = "is not a table in a known format. Export it as CSV, Excel, Parquet or JSON"
            raise invalid(f"{stream.label} {why}.") from None
        note = f"The file is not UTF-8, and is read as {self.encoding}. If letters look wrong, change `encoding`."
        self.notes = [] if self.encoding.startswith("utf") else [note]
        self.start = stream.head().decode(self.encoding, "ignore").replace("\0", "")
        if not self.start.strip():
            raise empty(stream.label)

    def lines(self) -> Iterator[str]:
        left = MAX_BYTES
        with io.TextIOWrapper(self.stream.open(), self.encoding, newline="") as file:
            while line := file.readline(_LONGEST_LINE):
                # A short line costs as much time as a longer one.
                left -= max(len(line), 20)
                if left < 0 or len(line) == _LONGEST_LINE:
                    self.whole = False
                    return
                yield line.replace("\0", "")
