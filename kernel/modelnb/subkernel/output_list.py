"""A list of outputs as a notebook stores them, built from the messages that the kernel publishes."""

from modelnb.notebook.cells import Output
from modelnb.sanitize import UNSAVED, Unsaved, unsaved

from .wire import Json, Message

OUTPUT_TYPES = frozenset({"stream", "display_data", "execute_result", "error"})
_MAX_NOTES = 200_000


class OutputList:
    """The outputs of a cell, or of an Output widget."""

    def __init__(self) -> None:
        self._outputs: list[Output] = []
        self._chunks: list[str] = []
        self._clear_at_next = False

    @property
    def outputs(self) -> list[Output]:
        self._close_stream()
        return self._outputs

    def add(self, message: Message) -> Output | None:
        """Follow a message. Return the output that it starts, if any."""
        if message.type == "clear_output":
            self._clear_at_next = True
            if not message.content.get("wait"):
                self.clear()
        elif message.type in OUTPUT_TYPES:
            if self._clear_at_next:
                self.clear()
            return self._append(message)
        return None

    def clear(self) -> None:
        self._outputs.clear()
        self._chunks.clear()
        self._clear_at_next = False

    def _append(self, message: Message) -> Output | None:
        output = as_output(message.type, message.content)
        last = self._outputs[-1] if self._outputs else {}
        continues = (
            message.type == "stream" and last.get("name") == output["name"] and isinstance(last.get("text"), str)
        )
        if continues:
            self._chunks.append(output["text"])
        else:
            self._close_stream()
            self._outputs.append(output)
        notes = notes_of(message)
        if notes.tables or notes.log_times:
            kept = self._outputs[-1][UNSAVED] = unsaved(self._outputs[-1])
            kept.tables += notes.tables
            kept.log_times += notes.log_times[: _MAX_NOTES - len(kept.log_times)]
            kept.tables[_MAX_NOTES:] = [None] if len(kept.tables) > _MAX_NOTES else []
        return None if continues else output

    def _close_stream(self) -> None:
        if self._chunks:
            self._outputs[-1]["text"] += "".join(self._chunks)
            self._chunks.clear()


def as_output(type: str, content: Json) -> Output:
    if type == "stream":
        return {"output_type": type, "name": content["name"], "text": content["text"]}
    if type == "error":
        return {"output_type": type} | {key: content[key] for key in ("ename", "evalue", "traceback")}
    output = {"output_type": type, "data": content["data"], "metadata": content.get("metadata") or {}}
    if type == "execute_result":
        output["execution_count"] = max(0, content.get("execution_count") or 0)
    return output


def notes_of(message: Message) -> Unsaved:
    """Return the guest's notes on a message. See guest/output_notes.py."""
    found = Unsaved()
    notes = message.metadata.get("modelnb")
    for note in notes if isinstance(notes, list) else ():
        match note:
            case {"tables": list(tables)}:
                found.tables += tables
            case {"log_time": [int(start), int(end), int(sign)]} if 0 <= start < end <= start + 100:
                found.log_times.append((start, end, sign))
    return found
