"""From a document's bytes to its text."""

import codecs
import contextlib
import re
import unicodedata

from modelnb.loaders.text import code_page, decode

_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_UNPRINTABLE = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f\ufeff\ud800-\udfff]")


class Unreadable(Exception):
    """Its text goes on from the file's name, as in "is encrypted"."""


def text_of(data: bytes, declared: str | None = None) -> str:
    """As in a browser, a byte-order mark outranks what is declared."""
    text = _as_declared(data, declared) if declared and not data.startswith(_MARKS) else None
    text = _undeclared(data) if text is None else text
    if text is None or len(_CONTROLS.findall(text[:10_000])) > 2 + len(text[:10_000]) // 50:
        raise Unreadable("is not text")
    return text


def tidy(text: str) -> str:
    """With one form of spaces, accents and line endings, and nothing that a terminal or UTF-8 would trip over."""
    lines = re.split(r"\r{0,2}\n|\r", _UNPRINTABLE.sub("", text).replace("\xa0", " "))
    return unicodedata.normalize("NFC", "\n".join(line.rstrip() for line in lines))


def _as_declared(data: bytes, declared: str) -> str | None:
    with contextlib.suppress(LookupError, ValueError):
        # These labels are often a default that nobody chose, and the rest are no encodings of documents.
        if not re.fullmatch(r"ascii|iso8859-1|cp1252|utf-7|idna|punycode|.*escape", codecs.lookup(declared).name):
            return data.decode(declared)
    return None


def _undeclared(data: bytes) -> str | None:
    found = decode(data)
    if found and found[0] != "cp1252":
        return found[1]
    if b"\0" in data:
        # A crash can leave a few in a text, or any number at its end.
        few = data.rstrip(b"\0").count(0) <= 1 + len(data) // 1000 and data.strip(b"\0")
        return _undeclared(data.replace(b"\0", b"")) if few else None
    lenient = data.decode(errors="replace")
    stray = lenient.count("\ufffd")
    if len(lenient) - len(lenient.encode("ascii", "ignore")) > 3 * stray:
        # UTF-8 with a few bytes pasted in from elsewhere.
        return re.sub("[\udc80-\udcff]", _western, data.decode(errors="surrogateescape"))
    return data.decode(code_page(data[:1_000_000]), "replace")


def _western(stray: re.Match[str]) -> str:
    return stray[0].encode(errors="surrogateescape").decode("cp1252", "replace")
