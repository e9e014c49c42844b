"""The edits that were sent, so that a page which was reloaded gets those that its file lacks."""

import json
from collections import deque
from collections.abc import Iterator, Sequence

from modelnb.notebook import edits as ops
from modelnb.subkernel.wire import SESSION, Json

MAX_BATCHES = 2000
MAX_BYTES = 30_000_000
_KERNEL = SESSION[:8]


class Journal:
    """Batches of edits, each named by a mark. The document stores its last mark, so that none is applied twice."""

    def __init__(self) -> None:
        self._batches: deque[tuple[int, Sequence[Json], int]] = deque()
        self._count = 0
        self._size = 0

    def add(self, edits: Sequence[Json]) -> str:
        if self._batches and _draft_of(edits) and _draft_of(edits) == _draft_of(self._batches[-1][1]):
            self._size -= self._batches.pop()[2]
        self._count += 1
        self._batches.append((self._count, edits, len(json.dumps(edits))))
        self._size += self._batches[-1][2]
        while len(self._batches) > MAX_BATCHES or (self._size > MAX_BYTES and len(self._batches) > 1):
            self._size -= self._batches.popleft()[2]
        return f"{_KERNEL}:{self._count}"

    def knows(self, mark: object) -> bool:
        kernel, _, number = str(mark).partition(":")
        return kernel == _KERNEL and number.isdecimal() and len(number) < 12

    def after(self, mark: object) -> Iterator[tuple[str, Sequence[Json]]]:
        done = int(str(mark).partition(":")[2]) if self.knows(mark) else 0
        return ((f"{_KERNEL}:{number}", edits) for number, edits, _ in list(self._batches) if number > done)

    def outputs_of(self, cell: object) -> Json | None:
        edits = (edit for _, batch, _ in reversed(self._batches) for edit in batch)
        return next((edit for edit in edits if edit["op"] == "outputs" and edit["id"] == cell), None)

    def clear(self) -> None:
        self._batches.clear()
        self._size = 0


def as_json(edit: ops.Edit) -> Json:
    names = {ops.Insert: "insert", ops.Replace: "replace", ops.SetOutputs: "outputs", ops.Remove: "remove"}
    return {"op": names.get(type(edit), "metadata"), **vars(edit)}


def _draft_of(edits: Sequence[Json]) -> str | None:
    """Return the id of the draft that this batch overwrites, if that is all it does. Only the latest is kept."""
    is_draft = len(edits) == 1 and edits[0]["op"] == "replace" and edits[0]["expected"] is None
    return edits[0]["id"] if is_draft else None
