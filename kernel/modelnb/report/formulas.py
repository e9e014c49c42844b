"""Draws TeX formulas as images, since a page runs no script and the PDF library has no MathML."""

import functools
import html
import logging

from .confine import svg_address

MAX_LENGTH = 2000
_SIZE = 17


@functools.lru_cache(maxsize=1000)
def as_html(tex: str, *, inline: bool) -> str:
    """Return an image of the formula, or else its source."""
    shown = _image(tex.strip(), inline) or f"<code>{html.escape(tex.strip())}</code>"
    return shown if inline else f'<span class="formula">{shown}</span>'


def _image(tex: str, inline: bool) -> str | None:
    if len(tex) > MAX_LENGTH:
        return None
    # The library logs to the root logger. Without a handler there, Python would add one that prints.
    logging.root.addHandler(silent := logging.NullHandler())
    try:
        return _drawn(tex, inline)
    finally:
        logging.root.removeHandler(silent)


def _drawn(tex: str, inline: bool) -> str | None:
    from ziamath.config import config
    from ziamath.zmath import Latex

    # Neither the output filter nor the PDF library knows SVG 2's links.
    config.svg2 = False
    try:
        formula = Latex(tex, size=_SIZE, inline=inline)
        drawing = formula.svgxml()
        _, top, width, height = map(float, drawing.attrib["viewBox"].split())
        address = svg_address(formula.svg())
    except Exception:
        # TeX that the library doesn't know raises whatever its parser happens to.
        return None
    style = f"width: {width / _SIZE:.2f}em; vertical-align: {-(top + height) / _SIZE:.2f}em"
    return f'<img src="{address}" alt="{html.escape(tex)}" style="{style}">'
