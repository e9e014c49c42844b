"""The state of a kernel's widgets, as a front end would hold it."""

import base64
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from modelnb.sanitize import WidgetFilter, without_unsaved

from .output_list import OutputList, notes_of
from .wire import Json, Message

STATE_TYPE = "application/vnd.jupyter.widget-state+json"
REFERENCE = "IPY_MODEL_"


@dataclass
class Model:
    """One widget. Its `state` is empty once it is closed."""

    state: Json = field(default_factory=dict)
    # Binary values, each with its path in the state.
    buffers: dict[str, tuple[Any, bytes]] = field(default_factory=dict)
    # What an Output widget shows.
    shown: OutputList = field(default_factory=OutputList)
    # The guest's notes on abbreviated tables in the state.
    tables: list[Any] = field(default_factory=list)

    def update(self, data: Json, message: Message) -> None:
        state = data["state"]
        if isinstance(outputs := state.get("outputs"), list):
            # The kernel doesn't know what was captured, so a list that has only grown adds to that.
            before = self.state.get("outputs")
            kept = len(before) if isinstance(before, list) and outputs and outputs[: len(before)] == before else None
            if kept is None:
                self.shown.clear()
                self.tables = []
            self.shown.outputs.extend(dict(each) for each in outputs[kept:] if isinstance(each, dict))
            self.tables += notes_of(message).tables
        elif "value" in state:
            self.tables = notes_of(message).tables
        self.state |= state
        if isinstance(paths := data.get("buffer_paths"), list):
            self.buffers |= {
                repr(path): (path, bytes(each)) for path, each in zip(paths, message.buffers, strict=False)
            }


class Widgets:
    def __init__(self) -> None:
        self._models: dict[str, Model] = {}
        # An Output widget takes over a request's outputs by naming that request in its state.
        self._capturing: dict[str, str] = {}

    def follow(self, message: Message) -> None:
        content = message.content
        id, data = content["comm_id"], content.get("data") or {}
        if message.type == "comm_close":
            self._capturing.pop(id, None)
            if id in self._models:
                self._models[id] = Model()
        elif isinstance(state := data.get("state"), dict):
            if message.type == "comm_open" and content["target_name"] == "jupyter.widget":
                self._models[id] = Model()
            if id in self._models:
                self._models[id].update(data, message)
            if "msg_id" in state:
                self._capturing.pop(id, None)
                if state["msg_id"]:
                    self._capturing[id] = state["msg_id"]

    def capturing(self, request_id: str) -> OutputList | None:
        """Return the outputs of the innermost Output widget that captures a request's."""
        for id in reversed(self._capturing):
            if self._capturing[id] == request_id:
                return self._models.get(id, Model()).shown
        return None

    def within(self, id: str) -> Iterator[Model | None]:
        """Yield a widget and all that it holds, each once. None stands for one that was made out of our sight."""
        pending, seen = [id], set()
        while pending:
            if (id := pending.pop()) in seen:
                continue
            seen.add(id)
            yield (model := self._models.get(id))
            if model is not None:
                views = [view_id(output) for output in model.shown.outputs]
                pending += reversed([*_references(model.state), *filter(None, views)])

    def as_metadata(self, allowed: Collection[str]) -> Json:
        """Return the notebook's `metadata.widgets`, filtered."""
        widget_filter, saved = WidgetFilter(allowed), {}
        for id, model in self._models.items():
            state = dict(model.state)
            if "outputs" in state:
                state["outputs"] = [without_unsaved(output) for output in model.shown.outputs]
            paths, buffers = [path for path, _ in model.buffers.values()], [each for _, each in model.buffers.values()]
            opening = {"comm_id": id, "target_name": "jupyter.widget", "data": {"state": state, "buffer_paths": paths}}
            if "_model_name" in state and (kept := widget_filter.clean("comm_open", opening, buffers)):
                saved[id] = _saved_model(kept["data"], paths, buffers)
        return {STATE_TYPE: {"state": saved, "version_major": 2, "version_minor": 0}}


def view_id(output: Json) -> str | None:
    """Return the id of the widget that an output shows."""
    match output:
        case {"data": {"application/vnd.jupyter.widget-view+json": {"model_id": str(id)}}}:
            return id
    return None


def _references(state: Json) -> Iterator[str]:
    for _, value in sorted(state.items()):
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, str) and item.startswith(REFERENCE):
                yield item.removeprefix(REFERENCE)


def _saved_model(data: Json, paths: list[Any], buffers: list[bytes]) -> Json:
    state = data["state"]
    model = {key: state.get(f"_{key}") for key in ("model_name", "model_module", "model_module_version")}
    # The filter gives a buffer that it refuses another path.
    encoded = [
        {"data": base64.b64encode(buffer).decode(), "encoding": "base64", "path": path}
        for path, kept, buffer in zip(paths, data["buffer_paths"], buffers, strict=False)
        if path == kept
    ]
    return {**model, "state": state, **({"buffers": encoded} if encoded else {})}
