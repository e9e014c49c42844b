"""Comparing what outputs stand for and don't show: the rest of an abbreviated table, and the content of a widget.

Each is kept as a summary in the cell's record. To compare another such part, add it to `summary` and `_PARTS`.
"""

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from modelnb.files import digest
from modelnb.notebook.cells import Output
from modelnb.sanitize import is_standard_widget, unsaved
from modelnb.subkernel.widgets import REFERENCE, Model, view_id

from .canonical import is_progress_bar, outputs_digest
from .noise import Masks, masked_markup
from .result import SAME, Comparison, close, differs, unchecked, worst
from .structured import json_text

Summary = dict[str, Any]

# guest/table_digest.py explains the sums.
_SUMS, _MODULUS, _TOLERANCE = 4, 2**64, 2**32
_HEX = re.compile(r"[0-9a-f]{64}")
_NOT_CONTENT = ("_model_", "_view_", "msg_id", "outputs")
_NOT_RECORDED = "the saved run has no digest of it. `modelnb record` stores one, and so does a proof."


def summary(outputs: Sequence[Output], masks: Masks) -> Summary:
    """Return what a cell's record keeps beside the digest of its outputs. For most cells that is nothing."""
    found: Summary = {}
    models = _models(outputs)
    if tables := [note for note in _table_notes(outputs, models) if _has_digest(note)]:
        found["tables"] = _combined(tables)
    if models and None not in models:
        content = [output for model in models if model and _is_comparable(model) for output in _content(model)]
        found["widgets"] = outputs_digest(content, masks)[:32]
    return found


def compare_summaries(old: Summary, new: Summary) -> Comparison:
    """Compare the parts of `new`. One that `old` lacks is unchecked."""
    return worst(compare(old.get(name), new[name]) for name, compare in _PARTS.items() if name in new)


def gaps(outputs: Sequence[Output]) -> Iterator[Comparison]:
    """Yield the parts of a run's outputs that no summary covers."""
    models = _models(outputs)
    left_out = [note for note in _table_notes(outputs, models) if not _has_digest(note)]
    if {"unchecked": "too-large"} in left_out:
        yield unchecked("A table is too large to be compared whole, so only what it shows was compared.")
    elif left_out:
        yield unchecked("An output is abbreviated, and only what it shows was compared.")
    if not all(model and _is_comparable(model) for model in models):
        yield unchecked("A widget's content was not compared: it is not one of ipywidgets' own.")
    for output in shown_in_widgets(outputs):
        if output.get("output_type") == "error":
            yield unchecked(f"A widget shows an error in place of a result: {output.get('ename')}.")
            break


def shown_in_widgets(outputs: Sequence[Output]) -> list[Output]:
    return [output for model in _models(outputs) if model for output in model.shown.outputs]


def _compare_tables(old: Any, new: Summary) -> Comparison:
    if old is None or old["count"] != new["count"]:
        return unchecked(f"What a table leaves out was not compared: {_NOT_RECORDED}")
    if old["exact"] == new["exact"]:
        return SAME
    distances = ((one - other) % _MODULUS for one, other in zip(_sums(old), _sums(new), strict=True))
    if old["rest"] == new["rest"] and all(min(each, _MODULUS - each) <= _TOLERANCE for each in distances):
        return close("A table's floats differ by rounding.")
    return differs("A table has changed in a part that its output leaves out.")


def _compare_widgets(old: Any, new: str) -> Comparison:
    if old is None:
        return unchecked(f"A widget's content was not compared: {_NOT_RECORDED}")
    return SAME if old == new else differs("A widget's content has changed.")


_PARTS: dict[str, Callable[[Any, Any], Comparison]] = {"tables": _compare_tables, "widgets": _compare_widgets}


def _table_notes(outputs: Sequence[Output], models: Sequence[Model | None]) -> list[Any]:
    """Return the guest's notes: those of the displays first, since chunks of streams may come in any order."""
    shown = [*outputs, *(output for model in models if model for output in model.shown.outputs)]
    notes = []
    for output in shown:
        match output:
            case {"metadata": {"modelnb_tables": list(tables)}}:
                notes += tables
    for name in ("stdout", "stderr"):
        streams = (output for output in shown if isinstance(output, Mapping) and output.get("name") == name)
        notes += [note for output in streams for note in unsaved(output).tables]
    return notes + [note for model in models if model for note in model.tables]


def _has_digest(note: object) -> bool:
    match note:
        case {"exact": str(), "rest": str(), "floats": str(floats)}:
            return _HEX.fullmatch(floats) is not None
    return False


def _combined(tables: list[Summary]) -> Summary:
    # Each table has its own factor, so that values which move from one to another don't cancel.
    sums = [sum(factor * _sums(each)[at] for factor, each in enumerate(tables, 1)) % _MODULUS for at in range(_SUMS)]
    exact, rest = (digest([each[key] for each in tables])[:32] for key in ("exact", "rest"))
    return {"count": len(tables), "exact": exact, "rest": rest, "floats": "".join(f"{each:016x}" for each in sums)}


def _sums(table: Summary) -> list[int]:
    return [int(table["floats"][16 * at : 16 * at + 16], 16) for at in range(_SUMS)]


def _models(outputs: Sequence[Output]) -> list[Model | None]:
    """Return the widgets that the outputs of a run show. Saved outputs lead to none."""
    found: list[Model | None] = []
    for output in outputs:
        if (widgets := unsaved(output).widgets) and (id := view_id(output)) and not is_progress_bar(output):
            found += widgets.within(id)
    return found


def _is_comparable(model: Model) -> bool:
    """A third-party widget may draw by messages that leave no state, and its state may hold random ids."""
    return not model.state or is_standard_widget(model.state)


def _content(model: Model) -> list[Output]:
    lines = [f"{key}: {_text(value)}" for key, value in sorted(model.state.items()) if not key.startswith(_NOT_CONTENT)]
    lines += [f"{key}: {hashlib.sha256(content).hexdigest()}" for key, (_, content) in sorted(model.buffers.items())]
    state = {"text/plain": "\n".join([str(model.state.get("_model_name")), *lines])}
    return [{"output_type": "display_data", "data": state}, *model.shown.outputs]


def _text(value: object) -> str:
    text = value if isinstance(value, str) else json_text(value)
    # tqdm escapes its line for an HTML widget, and pads it with figure spaces.
    text = masked_markup(text).replace("&lt;", "<").replace("\u2007", " ")
    return re.sub(rf"{REFERENCE}[\w-]++", REFERENCE, text)
