"""A text file, plain or compressed: how the host reads it within bounds, and how the loader opens it."""

import codecs
import gzip
import io
import re
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

from modelnb.notebook.parameters import literal

from .reading import PATH, empty, invalid
from .text import code_page, decode

MOST_BYTES = 100_000_000
_LONGEST_LINE = 50_000_000
_CHUNK = 1_000_000


@dataclass(frozen=True)
class Stream:
    """`code` is what the loader hands to pandas. `size` is the size unpacked, or an estimate of it."""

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
    code = f"zipfile.ZipFile({PATH}).open({literal(member.filename)})"
    label = f"{path} ({member.filename!r})"
    return Stream(label, member.file_size, lambda: archive.open(member), code, ("import zipfile",))


class Text:
    """The lines of a stream's first `MOST_BYTES`. After a pass over them, `whole` says if that was all."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.whole = True
        self.encoding, self.notes = _encoding(stream)
        self.start = stream.head().decode(self.encoding, "ignore").replace("\0", "")
        if not self.start.strip():
            raise empty(stream.label)

    def lines(self) -> Iterator[str]:
        left = MOST_BYTES
        with io.TextIOWrapper(self.stream.open(), self.encoding, newline="") as file:
            while line := file.readline(_LONGEST_LINE):
                # A short line costs as much time as a longer one.
                left -= max(len(line), 20)
                if left < 0 or len(line) == _LONGEST_LINE:
                    self.whole = False
                    return
                yield line.replace("\0", "")


def _encoding(stream: Stream) -> tuple[str, list[str]]:
    head = stream.head()
    marked_or_wide = head.startswith((b"\xff\xfe", b"\xfe\xff")) or head.count(0) * 8 > len(head)
    if marked_or_wide and (found := decode(head, complete=False)):
        return found[0], []
    if marked_or_wide or len(re.findall(rb"[\x01-\x08\x0e-\x19]", head)) * 50 > len(head):
        raise invalid(f"{stream.label} is not a table in a known format. Export it as CSV, Excel, Parquet or JSON.")
    odd = _not_utf8(stream)
    if odd is None:
        return "utf-8-sig" if head.startswith(codecs.BOM_UTF8) else "utf-8", []
    encoding = code_page(odd)
    return encoding, [f"The file is not UTF-8, and is read as {encoding}. If letters look wrong, change `encoding`."]


def _not_utf8(stream: Stream) -> bytes | None:
    decoder = codecs.getincrementaldecoder("utf-8")()
    with stream.open() as file:
        for _ in range(10 * MOST_BYTES // _CHUNK + 1):
            chunk = file.read(_CHUNK) + file.readline(_CHUNK)
            try:
                decoder.decode(chunk, not chunk)
            except UnicodeError:
                return chunk
            if not chunk:
                break
    return None
