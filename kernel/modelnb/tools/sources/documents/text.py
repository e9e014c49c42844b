"""Getting normalised text from a document's bytes, or from a PDF a page at a time."""

import contextlib
import importlib.metadata
import io
import logging
import re
import unicodedata

from modelnb.decoding import NotText, decode
from modelnb.errors import missing_extra
from modelnb.sanitize import clean_terminal

_SPACES = str.maketrans({"\xa0": " ", "\v": " ", "\f": " ", "\ufeff": None})

MOST_PAGES = 5000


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


def reader_version() -> str | None:
    with contextlib.suppress(ImportError):
        return importlib.metadata.version("pypdf")
    return None


class Pdf:
    """An open PDF. Any exception from pypdf counts as damage, since it has no single one for that."""

    def __init__(self, data: bytes) -> None:
        try:
            import pypdf
        except ImportError as error:
            raise Unreadable(f"is not read. {missing_extra('A PDF', 'documents', error)}") from None
        logging.getLogger("pypdf").setLevel(logging.CRITICAL)
        try:
            self._pages = pypdf.PdfReader(io.BytesIO(data)).pages
            self.count = len(self._pages)
        except pypdf.errors.FileNotDecryptedError:
            raise Unreadable("is encrypted") from None
        except pypdf.errors.DependencyError:
            raise Unreadable("is encrypted; if it opens without a password, run: pip install cryptography") from None
        except Exception:
            raise Unreadable("is damaged, or is no PDF") from None
        if not 0 < self.count <= MOST_PAGES:
            raise Unreadable(f"has more than {MOST_PAGES:,} pages" if self.count else "has no pages")

    def text(self, index: int) -> str | None:
        """Return a page's text: "" if it is blank, and None if it shows something that can't be had as text."""
        try:
            page = self._pages[index]
            if text := tidy(page.extract_text()).strip():
                return re.sub("[\ufb00-\ufb06]", lambda ligature: unicodedata.normalize("NFKC", ligature[0]), text)
            if "/Contents" not in page:
                return ""
            contents = page.get_contents()
            drawn = contents is None or any(each in (b"Do", b"INLINE IMAGE", b"c") for _, each in contents.operations)
            return None if drawn or (contents is not None and not contents.get_data()) else ""
        except Exception:
            return None
