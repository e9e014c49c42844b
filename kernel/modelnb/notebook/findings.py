"""The audit's findings, and the cell that shows them above an answer.

The cell's metadata holds its findings, and its source is made from that. Its numbers are those of one run, so it also
holds digests of what that run rested on. Once they no longer match, the cell is written again without its numbers.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from modelnb.files import digest
from modelnb.text import clip, list_and_count

from . import analysis, answer, finding_words, parameters, record, secret_values
from .cells import Cell, Notebook, code_cells, copy_of, new_cell, ours, role_of
from .edits import Edit, Insert, Remove, SetMetadata, apply
from .finding_words import Entry
from .graph import Graph
from .turn_entries import short_digest

Value = str | int | float | None
MAX_IN_CELL, MAX_MOVES = 20, 5
# All that stays of a finding once its run is an earlier one.
_WITHOUT_NUMBERS = ("id", "kind", "cell", "where", "moves_answer", "accepted")


@dataclass(frozen=True)
class Move:
    """A field of an answer, or a cell's output, that the other reading changes. `cell` is the id of its cell."""

    expression: str
    old: Value
    new: Value
    cell: str
    _shown: tuple[str, str] = field(default=("", ""), repr=False, compare=False)


@dataclass(frozen=True)
class Finding:
    """`reading` is the other reading that was tried. Unless it was `checked`, nothing is known of what it moves.

    `id` is a digest of its facts, by which the user can have `accepted` it. `intended` is the author's reason for it.
    """

    id: str
    kind: str
    cell: str
    message: str
    counts: dict[str, int] = field(default_factory=dict)
    example: str = ""
    columns: list[str] = field(default_factory=list)
    reading: str = ""
    moves: list[Move] = field(default_factory=list)
    checked: bool = False
    intended: str = ""
    accepted: bool = False
    _key: str = field(default="", repr=False, compare=False)
    # The placeholders, as code would write them.
    _values: tuple[str, ...] = field(default=(), repr=False, compare=False)
    # The ids of the audited answers that can't depend on it.
    _out_of_reach: tuple[str, ...] = field(default=(), repr=False, compare=False)


@dataclass(frozen=True)
class Audited:
    """The findings of a run that a reader must see, or None if it was not audited, and the edits that show them."""

    findings: list[Finding] | None = None
    edits: list[Edit] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def accepted_ids(notebook: Notebook) -> set[str]:
    return set(ours(notebook).get("accepted_findings", ()))


def cells_of(notebook: Notebook) -> list[Cell]:
    return [cell for cell in notebook["cells"] if role_of(cell) == "findings" and cell["cell_type"] == "markdown"]


def cells_for(notebook: Notebook, answered: Cell) -> list[Cell]:
    return [cell for cell in cells_of(notebook) if answer_of(notebook, cell) is answered]


def edits_for(notebook: Notebook, answer_id: str, findings: Sequence[Finding]) -> list[Edit]:
    """Return the edits that show these findings above an answer, in the place of those that it has.

    A finding that is accepted, or that moves nothing, is left out. A cell that shows them already stays as it is.
    """
    answered = next(cell for cell in notebook["cells"] if cell["id"] == answer_id)
    entries, old = entries_for(notebook, findings, answered), cells_for(notebook, answered)
    if len(old) == 1 and _shows(notebook, old[0], entries):
        return []
    new = []
    if entries:
        details = {"findings": entries, "run": _run_of(notebook, answered), "covers": _facts(notebook, answered)}
        # The id is not random, so that recording one notebook twice gives the same file.
        id = digest([answer_id, [cell["id"] for cell in cells_of(notebook)]])[:8]
        new.append(_cell(ours(answered).get("turn", 0), details) | {"id": id})
    return replacing_edits(notebook, answered, new)


def _shows(notebook: Notebook, cell: Cell, entries: Sequence[Entry]) -> bool:
    """Return whether a cell is about the present run, and shows these findings and no others.

    What it says of a finding that could not be checked this time still holds. Digits that it doesn't show may differ.
    """
    old = {(each["id"], each.get("cell")): each for each in present(notebook, cell)[0] if not each.get("accepted")}
    new = {(each["id"], each.get("cell")): each for each in entries}
    if not is_current(notebook, cell) or old.keys() != new.keys():
        return False
    moving = (key for key, each in new.items() if each.get("moves_answer"))
    return all(record.without(old[key], "moves") == record.without(new[key], "moves") for key in moving)


def replacing_edits(notebook: Notebook, answered: Cell, cells: Sequence[Cell]) -> list[Edit]:
    """Return the edits that put these findings cells above an answer, in the place of those that it has."""
    insertions = [Insert(cell, _id_above(notebook, answered)) for cell in cells]
    return [*insertions, *(edit for cell in cells_for(notebook, answered) for edit in _removal(cell))]


def undoing_edits(notebook: Notebook, changes: Sequence[Edit], turn: int) -> Iterator[tuple[Edit, Edit]]:
    """Yield each change that adds or removes a findings cell of another turn, with the edit that takes it back."""
    notebook = copy_of(notebook)
    for edit in changes:
        if isinstance(edit, Insert):
            if role_of(edit.cell) == "findings" and ours(edit.cell).get("turn") != turn:
                yield edit, Remove(edit.cell["id"], edit.cell["source"])
        elif isinstance(edit, Remove):
            for cell in cells_of(notebook):
                if cell["id"] == edit.id and ours(cell).get("turn") != turn:
                    yield edit, Insert(cell, _id_above(notebook, cell))
        if isinstance(edit, Insert | Remove):
            apply(notebook, [edit])


def update_edits(notebook: Notebook) -> list[Edit]:
    """Return the edits that take the numbers out of each findings cell whose run is no longer the notebook's."""
    changes: list[Edit] = []
    for cell in cells_of(notebook):
        details = _details(cell, accepted_ids(notebook), is_current=is_current(notebook, cell))
        changes += _rewriting(notebook, cell, details)
    return changes


def acceptance_edits(notebook: Notebook, accept: Collection[str], unaccept: Collection[str] = ()) -> list[Edit]:
    """Return the edits that accept some findings, and take back the acceptance of others."""
    ids = (accepted_ids(notebook) | set(accept)) - set(unaccept)
    changes: list[Edit] = [SetMetadata({"accepted_findings": sorted(ids) or None})]
    for cell in cells_of(notebook):
        changes += _rewriting(notebook, cell, _details(cell, ids, is_current=True))
    return changes


def present(notebook: Notebook, cell: Cell) -> tuple[list[Entry], str | None]:
    """Return a cell's findings and its run's name as they are now, whether or not the cell has been written again."""
    details = _details(cell, accepted_ids(notebook), is_current=is_current(notebook, cell))
    return details["findings"], details.get("run")


def is_current(notebook: Notebook, cell: Cell) -> bool:
    """Return whether a findings cell is about the notebook's present code, parameters, inputs and answer."""
    answered, covers = answer_of(notebook, cell), ours(cell).get("covers")
    if answered is None or covers is None:
        return False
    # A notebook may lack its outputs or its record, so only what it has is compared.
    return set(_facts(notebook, answered).split()) <= set(covers.split())


def below_a_change(earlier: Notebook, notebook: Notebook) -> set[str]:
    """Return the ids of the first cell that the two have recorded with other code, inputs or outputs, and all below."""
    was, now = ({entry["source"]: entry for entry in record.entries(each)} for each in (earlier, notebook))
    cells = [cell for _, cell in code_cells(notebook) if not _grows_with_turns(cell)]
    for place, source in enumerate(digest(cell["source"]) for cell in cells):
        if was.get(source) != now.get(source):
            return {cell["id"] for cell in cells[place:]}
    return set()


def answer_of(notebook: Notebook, cell: Cell) -> Cell | None:
    """Return the answer that a findings cell belongs to. A revised answer has a new id, and keeps its turn.

    After a merge two turns can have one number, so the search starts below the cell.
    """
    place = _place_of(notebook, cell)
    cells = (*notebook["cells"][place:], *notebook["cells"][:place])
    answers = (each for each in cells if each["cell_type"] == "code" and role_of(each) == "answer")
    return next((each for each in answers if ours(each).get("turn", 0) == ours(cell).get("turn", 0)), None)


def held(notebook: Notebook) -> list[Finding]:
    """Return the findings that the notebook's cells hold. Of an earlier run's, only the kind and the cell are known."""
    found = []
    for entry in (entry for cell in cells_of(notebook) for entry in present(notebook, cell)[0]):
        moves = [Move(each["expression"], each["old"], each["new"], each["cell"]) for each in entry.get("moves", ())]
        names = ("counts", "example", "columns", "reading", "intended", "accepted")
        message = entry.get("message") or f"{finding_words.title_of(entry['kind'])}, as an earlier run has shown."
        given = {name: entry[name] for name in names if name in entry}
        found.append(
            Finding(
                entry["id"], entry["kind"], entry.get("cell", ""), message, **given, moves=moves, checked=bool(moves)
            )
        )
    return found


def reminders(notebook: Notebook, *, is_recorded_run: bool = False) -> list[str]:
    """Return a note for each finding that moves an answer, for a command that runs without the audit.

    If its run `is_recorded_run` once more, the audit of a current cell holds for it.
    """
    accepted, notes = accepted_ids(notebook), []
    for cell in cells_of(notebook):
        caveat = "" if is_recorded_run and is_current(notebook, cell) else " This run is not audited."
        for entry in ours(cell).get("findings", ()):
            if entry.get("moves_answer") and entry["id"] not in accepted:
                title = finding_words.title_of(entry["kind"])
                notes.append(f"An earlier audit has called an answer into doubt: {title}.{caveat}")
    return list(dict.fromkeys(notes))


def entries_for(notebook: Notebook, findings: Sequence[Finding], answered: Cell | None = None) -> list[Entry]:
    """Return what is shown of the findings that need a look, first those that move an answer."""
    accepted = accepted_ids(notebook)
    pending = [each for each in findings if (each.moves or not each.checked) and each.id not in accepted]
    pending.sort(key=lambda each: not each.moves)
    cells = {cell["id"]: cell for _, cell in code_cells(notebook)}
    return [_entry(each, cells, answered) for each in pending[:MAX_IN_CELL]]


def _entry(finding: Finding, cells: dict[str, Cell], answered: Cell | None) -> Entry:
    moves = [each for each in finding.moves if answered and each.cell == answered["id"]] or finding.moves
    entry = {name: getattr(finding, name) for name in ("id", "kind", "cell", "counts", "example", "columns", "reading")}
    entry |= {"intended": clip(finding.intended, 1000), "where": finding_words.place_of(cells.get(finding.cell))}
    entry |= {"moves_answer": bool(moves), "changes": _changes(moves, cells)}
    entry["moves"] = [
        {"expression": each.expression, "old": _stored(each.old), "new": _stored(each.new), "cell": each.cell}
        for each in moves[:MAX_MOVES]
    ]
    return {"message": finding.message} | {name: value for name, value in entry.items() if value}


def _stored(value: Value) -> Value:
    """JSON has no NaN."""
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return clip(value, 200) if isinstance(value, str) else value


def _changes(moves: Sequence[Move], cells: dict[str, Cell]) -> list[str]:
    """Say what the other reading makes of each result, in the answer's own sentences where it has them."""
    found: list[str] = []
    for id in dict.fromkeys(each.cell for each in moves):
        moved = {each.expression: _texts(each) for each in moves if each.cell == id}
        sentences, quoted = finding_words.sentences(cells[id], moved) if id in cells else ([], set())
        found += sentences
        for name in (name for name in moved if name not in quoted):
            what = name[1:-1].capitalize() if name.startswith("(the ") else finding_words.code(name)
            found.append(finding_words.change(what, *moved[name]))
    more = [f"and {len(found) - MAX_MOVES} more"] if len(found) > MAX_MOVES else []
    return [*found[:MAX_MOVES], *more]


def _texts(move: Move) -> tuple[str, str]:
    return move._shown if any(move._shown) else (str(move.old), str(move.new))


def _basis(notebook: Notebook, answered: Cell) -> tuple[list[Cell], dict[str, object], list[dict[str, Any]]]:
    """Return the cells that an answer needs, the parameters that they read, and their recorded files and calls."""
    needed = {*Graph(notebook).needed_by([answered["id"]]), answered["id"]}
    cells = [cell for _, cell in code_cells(notebook) if cell["id"] in needed and not _grows_with_turns(cell)]
    texts = [*(cell["source"] for cell in cells), *answer.expressions_of(answer.template_in(answered["source"]) or "")]
    read = {name for text in texts for name in analysis.analyse(text).read}
    values = {name: value for name, value in parameters.values_of(notebook).items() if name in read}
    sources = {digest(cell["source"]) for cell in cells}
    entries = [entry for entry in record.entries(notebook) if entry["source"] in sources]
    files = [each for entry in entries for each in entry.get("files", ()) if each["access"] == "read"]
    return cells, values, [*files, *(call for entry in entries for call in entry.get("calls", ()))]


def _grows_with_turns(cell: Cell) -> bool:
    """A later turn adds to the header, the parameters and the expectations, and changes no earlier result by that."""
    return role_of(cell) in ("header", "expectations") or parameters.is_parameters(cell)


def _facts(notebook: Notebook, answered: Cell) -> str:
    """Return short digests, with spaces between: of the code and its parameters, of the answer, and of each input."""
    cells, values, inputs = _basis(notebook, answered)
    facts = [digest([list(map(short_digest, cells)), repr(sorted(values.items()))])]
    if (text := answer.text_in(answered["outputs"])) is not None:
        facts.append(digest(text))
    return " ".join(each[:12] for each in (*facts, *sorted({each["sha256"] for each in inputs})))


def _run_of(notebook: Notebook, answered: Cell) -> str:
    """Name a run by its inputs, for the reader of a cell that no program of ours has been able to write again."""
    _, values, inputs = _basis(notebook, answered)
    files = {PurePath(each["path"]).name: each["sha256"][:8] for each in inputs if "path" in each}
    named = [f"{finding_words.code(name)} (SHA-256 {sha256})" for name, sha256 in files.items()]
    for name, value in values.items():
        if not secret_values.is_secret(name) and not (isinstance(value, str) and PurePath(value).name in files):
            named.append(finding_words.code(clip(secret_values.removed_from(f"{name} = {value!r}"), 80)))
    return list_and_count(named, 6)


def _details(cell: Cell, accepted: Collection[str], *, is_current: bool) -> dict[str, Any]:
    """Return the metadata that a cell should have."""
    stored, entries = ours(cell), []
    for entry in stored.get("findings", ()):
        names = [name for name in entry if name != "accepted" and (is_current or name in _WITHOUT_NUMBERS)]
        entries.append({name: entry[name] for name in names} | ({"accepted": True} if entry["id"] in accepted else {}))
    return {"findings": entries} | {name: stored[name] for name in ("run", "covers") if is_current and name in stored}


def _cell(turn: int, details: dict[str, Any]) -> Cell:
    source = finding_words.markdown(details["findings"], details.get("run"))
    cell = new_cell("findings", turn, source, **details, written=digest(source)[:12])
    cell["metadata"]["editable"] = False
    return cell


def _rewriting(notebook: Notebook, cell: Cell, details: dict[str, Any]) -> list[Edit]:
    """Return the edits that give a cell these details. It keeps its id, so that git can merge the same change."""
    if all(ours(cell).get(name) == details.get(name) for name in ("findings", "run", "covers")):
        return []
    new = _cell(ours(cell).get("turn", 0), details) | {"id": cell["id"]}
    if _is_edited(cell):
        new["source"] += f"\n\n---\n\n*Someone had edited this cell, and it then said:*\n\n{cell['source']}"
    return [Remove(cell["id"], cell["source"]), Insert(new, _id_above(notebook, cell))]


def _place_of(notebook: Notebook, cell: Cell) -> int:
    return [each["id"] for each in notebook["cells"]].index(cell["id"])


def _id_above(notebook: Notebook, cell: Cell) -> str | None:
    place = _place_of(notebook, cell)
    return notebook["cells"][place - 1]["id"] if place else None


def _removal(cell: Cell) -> list[Edit]:
    """Remove a cell. If someone has written in it, their text stays as a cell of their own."""
    removal = Remove(cell["id"], cell["source"])
    if not _is_edited(cell):
        return [removal]
    id = digest([cell["id"], cell["source"]])[:8]
    return [Insert({"id": id, "cell_type": "markdown", "metadata": {}, "source": cell["source"]}, cell["id"]), removal]


def _is_edited(cell: Cell) -> bool:
    return bool(ours(cell).get("written") != digest(cell["source"])[:12])
