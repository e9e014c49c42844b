"""What has run in this kernel, in order of time. JupyterLab's marks on stale cells are derived from it."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from modelnb.notebook.cells import Cell, ours
from modelnb.notebook.effects import Effects
from modelnb.subkernel.wire import Json

MAX_ENTRIES = 2000


@dataclass(frozen=True, eq=False)
class Run:
    """One run of a cell. With `why_stale`, its result is out of date whatever the other cells did."""

    id: str
    source: str
    failed: bool = False
    observed: Effects | None = None
    by_user: bool = False
    why_stale: str = ""
    # The ids of the document's cells at about that time, once a page has sent them.
    order: Sequence[str] | None = None


@dataclass(frozen=True, eq=False)
class Rewind:
    """Values were removed, set aside or put back, without a cell being run."""

    action: Literal["drop", "keep", "put_back"]
    keys: Collection[str]


Entry = Run | Rewind


class RunLog:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self._order: Sequence[str] = ()

    def add(self, entry: Entry) -> None:
        if isinstance(entry, Run) and entry.id in self._order:
            entry = replace(entry, order=self._order)
        self.entries.append(entry)
        if len(self.entries) > MAX_ENTRIES:
            latest = {each.id: each for each in self.entries if isinstance(each, Run)}
            outdated = (each for each in self.entries if isinstance(each, Rewind) or latest[each.id] is not each)
            self.entries.remove(next(outdated, self.entries[0]))

    def latest(self, id: str) -> Run | None:
        return next((each for each in reversed(self.entries) if isinstance(each, Run) and each.id == id), None)

    def add_from_turn(self, run: Run, after: str | None = None) -> None:
        """Add a run, as if it had come right after that of the cell `after`.

        A turn repeats a cell only with the variables as they were above it, so such a run keeps its place.
        """
        earlier = self.latest(run.id)
        if earlier is not None and earlier.source == run.source:
            self._swap(earlier, replace(earlier, failed=run.failed, observed=run.observed, why_stale=""))
        elif after is not None and (above := self.latest(after)):
            self.entries.insert(self.entries.index(above) + 1, run)
        else:
            self.add(run)

    def observed(self, cells: Iterable[Cell]) -> dict[str, Effects]:
        """Return what was seen of these cells, where their latest runs were of their present sources."""
        latest = {each.id: each for each in self.entries if isinstance(each, Run)}
        runs = (run for cell in cells if (run := latest.get(cell["id"])) and run.source == cell["source"])
        return {run.id: run.observed for run in runs if run.observed is not None}

    def follow(self, edits: Iterable[Json]) -> None:
        """Take in our own edits of the document. We bring the variables in line with those ourselves."""
        for edit in edits:
            if edit["op"] == "replace":
                if (run := self.latest(edit["id"])) and run.source == edit["expected"]:
                    self._swap(run, replace(run, source=edit["source"], observed=None))
            elif edit["op"] == "insert":
                self._follow_revision(edit["cell"])

    def make_stale(self, ids: Iterable[str], why: str) -> None:
        for run in filter(None, map(self.latest, ids)):
            self._swap(run, replace(run, why_stale=why))

    def undo_turn(self, before: Sequence[Entry]) -> None:
        """Go back to the entries from before a turn. What the user has run since then saw the turn's variables."""
        count = sum(isinstance(each, Run) and each.by_user for each in before)
        since = [each for each in self.entries if isinstance(each, Run) and each.by_user][count:]
        self.entries = [*before, *(replace(each, why_stale="It ran before a turn was undone.") for each in since)]

    def note_order(self, order: Sequence[str]) -> None:
        """Take the present order of the document's cells. Runs share it for as long as it stays the same."""
        if order != self._order:
            self._order = order
        self.entries = [
            replace(each, order=self._order) if isinstance(each, Run) and each.order is None else each
            for each in self.entries
        ]

    def _follow_revision(self, cell: Json) -> None:
        """The folded code comes first, and names the cell that takes over the old one's run."""
        details = ours(cell)
        if run := self.latest(str(details.get("was"))):
            if "replaced_by" in details:
                self._swap(run, replace(run, id=details["replaced_by"]))
            else:
                self.entries.remove(run)
        elif "revised_in" in details and cell["cell_type"] == "code" and (run := self.latest(cell["id"])):
            self._swap(run, replace(run, source=cell["source"]))

    def _swap(self, old: Run, new: Run) -> None:
        self.entries[self.entries.index(old)] = new
