"""Putting a reply together from its chunks, up to a limit of size."""

from dataclasses import replace

from .chunks import CallPiece, Chunk, encodable
from .items import Reply, ToolCall, Usage

MOST_CHARACTERS = 200_000
MOST_CALLS = 32


class Draft:
    """A reply so far. `reason` is its finish_reason, and `full` says that it has reached a limit."""

    def __init__(self, prefill: str) -> None:
        self.text = ""
        self.reason: str | None = None
        self.full = False
        self.usage = Usage()
        self._prefill = prefill
        self._room = MOST_CHARACTERS
        self._calls: list[ToolCall] = []
        self._places: dict[int | None, int] = {}

    def add(self, chunk: Chunk) -> str:
        """Add a chunk, and return the new text."""
        piece = self._fitting(("" if self.text else self._prefill) + chunk.text)
        self.text += piece
        for each in chunk.calls:
            self._add_to_call(each)
        self.reason = "length" if self.full else chunk.finish_reason or self.reason
        return piece

    def reply(self) -> Reply:
        """Return the reply so far. A call without an id is given one, since its result must name it."""
        calls = (
            ToolCall(call.id or f"call_{number}", call.name, encodable(call.arguments))
            for number, call in enumerate(self._calls)
        )
        return Reply(self.text, self.reason or "", tuple(call for call in calls if call.name))

    def _add_to_call(self, piece: CallPiece) -> None:
        if self._starts_a_call(piece):
            if len(self._calls) >= MOST_CALLS:
                self.full = True
                return
            self._places[piece.index] = len(self._calls)
            self._calls.append(ToolCall("", "", ""))
        call = self._calls[place := self._places[piece.index]]
        arguments = call.arguments + self._fitting(piece.arguments)
        self._calls[place] = replace(call, id=call.id or piece.id, name=call.name or piece.name, arguments=arguments)

    def _starts_a_call(self, piece: CallPiece) -> bool:
        """Return whether this piece begins a new call. Some servers leave the index out, or give all the same one."""
        if piece.index not in self._places:
            return True
        known = self._calls[self._places[piece.index]]
        if piece.id and known.id:
            return bool(piece.name) and piece.id != known.id
        return piece.index is None and bool(piece.name and known.name)

    def _fitting(self, text: str) -> str:
        """Return as much of `text` as there is room for, and use that room up."""
        text = text[: self._room]
        self._room -= len(text)
        self.full = self.full or not self._room
        return text
