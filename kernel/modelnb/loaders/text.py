"""From a file's bytes to text, and from delimited text to rows."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator

Row = tuple[int, list[str]]
SEPARATORS = "\t;|,"
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_OTHER_SCRIPTS = ["cp1251", "cp932", "gb18030", "cp949", "big5", "cp1253", "cp1255", "cp1256"]
_SEPARATOR_LINE = re.compile(r'"?sep=([^\r\n])"?[\t;,]*(?:\r\n?|\n)', re.IGNORECASE)
_UNQUOTED_LINE = re.compile(r'([^"\r\n]*+)(?:\r\n?|\n|\Z)')


class QuoteError(ValueError):
    def __init__(self, row: int) -> None:
        super().__init__("a quote is not closed where its cell ends")
        self.row = row


def decode(data: bytes, *, complete: bool = True) -> tuple[str, str] | None:
    """The encoding and the text, or None for what is not text. A sample may end within a character."""
    marked = [encoding for mark, encoding in _MARKS if data.startswith(mark)][:1]
    for encoding in marked or _unmarked(data):
        try:
            text = codecs.getincrementaldecoder(encoding)().decode(data, complete)
        except UnicodeError:
            continue
        if "\0" not in text:
            return encoding, text
    return None


def _unmarked(data: bytes) -> list[str]:
    if b"\0" not in data:
        # Not left to detection: a short table has too few accents to tell one code page from another.
        return ["utf-8", "cp1252"]
    from charset_normalizer import from_bytes

    best = from_bytes(data[:100_000], cp_isolation=["utf_16_le", "utf_16_be"]).best()
    return [best.encoding] if best and "\n" in str(best) else []


def code_page(data: bytes) -> str:
    """Detection is trusted only with whole words of another script: a few accents can't tell Latin pages apart."""
    words = re.findall(rb"[\x80-\xff]+", data)
    if sum(len(word) for word in words if len(word) > 3) * 3 > sum(map(len, words)):
        from charset_normalizer import from_bytes

        lines = [line for line in data.splitlines() if not line.isascii()]
        if best := from_bytes(b"\n".join(lines[:2000]), cp_isolation=_OTHER_SCRIPTS).best():
            return best.encoding
    return "latin-1" if re.search(rb"[\x81\x8d\x8f\x90\x9d]", data) else "cp1252"


def announced(text: str) -> tuple[str | None, str]:
    """The separator that a first line such as `sep=;` names, and the text below that line."""
    match = _SEPARATOR_LINE.match(text)
    return (match[1], text[match.end() :]) if match else (None, text)


def split(text: str) -> tuple[str, list[Row]]:
    """The separator under which most rows are as wide as the usual one, and the rows as pandas would see them.

    Rows come with their lines. Raises csv.Error.
    """

    def rows_of(text: str, separator: str) -> list[Row]:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        return [(reader.line_num, row) for row in reader if len(row) > 1 or "".join(row).strip()]

    def score(separator: str) -> tuple[bool, int]:
        widths = [len(row) for _, row in rows_of(text[:100_000], separator)] or [1]
        width, count = Counter(widths).most_common(1)[0]
        return width > 1, count

    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    separator = max(SEPARATORS, key=score)
    separator = separator if score(separator)[0] else ","
    return separator, rows_of(text, separator)


def rows(text: str, separator: str | None) -> Iterator[Row]:
    """The rows that hold something, numbered as in a spreadsheet. With no separator, a row is one cell.

    Padding is dropped outside quotes and kept inside them, which the csv module can't tell apart.
    """
    between = re.escape(separator or "")
    pad = rf"[^\S\r\n{between}]*+"
    end = rf"\r\n?|\n|\Z|{between}" if separator else r"\r\n?|\n|\Z"
    cell = re.compile(rf'{pad}(?:"((?>(?:[^"]++|"")*))"{pad}|(?!")([^\r\n{between}]*+))({end})')
    blank = re.compile(rf"[ \r\n{between}]*[\r\n]")
    place = number = 0
    while place < len(text):
        # A spreadsheet can save a million empty rows, so they are passed over in one step.
        if gap := blank.match(text, place):
            number += gap[0].count("\n") + gap[0].count("\r") - gap[0].count("\r\n")
            place = gap.end()
        number += 1
        if line := _UNQUOTED_LINE.match(text, place):
            cells = [part.strip() for part in (line[1].split(separator) if separator else [line[1]])]
            place = line.end()
        else:
            cells, place = _quoted_row(text, place, cell, number)
        if any(cells):
            yield number, cells


def _quoted_row(text: str, place: int, cell: re.Pattern[str], number: int) -> tuple[list[str], int]:
    cells = []
    while match := cell.match(text, place):
        quoted, bare, end = match.groups()
        cells.append(bare.strip() if quoted is None else quoted.replace('""', '"'))
        place = match.end()
        if not end.strip("\r\n"):
            return cells, place
    raise QuoteError(number)
