"""Decoding a document's bytes, and normalising its text."""

import re
import unicodedata

from modelnb.decoding import NotText, decode
from modelnb.sanitize import clean_terminal

_SPACES = str.maketrans({"\xa0": " ", "\v": " ", "\f": " ", "\ufeff": None})


class Unreadable(Exception):
    """A document can't be read. The message continues from the file's name, as in "is encrypted"."""


def text_of(data: bytes, declared: str | None = None) -> str:
    try:
        return decode(data, declared)
    except NotText:
        raise Unreadable("is not text") from None


def tidy(text: str) -> str:
    """Return `text` with one form of spaces, accents and line endings, and without control characters."""
    text = clean_terminal(re.sub(r"\r{1,2}\n|\r", "\n", text).translate(_SPACES))
    return unicodedata.normalize("NFC", "\n".join(line.rstrip() for line in text.split("\n")))
