"""What an inline turn has revised in earlier ones, as data in its output, and as the edits that `expand` makes of it.

Expanding gives cells new ids, so the data knows an earlier cell by its wording.
"""

import itertools
from collections.abc import Callable
from typing import Any

from . import file, findings, parameters, revisions
from .cells import Cell, Notebook, new_notebook, ours, role_of
from .edits import Edit, Insert, Remove

_CARRIED_OTHERWISE = (None, "header", "parameters", "expectations", "findings")
_UNREADABLE = "its turn can't be read. Run it again, and save the notebook."


def as_data(before: Notebook, after: Notebook, turn: int) -> dict[str, Any]:
    """Return each earlier cell that has changed with the cells in its place, and the parameters' earlier values."""
    old = {cell["id"]: cell for cell in before["cells"]}
    changes: list[dict[str, Any]] = []
    above: Cell | None = None
    for cell in after["cells"]:
        if ours(cell).get("turn") == turn or role_of(cell) in _CARRIED_OTHERWISE:
            continue
        if cell["id"] in old:
            above = cell
            if cell != old[cell["id"]]:
                changes.append(_change(old[cell["id"]], cell, stays=False))
        elif revisions.is_note(cell) and above is not None:
            changes.append(_change(above, cell, stays=True))
        elif ours(cell).get("was") in old:
            changes.append(_change(old[ours(cell)["was"]], cell, stays=False))
        elif changes:
            changes[-1]["notebook"]["cells"].append(cell)
    was, now = parameters.values_of(before), parameters.values_of(after)
    return {
        "revised": changes,
        "findings": _findings(before, after, turn),
        "parameters": parameters.lines({name: value for name, value in was.items() if now.get(name) != value}),
    }


def earlier_values(data: dict[str, Any]) -> dict[str, object]:
    """Return the values that the parameters had which the turn has changed. Raise ValueError if they can't be read."""
    return parameters.parse(str(data.get("parameters", "")))


def edits_for(data: dict[str, Any], above: list[Cell], turn: int, adopt: Callable[[Cell, int], Cell]) -> list[Edit]:
    """Return the edits that revise the cells `above` a question. Raise ValueError if one is no longer as it was."""
    changes: list[Edit] = []
    # Each change is looked for below the one before it.
    candidates = (cell for cell in above if role_of(cell) is not None)
    for change in data["revised"] if isinstance(data.get("revised"), list) else ():
        if not isinstance(change, dict):
            raise ValueError(_UNREADABLE)
        old = next((cell for cell in candidates if revisions.wording_of(cell) == change.get("wording")), None)
        if old is None:
            raise ValueError("it revises a cell that is not above it, or has been edited. Run it again.")
        carried = file.parse(change.get("notebook"), "its turn")["cells"]
        cells = {cell["id"]: adopt(cell, ours(old).get("turn", 0)) for cell in carried}
        ids = {id: cell["id"] for id, cell in cells.items()}
        after = old["id"]
        for cell in cells.values():
            details = ours(cell)
            if "revised_in" in details and (len(cells) > 1 or cell["cell_type"] != "code"):
                details["revised_in"] = turn
            if "was" in details:
                details["was"] = ids.get(details["was"], old["id"])
            if details.get("replaced_by") in ids:
                details["replaced_by"] = ids[details["replaced_by"]]
            changes.append(Insert(cell, after))
            after = cell["id"]
        if not change.get("stays"):
            changes.append(Remove(old["id"], old["source"]))
    return changes


def findings_edits(
    data: dict[str, Any], notebook: Notebook, question: Cell, adopt: Callable[[Cell, int], Cell]
) -> list[Edit]:
    """Return the edits that give the answers above a question their findings. The revisions are made already."""
    changes: list[Edit] = []
    above = itertools.takewhile(lambda cell: cell["id"] != question["id"], notebook["cells"])
    answers = [cell for cell in above if role_of(cell) == "answer"]
    for change in data["findings"] if isinstance(data.get("findings"), list) else ():
        if not isinstance(change, dict):
            raise ValueError(_UNREADABLE)
        carried = findings.cells_of(file.parse(change.get("notebook"), "its turn"))
        if answered := next((cell for cell in answers if revisions.wording_of(cell) == change.get("wording")), None):
            answers.remove(answered)
            cells = [adopt(cell, ours(answered).get("turn", 0)) for cell in carried]
            changes += findings.replacing_edits(notebook, answered, cells)
    return changes


def _findings(before: Notebook, after: Notebook, turn: int) -> list[dict[str, Any]]:
    """Return each earlier answer with its findings cells, unless all of those are as they were."""
    now = [cell for cell in findings.cells_of(after) if ours(cell).get("turn") != turn]
    if now == findings.cells_of(before):
        return []
    return [
        {"wording": revisions.wording_of(cell), "notebook": new_notebook() | {"cells": findings.cells_for(after, cell)}}
        for cell in after["cells"]
        if role_of(cell) == "answer" and ours(cell).get("turn") not in (None, turn)
    ]


def _change(old: Cell, first: Cell, *, stays: bool) -> dict[str, Any]:
    return {"wording": revisions.wording_of(old), "stays": stays, "notebook": new_notebook() | {"cells": [first]}}
