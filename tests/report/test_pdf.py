import base64
import builtins
import io
import re
import sys

import pypdf
import pytest

import modelnb
from modelnb.report import pdf
from reports import displaying, hostile_notebook, png, wide_table
from support import write_notebook


def test_a_pdf_has_the_words_the_figures_and_all_of_a_wide_table_on_its_sheets(project):
    frame = wide_table()
    write_notebook(
        "q1_sales.ipynb", displaying({"text/html": frame.to_html()}, {"image/png": png()}, source="folded()")
    )
    modelnb.report("q1_sales.ipynb", "out.pdf")
    document, places = pypdf.PdfReader("out.pdf"), []

    def note_place(operator, operands, matrix, _):
        if operator == b"Tm":
            places.append(operands[4] * matrix[0] + matrix[4])

    text = "".join(page.extract_text(visitor_operand_before=note_place) for page in document.pages)
    assert sorted(map(int, re.findall(r"7\d{5}", text))) == sorted(frame.to_numpy().flat)
    assert max(places) < document.pages[0].mediabox.width - 50
    assert document.metadata.title == "Q1 sales" and "Not proved" in text and "folded" not in text
    assert sum(len(page.images) for page in document.pages) >= 1


def test_a_hostile_notebook_fetches_nothing(project, listener):
    modelnb.report(hostile_notebook(listener.url), "out.pdf")
    document = pypdf.PdfReader("out.pdf")
    assert listener.asked == [] and not document.attachments
    assert "The last words." in "".join(page.extract_text() for page in document.pages)


def test_the_library_reads_only_embedded_images_even_without_the_filter(project, listener):
    (canary := project / "canary.png").write_bytes(base64.b64decode(png("blue")))
    tags = '<img src="{0}"><link rel="attachment" href="{0}"><link rel="stylesheet" href="{0}">'
    page = "".join(map(tags.format, (listener.url, canary.as_uri(), canary)))
    # Pillow can read this format, as it can PostScript.
    other = base64.b64encode(b"P6 1 1 255 abc").decode()
    page += f'<img src="data:image/png;base64,{other}"><img src="data:image/png;base64,{png()}">'
    document = pypdf.PdfReader(io.BytesIO(pdf.from_html(page)))
    assert [each.image.getpixel((0, 0)) for each in document.pages[0].images] == [(255, 0, 0)]
    assert listener.asked == [] and not document.attachments


def test_what_is_missing_is_named(project, monkeypatch):
    notebook = write_notebook("report.ipynb", displaying({"text/plain": "1"}))
    monkeypatch.setitem(sys.modules, "weasyprint", None)
    with pytest.raises(modelnb.UnavailableError, match=r'pip install "\.\[pdf\]"'):
        modelnb.report(notebook, "out.pdf")

    def without_pango(name, *rest, real=builtins.__import__):
        if name == "weasyprint":
            raise OSError("cannot load library")
        return real(name, *rest)

    with monkeypatch.context() as patch, pytest.raises(modelnb.UnavailableError, match="libpango"):
        patch.setattr(builtins, "__import__", without_pango)
        pdf.library()
    assert not (project / "out.pdf").exists()
