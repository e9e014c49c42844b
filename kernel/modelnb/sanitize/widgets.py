"""The standard ipywidgets, and what each may hold in its state."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from . import notes, tex
from .allowlist import borrows_interface, is_recording
from .bundle import clean_output
from .markup import clean_html, clean_svg
from .tags import is_plain_style

State = dict[str, Any]
Buffer = bytes | bytearray | memoryview

_BASE, _CONTROLS, _OUTPUT = (f"@jupyter-widgets/{name}" for name in ("base", "controls", "output"))
_CONTROL_NAMES = """
    Accordion Audio Box Button Checkbox ColorPicker ColorsInput Combobox Controller ControllerAxis
    ControllerButton DatePicker Datetime Dropdown FileUpload FloatLogSlider FloatRangeSlider FloatSlider
    FloatText FloatsInput GridBox HBox HTML HTMLMath Image IntRangeSlider IntSlider IntText IntsInput Label
    Password Play RadioButtons Select SelectMultiple SelectionRangeSlider SelectionSlider Stack Tab TagsInput
    Text Textarea Time ToggleButton ToggleButtons VBox Valid Video
"""
_STYLE_NAMES = "Button Checkbox Description HTML HTMLMath Label Progress Slider Text ToggleButton ToggleButtons"
# A view decides how a value is shown, so each model is held to its own: (module, view's module, view).
_STANDARD: dict[str, tuple[str, str, str | None]] = {
    **{f"{name}Model": (_CONTROLS, _CONTROLS, f"{name}View") for name in _CONTROL_NAMES.split()},
    **{f"{name}StyleModel": (_CONTROLS, _BASE, "StyleView") for name in _STYLE_NAMES.split()},
    "BoundedFloatTextModel": (_CONTROLS, _CONTROLS, "FloatTextView"),
    "BoundedIntTextModel": (_CONTROLS, _CONTROLS, "IntTextView"),
    "FloatProgressModel": (_CONTROLS, _CONTROLS, "ProgressView"),
    "IntProgressModel": (_CONTROLS, _CONTROLS, "ProgressView"),
    "NaiveDatetimeModel": (_CONTROLS, _CONTROLS, "DatetimeView"),
    "DirectionalLinkModel": (_CONTROLS, _CONTROLS, None),
    "LinkModel": (_CONTROLS, _CONTROLS, None),
    "LayoutModel": (_BASE, _BASE, "LayoutView"),
    "OutputModel": (_OUTPUT, _OUTPUT, "OutputView"),
}
_VERSIONS = ("_model_module_version", "_view_module_version")
_IDENTITY = ("_model_name", "_model_module", "_view_module", "_view_name", *_VERSIONS)

LINKS = ("LinkModel", "DirectionalLinkModel")
_HTML = ("HTMLModel", "HTMLMathModel")
_MEDIA = ("ImageModel", "AudioModel", "VideoModel")
_SHOWING_VALUE = (
    *_HTML,
    *(f"{name}Model" for name in ("Combobox", "FileUpload", "Label", "Password", "TagsInput", "Text", "Textarea")),
)
_SHOWN = (
    *("description", "placeholder", "readout", "titles", "_titles", "tooltip", "tooltips"),
    *("allowed_tags", "options", "_options_labels", "outputs"),
)
_LINKABLE = ("value", "index", "selected_index", "min", "max", "step", "disabled", "playing", "interval")

_KEY = re.compile(r"_?(?!constructor)[a-z][a-z0-9_]*")
_VERSION = re.compile(r"[\w.^~*-]{0,30}")
_FORMAT = re.compile(r"(?!url$)[a-zA-Z0-9-]{1,20}")
_TAG = re.compile(r"<[a-zA-Z]")
_SVG = "svg+xml"
_REFUSED = object()


def is_standard(state: State) -> bool:
    name, *rest = (state.get(key) for key in _IDENTITY[:4])
    versions = (state.get(key, "") for key in _VERSIONS)
    return (
        isinstance(name, str)
        and _STANDARD.get(name) == tuple(rest)
        and all(isinstance(version, str) and _VERSION.fullmatch(version) for version in versions)
    )


def placeholder(what: str, setting: str) -> State:
    """Return the state of an HTML widget that shows a note."""
    identity = ("HTMLModel", _CONTROLS, _CONTROLS, "HTMLView", "2.0.0", "2.0.0")
    return {**dict(zip(_IDENTITY, identity, strict=True)), "value": notes.as_html(notes.note(what, setting))}


@dataclass
class Widget:
    """A standard widget, with as much of its state in the browser as decides how later changes are read."""

    fixed: State
    description: str = ""
    html_description: bool = True  # ipywidgets 7 has no switch
    is_svg: bool = False

    @classmethod
    def of(cls, state: State) -> "Widget":
        keys = (*_IDENTITY, "source", "target") if state["_model_name"] in LINKS else _IDENTITY
        return cls({key: state.get(key) for key in keys})

    @property
    def model(self) -> str:
        return str(self.fixed["_model_name"])

    def takes_link(self, key: object) -> bool:
        """Return whether a jslink may write `key`. It copies values inside the browser, past the filter."""
        return key in _LINKABLE and (key != "value" or self.model not in (*_HTML, *_MEDIA, "LabelModel"))

    def clean(
        self, state: State, buffers: list[tuple[Any, Buffer]], allowed: Collection[str]
    ) -> tuple[State, list[bool]]:
        """Return the state to send, and for each (path, buffer) whether the buffer may be put there."""
        values = ((key, self._clean_value(key, value, allowed)) for key, value in state.items())
        kept = {key: value for key, value in values if value is not _REFUSED}
        self._clean_description(kept)
        if self.model in _MEDIA:
            self._clean_format(kept, [buffer for path, buffer in buffers if path == ["value"]])
        return kept, [self._takes_buffer(path, buffer) for path, buffer in buffers]

    def _clean_value(self, key: str, value: Any, allowed: Collection[str]) -> Any:
        if key in self.fixed:
            return value if value == self.fixed[key] else _REFUSED
        if not _KEY.fullmatch(key) or (not self._shows(key) and _holds_tag(value)):
            return _REFUSED
        if self.model == "LayoutModel" or self.model.endswith("StyleModel"):
            return value if _is_safe_style(key, value) else _REFUSED
        if key == "value" and self.model in (*_HTML, *_MEDIA):
            return clean_html(value) if isinstance(value, str) and self.model in _HTML else _REFUSED
        if key in ("description", "readout") or (key == "value" and self.model == "LabelModel"):
            return _clean_label(value)
        if key == "_options_labels" and isinstance(value, list | tuple):
            labels = [_clean_label(label) for label in value]
            if _REFUSED in labels:
                return _REFUSED
            return value if labels == list(value) else labels
        if key in ("_dom_classes", "icon", "icons"):
            names = value if isinstance(value, list | tuple) else [value]
            return value if all(isinstance(n, str) and not borrows_interface(n) for n in names) else _REFUSED
        return _clean_outputs(value, allowed) if key == "outputs" else value

    def _shows(self, key: str) -> bool:
        return key in _SHOWN or (key == "value" and self.model in _SHOWING_VALUE)

    def _clean_description(self, state: State) -> None:
        """Filter an HTML description, also one that was sent as text and is now to be read as HTML."""
        if "description_allow_html" in state:
            self.html_description = state["description_allow_html"] is not False
        if "description" in state:
            self.description = str(state["description"])
        if self.html_description and ("description" in state or "description_allow_html" in state):
            cleaned = clean_html(self.description)
            if cleaned != self.description:
                state["description"] = cleaned

    def _clean_format(self, state: State, values: list[Buffer]) -> None:
        if "format" not in state:
            return
        name = state["format"]
        if name == _SVG and (self.is_svg or (values and all(map(_is_safe_svg, values)))):
            self.is_svg = True
        elif isinstance(name, str) and _FORMAT.fullmatch(name):
            self.is_svg = False
        else:
            del state["format"]

    def _takes_buffer(self, path: Any, buffer: Buffer) -> bool:
        match self.model, path:
            case "FileUploadModel", ["value", int(), "content"] | ["data", int()]:
                return True
            case model, ["value"] if model in _MEDIA and self.is_svg:
                return _is_safe_svg(buffer)
            case "ImageModel", ["value"]:
                return True
            case "AudioModel" | "VideoModel", ["value"]:
                start = bytes(memoryview(buffer)[:16])
                return not start or is_recording(start)
        return False


def _holds_tag(value: object) -> bool:
    """Return whether a value holds a tag. A view that fails shows its error as HTML, and quotes the value in it."""
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, str) and _TAG.search(item):
            return True
        if isinstance(item, dict | list | tuple):
            pending.extend(item.items() if isinstance(item, dict) else item)
    return False


def _clean_label(value: object) -> Any:
    if isinstance(value, str):
        return tex.defuse(value) if tex.may_hold_math(value) else value
    return value if isinstance(value, bool) else _REFUSED


def _clean_outputs(outputs: object, allowed: Collection[str]) -> Any:
    if not isinstance(outputs, list | tuple):
        return _REFUSED
    kept = [clean_output(output, allowed) for output in outputs if isinstance(output, dict)]
    return outputs if kept == list(outputs) else kept


def _is_safe_style(key: str, value: object) -> bool:
    if not isinstance(value, str):
        return value is None or isinstance(value, int | float)
    if is_plain_style(value):
        return True
    from . import css

    return len(value) < 100_000 and css.is_safe_value(key, value)


def _is_safe_svg(buffer: Buffer) -> bool:
    """Return whether an SVG is free of scripts, which would run on Jupyter's origin if it were opened in a tab."""
    text = bytes(buffer).decode(errors="replace")
    return "\0" not in text and "\x1b" not in text and clean_svg(text) == text
