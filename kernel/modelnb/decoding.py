"""Turning the bytes of a user's file into text. charset-normalizer chooses among the likely encodings."""

import codecs
import io
import re
from typing import IO

_CHUNK = 1_000_000
_MAX_CHUNKS = 1000
_SAMPLE = 64_000
_WIDE = ["utf_16", "utf_32", "utf_16_le", "utf_16_be"]
# Latin-1 is for the few bytes that Windows-1252 leaves undefined.
_WESTERN = ["cp1252", "latin_1"]
_OTHER_SCRIPTS = ["cp1251", "cp1253", "cp1255", "cp1256", "cp932", "gb18030", "cp949", "big5"]
# Servers and editors declare these by default, whatever the text is.
_DEFAULT_LABELS = re.compile(r"(?i)(us-)?ascii|iso.?8859.1|latin.?1|.*1252")
# A sample must end between two characters. In UTF-16 and UTF-32 that is outside a surrogate pair, or after the mark.
_WHOLE_WIDE = re.compile(rb"(?s)(?:....)*..[^\xd8-\xdb]{2}|..")
# In the others it is after a space or punctuation, or before the first byte of a UTF-8 character.
_WHOLE_NARROW = re.compile(rb"(?s).*[\0-/]|.*(?=[\xc2-\xf4])")
_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x19]")


class NotText(ValueError):
    """The bytes are binary data, or text in an encoding that is not read."""


def decode(data: bytes, declared: str | None = None) -> str:
    """Return the text of `data`, with U+FFFD for a stray byte. Raises NotText."""
    return data.decode(encoding_of(io.BytesIO(data), declared), "replace")


def encoding_of(file: IO[bytes], declared: str | None = None) -> str:
    """Return the name of the codec that reads `file`. `declared` is what a server or the file says. Raises NotText."""
    from charset_normalizer import from_bytes
    from charset_normalizer.utils import iana_name

    head = file.read(_CHUNK)
    preferred = ["utf_8"]
    if declared and not _DEFAULT_LABELS.fullmatch(declared):
        preferred.insert(0, iana_name(declared, strict=False))
    # The list is kept short: with every script in it, `São` comes out as Chinese and `£5` as Cyrillic.
    if head.startswith((codecs.BOM_LE, codecs.BOM_BE)) or head.rstrip(b"\0").count(0) * 8 > len(head):
        sample, likely = _sample(head, _WHOLE_WIDE), _WIDE
    else:
        sample, likely = _sample(_from_first_accent(head, file), _WHOLE_NARROW), [*preferred, *_WESTERN]
        if re.search(rb"[\x80-\xff]{4}", sample):
            likely += _OTHER_SCRIPTS
    # At the usual threshold, a table that is dense with symbols has no match at all.
    matches = from_bytes(sample, cp_isolation=likely, threshold=100, preemptive_behaviour=False)
    # `best` alone takes some valid UTF-8 for a code page that looks tidier.
    best = next((each for name in preferred for each in matches if name in each.could_be_from_charset), matches.best())
    if best is None or _is_binary(head[:_SAMPLE].decode(best.encoding, "ignore").rstrip("\0")):
        raise NotText
    return "utf-8-sig" if head.startswith(codecs.BOM_UTF8) else codecs.lookup(best.encoding).name


def _from_first_accent(head: bytes, file: IO[bytes]) -> bytes:
    """Return the bytes from near the first one outside ASCII, which may be far down in a table."""
    chunk = head
    for _ in range(_MAX_CHUNKS):
        if not chunk.isascii():
            start = len(chunk) - len(chunk.lstrip(bytes(range(128))))
            return chunk[max(start - 40, 0) :] + file.read(_SAMPLE)
        if not (chunk := file.read(_CHUNK)):
            break
    return head


def _sample(data: bytes, whole: re.Pattern[bytes]) -> bytes:
    match = whole.match(data, 0, _SAMPLE) if len(data) > _SAMPLE else None
    return match[0] if match else data[:_SAMPLE]


def _is_binary(text: str) -> bool:
    return len(_CONTROLS.findall(text)) > 2 + len(text) // 50
