"""How an answer shows a value: as text, as a table or as a picture. What comes from the data stays text."""

import base64
import copy
import functools
import html
import io
import math
import numbers
import re
import sys
import zlib
from typing import Any, Callable, Optional

MAX_ROWS, MAX_COLUMNS, MAX_PICTURE_BYTES = 500, 100, 10_000_000
Bundle = dict[str, str]


def is_missing(value: Any) -> bool:
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return True
    can_be_nan = isinstance(value, numbers.Number) or type(value).__name__ in ("datetime64", "timedelta64")
    return can_be_nan and bool(value != value)


def is_float(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, numbers.Rational)


def as_text(value: Any, style: str = "") -> str:
    """Without a style, a float gets six significant digits or two decimals, whichever shows more."""
    if is_missing(value):
        return str(value)
    if style:
        return format(value, style)
    if is_float(value) and math.isfinite(value) and value:
        return str(round(float(value), max(2, 5 - math.floor(math.log10(abs(value))))))
    return str(value)


def in_full(value: Any) -> str:
    """Return a value as text, with all of a float's digits but those that are only rounding noise."""
    return str(float(f"{value:.12g}")) if isinstance(value, float) else str(value)


def escaped(text: str) -> str:
    """Return markdown that shows `text` as it is."""
    if "\n" in text or "\r" in text:
        marks = "`" * 3 + "`" * text.count("`")
        return f"\n\n{marks}\n{text}\n{marks}\n\n"
    if text.isalnum() and not text.isdigit():
        return text
    text = re.sub(r"[\\`*\[\]|~$]|&(?=#?\w+;)|\b_|_\b|!$", r"\\\g<0>", re.sub(r"^\s+", " ", text))
    # Inside a block of HTML, a backslash escapes nothing.
    text = text.replace("<", "&lt;")
    # JupyterLab looks for a formula after rendering too, but not across tags.
    text = text.replace(r"\$", r"<span>\$</span>")
    # It may start a line, where these would make a list, a heading or a quote.
    return re.sub(r"^ ?(\d+(?=[.)](\s|$))|(?=[#>]|[-+=]+(\s|$)))", r"\g<0>\\", text)


def is_instance(value: Any, module: str, name: str) -> bool:
    """Ask without importing the module: if it isn't loaded, there is no such value."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def as_display(value: Any, style: str, expression: str, draws: bool) -> Optional[Bundle]:
    """Return the output for a table or a figure, or None for any other value."""
    if is_instance(value, "pandas", "Series"):
        return table(value.to_frame("" if value.name is None else value.name), style, keeps_index=True)
    if is_instance(value, "pandas", "DataFrame"):
        return table(value, style, keeps_index=False)
    if is_instance(value, "pandas.io.formats.style", "Styler"):
        return styled_table(value, expression)
    if is_instance(value, "numpy", "ndarray") and value.dtype == object and value.size:
        value = value.flat[0]
    if not is_instance(value, "matplotlib.figure", "Figure"):
        value = getattr(value, "figure", None)
    if not is_instance(value, "matplotlib.figure", "Figure"):
        return None
    return figure(value) if draws else {"text/plain": "[Figure]"}


def table(frame: Any, style: str, keeps_index: bool) -> Bundle:
    pandas, part = sys.modules["pandas"], frame.iloc[:MAX_ROWS, :MAX_COLUMNS]
    columns = [part.iloc[:, place] for place in range(part.shape[1])]
    texts = pandas.DataFrame(dict(enumerate(column_texts(each, style) for each in columns)), index=part.index)
    texts.columns = part.columns
    # Unnamed numbers beside rows that have labels are only their places in some earlier table.
    is_numbered = part.index.names == [None] and part.index.dtype.kind in "iu"
    has_labels = any(each.dtype.kind not in "iufb" for each in columns)
    index = keeps_index or not (is_numbered and (has_labels or isinstance(part.index, pandas.RangeIndex)))
    with pandas.option_context("display.max_colwidth", None):
        page = texts.to_html(index=index, border=0)
        plain = texts.to_string(index=index) if len(texts) else "(no rows)"
    if part.shape != frame.shape:
        rest = f"Shown: {len(part):,} of {len(frame):,} rows, and {part.shape[1]:,} of {frame.shape[1]:,} columns."
        # In our kernel, pandas' own abbreviation gets a digest of the whole table, which a replay compares.
        with pandas.option_context("display.max_rows", 60, "display.max_columns", 20, "display.width", 120):
            page, plain = f"{page}\n<p>{rest}</p>", repr(frame)
    return {"text/html": page.replace("$", "<span>$</span>"), "text/plain": plain}


def column_texts(column: Any, style: str) -> list[str]:
    if column.dtype.kind == "M":
        column = column.astype(str).where(column.notna())
    texts = []
    for value in column:
        is_number = isinstance(value, numbers.Number) and not isinstance(value, bool)
        texts.append("" if is_missing(value) else as_text(value, style if is_number else ""))
    return texts


def styled_table(original: Any, expression: str) -> Bundle:
    """A Styler writes its values and labels into the page as they are, so each of its formatters is wrapped."""
    styler = copy.deepcopy(original).set_uuid(f"{zlib.crc32(expression.encode()):x}")
    limits = {"max_rows": MAX_ROWS, "max_columns": MAX_COLUMNS}
    plain = styler.to_string(delimiter="  ", **limits).rstrip()
    for formatters in (styler._display_funcs, styler._display_funcs_index, styler._display_funcs_columns):
        formatters.update({place: escaping(formatter) for place, formatter in formatters.items()})
        formatters.default_factory = functools.partial(escaping, formatters.default_factory())
    if isinstance(styler.caption, str):
        styler.caption = escaping(str)(styler.caption)
    axes = {"index": styler.index.names, "columns": styler.columns.names}
    names = {axis: [name and html.escape(str(name)) for name in each] for axis, each in axes.items()}
    styler.data = styler.data.rename_axis(**names)
    styler.index, styler.columns = styler.data.index, styler.data.columns
    return {"text/html": styler.to_html(**limits), "text/plain": plain}


def escaping(formatter: Callable[[Any], Any]) -> Callable[[Any], str]:
    def safe(value: Any) -> str:
        text = str(formatter(value))
        # With `escape="html"`, the formatter has done it already.
        if text != str(value) and html.unescape(text) == str(value):
            text = str(value)
        return html.escape(text).replace("$", "<span>$</span>")

    return safe


def figure(drawn: Any) -> Bundle:
    picture = io.BytesIO()
    drawn.savefig(picture, format="png", bbox_inches="tight", metadata={"Software": None})
    if "matplotlib.pyplot" in sys.modules:
        # Else the kernel shows a new figure once more, below the answer.
        sys.modules["matplotlib.pyplot"].close(drawn)
    return {"image/png": base64.b64encode(picture.getvalue()).decode(), "text/plain": "[Figure]"}


def picture_file(path: str, title: str) -> Bundle:
    with open(path, "rb") as file:
        content = file.read(MAX_PICTURE_BYTES + 1)
    if len(content) > MAX_PICTURE_BYTES:
        raise ValueError(f"the picture has more than {MAX_PICTURE_BYTES // 10**6} MB")
    kind = path.rpartition(".")[2].lower().replace("jpg", "jpeg")
    return {f"image/{kind}": base64.b64encode(content).decode(), "text/plain": f"[Figure: {title or path}]"}
