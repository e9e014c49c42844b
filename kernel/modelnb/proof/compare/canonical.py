"""One canonical form for outputs, whoever saved them and whatever noise they hold, and the digest of that form."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from modelnb.files import digest
from modelnb.notebook import format1
from modelnb.notebook.cells import Output

from .images import decoded_base64, fingerprint
from .log_times import LogTimes
from .noise import STANDARD, Masks, masked, masked_markup, masked_names
from .structured import json_text

# By MIME type. Binary content is bytes; all else, JSON too, is text.
Bundle = dict[str, str | bytes]

_MARKUP = ("text/html", "image/svg+xml")
_WIDGET = "application/vnd.jupyter.widget-view+json"
_DUCKDB_WIDGET = "FloatProgress(value=0.0, layout=Layout(width='auto'), style=ProgressStyle(bar_color='black'))"
_OLD_KEYS = {
    "text": "text/plain",
    "html": "text/html",
    "latex": "text/latex",
    "markdown": "text/markdown",
    "svg": "image/svg+xml",
    "png": "image/png",
    "jpeg": "image/jpeg",
    "pdf": "application/pdf",
    "json": "application/json",
    "javascript": "application/javascript",
}


def outputs_digest(outputs: Sequence[Output], masks: Masks = STANDARD) -> str:
    """Return a digest that is equal exactly for outputs that show the `same`. docs/comparison.md defines it."""
    streams, bundles = canonical(outputs, masks)
    shown = [
        {kind: {"content": fingerprint(value)} if isinstance(value, bytes) else value for kind, value in bundle.items()}
        for bundle in bundles
    ]
    return digest({"streams": streams, "shown": shown})


def has_digest(outputs: Sequence[Output], recorded: str, masks: Masks) -> bool:
    """Return whether the outputs have a recorded digest, which may be from before a mask was added."""
    return any(outputs_digest(outputs, each) == recorded for each in (masks, Masks(built_in=format1.MASKS)))


def canonical(outputs: object, masks: Masks = STANDARD, other: object = ()) -> tuple[dict[str, str], list[Bundle]]:
    """Return the masked text of each stream, and all other outputs in their order.

    Saved outputs don't say where the log's times are, so the `other` run's outputs tell that.
    """
    bundles: list[Bundle] = []
    for output in _listed(outputs):
        if not isinstance(output, Mapping):
            bundles.append({"unreadable": json_text(output)})
        elif output.get("output_type") in ("error", "pyerr"):
            text = f"{_text(output.get('ename', ''))}: {_text(output.get('evalue', ''))}"
            bundles.append({"error": masks.declared.apply(masked(text, masks))})
        elif output.get("output_type") == "stream" or ("duckdb-progress" in masks.built_in and is_progress_bar(output)):
            continue
        elif bundle := _bundle(output, masks):
            bundles.append(bundle)
    streams, others = {}, _streams(other)
    for name, (text, times) in _streams(outputs).items():
        if "log-times" in masks.built_in:
            other_text, other_times = others.get(name, ("", times))
            text = times.masked(text) if times else other_times.masked_in_saved(text, other_text)
        if text := masks.declared.apply(masked(text, masks)):
            streams[name] = text
    return streams, bundles


def is_progress_bar(output: Mapping[str, Any]) -> bool:
    """Return whether an output is the widget that DuckDB shows for a query that happens to take two seconds."""
    match output:
        case {"data": {"text/plain": str(text), "application/vnd.jupyter.widget-view+json": _}}:
            return text == _DUCKDB_WIDGET
    return False


def _listed(outputs: object) -> Sequence[Any]:
    return outputs if isinstance(outputs, list | tuple) else [outputs]


def _streams(outputs: object) -> dict[str, tuple[str, LogTimes]]:
    chunks: dict[str, list[Any]] = defaultdict(list)
    for output in _listed(outputs):
        if isinstance(output, Mapping) and output.get("output_type") == "stream":
            chunks[_text(output.get("name") or output.get("stream") or "stdout")].append(output)
    return {
        name: ("".join(_text(part.get("text", "")) for part in parts), LogTimes(parts))
        for name, parts in chunks.items()
    }


def is_json(kind: str) -> bool:
    return kind.endswith(("/json", "+json", ".json"))


def _bundle(output: Mapping[str, Any], masks: Masks) -> Bundle:
    data = output.get("data", {key: value for key, value in output.items() if key in _OLD_KEYS})
    if not isinstance(data, Mapping):
        return {"unreadable": json_text(data)}
    bundle = {}
    for key in sorted(data, key=str):
        kind = _OLD_KEYS.get(key, str(key))
        if (value := _value(kind, data[key], masks)) != "":
            bundle[kind] = value
    if any(kind.startswith(("application/vnd.plotly.", "application/vnd.vega")) for kind in bundle):
        # JupyterLab adds a screenshot to a chart that it has drawn.
        bundle.pop("image/png", None)
    return bundle


def _value(kind: str, value: object, masks: Masks) -> str | bytes:
    if kind == _WIDGET:
        return "{}"
    if is_json(kind):
        return masked_names(json_text(value), masks)
    text = _text(value)
    if kind in _MARKUP:
        return masks.declared.apply(masked_names(masked_markup(text) if "markup" in masks.built_in else text, masks))
    if kind.startswith("image/") or kind == "application/pdf":
        return decoded_base64(text) or text
    return masks.declared.apply(masked(text, masks))


def _text(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list) and all(isinstance(line, str) for line in value):
        return "".join(value)
    return json_text(value)
