"""What the host notes on an unfiltered output for the comparison. The filter takes it off, so it is never saved."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

UNSAVED = "modelnb_unsaved"


@dataclass
class Unsaved:
    """It is no JSON value, so neither a notebook's file nor a kernel can forge one."""

    # The guest's notes on a stream: digests of abbreviated tables, and the places of the log's times.
    tables: list[Any] = field(default_factory=list)
    log_times: list[tuple[int, int, int]] = field(default_factory=list)
    # For an output that shows a widget: the `Widgets` of its kernel.
    widgets: Any = None


def unsaved(output: object) -> Unsaved:
    notes = output.get(UNSAVED) if isinstance(output, dict) else None
    return notes if isinstance(notes, Unsaved) else Unsaved()


def without_unsaved(output: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in output.items() if key != UNSAVED}
