"""Finds each cell of one notebook in another, also when ids were renumbered or cells were edited."""

import ast
import difflib
import re
from collections.abc import Hashable, Sequence

from modelnb.notebook import analysis, answer, parameters, questions
from modelnb.notebook.cells import Cell, Notebook, ours, role_of, tags_of
from modelnb.proof.compare.pairing import paired

# nbstripout numbers the cells, and so do we where a file has no ids. Such an id tells only a cell's place.
_NUMBERED = re.compile(r"(cell-)?\d{1,5}x*")
_SIMILAR, _MAX_CANDIDATES, _MAX_WORDS = 0.5, 20, 500


def own_text(cell: Cell) -> str:
    """Return what an author wrote in a cell: not the header's helpers, nor the code that shows an answer."""
    if role_of(cell) == "header":
        return ""
    if role_of(cell) == "answer":
        return answer.template_in(cell["source"]) or ""
    if parameters.is_parameters(cell):
        return _computing(cell["source"])
    source: str = cell["source"]
    return source


def compared_cells(notebook: Notebook) -> list[int]:
    """Return the indexes of the cells that say or show something. Parameters' values are compared on their own."""
    return [
        index
        for index, cell in enumerate(notebook["cells"])
        if (own_text(cell).strip() or cell.get("outputs") or role_of(cell) == "answer")
        and not ours(cell).get("notice")
        and "papermill-error-cell-tag" not in tags_of(cell)
    ]


def questions_of(cells: Sequence[Cell]) -> list[str | None]:
    """Return for each cell the question that it answers, or None if it is no answer."""
    found: list[str | None] = []
    asked = "Answer"
    for cell in cells:
        if role_of(cell) == "question":
            asked = questions.unescaped(cell["source"])
        found.append(asked if role_of(cell) == "answer" else None)
    return found


def match(old: Sequence[Cell], new: Sequence[Cell]) -> dict[int, int]:
    """Return, by their places in `new`, the places in `old` of the cells that both have."""
    old_marks, new_marks = _marks(old), _marks(new)
    pairs: dict[int, int] = {}
    for was, now in zip(zip(*old_marks, strict=True), zip(*new_marks, strict=True), strict=False):
        pairs = paired(was, now, pairs)
    return dict(sorted((pairs | _edited(old, new, pairs)).items()))


def _marks(cells: Sequence[Cell]) -> list[tuple[Hashable, ...]]:
    """Return what each cell may be known by, the surest first."""
    found: list[tuple[Hashable, ...]] = []
    # A cell that a revision has put in another's place goes by the id of the first one there.
    first: dict[str, str] = {}
    for details in map(ours, cells):
        if "replaced_by" in details and "was" in details:
            first[details["replaced_by"]] = first.get(details["was"], details["was"])
    for cell, question in zip(cells, questions_of(cells), strict=True):
        id = None if _NUMBERED.fullmatch(cell["id"]) else (_kind(cell), first.get(cell["id"], cell["id"]))
        text = (_kind(cell), own_text(cell), question)
        found.append((id and (id, text), id, text, question))
    return found


def _edited(old: Sequence[Cell], new: Sequence[Cell], pairs: dict[int, int]) -> dict[int, int]:
    """Pair the cells that are left between the same neighbours: by likeness, or as the only ones there."""
    taken, found, start = set(pairs.values()), {}, 0
    for place, cell in enumerate(new):
        if place in pairs:
            start = pairs[place] + 1
            continue
        gap = []
        for at in range(start, min(start + _MAX_CANDIDATES, len(old))):
            if at in taken:
                break
            gap.append(at)
        likeness = {at: _likeness(old[at], cell) for at in gap if _kind(old[at]) == _kind(cell)}
        if not likeness:
            continue
        best = max(likeness, key=likeness.__getitem__)
        is_last = place + 1 in pairs or place + 1 == len(new)
        next_is_closer = not is_last and _likeness(old[best], new[place + 1]) > likeness[best]
        is_only = len(gap) == 1 and is_last and (place == 0 or place - 1 in pairs or place - 1 in found)
        if is_only or (likeness[best] >= _SIMILAR and not next_is_closer):
            found[place], start = best, best + 1
            taken.add(best)
    return found


def _kind(cell: Cell) -> tuple[str, bool]:
    return cell["cell_type"], role_of(cell) == "answer"


def _likeness(one: Cell, other: Cell) -> float:
    first, second = (re.findall(r"\w+|\S", own_text(cell)[:10_000])[:_MAX_WORDS] for cell in (one, other))
    return difflib.SequenceMatcher(None, first, second).ratio()


def _computing(source: str) -> str:
    """Return the statements of a parameters cell that do more than set a plain value."""
    code = analysis.analyse(source)
    if code.tree is None:
        return source
    return "\n".join(text for text in map(ast.unparse, code.tree.body) if not _sets_plain_values(text))


def _sets_plain_values(statement: str) -> bool:
    values = [each.value for each in parameters.assignments(statement)]
    return bool(values) and not any(value is parameters.COMPUTED for value in values)
