"""One canonical form for outputs, whoever saved them and whatever noise they hold, and the digest of that form."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from modelnb.files import digest
from modelnb.notebook.cells import Output

from .images import decoded_base64, fingerprint
from .noise import masked, masked_markup, masked_names
from .structured import json_text

# By MIME type. Binary content is bytes; all else, JSON too, is text.
Bundle = dict[str, str | bytes]

_MARKUP = ("text/html", "image/svg+xml")
_WIDGET = "application/vnd.jupyter.widget-view+json"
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


def outputs_digest(outputs: Sequence[Output]) -> str:
    """Return a digest that is equal exactly for outputs that compare as `same`. docs/comparison.md defines it."""
    streams, bundles = canonical(outputs)
    shown = [
        {kind: {"content": fingerprint(value)} if isinstance(value, bytes) else value for kind, value in bundle.items()}
        for bundle in bundles
    ]
    return digest({"streams": streams, "shown": shown})


def canonical(outputs: object) -> tuple[dict[str, str], list[Bundle]]:
    """Return the masked text of each stream, and all other outputs in their order."""
    chunks: dict[str, list[str]] = defaultdict(list)
    bundles: list[Bundle] = []
    for output in outputs if isinstance(outputs, list | tuple) else [outputs]:
        if not isinstance(output, Mapping):
            bundles.append({"unreadable": json_text(output)})
        elif output.get("output_type") == "stream":
            chunks[_text(output.get("name") or output.get("stream") or "stdout")].append(_text(output.get("text", "")))
        elif output.get("output_type") in ("error", "pyerr"):
            bundles.append({"error": masked(f"{_text(output.get('ename', ''))}: {_text(output.get('evalue', ''))}")})
        elif bundle := _bundle(output):
            bundles.append(bundle)
    streams = {name: text for name, parts in chunks.items() if (text := masked("".join(parts)))}
    return streams, bundles


def is_json(kind: str) -> bool:
    return kind.endswith(("/json", "+json", ".json"))


def _bundle(output: Mapping[str, Any]) -> Bundle:
    data = output.get("data", {key: value for key, value in output.items() if key in _OLD_KEYS})
    if not isinstance(data, Mapping):
        return {"unreadable": json_text(data)}
    bundle = {}
    for key in sorted(data, key=str):
        kind = _OLD_KEYS.get(key, str(key))
        if (value := _value(kind, data[key])) != "":
            bundle[kind] = value
    return bundle


def _value(kind: str, value: object) -> str | bytes:
    if kind == _WIDGET:
        return "{}"
    if is_json(kind):
        return masked_names(json_text(value))
    text = _text(value)
    if kind in _MARKUP:
        return masked_names(masked_markup(text))
    if kind.startswith("image/") or kind == "application/pdf":
        return decoded_base64(text) or text
    return masked(text)


def _text(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list) and all(isinstance(line, str) for line in value):
        return "".join(value)
    return json_text(value)
