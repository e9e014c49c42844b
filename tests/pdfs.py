"""Small real PDFs."""

import io

from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

# A page that is only a picture.
SCAN = b"q 600 0 0 800 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID \x80 EI Q"
_FONT = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica", "/Encoding": "/WinAnsiEncoding"}


def pdf(*pages, password=None):
    """A page is its text, SCAN, or None for a blank one."""
    writer = PdfWriter()
    for content in pages:
        page = writer.add_blank_page(600, 800)
        if content is not None:
            font = DictionaryObject({NameObject(key): NameObject(value) for key, value in _FONT.items()})
            page["/Resources"][NameObject("/Font")] = DictionaryObject({NameObject("/F"): font})
            stream = DecodedStreamObject()
            stream.set_data(content if content is SCAN else _written(content))
            page.replace_contents(stream)
    if password is not None:
        writer.encrypt(password, "owner")
    writer.write(file := io.BytesIO())
    return file.getvalue()


def _written(text):
    lines = " ".join(f"<{line.encode('cp1252').hex()}> Tj T*" for line in text.split("\n"))
    return f"BT /F 12 Tf 14 TL 50 700 Td {lines} ET".encode()
