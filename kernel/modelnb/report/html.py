"""The one renderer of untrusted markdown, code and outputs, and of the pages that show them.

A page extends `templates/base.html`. Whatever `markdown`, `output` and `code` return can neither run, load anything nor
leave its box.
"""

import functools
import html
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from markupsafe import Markup

from modelnb.files import digest
from modelnb.notebook.cells import Output
from modelnb.notebook.helpers.answer_sentences import FALSE
from modelnb.sanitize import clean_terminal, notes
from modelnb.sanitize.css import SCOPE
from modelnb.sanitize.markup import clean_html, clean_svg
from modelnb.text import clip_middle

from . import confine, formulas, table_layout

if TYPE_CHECKING:
    import jinja2
    from markdown_it import MarkdownIt

MAX_TEXT = 20_000
MAX_MARKDOWN = 2_000_000
MAX_IMAGE_CHARACTERS = 10_000_000
IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp", "image/svg+xml")
_LEFT_OUT = "A part that needs a script or another file is left out."
_TOO_LARGE = "This is too large to show here. The notebook has it."
# The filter's advice to the notebook's author, which stands in saved outputs.
_FILTER_ADVICE = re.compile(r" To allow it from the next kernel start, run: modelnb config output_allow \w+")
_ATTACHMENT = re.compile(r'(?<=src=")attachment:([^"]*)')
_ONLY_AN_OBJECT = re.compile(r"<[\w.]+( object)? at 0x[0-9a-f]+>|<IPython\.[\w.]+ object>")


def page(template: str, **values: object) -> str:
    """Return a page from `templates/`. There, `text`, `markdown`, `code` and `output` are filters."""
    return _environment().get_template(template).render(**values)


def text(value: object) -> str:
    """Return untrusted text without control codes, and of a bounded length. A template escapes it."""
    return clip_middle(clean_terminal(str(value)), MAX_TEXT)


def markdown(source: str, attachments: Mapping[str, Any] | None = None) -> Markup:
    """Render markdown, with its tables, formulas and attached images."""
    if len(source) > MAX_MARKDOWN:
        return _remark(_TOO_LARGE)

    def attached(found: re.Match[str]) -> str:
        bundle = (attachments or {}).get(unquote(html.unescape(found[1])))
        return (image_address(bundle) if isinstance(bundle, dict) else None) or ""

    return _box(_ATTACHMENT.sub(attached, _parser().render(source)), "prose")


def markup(source: str) -> Markup:
    """Render HTML, such as a DataFrame's or a Styler's."""
    return _box(source, "output")


def laid_out(table: str) -> Markup:
    """Lay out a table that one of our templates has made."""
    root = confine.parse(table, keep_links=True)
    table_layout.lay_out(root)
    return Markup(confine.write(root))


def code(source: str) -> Markup:
    """Render Python with its syntax in colour."""
    import pygments
    from pygments.formatters import HtmlFormatter
    from pygments.lexers import PythonLexer

    coloured = pygments.highlight(text(source), PythonLexer(), HtmlFormatter(nowrap=True))
    return Markup('<pre class="code">{}</pre>').format(Markup(coloured.rstrip("\n")))


def output(shown: Output, alt: str = "Figure") -> Markup:
    """Render a cell's output in the richest form that needs no script. An error is shown without its traceback."""
    if shown.get("output_type") == "error":
        return Markup('<pre class="error">{}</pre>').format(text(f"{shown.get('ename')}: {shown.get('evalue')}"))
    data = shown.get("data")
    if not isinstance(data, dict):
        return _preformatted(_joined(shown.get("text", "")))
    if is_figure(shown):
        return _figure(shown, alt)
    if "text/html" in data:
        return markup(_joined(data["text/html"]))
    if "text/markdown" in data:
        return markdown(_joined(data["text/markdown"]))
    if "text/latex" in data:
        return markdown(re.sub(r"\A\s*\$\\displaystyle(.*)\$\s*\Z", r"$$\1$$", _joined(data["text/latex"]), flags=re.S))
    if "application/json" in data:
        return _preformatted(_joined(data["application/json"]))
    plain = _FILTER_ADVICE.sub("", _joined(data.get("text/plain", "")))
    if any(kind.startswith("application/vnd.") or "javascript" in kind for kind in data):
        return _remark("An interactive output is left out. The notebook has it.")
    return Markup() if _ONLY_AN_OBJECT.fullmatch(plain) else _preformatted(plain)


def is_figure(shown: Output) -> bool:
    """Return whether an output is a picture. SymPy also gives one of a formula."""
    data = shown.get("data", {})
    return any(kind in data for kind in IMAGES) and "text/latex" not in data


def image_address(bundle: Mapping[str, Any]) -> str | None:
    """Return a bundle's image as a `data:` address, or None if it has none that is valid and small enough."""
    kind = next((kind for kind in IMAGES if kind in bundle), None)
    if kind is None or len(content := _joined(bundle[kind])) > MAX_IMAGE_CHARACTERS:
        return None
    if kind == "image/svg+xml":
        return confine.svg_address(_FILTER_ADVICE.sub("", clean_svg(content)))
    content = "".join(content.split())
    return f"data:{kind};base64,{content}" if re.fullmatch(r"[A-Za-z0-9+/]+={0,2}", content) else None


def _figure(shown: Output, alt: str) -> Markup:
    address = image_address(shown["data"])
    if address is None:
        return _remark("An image is left out: it is too large, or not valid.")
    size = Markup()
    for kind in IMAGES:
        match shown.get("metadata", {}).get(kind):
            case {"width": int(width)}:
                size = Markup(' width="{}"').format(width)
    return Markup('<figure><img src="{}" alt="{}"{}></figure>').format(address, alt, size)


def _box(source: str, kind: str) -> Markup:
    filtered = clean_html(_FILTER_ADVICE.sub("", source), _LEFT_OUT)
    if filtered == notes.as_html(notes.UNCHECKED):
        return _remark(_TOO_LARGE)
    tree = confine.parse(filtered)
    table_layout.lay_out(tree)
    for mark in tree.iter("mark"):
        if f"[{FALSE}]" in "".join(mark.itertext()):
            mark.set("class", "false")
    # The filter confines a style sheet to all outputs, and here it must not reach the others.
    if sheets := [sheet for sheet in tree.iter("style") if SCOPE in (sheet.text or "")]:
        own = f"box-{digest(source)[:8]}"
        kind += f" {own}"
        for sheet in sheets:
            sheet.text = (sheet.text or "").replace(SCOPE, f".{own}")
    return Markup('<article class="content {}">{}</article>').format(kind, Markup(confine.write(tree)))


def _preformatted(plain: str) -> Markup:
    return Markup("<pre>\n{}</pre>").format(text(plain).rstrip()) if plain.strip() else Markup()


def _remark(sentence: str) -> Markup:
    return Markup('<p class="quiet">{}</p>').format(sentence)


def _joined(value: object) -> str:
    if isinstance(value, list) and all(isinstance(line, str) for line in value):
        return "".join(value)
    return value if isinstance(value, str) else json.dumps(value, indent=1, ensure_ascii=False)


@functools.cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt
    from mdit_py_plugins.amsmath import amsmath_plugin
    from mdit_py_plugins.dollarmath import dollarmath_plugin

    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    # With these options, "from $5 to $10" holds no formula.
    parser.use(dollarmath_plugin, allow_labels=False, allow_space=False, allow_digits=False, double_inline=True)
    parser.use(amsmath_plugin)
    for rule in ("math_inline", "math_inline_double", "math_block", "amsmath"):
        parser.add_render_rule(rule, _formula)
    return parser


def _formula(renderer: object, tokens: Any, index: int, *_: object) -> str:
    return formulas.as_html(tokens[index].content, inline=tokens[index].type == "math_inline")


@functools.cache
def _environment() -> "jinja2.Environment":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"text": text, "markdown": markdown, "code": code, "output": output, "laid_out": laid_out}
    return environment
