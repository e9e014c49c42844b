"""Filters comm messages from the subkernel to the browser."""

import enum
from collections.abc import Collection, Sequence
from typing import Any

from .widgets import LINKS, Buffer, State, Widget, is_standard, placeholder

Content = dict[str, Any]

_WIDGET_TARGET = "jupyter.widget"
_CONTROL_TARGET = "jupyter.widget.control"
# Buffers go by position, so a refused one is not removed but sent to a key that nothing reads.
_NOWHERE = "_refused"


class _Comm(enum.Enum):
    CONTROL = enum.auto()  # carries the state of all widgets after a page is loaded
    ALLOWED = enum.auto()  # third-party, and let through by the user
    MUTED = enum.auto()  # the browser opened it, and hears only that it is closed


class WidgetFilter:
    """The filter for one kernel's widgets. It must see every comm message in both directions, in order."""

    def __init__(self, allowed: Collection[str] = ()) -> None:
        self._allowed = frozenset(allowed)
        # A State is the note that the browser holds in place of a refused widget.
        self._comms: dict[str, Widget | State | _Comm] = {}
        # The browser builds these in its own time, so their ids must not come to mean other models.
        self._restored: set[str] = set()

    def clean(self, msg_type: str, content: Content, buffers: Sequence[Buffer]) -> Content | None:
        """Return the content to send with the same buffers: `content` itself if unchanged, or None to drop it."""
        if "all" in self._allowed:
            return content
        comm_id = content.get("comm_id")
        if not isinstance(comm_id, str):
            return None
        if msg_type == "comm_close":
            return None if self._comms.pop(comm_id, None) is None else content
        if msg_type == "comm_open":
            data = self._open(comm_id, content, buffers)
        else:
            data = self._message(comm_id, content.get("data", {}), buffers)
        if data is None:
            return None
        return content if data == content.get("data", {}) else {**content, "data": data}

    def saw_from_browser(self, msg_type: str, content: Content) -> None:
        """Call this for each comm message that is passed on to the subkernel."""
        comm_id = content.get("comm_id")
        if not isinstance(comm_id, str) or "all" in self._allowed:
            return
        if msg_type == "comm_close":
            self._comms.pop(comm_id, None)
        elif msg_type == "comm_open":
            state = _state_in(content.get("data"))
            if content.get("target_name") == _CONTROL_TARGET:
                self._comms[comm_id] = _Comm.CONTROL
                self._restored.clear()
            elif content.get("target_name") == _WIDGET_TARGET and state and is_standard(state):
                self._comms[comm_id] = Widget.of(state)
            else:
                self._comms[comm_id] = _Comm.ALLOWED if "widgets" in self._allowed else _Comm.MUTED

    def _open(self, comm_id: str, content: Content, buffers: Sequence[Buffer]) -> Any:
        if comm_id in self._comms or comm_id in self._restored:
            return None
        data = content.get("data", {})
        is_widget = content.get("target_name") == _WIDGET_TARGET and not content.get("target_module")
        state = _state_in(data) if is_widget else None
        if state and is_standard(state) and self._links_safely(state):
            return self._open_standard(comm_id, data, buffers)
        if "widgets" in self._allowed:
            self._comms[comm_id] = _Comm.ALLOWED
            return data
        if state is None:
            return None
        return self._refuse(comm_id, placeholder("a third-party widget", "widgets"))

    def _open_standard(self, comm_id: str, data: Content, buffers: Sequence[Buffer]) -> Content:
        widget = self._comms[comm_id] = Widget.of(data["state"])
        kept = self._update(widget, data, buffers)
        if "format" in data["state"] and "format" not in kept["state"]:
            return self._refuse(comm_id, placeholder("a widget that loads or runs something", "all"))
        return kept

    def _refuse(self, comm_id: str, note: State) -> Content:
        self._comms[comm_id] = note
        return {"state": note, "buffer_paths": []}

    def _links_safely(self, state: State) -> bool:
        if state["_model_name"] not in LINKS:
            return True
        written = ("source", "target") if state["_model_name"] == "LinkModel" else ("target",)
        return all(self._takes_link(state.get(end)) for end in written)

    def _takes_link(self, end: object) -> bool:
        match end:
            case [str(reference), key] if reference.startswith("IPY_MODEL_"):
                widget = self._comms.get(reference.removeprefix("IPY_MODEL_"))
                return isinstance(widget, Widget) and widget.takes_link(key)
        return False

    def _message(self, comm_id: str, data: Any, buffers: Sequence[Buffer]) -> Any:
        match self._comms.get(comm_id), data:
            case (_Comm.ALLOWED, _) | (Widget(), {"method": "custom"}):
                return data
            case _Comm.CONTROL, {"method": "update_states", "states": dict()}:
                return self._update_all(data, buffers)
            case Widget() as widget, {"method": "update" | "echo_update", "state": dict(state)}:
                is_stale_link = "_model_name" in state and not self._links_safely(widget.fixed)
                return None if is_stale_link else self._update(widget, data, buffers)
            case dict(note), {"method": "update", "state": {"_model_name": _}}:
                return {"method": "update", "state": note, "buffer_paths": []}
        return None

    def _update(self, widget: Widget, data: Content, buffers: Sequence[Buffer]) -> Content:
        placed = _placed(data, buffers)
        state, taken = widget.clean(data["state"], placed, self._allowed)
        if "_model_name" in state:
            # After a reload, the browser may build the model from this message alone.
            state = _whole(widget, state)
        paths = [path if ok else [_NOWHERE] for (path, _), ok in zip(placed, taken, strict=True)]
        return {**data, "state": state, **({"buffer_paths": paths} if "buffer_paths" in data else {})}

    def _update_all(self, data: Content, buffers: Sequence[Buffer]) -> Content:
        placed = _placed(data, buffers)
        positions: dict[str, list[int]] = {}
        for position, (path, _) in enumerate(placed):
            match path:
                case [str(comm_id), "state", *_]:
                    positions.setdefault(comm_id, []).append(position)
        states, paths = {}, [[_NOWHERE, _NOWHERE] for _ in placed]
        for comm_id, entry in data["states"].items():
            own = positions.get(comm_id, [])
            update = {"state": _state_in(entry), "buffer_paths": [placed[at][0][2:] for at in own]}
            if kept := self._restore(comm_id, update, [placed[at][1] for at in own]):
                is_allowed = self._comms[comm_id] is _Comm.ALLOWED
                states[comm_id] = entry if is_allowed else _entry(kept["state"])
                for position, path in zip(own, kept["buffer_paths"], strict=False):
                    paths[position] = [comm_id, "state", *path]
        self._restored.update(states)
        return {**data, "states": states, "buffer_paths": paths}

    def _restore(self, comm_id: str, update: Content, buffers: Sequence[Buffer]) -> Any:
        if update["state"] is None or "_model_name" not in update["state"]:
            return None
        kept = self._message(comm_id, {"method": "update", **update}, buffers)
        return kept if kept and "_model_name" in kept["state"] else None


def _state_in(data: object) -> State | None:
    state = data.get("state") if isinstance(data, dict) else None
    return state if isinstance(state, dict) else None


def _placed(data: Content, buffers: Sequence[Buffer]) -> list[tuple[Any, Buffer]]:
    paths = data.get("buffer_paths")
    return list(zip(paths, buffers, strict=False)) if isinstance(paths, list) else []


def _whole(widget: Widget, state: State) -> State:
    return {**{key: value for key, value in widget.fixed.items() if value is not None}, **state}


def _entry(state: State) -> Content:
    keys = ("model_name", "model_module", "model_module_version")
    return {**{key: state.get(f"_{key}") for key in keys}, "state": state}
