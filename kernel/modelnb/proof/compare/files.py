"""Comparing two versions of a file that a notebook wrote, by its type."""

import contextlib
from functools import partial
from pathlib import PurePosixPath

from .archives import Unpacker
from .arrays import compare_npy, compare_parquet
from .images import compare_images
from .noise import masked_markup
from .result import SAME, Comparison, differs, titled, worst
from .structured import compare_json
from .tables import explain_csv, explain_html, explain_text
from .text import compare_text

_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp")
_MAX_DEPTH = 3


def compare_files(name: str, old: bytes, new: bytes) -> Comparison:
    """Compare two versions of the file `name`. No noise is masked but that of HTML and SVG."""
    return _compare(name, old, new, (Unpacker(), Unpacker()), 0)


def _compare(name: str, old: bytes, new: bytes, unpackers: tuple[Unpacker, Unpacker], depth: int) -> Comparison:
    if old == new:
        return SAME
    suffix = PurePosixPath(name).suffix.lower()
    if suffix in _IMAGES:
        return compare_images(old, new)
    # Readers raise all sorts on a broken file. Whatever goes wrong, the bytes differ.
    with contextlib.suppress(Exception):
        if old.startswith(b"\x93NUMPY") and new.startswith(b"\x93NUMPY"):
            return compare_npy(old, new)
        if all(content.startswith(b"PAR1") and content.endswith(b"PAR1") for content in (old, new)):
            return compare_parquet(old, new)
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
