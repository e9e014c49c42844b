"""What has changed in a notebook since the author of its open turn last knew it."""

from dataclasses import dataclass

from modelnb.notebook.cells import Cell, Notebook, code_cells, last_turn, ours, role_of
from modelnb.text import list_and_count

from .open_turn import OpenTurn
from .saved import SavedTurn, digests, is_code

_MAX_NAMED = 20


@dataclass(frozen=True)
class Changes:
    """Each list has ids of cells. `unknown_own` are steps that were saved just before the turn's process was killed."""

    edited: list[str]
    added: list[str]
    removed: list[str]
    unknown_own: list[str]
    is_reordered: bool
    touch_code: bool

    @property
    def is_someone_elses(self) -> bool:
        return bool(self.edited or self.added or self.removed or self.is_reordered)

    @property
    def any(self) -> bool:
        return self.is_someone_elses or bool(self.unknown_own)


def since(turn: SavedTurn, document: Notebook, *, was_cut_short: bool) -> Changes:
    """Compare the notebook with what its author knows. Only a command that `was_cut_short` leaves cells of its own."""
    known, now = turn.cells, digests(document)
    cells, number = {cell["id"]: cell for cell in document["cells"]}, turn.state.number
    new = [id for id in now if id not in known]
    own = [id for id in new if was_cut_short and _is_of_turn(cells[id], number)]
    steps = [id for id in own if cells[id]["cell_type"] == "code" and role_of(cells[id]) in (None, "step", "loader")]
    edited = [id for id in now if id in known and known[id] != now[id]]
    if own:
        # The command has changed these itself.
        edited = [id for id in edited if role_of(cells[id]) not in ("header", "parameters", "expectations")]
    revised = {ours(cells[id]).get("was") for id in own}
    return Changes(
        edited=edited,
        added=[id for id in new if id not in own],
        removed=[id for id in known if id not in now and id not in revised],
        unknown_own=steps,
        is_reordered=[id for id in known if id in now] != [id for id in now if id in known],
        touch_code=_code_in(known) != _code_in(now),
    )


def _is_of_turn(cell: Cell, number: int) -> bool:
    return number in (ours(cell).get("turn"), ours(cell).get("revised_in"))


def _code_in(cell_digests: dict[str, str]) -> list[tuple[str, str]]:
    return [(id, each) for id, each in cell_digests.items() if is_code(each)]


def have_moved_apart(first: Notebook, second: Notebook) -> bool:
    """Return whether two states of a notebook have other code, or other turns."""

    def code(notebook: Notebook) -> list[tuple[str, str]]:
        return [(cell["id"], cell["source"]) for _, cell in code_cells(notebook) if cell["source"].strip()]

    return code(first) != code(second) or last_turn(first) != last_turn(second)


def describe(found: Changes, current: OpenTurn) -> str:
    """Return what the author is told of the changes, with the cells as they are now."""
    sentences = []
    if found.unknown_own:
        named = list_and_count(found.unknown_own, _MAX_NAMED)
        sentences.append(f"An earlier command was cut short after it had saved cell {named}.")
        sentences.append("Send your command again if you still need it.")
    for ids, verb in ((found.edited, "edited"), (found.added, "added"), (found.removed, "removed")):
        if ids:
            sentences.append(f"Someone has {verb} cell {list_and_count(ids, _MAX_NAMED)}.")
    if found.is_reordered:
        sentences.append("Someone has moved cells.")
    if not sentences:
        return ""
    shown = {*found.unknown_own, *found.edited, *found.added}
    cells = [cell for cell in current.turn.notebook.as_run()["cells"] if cell["id"] in shown]
    if found.touch_code:
        sentences.append("The variables follow the notebook as it is now.")
    return f"{' '.join(sentences)}\n{current.describe(cells)}".strip()
