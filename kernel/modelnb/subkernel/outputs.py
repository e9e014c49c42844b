"""Collects a cell's outputs, and follows the displays and widgets that outlive the cell."""

from collections import defaultdict

from modelnb.notebook.cells import Output
from modelnb.sanitize import UNSAVED, Unsaved

from .output_list import OUTPUT_TYPES as OUTPUT_TYPES
from .output_list import OutputList
from .output_list import as_output as as_output
from .widgets import Widgets, view_id
from .wire import Message


class Displays:
    """Tracks what outlives a cell: displays that a later cell may update, and widgets."""

    def __init__(self) -> None:
        self._by_id: dict[str, list[Output]] = defaultdict(list)
        self.widgets = Widgets()

    def register(self, message: Message, output: Output) -> None:
        if display_id := _display_id(message):
            self._by_id[display_id].append(output)
        self._link_widget(output)

    def follow(self, message: Message) -> None:
        content = message.content
        if message.type in ("update_display_data", "display_data"):
            for output in self._by_id.get(_display_id(message), ()):
                output.update(data=content["data"], metadata=content.get("metadata") or {})
                self._link_widget(output)
        elif message.type in ("comm_open", "comm_msg", "comm_close"):
            self.widgets.follow(message)

    def captured(self, message: Message) -> bool:
        return self.widgets.capturing(message.parent_id) is not None

    def _link_widget(self, output: Output) -> None:
        """Let an output that shows a widget lead to its state, which later cells may still change."""
        if view_id(output):
            output[UNSAVED] = Unsaved(widgets=self.widgets)


class Collector:
    """Collects one cell's outputs from its messages."""

    def __init__(self, displays: Displays) -> None:
        self._displays = displays
        self._own = OutputList()

    @property
    def outputs(self) -> list[Output]:
        return self._own.outputs

    def add(self, message: Message) -> None:
        self._displays.follow(message)
        target = self._displays.widgets.capturing(message.parent_id) or self._own
        if output := target.add(message):
            self._displays.register(message, output)


def _display_id(message: Message) -> str:
    return str((message.content.get("transient") or {}).get("display_id") or "")
