"""Lays a page out as a PDF file, with WeasyPrint. It may read only the images that the page itself holds."""

import contextlib
import io
import re
from typing import Any

from modelnb.errors import InputError, UnavailableError, missing_extra

# The library hands any other content to Pillow, which has Ghostscript run a PostScript file.
_IMAGE_START = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8|RIFF....WEBP|\s*<", re.DOTALL)


def library() -> Any:
    """Import WeasyPrint, or say how to get what it lacks."""
    try:
        # It prints its own advice, and stdout may be for JSON.
        with contextlib.redirect_stdout(io.StringIO()):
            import weasyprint
    except ImportError as error:
        raise missing_extra("A PDF report", "pdf", error) from None
    except OSError:
        raise UnavailableError(
            "missing-library",
            "A PDF report needs the Pango library. On Debian or Ubuntu, run: "
            "sudo apt-get install libpango-1.0-0 libpangoft2-1.0-0 libharfbuzz-subset0 fonts-liberation\n"
            "Or write an .html report, and print that from a browser.",
        ) from None
    return weasyprint


def from_html(page: str) -> bytes:
    weasyprint = library()

    class EmbeddedImages(weasyprint.URLFetcher):  # type: ignore[misc, name-defined]
        def fetch(self, url: str, headers: object = None) -> Any:
            response = super().fetch(url, headers)
            content = response.read()
            if not _IMAGE_START.match(content):
                raise ValueError("not an image")
            return weasyprint.urls.URLFetcherResponse(response.url, content, response.headers)

    try:
        return bytes(weasyprint.HTML(string=page, url_fetcher=EmbeddedImages(allowed_protocols={"data"})).write_pdf())
    except Exception as error:
        # An output's own styles and drawings may fail the layout in any way.
        raise InputError(
            "cannot-print",
            f"The PDF library can't lay out this report ({type(error).__name__}). "
            "Write an .html report, and print that from a browser.",
        ) from error
