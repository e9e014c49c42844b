"""Filters MIME bundles, outputs and replies: which types pass, and which filter each goes through."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from . import notes
from .markdown import clean_markdown
from .markup import REMOVED, clean_html, clean_svg
from .run_notes import without_unsaved
from .tex import clean_latex

ALLOWABLE = ("plotly", "vega", "bokeh", "widgets", "all")
_RASTER = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp", "image/bmp"})
_WIDGET = "application/vnd.jupyter.widget-view+json"
_DATA = re.compile(r"application/(?:json|papermill\.record\+json|scrapbook\.scrap\.[\w.-]+\+\w+)")
_LIBRARIES = {
    "plotly": re.compile(r"application/vnd\.plotly\.v\d+\+json"),
    "vega": re.compile(r"application/vnd\.vega(?:lite)?\.v\d+[+.]json"),
    "bokeh": re.compile(r"application/vnd\.bokehjs_(?:load|exec)\.v\d+\+json"),
}
# For charts that come as HTML with a script, which only `all` lets through.
_OTHER_WAYS = {
    # Not the "mimetype" renderer: JupyterLab can't draw Altair 6's type.
    "vegaEmbed": 'Or, for a still image, install vl-convert-python and call alt.renderers.enable("png").',
    "Plotly": 'Or set plotly.io.renderers.default = "plotly_mimetype" and allow only plotly.',
}
_TYPE_NAME = re.compile(r"[\w.+-]{1,40}/[\w.+-]{1,80}", re.ASCII)
_SIZE = re.compile(r"[\d.]{1,10}(?:px|%|em)?")
_FILTERS: dict[str, Callable[[str], str]] = {
    "image/svg+xml": clean_svg,
    "text/markdown": clean_markdown,
    "text/latex": clean_latex,
}
_RICH = frozenset({*_RASTER, *_FILTERS, "text/html", _WIDGET})


def clean_bundle(data: Mapping[str, Any], allowed: Collection[str] = ()) -> dict[str, Any]:
    """Return a new bundle with what may be shown. Values that need no change are the same objects."""
    if not isinstance(data, Mapping):
        return {}
    if "all" in allowed:
        return dict(data)
    kept: dict[str, Any] = {}
    dropped = []
    for mime, value in data.items():
        if mime == "text/plain" or mime in _RASTER:
            if _is_text(value):
                kept[mime] = value
        elif mime == "text/html" or mime in _FILTERS:
            if _is_text(value):
                # Front ends join a list of lines in different ways, so they get the text that was checked.
                text = value if isinstance(value, str) else "".join(value)
                kept[mime] = _FILTERS[mime](text) if mime in _FILTERS else _clean_html(text, data)
        elif _passes(str(mime), data, allowed):
            kept[mime] = value
        else:
            dropped.append(str(mime))
    if dropped and (_RICH.isdisjoint(kept) or any("javascript" in mime or _library(mime) for mime in dropped)):
        _add_note(kept, _note_on(dropped))
    return kept


def clean_output(output: Mapping[str, Any], allowed: Collection[str] = ()) -> dict[str, Any]:
    """Return a filtered copy of an nbformat output, or of the content of an iopub message that carries one."""
    kept = without_unsaved(output)
    if "all" not in allowed:
        if "data" in kept:
            kept["data"] = clean_bundle(kept["data"], allowed)
        if "metadata" in kept:
            kept["metadata"] = _clean_metadata(kept["metadata"])
    return kept


def _is_text(value: object) -> bool:
    return isinstance(value, str) or (isinstance(value, list) and all(isinstance(v, str) for v in value))


def _library(mime: object) -> str | None:
    return next((name for name, types in _LIBRARIES.items() if types.fullmatch(str(mime))), None)


def _passes(mime: str, data: Mapping[str, Any], allowed: Collection[str]) -> bool:
    if mime == "application/javascript":
        # Bokeh's renderer takes the script from beside its own type.
        return "bokeh" in allowed and any(_library(other) == "bokeh" for other in data)
    return mime == _WIDGET or _DATA.fullmatch(mime) is not None or _library(mime) in allowed


def _add_note(bundle: dict[str, Any], note: str) -> None:
    shown = "".join(bundle.get("text/plain", ""))
    bundle["text/plain"] = f"{shown}\n{note}" if shown else note
    if "text/html" in bundle and note not in bundle["text/html"]:
        bundle["text/html"] = clean_html(notes.as_html(note) + bundle["text/html"])


def _note_on(dropped: list[str]) -> str:
    if library := next(filter(None, map(_library, dropped)), None):
        return notes.note(f"a {library.title()} chart", library)
    return notes.note(f"{dropped[0] if _TYPE_NAME.fullmatch(dropped[0]) else 'unknown'} output")


def _clean_html(text: str, data: Mapping[str, Any]) -> str:
    if charts := [mime for mime in data if _library(mime)]:
        return clean_html(text, _note_on(charts))
    other_ways = (way for sign, way in _OTHER_WAYS.items() if sign in text)
    return clean_html(text, "<br>".join([notes.note(REMOVED), *other_ways]))


def _clean_metadata(metadata: object) -> dict[str, Any]:
    if not isinstance(metadata, Mapping):
        return {}
    return {
        key: _display_options(value) if str(key).startswith("image/") and isinstance(value, dict) else value
        for key, value in _display_options(metadata).items()
    }


def _display_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Drop `filenames` and odd sizes, which exporters turn into an image's address or paste into a tag."""
    return {
        key: value
        for key, value in options.items()
        if key != "filenames" and (key not in ("width", "height") or _is_size(value))
    }


def _is_size(value: object) -> bool:
    return isinstance(value, int | float) or (isinstance(value, str) and _SIZE.fullmatch(value) is not None)


def clean_reply(msg_type: str, content: dict[str, Any], allowed: Collection[str] = ()) -> dict[str, Any]:
    """Filter a reply on the shell channel. Return `content` itself if it needs no change."""
    if "all" in allowed:
        return content
    # Front ends match a reply to its request by id, whatever type it claims, so the keys decide.
    kept = clean_output(content, allowed) if msg_type == "inspect_reply" or "data" in content else {**content}
    if "payload" in content:
        payloads = content["payload"] if isinstance(content["payload"], list) else []
        kept["payload"] = [clean for payload in payloads if (clean := _clean_payload(payload, allowed))]
    if "user_expressions" in content:
        results = content["user_expressions"] if isinstance(content["user_expressions"], dict) else {}
        kept["user_expressions"] = {
            name: clean_output(result, allowed) for name, result in results.items() if isinstance(result, dict)
        }
    return content if kept == content else kept


def _clean_payload(payload: object, allowed: Collection[str]) -> dict[str, Any] | None:
    """Rebuild a payload from its documented keys. Some front ends know other keys, which run the text."""
    match payload:
        case {"source": "page", "data": data, **rest}:
            start = rest.get("start")
            page = {"source": "page", "data": clean_bundle(data, allowed)}
            return {**page, "start": start} if isinstance(start, int) else page
        case {"source": "set_next_input", "text": str(text), **rest}:
            return {"source": "set_next_input", "text": text, "replace": rest.get("replace") is True}
        case {"source": "ask_exit", **rest}:
            return {"source": "ask_exit", "keepkernel": rest.get("keepkernel") is True}
    return None
