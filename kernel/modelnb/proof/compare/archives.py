"""Unpacking the members of zip, gzip and tar files, without their times."""

import gzip
import io
import re
import zipfile

MAX_BYTES = 256 * 2**20
_MAX_MEMBERS = 10_000
_OFFICE_TIMES = re.compile(rb"(<dcterms:(?:created|modified)\b[^<>]*+>)[^<]*+")


class Unpacker:
    """Unpacks all levels of one file within one budget. Raises on an archive that is broken or too large."""

    def __init__(self) -> None:
        self._left = MAX_BYTES

    def members(self, name: str, content: bytes) -> dict[str, bytes] | None:
        """Return the content of each member by its name, or None if `content` is no archive."""
        if content.startswith(b"\x1f\x8b"):
            with gzip.GzipFile(fileobj=io.BytesIO(content)) as file:
                return {name.removesuffix(".gz"): self._spend(file.read(self._left + 1))}
        if content.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            return self._zip(content)
        if content[257:262] == b"ustar":
            return self._tar(content)
        return None

    def _zip(self, content: bytes) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for member in archive.infolist():
                # zipfile bounds the output of no other method.
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise ValueError("unsupported compression")
                with archive.open(member) as file:
                    data = self._spend(file.read(self._left + 1))
                office = member.filename == "docProps/core.xml"
                _add(found, member.filename, _OFFICE_TIMES.sub(rb"\1", data) if office else data)
        return found

    def _tar(self, content: bytes) -> dict[str, bytes]:
        import tarfile

        found: dict[str, bytes] = {}
        with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as archive:
            for member in archive:
                file = archive.extractfile(member) if member.isfile() else None
                data = file.read(self._left + 1) if file else member.type + member.linkname.encode()
                _add(found, member.name, self._spend(data))
        return found

    def _spend(self, data: bytes) -> bytes:
        self._left -= len(data)
        if self._left < 0:
            self._left = 0
            raise ValueError("too large")
        return data


def _add(members: dict[str, bytes], name: str, data: bytes) -> None:
    if name in members or len(members) == _MAX_MEMBERS:
        raise ValueError("a repeated member, or too many")
    members[name] = data
