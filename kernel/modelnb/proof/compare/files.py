"""Comparing two versions of a file that a notebook wrote, by its type.

Archives are compared by their members, without their times, and NumPy and Parquet files by their values.
"""

import contextlib
import gzip
import io
import re
import zipfile
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from .images import compare_images
from .noise import masked_markup
from .result import SAME, Comparison, differs, titled, unchecked, worst
from .structured import compare_json, compare_values
from .tables import explain_csv, explain_html, explain_text
from .text import compare_text

MAX_BYTES = 256 * 2**20
_MAX_MEMBERS = 10_000
_OFFICE_TIMES = re.compile(rb"(<dcterms:(?:created|modified)\b[^<>]*+>)[^<]*+")

_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp")
_MAX_DEPTH = 3
_DUCKDB_NAMES = (".duckdb", ".ddb", ".duckdb.wal", ".ddb.wal", ".db.wal")
_LOG_TIME = re.compile(rb"(?m)^\[?\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:[.,]\d{3,6})?(?=[ \]:])")

_MAX_VALUES = 5_000_000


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


def compare_files(name: str, old: bytes | None, new: bytes | None) -> Comparison:
    """Compare two versions of the file `name`. None stands for one of which only the hash is known, and differs.

    No noise is masked but that of HTML and SVG.
    """
    is_duckdb = name.endswith(_DUCKDB_NAMES) if new is None or name.endswith(".wal") else new[8:12] == b"DUCK"
    if is_duckdb and (old is None or old != new):
        # Opening it here would run the SQL that it may hold, outside the sandbox.
        return unchecked("DuckDB writes other bytes each time, so its tables were not compared.")
    if old is None or new is None:
        return Comparison("differs")
    found = _compare(name, old, new, (Unpacker(), Unpacker()), 0)
    if found.status == "differs" and name.endswith(".log") and _LOG_TIME.sub(b"", old) == _LOG_TIME.sub(b"", new):
        return unchecked("Only the times that start its lines differ. They may be the log's own, or data.")
    return found


def _compare(name: str, old: bytes, new: bytes, unpackers: tuple[Unpacker, Unpacker], depth: int) -> Comparison:
    if old == new:
        return SAME
    suffix = PurePosixPath(name).suffix.lower()
    if suffix in _IMAGES:
        return compare_images(old, new)
    # Readers raise all sorts on a broken file. Whatever goes wrong, the bytes differ.
    with contextlib.suppress(Exception):
        if old.startswith(b"\x93NUMPY") and new.startswith(b"\x93NUMPY"):
            return _compare_npy(old, new)
        if all(content.startswith(b"PAR1") and content.endswith(b"PAR1") for content in (old, new)):
            return _compare_parquet(old, new)
        if depth < _MAX_DEPTH:
            before, after = unpackers[0].members(name, old), unpackers[1].members(name, new)
            if before is not None and after is not None:
                return worst(
                    titled(member, _compare(member, before[member], after[member], unpackers, depth + 1))
                    if member in before and member in after
                    else differs(f"{member} is {'gone' if member in before else 'new'}")
                    for member in sorted(before.keys() | after.keys())
                )
        if b"\0" not in old and b"\0" not in new:
            return _compare_texts(suffix, *(content.decode().replace("\r\n", "\n") for content in (old, new)))
    return differs(f"The bytes differ ({len(old):,} → {len(new):,}).")


def _compare_texts(suffix: str, old: str, new: str) -> Comparison:
    if suffix in (".json", ".geojson"):
        return compare_json(old, new)
    if suffix in (".csv", ".tsv"):
        return compare_text(old, new, partial(explain_csv, delimiter="," if suffix == ".csv" else "\t"))
    if suffix in (".html", ".htm", ".svg"):
        return compare_text(masked_markup(old), masked_markup(new), explain_html)
    return compare_text(old, new, explain_text)


def _compare_npy(old: bytes, new: bytes) -> Comparison:
    import numpy as np

    before, after = (np.load(io.BytesIO(content), allow_pickle=False) for content in (old, new))
    if (before.dtype, before.shape) != (after.dtype, after.shape):
        return differs(f"{before.dtype} {before.shape} → {after.dtype} {after.shape}")
    if before.tobytes() == after.tobytes():
        return SAME
    if before.size > _MAX_VALUES:
        raise ValueError("too large")
    return compare_values(before.tolist(), after.tolist())


def _compare_parquet(old: bytes, new: bytes) -> Comparison:
    before, after = _table(old), _table(new)
    if not before.schema.equals(after.schema):
        was, now = (", ".join(f"{field.name} {field.type}" for field in table.schema) for table in (before, after))
        return differs("columns:", f"-{was}", f"+{now}")
    if _index(before) != _index(after):
        return differs(f"index: {_index(before)} → {_index(after)}")
    return worst(
        titled(f"column {name}", compare_values(one.to_pylist(), other.to_pylist()))
        for name, one, other in zip(before.column_names, before.columns, after.columns, strict=True)
        if not one.equals(other)
    )


def _table(content: bytes) -> Any:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(io.BytesIO(content))
    groups = [file.metadata.row_group(place) for place in range(file.num_row_groups)]
    values = sum(group.column(place).num_values for group in groups for place in range(group.num_columns))
    if values > _MAX_VALUES or sum(group.total_byte_size for group in groups) > MAX_BYTES:
        raise ValueError("too large")
    # A dictionary lets a small file repeat a long value, so the size is also checked while reading.
    batches, size = [], 0
    for batch in file.iter_batches(batch_size=256, use_threads=False):
        batches.append(batch)
        if (size := size + batch.nbytes) > MAX_BYTES:
            raise ValueError("too large")
    return pyarrow.Table.from_batches(batches, file.schema_arrow)


def _index(table: Any) -> object:
    """Return the index's description, since pandas keeps a range index in the metadata and not in a column."""
    return (table.schema.pandas_metadata or {}).get("index_columns")
